"""A table's ranges in --columns and --exclude, as the names of the columns in them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from bigpca.readers.decisions.ranges import may_be_range, places_in_range
from bigpca.readers.source import Selection
from bigpca.readers.tables.columns import TableColumn


def with_ranges_spelled_out(
    selection: Selection, columns: Sequence[TableColumn], no_features: Collection[str] = ()
) -> Selection:
    """Positions count every column, labels too. A range in --columns passes over `no_features`."""
    if not any(map(may_be_range, (*selection.columns, *selection.exclude))):
        return selection
    own = tuple(column.name for column in columns)
    elements = [name for c in columns if c.list_length for name in c.feature_names()]
    order = selection.column_order or own
    real_names = {*own, *elements, *order}

    def names_for(text: str, passed_over: Collection[str]) -> list[str]:
        if text in real_names:
            return [text]
        names = [order[place] for place in places_in_range(text, order, len(order))]
        # Elements of a list, as in emb_0:emb_15, have names but no positions.
        names = names or [elements[place] for place in places_in_range(text, elements, 0)]
        return [name for name in names if name not in passed_over] or [text]

    return replace(
        selection,
        columns=tuple(name for text in selection.columns for name in names_for(text, no_features)),
        exclude=tuple(name for text in selection.exclude for name in names_for(text, ())),
    )
