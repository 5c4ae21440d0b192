"""Putting the digests of rows into snapshots, so that their sources can be recognised later."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bigpca.nightly.contents import KNOWN_CELLS, Content, HashedRows, known_rows
from bigpca.pca.ledger import SourceSnapshot
from bigpca.readers.dataset import Dataset

# Sources that a model has from a fit, or from an earlier version, catch up by this much a night.
CATCH_UP_CELLS = 2 * KNOWN_CELLS
OPENING_CELLS = 1 << 12  # what it costs to open a file, however small


def with_contents(
    snapshots: Mapping[str, SourceSnapshot], dataset: Dataset, fresh: Collection[str] = ()
) -> dict[str, SourceSnapshot]:
    """With a `Content` for the `fresh` sources, and for some of the others that have none."""
    recorded, allowance = dict(snapshots), CATCH_UP_CELLS
    for number, source in enumerate(dataset.sources):
        snapshot = snapshots.get(name := str(source.location))
        if snapshot is None or Content.in_stamp(snapshot.stamp):
            continue
        limit = known_rows(dataset)
        if name not in fresh:
            cells = snapshot.n_rows * dataset.schema.n_features + OPENING_CELLS
            if snapshot.n_rows > limit or cells > allowance:
                continue
            allowance -= cells
        if snapshot.n_rows >= 0:  # or else it has yet to be counted
            limit = min(limit, snapshot.n_rows)
        if limit and (rows := HashedRows.of(dataset, number, limit)):
            recorded[name] = replace(snapshot, stamp=rows.content().added_to(snapshot.stamp))
    return recorded
