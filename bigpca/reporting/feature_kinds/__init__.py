"""The components, drawn for each kind of feature. `registry.py` lists the kinds."""
