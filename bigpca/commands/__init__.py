"""One file for each command, and the parts of their summaries. Begin with `run.py`."""
