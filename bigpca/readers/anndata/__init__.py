"""AnnData files and objects."""
