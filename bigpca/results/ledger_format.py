"""The group `moments/`: a model's ledger and scatter matrices, to and from what is stored."""

import json
from collections.abc import Iterable, Mapping

import numpy as np

from bigpca.linalg.moments import Moments
from bigpca.pca.ledger import Ledger, RowRange, Segment, SourceSnapshot, StretchDigest
from bigpca.readers.checksums import Checksum
from bigpca.readers.contents import Content
from bigpca.readers.shared_times import TimeRange
from bigpca.results.arrays import StoredArray
from bigpca.results.format import LedgerDocument, SegmentDocument, SnapshotDocument
from bigpca.results.migrations import current_snapshot

LEDGER = "moments/ledger"


def scatter_name(segment: int) -> str:
    return f"moments/scatter_{segment}"


def encode_ledger(ledger: Ledger) -> dict[str, StoredArray]:
    arrays, segments = {}, []
    for number, segment in enumerate(ledger.segments):
        rows = [(item.source, item.start, item.stop) for item in segment.rows]
        document = SegmentDocument(rows=rows, lost=segment.has_lost_rows)
        if moments := segment.moments:
            document["count"], document["weight"] = moments.count, moments.weight
            vectors = np.stack([moments.origin, moments.offset, moments.bias, moments.noise])
            arrays[scatter_name(number)] = StoredArray(("active", "active_2"), moments.scatter)
            arrays[f"moments/vectors_{number}"] = StoredArray(("vector", "active"), vectors)
        segments.append(document)
    sources = {name: _encode_snapshot(snapshot) for name, snapshot in ledger.sources.items()}
    text = json.dumps(LedgerDocument(segments=segments, sources=sources))
    arrays[LEDGER] = StoredArray(("byte",), np.frombuffer(text.encode(), np.uint8))
    return arrays


def decode_ledger(arrays: Mapping[str, StoredArray]) -> Ledger:
    document: LedgerDocument = json.loads(arrays[LEDGER].values.tobytes())
    segments = []
    for number, entry in enumerate(document["segments"]):
        moments = None
        if "count" in entry:
            origin, offset, bias, noise = arrays[f"moments/vectors_{number}"].values
            moments = Moments(
                count=entry["count"],
                weight=entry["weight"],
                origin=origin,
                offset=offset,
                scatter=arrays[scatter_name(number)].values,
                bias=bias,
                noise=noise,
            )
        rows = tuple(RowRange(source, start, stop) for source, start, stop in entry["rows"])
        segments.append(Segment(rows, moments, has_lost_rows=entry["lost"]))
    sources = {
        name: _decode_snapshot(current_snapshot(entry))
        for name, entry in document["sources"].items()
    }
    return Ledger(tuple(segments), sources)


def alphabetical_files(ledger: StoredArray) -> tuple[str, ...]:
    """The sources whose rows were numbered in the order of the alphabet."""
    document: LedgerDocument = json.loads(ledger.values.tobytes())
    sources = document["sources"].items()
    return tuple(name for name, entry in sources if not current_snapshot(entry)["numeric"])


def _encode_snapshot(snapshot: SourceSnapshot) -> SnapshotDocument:
    document = SnapshotDocument(
        n_rows=snapshot.n_rows,
        stamp=snapshot.stamp,
        head=snapshot.first_row_digest,
        state=snapshot.files_digest,
        absent=list(snapshot.absent_rows),
        slab_rows=snapshot.slab_rows,
        weights=snapshot.weights_digest,
        gone=snapshot.is_gone,
    )
    if snapshot.content:
        document["content"] = list(snapshot.content)
    if snapshot.checksum.n_rows:
        document["checksum"] = list(snapshot.checksum)
    if snapshot.skipped:
        document["skipped"] = list(snapshot.skipped)
    if snapshot.is_copy:
        document["copy"] = True
    if snapshot.lost_rows is not None:
        document["lost"] = list(snapshot.lost_rows)
    if snapshot.knows_absent_rows:
        document["searched"] = True
    if snapshot.time_range:
        document["times"] = snapshot.time_range
    if snapshot.reading_rules:
        document["rules"] = list(snapshot.reading_rules)
    if not snapshot.is_alphabetical:
        document["numeric"] = True
    return document


def _ranges(pairs: Iterable[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    return tuple((start, stop) for start, stop in pairs)


def _decode_snapshot(document: SnapshotDocument) -> SourceSnapshot:
    return SourceSnapshot(
        n_rows=document["n_rows"],
        stamp=document["stamp"],
        content=Content._make(document["content"]) if "content" in document else None,
        checksum=Checksum(*document.get("checksum", ())),
        first_row_digest=document["head"],
        files_digest=document["state"],
        absent_rows=_ranges(document["absent"]),
        knows_absent_rows=document["searched"],
        slab_rows=document["slab_rows"],
        weights_digest=document["weights"],
        time_range=TimeRange(*document["times"]) if "times" in document else None,
        skipped=tuple(StretchDigest(*rows) for rows in document.get("skipped", ())),
        is_copy=document.get("copy", False),
        is_gone=document["gone"],
        lost_rows=_ranges(document["lost"]) if "lost" in document else None,
        reading_rules=tuple(document["rules"]),
        is_alphabetical=not document["numeric"],
    )
