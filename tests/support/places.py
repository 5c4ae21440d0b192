"""Where the checkout, the stored results and the public data sets lie."""

import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"
NO_SHARED_DATA = "the public data sets are not beside this checkout"


def unpack_store(name, folder):
    with tarfile.open(ROOT / "tests" / "results" / "stores" / name) as archive:
        # Debian 12's Python 3.11.2 has no filters, and later versions warn without one.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
