"""The exact ways from rows to eigenpairs, one file for each."""
