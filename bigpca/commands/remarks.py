"""What was left out, and likely mistakes, for the summary."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from bigpca.commands.summary import count_absent_features
from bigpca.engine.batches import ScanCounts
from bigpca.options import Options
from bigpca.pca.fitted import FittedModel
from bigpca.pca.weights import column_name
from bigpca.readers.dataset import Dataset
from bigpca.readers.decisions.labels import made_unique
from bigpca.readers.text import some_of
from bigpca.steps.missing import FILLING

DOMINANT_SHARE = 0.6  # of the variance, in one column


def on_input(dataset: Dataset, options: Options) -> Iterator[str]:
    asked_for = (options.index, column_name(options.sample_weights), *options.exclude)
    labels = [name for name in dataset.schema.label_columns if name not in asked_for]
    if labels and not options.columns:
        yield f"These columns are labels, not features: {', '.join(labels)}."


def on_reading(
    dataset: Dataset, fitted: FittedModel, counts: ScanCounts, absent_chunks: int
) -> Iterator[str]:
    if absent_chunks:
        yield f"{absent_chunks} absent chunks were read as the fill value."
    features, filled = fitted.features, 0
    policy = fitted.options.missing
    if policy in FILLING and counts.missing_counts is not None:
        filled = int(counts.missing_counts.sum())
    ignored = max(source.schema.n_features for source in dataset.sources) - features.input_width
    if dataset.is_joined:
        yield from _on_join(dataset, fitted)
        ignored = 0
    left_out = {
        "Columns left out because they hold NaN or have weight 0": int((~features.active).sum()),
        "Rows left out because they are NaN in every column": counts.blank_rows,
        "Rows left out because they have missing values": counts.dropped_rows,
        "Rows left out by --select or --min-nonzero": counts.filtered_rows,
        "Missing values replaced by their column's mean"
        if policy == "mean"
        else "Missing values filled in by the model": filled,
        "Columns of the input that are not in the model, and were ignored": ignored,
    }
    yield from (f"{what}: {count:,}." for what, count in left_out.items() if count > 0)


def _on_join(dataset: Dataset, fitted: FittedModel) -> Iterator[str]:
    if absent := count_absent_features(dataset, fitted):
        yield (
            f"{absent:,} of the model's {fitted.model.width:,} features were absent from one or "
            "more files, and were read as 0 there."
        )
    others = int(dataset.absent_features().sum()) - absent
    if others and fitted.features.input_names:
        yield f"Other features that count towards a row's size, and were read as 0: {others:,}."
    name_lists = {dataset.sources[span.source].schema.names or () for span in dataset.spans}
    in_any = set[str]().union(*map(made_unique, name_lists))
    if dropped := in_any.difference(made_unique(dataset.schema.names or ())):
        yield f"Features that the join left out, before every step: {len(dropped):,}."
    repeated = {name for names in name_lists for name, n in Counter(names).items() if n > 1}
    if repeated and dataset.orders:
        yield f"These names repeat, and were matched in their order: {some_of(sorted(repeated))}."


def on_fit(dataset: Dataset, fitted: FittedModel) -> Iterator[str]:
    model, label, standardized = fitted.model, fitted.features.label, fitted.options.standardize
    variances = (model.deviation / model.standardization.scale) ** 2
    largest = int(variances.argmax())
    share = variances[largest] / (variances.sum() or 1)
    if len(variances) > 2 and share > DOMINANT_SHARE and not standardized:
        advice = "If the columns have different units, use --standardize."
        if dataset.schema.density is not None and not fitted.preprocessing.changes_values:
            advice += " For raw counts, use --normalize-total and --log1p."
        yield f"Column {label(largest)} alone holds {share:.0%} of the variance. {advice}"
    constant = np.flatnonzero(variances == 0)
    if not model.total_variance:
        yield "All rows are the same: there is no variance to explain."
    elif standardized and len(constant) and dataset.sources[0].selects_columns:
        names = some_of([label(column) for column in constant.tolist()])
        yield f"These columns are constant, so a later change counts in their own units: {names}."
