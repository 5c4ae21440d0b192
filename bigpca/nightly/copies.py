"""A copy beside its original: a source whose rows all stand at the start of another.

Files with times are left to `readers/repeats.py`, which refuses them as any fit does.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bigpca.nightly.hashed_rows import rounded_digest
from bigpca.nightly.likeness import Candidate, by_first_row
from bigpca.nightly.moves import stem
from bigpca.pca.ledger import SourceSnapshot
from bigpca.readers.dataset import Dataset
from bigpca.readers.shared_times import has_time_labels

# Where all days begin alike, a new one must not have every old one read. Those without digests
# have to be, but only once: they get theirs on the same night.
MOST_READ_ORIGINALS = 4


@dataclass
class Copies:
    lengths: dict[str, int] = field(default_factory=dict)  # of the sources that are only copies
    successors: dict[str, str] = field(default_factory=dict)  # longer copies replace originals


def find_copies(
    dataset: Dataset, known: Mapping[str, SourceSnapshot], unknown: Iterable[Candidate]
) -> Copies:
    """`known` are sources that are there, and still begin with the rows of their snapshots."""
    if len(dataset.sources) == 1 or has_time_labels(dataset):
        return Copies()
    numbers = {str(source.location): number for number, source in enumerate(dataset.sources)}
    originals, index, copies = dict(known), by_first_row(known), Copies()
    for candidate in unknown:
        rows = candidate.rows
        if rows is None or rows.has_times or candidate.source.is_rewritten_by_table:
            continue
        names = {name: None for key in sorted(candidate.first_rows) for name in index.get(key, ())}
        alike = {name: originals[name] for name in names if name in originals}
        for name in _worth_reading(candidate, alike):
            original = Candidate(dataset, numbers[name])
            if not _is_start_of_other(original, candidate):
                continue
            if candidate.length <= original.length:
                copies.lengths[candidate.name] = candidate.length
            else:
                copies.lengths[name] = original.length
                del originals[name]
                first = next((old for old, new in copies.successors.items() if new == name), name)
                copies.successors[first] = candidate.name
            break
        if candidate.name not in copies.lengths:
            originals[candidate.name] = candidate.snapshot()
            index.setdefault(rows.whole.first_row, []).append(candidate.name)
    return copies


def _worth_reading(candidate: Candidate, alike: Mapping[str, SourceSnapshot]) -> list[str]:
    """Of sources with the candidate's first row, those that their digests do not rule out."""
    assert candidate.rows is not None
    ranked, undigested = [], []
    candidate.lengths_to_check |= {snapshot.n_rows for snapshot in alike.values()}
    for place, (name, snapshot) in enumerate(alike.items()):
        content, is_match = snapshot.content, False
        if content and content.columns == candidate.rows.whole.columns:
            found = candidate.rows.content(content.n_rows)
            is_match = found.rounded == content.rounded
            if found.has_other_label(content) or (found.n_rows == content.n_rows and not is_match):
                continue
            if is_match and snapshot.checksum.n_rows > content.n_rows:  # long starts may be alike
                is_match = candidate.has_checksum(snapshot.checksum)
        elif not content:
            undigested.append(name)
            continue
        ranked.append((is_match, stem(name) in candidate.name, place, name))
    return [name for *_, name in sorted(ranked, reverse=True)[:MOST_READ_ORIGINALS]] + undigested


def _is_start_of_other(first: Candidate, second: Candidate) -> bool:
    """Whether the longer of the two begins with all the rows of the shorter."""
    if first.rows is None or second.rows is None:
        return False
    n_hashed = min(first.rows.hashes.n_rows, second.rows.hashes.n_rows)
    ours, theirs = first.rows.content(n_hashed), second.rows.content(n_hashed)
    if ours.rounded != theirs.rounded or ours.has_other_label(theirs):
        return False
    n_rows = min(first.length, second.length)
    if not first.is_telling(n_rows):
        return False
    if n_rows <= n_hashed:
        return True
    return len({rounded_digest(each.dataset, each.number, n_rows) for each in (first, second)}) == 1
