"""Putting the digests of rows into snapshots, so that their sources can be recognised later.

The pass that adds rows to a model takes their digests on its way. These are the other cases.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bigpca.errors import InputError
from bigpca.nightly.copies import find_copies
from bigpca.nightly.hashed_rows import HashedRows
from bigpca.nightly.likeness import Candidate
from bigpca.pca.ledger import UNCOUNTED, SourceSnapshot
from bigpca.readers.checksums import Checksum
from bigpca.readers.contents import columns_digest, known_rows
from bigpca.readers.dataset import Dataset
from bigpca.readers.partitions import Span


def with_contents(
    snapshots: Mapping[str, SourceSnapshot],
    dataset: Dataset,
    to_be_read: Sequence[Span] = (),
    may_stay_short: Collection[int] = (),
) -> dict[str, SourceSnapshot]:
    """With the digests that they lack, unless a pass over the rows `to_be_read` will give those.

    That is for rows that are skipped or were edited, and for a model from version 0.2.0. The short
    digests of a plain fit are made whole too, except those of the sources that `may_stay_short`.
    """
    recorded, limit, columns = dict(snapshots), known_rows(dataset), columns_digest(dataset)
    next_reads = {(span.source, span.start) for span in to_be_read}
    for number, source in enumerate(dataset.sources):
        snapshot = snapshots.get(name := str(source.location))
        if snapshot is None:
            continue
        content = snapshot.content
        n_known = content.n_rows if content and content.columns == columns else 0
        n_wanted = limit if snapshot.n_rows == UNCOUNTED else min(limit, snapshot.n_rows)
        if n_known >= n_wanted or (number, n_known) in next_reads:
            continue
        if n_known and number in may_stay_short:
            continue
        if rows := HashedRows.of(dataset, number):
            recorded[name] = replace(snapshot, content=rows.content_to_store(n_wanted))
    return recorded


def first_snapshots(
    snapshots: Mapping[str, SourceSnapshot], dataset: Dataset
) -> dict[str, SourceSnapshot]:
    """Those of a new model, with contents. It is an error if its fit has read a file's copy too."""
    snapshots = with_contents(snapshots, dataset)
    twins: dict[tuple[int, Checksum], list[int]] = {}
    for number, source in enumerate(dataset.sources):
        snapshot = snapshots[str(source.location)]
        if content := snapshot.content:
            twins.setdefault((content.rounded, snapshot.checksum), []).append(number)
    for numbers in twins.values():
        if len(numbers) == 1:
            continue
        candidates = (Candidate(dataset, number) for number in numbers)
        if copies := find_copies(dataset, {}, candidates).lengths:
            names = (str(dataset.sources[number].location) for number in numbers)
            raise copy_error(min(copies), next(name for name in names if name not in copies))
    return snapshots


def copy_error(copy: str, original: str) -> InputError:
    return InputError(
        f"{copy} is a copy of another file, such as {original}, so its rows would be counted "
        "twice.\nRemove it, or leave it out with a glob."
    )
