"""Where the checkout and the public data sets lie."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"
NO_SHARED_DATA = "the public data sets are not beside this checkout"
