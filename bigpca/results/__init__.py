"""The result format, staging and publishing, and checkpoints."""
