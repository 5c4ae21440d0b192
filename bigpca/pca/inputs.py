"""Opening an input as the options say, or as a model's own input was opened."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from bigpca.engine.batches import PreparedDataset
from bigpca.errors import InputError
from bigpca.filesystem import Location, locate
from bigpca.options import Options
from bigpca.options.spelling import flag
from bigpca.pca.fitted import FittedModel
from bigpca.pca.weights import column_name
from bigpca.readers.dataset import Dataset
from bigpca.readers.decisions.named_joins import FittedNames
from bigpca.readers.registry import is_iterator
from bigpca.readers.row_variable_reading import refuse_empty_selection, with_row_variables
from bigpca.readers.schema import Schema
from bigpca.readers.source import Selection
from bigpca.readers.spooled import spooled
from bigpca.steps.log1p import refuse_logarithms
from bigpca.steps.preprocessing import row_variables, uses_whole_rows
from bigpca.types import Data

LISTED_RANGES = 5


def open_input(
    data: Data,
    options: Options,
    fitted: FittedModel | None = None,
    bounded: Callable[[Dataset], Dataset] = lambda dataset: dataset,
) -> Dataset:
    """The data set, from its metadata alone; for this model, if there is one already.

    `bounded` may end its files early, before the rows' labels are read from them.
    """
    selection = _selection(options, fitted)
    open_as = partial(_open_for, fitted, options.refit) if fitted else Dataset.open
    dataset = open_as(data, selection)
    if (fitted.options if fitted else options).log1p:
        refuse_logarithms(dataset)
    steps_options = fitted.preprocessing.for_input(options).options if fitted else options
    names = row_variables(steps_options, dataset.schema)
    reopen = partial(_labelled_by, partial(open_as, data), selection)
    dataset = with_row_variables(bounded(dataset), names, reopen)
    refuse_empty_selection(dataset, options.select)
    return _checked(dataset, selection, options)


def open_without_steps(data: Data, options: Options) -> Dataset:
    """The same rows as `open_input`, without the times and labels that steps need of them."""
    return Dataset.open(data, _selection(options, None))


def _labelled_by(
    reopen: Callable[[Selection], Dataset], selection: Selection, column: str
) -> Dataset:
    exclude = tuple(name for name in selection.exclude if name != column)
    return reopen(replace(selection, index=column, exclude=exclude, categories_as_text=True))


def open_for_fitting(data: Data, options: Options, scratch: Location | None = None) -> Dataset:
    """As `open_input`, but an iterator of batches is taken too, and is read to its end here.

    Its rows are kept in the options' scratch folder, else in `scratch`, else in a temporary one.
    """
    if not is_iterator(data):
        return open_input(data, options)
    if options.remove:
        raise InputError(
            "--remove needs the rows' times or labels, and an iterator's are not kept. "
            "Pass a list, or the files' paths."
        )
    if options.scratch:
        scratch = locate(options.scratch, options.storage_option)
    folder = str(scratch) if scratch and not scratch.is_remote else None
    selection = _selection(options, None)
    return _checked(spooled(data, selection, folder), selection, replace(options, index=None))


def _selection(options: Options, fitted: FittedModel | None) -> Selection:
    return Selection(
        variable=options.variable,
        sample_dims=options.sample_dims,
        index=options.index,
        sample_weights=column_name(options.sample_weights),
        feature_weights=column_name(options.feature_weights),
        columns=options.columns,
        exclude=options.exclude,
        column_order=fitted.input_columns if fitted else (),
        storage_options=options.storage_option or {},
        whole_rows=uses_whole_rows(fitted.options if fitted else options),
        memory=options.memory,
        header=options.header,
        nodata=options.nodata,
        select=options.select,
        model_select=fitted.options.select if fitted else (),
        model_weights=column_name(fitted.options.sample_weights) if fitted else None,
        join=options.join,
        alphabetical_files=fitted.alphabetical_files if fitted else (),
        model=fitted.features.schema if fitted else None,
    )


def _checked(dataset: Dataset, selection: Selection, options: Options) -> Dataset:
    _refuse_idle_options(dataset, options)
    if options.scratch is not None:
        scratch = locate(options.scratch, options.storage_option)
        if any(source.location and source.location.contains(scratch) for source in dataset.sources):
            raise InputError(f"--scratch {scratch} lies inside the input. Choose another folder.")
    if selection.sample_weights:
        return replace(dataset, weights_column=selection.sample_weights)
    return dataset


def names_of_input(fitted: FittedModel) -> tuple[str, ...] | None:
    """Those of all the features that the model's were chosen from; None if it has no record."""
    features = fitted.features
    if features.schema.names is None or features.picked is None:
        return features.schema.names
    names = features.table_features or fitted.input_columns
    if len(names) != features.input_width:
        return None
    return names if features.schema.names == tuple(names[i] for i in features.picked) else None


def _names_to_join(fitted: FittedModel, needs_all: bool) -> FittedNames | None:
    """`needs_all` if features that the model has not chosen matter too, as to a row's total."""
    features, names = fitted.features, names_of_input(fitted)
    if names is None:  # the model's own will do, or else fail to match the digest of the input's
        own = features.schema.names
        return FittedNames(own, np.ones(len(own), bool)) if own and not needs_all else None
    needed = np.full(len(names), needs_all)
    needed[slice(None) if features.picked is None else features.picked] = True
    return FittedNames(names, needed)


def _without_later_choices(selection: Selection, fitted: FittedModel) -> Selection:
    """A table applies --columns and --exclude as it is read: too early for a model of an array."""
    features, own = fitted.features, fitted.options
    was_table = features.table_features or (fitted.input_columns and not features.schema.names)
    if features.picked is None or was_table:
        return selection
    return replace(
        selection,
        columns=() if selection.columns == own.columns else selection.columns,
        exclude=() if selection.exclude == own.exclude else selection.exclude,
    )


def _open_for(fitted: FittedModel, will_refit: bool, data: Data, selection: Selection) -> Dataset:
    features = fitted.features
    if not will_refit and (selection.join or features.schema.names is None):
        selection = _without_later_choices(selection, fitted)
    if selection.join and (names := _names_to_join(fitted, selection.whole_rows or will_refit)):
        return Dataset.open(data, selection, fitted_names=names)
    if features.schema.names is None and features.picked is None:
        # A masked cell may be absent, unless it counts towards the norm of its row.
        return Dataset.open(data, selection, cells=features.active | selection.whole_rows)
    if not selection.whole_rows:
        return Dataset.open(data, selection, features.schema.names or ())
    dataset = Dataset.open(data, selection)
    if dataset.schema.n_features < features.input_width:  # its rows were normalized over more
        dataset = Dataset.open(data, replace(selection, columns=(), exclude=()))
    if dataset.schema.names is None and dataset.schema.n_features != features.input_width:
        raise InputError(
            f"{dataset.name} does not have the model's features: it has "
            f"{dataset.schema.n_features}, not {features.input_width}."
        )
    return dataset


def _refuse_idle_options(dataset: Dataset, options: Options) -> None:
    """Options that mean nothing for this input are more likely a mistake than meant."""
    for name in options.given & {"variable", "sample_dims"}:
        if name == "variable" and dataset.sources[0].selects_variable:
            continue
        if dataset.sources[0].selects_columns and getattr(options, name) not in ((), ("0",)):
            raise InputError(f"{dataset.name} is a table, which takes --columns, not {flag(name)}.")
    if options.index and dataset.schema.label_dtype is None and not dataset.schema.coords:
        raise InputError(f"{dataset.name} has no column {options.index!r} for --index.")


def open_for_scoring(data: Data, options: Options, fitted: FittedModel) -> Dataset:
    """Other data for a model, read as the model's own was unless it is a bare array or table."""
    try:
        return open_input(data, options, fitted)
    except InputError as refusal:
        for looser in _looser_options(options, fitted):
            with suppress(InputError):
                dataset = open_input(data, looser, fitted)
                # Without --variable, a container would offer some other array than the model's.
                took_another = options.variable and not looser.variable
                if not (took_another and _is_from_container(dataset.schema)):
                    return dataset
        raise refusal from None


def _looser_options(options: Options, fitted: FittedModel) -> Iterator[Options]:
    """Other ways to read data for a model, with those that give up the least first."""
    names = tuple(field.name for field in fitted.features.schema.fields)
    if all(names) and not options.variable:  # at the fit, its neighbours were known as weights
        yield replace(options, variable=names)
    looser = options
    for given_up in (("columns", "exclude"), ("index",), ("variable", "sample_dims")):
        looser = looser.inheriting(Options(), given_up)
        if any(getattr(looser, name) != getattr(options, name) for name in given_up):
            yield looser


def _is_from_container(schema: Schema) -> bool:
    return bool(schema.fields[0].name) or schema.density is not None or bool(schema.label_dtype)


def prepared_for_model(dataset: Dataset, options: Options, fitted: FittedModel) -> PreparedDataset:
    """The data set with a model's row steps. It is an error if its features are others."""
    columns = fitted.features.columns_in(dataset.schema, dataset.name)
    advice = (
        f"The model needs that column, and was fitted with --missing {fitted.options.missing}. "
        "Fit it with --missing drop-rows, mean or iterative to let such rows through."
    )
    preprocessing = fitted.preprocessing.for_input(options)
    return PreparedDataset(dataset, preprocessing.row_steps(columns), advice)


def refuse_unwritten_rows(dataset: Dataset, options: Options) -> int:
    """Refuse chosen rows that have no stored chunk at all. Returns the count of absent chunks."""
    absent_chunks = 0
    for number in sorted({span.source for span in dataset.spans}):
        source = dataset.sources[number]
        absence = source.absence()
        absent_chunks += absence.chunks
        overlaps = [
            (max(start, span.start), min(stop, span.stop or stop))
            for start, stop in absence.rows
            for span in dataset.spans
            if span.source == number
        ]
        unwritten = [(start, stop) for start, stop in overlaps if start < stop]
        if unwritten and options.absent_chunks == "error":
            first = 0 if source.location else dataset.offsets[number] or 0  # a block of an object
            listed = unwritten[:LISTED_RANGES]
            ranges = [f"{first + start} to {first + stop - 1}" for start, stop in listed]
            if len(unwritten) > LISTED_RANGES:
                ranges.append("...")
            count = sum(stop - start for start, stop in unwritten)
            raise InputError(
                f"{source.location or 'the input'} has no stored chunk for rows "
                f"{', '.join(ranges)} ({count} rows); its writer may not have finished.\n"
                "If those rows really hold the fill value, say so with --absent-chunks fill."
            )
    return absent_chunks
