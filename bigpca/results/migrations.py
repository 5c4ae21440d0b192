"""What stores of earlier versions lack, filled in as they are loaded. No other code knows of them.

Options that a stored model does not mention take their defaults, in `Options.from_settings`.
"""

from typing import cast

import numpy as np

from bigpca.readers.decisions.which_files import EVERY_FILE
from bigpca.readers.features import Features
from bigpca.results.format import (
    FeaturesDocument,
    HoldFile,
    RootAttributes,
    SamplesDocument,
    SnapshotDocument,
)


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
        "searched": False,
        "rules": [],
        "numeric": False,
    }
    return cast(SnapshotDocument, {**added, **document})


def unrecorded_table_columns(document: FeaturesDocument, features: Features) -> tuple[str, ...]:
    """The columns, by position, of what may have been a CSV file without a header.

    Version 0.2.0 did not record whether features without names came from a table.
    """
    schema = features.schema
    may_be_csv = schema.dtype == np.float64 and len(schema.feature_axes) == 1
    if may_be_csv and "label_columns" not in document:
        return tuple(map(str, range(features.input_width)))
    return ()


def unrecorded_alphabetical_files(attributes: RootAttributes) -> tuple[str, ...]:
    """Of a result without a ledger. Before version 0.3.0, all files went by the alphabet."""
    return (EVERY_FILE,) if attributes["provenance"]["bigpca"].startswith(("0.1.", "0.2.")) else ()


def current_hold(document: HoldFile) -> HoldFile:
    return cast(HoldFile, {"stamps": {}, "store": None, "events": [], **document})
