"""A fit as it was asked for, checked as far as metadata allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bigpca.engine.executor import Executor
from bigpca.engine.planning.sizes import Resources
from bigpca.engine.rechunking import size_as_read
from bigpca.errors import InputError
from bigpca.linalg.spectrum import EVERY_COMPONENT
from bigpca.options import Options
from bigpca.pca.eigenproblem import check_enough_rows, expected_components, size_of
from bigpca.pca.fitted import FittedModel
from bigpca.pca.identity import stamps_of
from bigpca.pca.plan import STORED_FEATURES, Workload, choose_plan
from bigpca.pca.score import output_row_bytes
from bigpca.pca.solvers.registry import SOLVERS
from bigpca.pca.solvers.stored_columns import with_columns
from bigpca.pca.step_costs import learning_costs
from bigpca.pca.stored_options import refuse_adding_rows
from bigpca.pca.weights import are_same_weights, feature_weights, with_sample_weights
from bigpca.readers.contents import FIT_SHARE, is_cheap_to_hash
from bigpca.readers.dataset import Dataset
from bigpca.readers.features import Features
from bigpca.readers.repeats import refuse_repeated_rows
from bigpca.readers.source import Stamp
from bigpca.steps.preprocessing import Preprocessing, uses_whole_rows
from bigpca.steps.weights import FEATURE_WEIGHTS


@dataclass(frozen=True, kw_only=True)
class FitRequest:
    dataset: Dataset
    options: Options
    preprocessing: Preprocessing  # before anything is known of missing values
    stamps: Sequence[Stamp | None] = ()  # of the sources, from before any was read
    will_score: bool = False  # a scoring pass has to fit the budget too
    will_grow: bool = False  # rows will be added, so the moments are kept, and in float64
    is_first_batch: bool = False  # of `partial_fit`, which may have too few rows for now
    hashed_share: float = FIT_SHARE  # of each file's `known_rows`

    def workload(self, resources: Resources) -> Workload:
        """It is an error if the metadata shows that there are too few rows or features."""
        dataset, options = self.dataset, self.options
        size = size_as_read(size_of(dataset, self.preprocessing), resources)
        if dataset.n_rows is not None and not self.is_first_batch:
            weight = dataset.n_rows if options.sample_weights is None else float("inf")
            check_enough_rows(dataset.n_rows, weight, size.width, options)
        elif size.width < options.n_components < EVERY_COMPONENT:
            raise InputError(
                f"-k {options.n_components:g} is out of range: there are {size.width} features."
            )
        k = expected_components(size, options.n_components)
        return Workload(
            size=with_columns(size, dataset, self.preprocessing),
            earlier_costs=tuple(
                cost._replace(size=size_as_read(cost.size, resources))
                for cost in learning_costs(dataset, self.preprocessing)
            ),
            failed_routes=(),
            n_components=options.n_components,
            solver=options.solver,
            will_grow=self.will_grow,
            output_row_bytes=output_row_bytes(dataset, k, options) if self.will_score else 0,
        )


def request_fit(
    dataset: Dataset,
    options: Options,
    executor: Executor,
    *,
    will_score: bool = False,
    will_grow: bool = False,
    is_first_batch: bool = False,
) -> FitRequest:
    """Chooses the features and opens the weights. Rows are counted only if that is needed."""
    preprocessing = choose_features(dataset, options)
    if will_grow:
        refuse_adding_rows(options)
    if is_first_batch and (flags := preprocessing.learned_flags):
        raise InputError(
            f"{flags[0]} would learn from the first batch alone.\n"
            "Call fit on rows that stand for all, and then add the others with partial_fit."
        )
    refuse_repeated_rows(dataset)
    dataset = with_sample_weights(dataset, options, executor)
    request = FitRequest(
        dataset=counted_for_planning(dataset, options, executor),
        options=options,
        preprocessing=preprocessing,
        will_score=will_score,
        will_grow=will_grow,
        is_first_batch=is_first_batch,
    )
    # Sources that only a pass can hash are compared by their digests, which must be of one length.
    if will_grow or not all(map(is_cheap_to_hash, dataset.sources)):
        request = replace(request, hashed_share=1)
    if not dataset.in_memory:  # refuse now, before files are listed or an earlier job's are cleared
        choose_plan(request.workload(executor.resources), executor.resources)
    return replace(request, stamps=stamps_of(request.dataset))


def choose_features(dataset: Dataset, options: Options) -> Preprocessing:
    """The preprocessing that the options ask for, with its features and their weights."""
    columns, exclude = options.columns, options.exclude
    if dataset.sources[0].selects_columns:  # a table has left out what it could already
        columns, exclude = dataset.schema.unapplied_columns, ()
    features = Features.choose(dataset.schema, columns, exclude, uses_whole_rows(options))
    weights = feature_weights(dataset, features, options)
    if weights is None:
        return Preprocessing(options.as_stored(), features)
    weighted = Preprocessing(options.as_stored(), features, {FEATURE_WEIGHTS: weights})
    return weighted.masking(weights == 0)


def counted_for_planning(dataset: Dataset, options: Options, executor: Executor) -> Dataset:
    """With many features, the choice of solver depends on the number of rows."""
    asked = SOLVERS.get(options.solver)
    if dataset.schema.n_features > STORED_FEATURES or (asked and asked.needs_row_count):
        return executor.counted(dataset)
    return dataset


def refuse_other_feature_weights(dataset: Dataset, options: Options, fitted: FittedModel) -> None:
    """Weights that are given as values, when rows are added, have to be the model's."""
    if "feature_weights" not in options.given or isinstance(options.feature_weights, str):
        return
    chosen, active = choose_features(dataset, options), fitted.features.active
    given = chosen.features.expand(chosen.arrays[FEATURE_WEIGHTS], 0)
    stored = fitted.preprocessing.arrays[FEATURE_WEIGHTS]
    if len(given) != len(active) or not are_same_weights(given[active], stored):
        raise InputError("--feature-weights conflicts with the weights that the model has.")
