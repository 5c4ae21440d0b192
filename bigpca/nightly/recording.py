"""Putting the digests of rows into snapshots, so that their sources can be recognised later."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

from bigpca.errors import InputError
from bigpca.nightly.contents import KNOWN_CELLS, Content, HashedRows, known_rows
from bigpca.nightly.copies import find_copies
from bigpca.nightly.likeness import Candidate
from bigpca.pca.ledger import SourceSnapshot
from bigpca.readers.dataset import Dataset

# Sources that a model has from a fit, or from an earlier version, catch up by this much a night.
CATCH_UP_CELLS = 2 * KNOWN_CELLS
MOST_TWINS = 16  # more files of one length and first row are days that begin alike, not copies
OPENING_CELLS = 1 << 12  # what it costs to open a file, however small


def with_contents(
    snapshots: Mapping[str, SourceSnapshot], dataset: Dataset, fresh: Collection[str] = ()
) -> dict[str, SourceSnapshot]:
    """With a `Content` for the `fresh` sources, and for some of the others that have none."""
    recorded, allowance = dict(snapshots), CATCH_UP_CELLS
    first_rows = Counter(each.first_row_digest or name for name, each in snapshots.items())
    for number, source in enumerate(dataset.sources):
        snapshot = snapshots.get(name := str(source.location))
        if snapshot is None or Content.in_stamp(snapshot.stamp):
            continue
        limit = known_rows(dataset)
        # Only its digests tell a source from others that begin alike, so those cannot wait.
        if name not in fresh and first_rows[snapshot.first_row_digest or name] == 1:
            cells = snapshot.n_rows * dataset.schema.n_features + OPENING_CELLS
            if snapshot.n_rows > limit or cells > allowance:
                continue
            allowance -= cells
        if snapshot.n_rows >= 0:  # or else it has yet to be counted
            limit = min(limit, snapshot.n_rows)
        if limit and (rows := HashedRows.of(dataset, number, limit)):
            content = rows.content()._replace(marks=rows.marks())
            recorded[name] = replace(snapshot, stamp=content.added_to(snapshot.stamp))
    return recorded


def first_snapshots(
    snapshots: Mapping[str, SourceSnapshot], dataset: Dataset
) -> dict[str, SourceSnapshot]:
    """Those of a new model, with contents. It is an error if its fit has read a file's copy too."""
    twins: dict[tuple[str | None, int], list[int]] = {}
    for number, source in enumerate(dataset.sources):
        snapshot = snapshots[str(source.location)]
        twins.setdefault((snapshot.first_row_digest, snapshot.n_rows), []).append(number)
    for numbers in twins.values():
        if 1 < len(numbers) <= MOST_TWINS:
            candidates = [Candidate(dataset, number) for number in numbers]
            if copies := find_copies(dataset, {}, candidates).lengths:
                original = next(each.name for each in candidates if each.name not in copies)
                raise InputError(
                    f"{min(copies)} is a copy of another file, such as {original}, so its rows "
                    "would be counted twice.\nRemove it, or leave it out with a glob."
                )
    return with_contents(snapshots, dataset)
