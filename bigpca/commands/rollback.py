"""rollback: undo a model's latest updates, and hold their rows."""

from collections.abc import Sequence
from typing import cast

from bigpca.commands import summary
from bigpca.commands.call import Call, now
from bigpca.errors import InputError
from bigpca.filesystem.syncing import sync
from bigpca.nightly.held_rows import HeldRows, count_of, event_of, files_of
from bigpca.nightly.hold_file import decode_ranges
from bigpca.nightly.model_output import ModelOutput
from bigpca.options import Options
from bigpca.pca.ledger import joined
from bigpca.results import undo
from bigpca.results.format import UndoneRows
from bigpca.results.result import open_store
from bigpca.summaries import RollbackSummary
from bigpca.types import PathLike


def rollback(path: PathLike, options: Options) -> RollbackSummary:
    call = Call.begin("rollback", options)
    with ModelOutput(open_store(path, options).location) as model:
        attributes, marker = model.stored.attrs, model.rollback_marker
        # Run again after a kill, the command must not undo as many updates again.
        if marker.read() == _mark(attributes["provenance"]["key"], options):
            done = cast(RollbackSummary, attributes["summary"])
            noted = [*done["remarks"], "This finished a rollback that had been interrupted."]
            result: RollbackSummary = {**done, **call.summary(None, noted)}
        else:
            result = _roll_back(call, model, options)
        marker.delete_file()
    return call.ended(result)


def _mark(key: str, options: Options) -> bytes:
    return f"{key} {options.updates}".encode()


def _roll_back(call: Call, model: ModelOutput, options: Options) -> RollbackSummary:
    stored, count = model.stored, options.updates
    points = undo.points_of(stored)
    if not points:
        raise InputError(
            f"{model.location} keeps no update that could be undone.\n"
            "Take the bad rows out of the input, and run update with --refit."
        )
    if count > len(points):
        raise InputError(
            f"--updates {count} is more than the {len(points)} that {model.location} can undo.\n"
            "Undo fewer, or take the bad rows out of the input and run update with --refit."
        )
    model.load_watch()
    model.begin(None, options)
    restored, earlier, nodes = undo.stage_rollback(stored, stored.fitted(), count, model.stage)
    reason = "an update was rolled back" if count == 1 else f"{count} updates were rolled back"
    held = _holding([point["undone"] for point in points[:count]], model.watch.held, reason)
    waiting = held.waiting if held else ()
    noted = []
    if waiting:
        noted.append("The rows are held. Decide on them by running update with --accept or --skip.")
    if "scores" in stored:
        noted.append(
            "MODEL's scores were by the model that is undone. Get new ones with transform."
        )
    result: RollbackSummary = {
        **summary.of_model(restored),
        "updates_undone": count,
        "held_rows": count_of(waiting),
        "held_files": files_of(waiting),
        **call.summary(None, noted),
    }
    model.watch = model.watch.noting(event_of("rollback", now(), waiting, reason))
    model.keep(earlier, nodes, held)
    marker = model.rollback_marker
    marker.write(_mark(model.key, options))
    sync(marker, marker.parent)
    call.publish(model, restored, result)
    return result


def _holding(undone: Sequence[UndoneRows], held: HeldRows | None, reason: str) -> HeldRows | None:
    """The hold on the rows of these updates, the latest first, and on any that were held."""
    rows, skipped = list(held.rows if held else ()), list(held.skipped if held else ())
    stamps = dict(held.stamps if held else {})
    for update in undone:
        rows += decode_ranges(update["rows"])
        skipped += decode_ranges(update["skipped"])
        stamps = {**update["stamps"], **stamps}
    if not (rows or held or any(update["has_changed_rows"] for update in undone)):
        return None
    return HeldRows(
        rows=joined(rows), skipped=joined(skipped), stamps=stamps, reason=reason, since=now()
    )
