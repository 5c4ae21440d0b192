"""What is on record of a model's hold, and of its alerts, decisions and rollbacks.

An alert leaves the model as it was, so it is recorded in a file beside it, `.MODEL.held`. The next
model that is published takes the file's events over. A hold that comes with a new model, as after
a rollback, is in that model, so that both appear at once.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple

from bigpca.filesystem.syncing import sync
from bigpca.nightly.held_rows import HeldRows
from bigpca.options.secrets import public_url
from bigpca.pca.ledger import RowRange
from bigpca.results.format import HoldDocument, HoldFile, RangeDocument
from bigpca.results.ledger_format import LEDGER
from bigpca.results.migrations import current_hold
from bigpca.results.result import Result
from bigpca.results.transaction import beside
from bigpca.summaries import Event, WatchSummary

KEPT_EVENTS = 200
NO_HOLD = HoldDocument(gates=[None, None], rows=[], reason="", stamps={})


class Watch(NamedTuple):
    held: HeldRows | None = None
    events: tuple[Event, ...] = ()  # the oldest first

    def noting(self, *events: Event) -> "Watch":
        return self._replace(events=(*self.events, *events)[-KEPT_EVENTS:])

    def summary(self) -> WatchSummary:
        hold = self.held.summary() if self.held else None
        return WatchSummary(hold=hold, events=list(self.events))


def _in_model(model: Result) -> Watch:
    nightly = model.attrs.get("nightly")
    if nightly is None:
        return Watch()
    return Watch(
        decode_hold(nightly["hold"]) if nightly["hold"] else None, tuple(nightly["events"])
    )


def load_watch(model: Result) -> Watch:
    watch = _in_model(model)
    if LEDGER not in model or not model.location.can_list:
        return watch
    text = beside(model.location, "held").read()
    if not text:
        return watch
    document = current_hold(json.loads(text))
    if not _is_for(document, model):  # its job died before it could clear it
        return watch
    held = decode_hold(document) if document["model"] else None
    return Watch(held, tuple(document["events"]))


def _is_for(document: HoldFile, model: Result) -> bool:
    if document["store"] is not None:
        return document["store"] == _store_id(model)
    return document["model"] == _version(model)


def _store_id(model: Result) -> str:
    """Changes whenever an update is published, and not when limits are calibrated."""
    return "{key} {created}".format_map(model.attrs["provenance"])


def _version(model: Result) -> list[float]:
    """What version 0.2.0 knows a hold's model by."""
    sources = json.loads(model.read(LEDGER).tobytes())["sources"].values()
    n_seen = sum(source["n_rows"] for source in sources)
    return [model.attrs["n_samples"], model.attrs["total_variance"], n_seen]


def save_watch(model: Result, watch: Watch) -> None:
    file = beside(model.location, "held")
    if watch == _in_model(model):
        file.delete_file()
        return
    document: HoldFile = {
        **(encode_hold(watch.held) if watch.held else NO_HOLD),
        "model": _version(model) if watch.held else [],
        "store": _store_id(model),
        "events": list(watch.events),
    }
    file.write(json.dumps(document).encode())
    sync(file, file.parent)


def encode_ranges(ranges: Iterable[RowRange]) -> list[RangeDocument]:
    return [(rows.source, rows.start, rows.stop) for rows in ranges]


def decode_ranges(documents: Iterable[RangeDocument]) -> tuple[RowRange, ...]:
    return tuple(RowRange(source, start, stop) for source, start, stop in documents)


def encode_hold(held: HeldRows) -> HoldDocument:
    return HoldDocument(
        gates=[held.max_outliers, held.max_drift],
        rows=encode_ranges(held.rows),
        reason=held.reason,
        stamps=held.stamps,
        skipped=encode_ranges(held.skipped),
        changed=encode_ranges(held.changed),
        since=held.since,
        trouble=held.trouble,
        baseline=held.baseline and public_url(held.baseline),
    )


def decode_hold(document: HoldDocument) -> HeldRows:
    max_outliers, max_drift = document["gates"]
    return HeldRows(
        rows=decode_ranges(document["rows"]),
        stamps=document["stamps"],
        reason=document["reason"],
        skipped=decode_ranges(document.get("skipped", [])),
        changed=decode_ranges(document.get("changed", [])),
        since=document.get("since"),
        trouble=document.get("trouble"),
        max_outliers=max_outliers,
        max_drift=max_drift,
        baseline=document.get("baseline"),
    )
