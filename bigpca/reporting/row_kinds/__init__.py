"""The scores and errors, drawn for each kind of row. `registry.py` lists the kinds."""
