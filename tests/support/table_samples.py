"""Values for tables, and reading a table whole."""

import numpy as np
from source_contract import readable

from bigpca.readers.registry import open_sources
from bigpca.readers.source import Selection

NAN = np.nan
SMALL = np.array([[1.5, 2], [3.25, 4], [5, 6.5]])
X = np.random.default_rng(0).normal(size=(500, 3))


def gather(data, part="values", **selection):
    sources = map(readable, open_sources(data, Selection(**selection)))
    blocks = (block for source in sources for block in source.blocks(0, None, labels=True))
    return np.concatenate([np.array(getattr(block, part)) for block in blocks])
