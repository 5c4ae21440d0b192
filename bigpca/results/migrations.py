"""What stores of earlier versions lack, filled in as they are loaded. No other code knows of them.

Options that a stored model does not mention take their defaults, in `Options.from_settings`.
"""

from typing import cast

from bigpca.results.format import HoldDocument, RootAttributes, SamplesDocument, SnapshotDocument


def current_attributes(attributes: RootAttributes) -> RootAttributes:
    samples = attributes["samples"]
    if samples is None:
        return attributes
    return {**attributes, "samples": cast(SamplesDocument, {"row_numbers": None, **samples})}


def current_snapshot(document: SnapshotDocument) -> SnapshotDocument:
    added: dict[str, object] = {
        "state": None,
        "absent": [],
        "slab_rows": None,
        "weights": None,
        "gone": False,
    }
    return cast(SnapshotDocument, {**added, **document})


def current_hold(document: HoldDocument) -> HoldDocument:
    return cast(HoldDocument, {"stamps": {}, **document})
