"""Starting the iteration from a sample, so that the first pass already takes a good product.

The sample is a few runs of rows, spread over the input. Its mean and scale stand in for the true
ones, which only that pass finds, and the product is corrected afterwards. If the rows are sorted,
those runs may lack whole classes. The pass's own sample, which is even, then makes up for that.
"""

from dataclasses import dataclass, replace

import numpy as np

from bigpca.engine.batches import Batch
from bigpca.engine.executor import Executor, Pass
from bigpca.engine.journal import Stage
from bigpca.engine.reducers.moments import MomentsReducer
from bigpca.engine.reducers.sample import SampleReducer
from bigpca.linalg.arithmetic import Arithmetic
from bigpca.linalg.convergence import steps_to_gain
from bigpca.linalg.covariance import Covariance
from bigpca.linalg.krylov import FIRST_GUESS, KrylovState, block_width
from bigpca.linalg.missed_eigenvalues import N_PROBES, random_probes
from bigpca.linalg.sampled_subspace import SampleCovariance
from bigpca.linalg.spectrum import ComponentTarget
from bigpca.linalg.subspace import orthonormal
from bigpca.monitoring.sample import RowSample
from bigpca.pca.eigenproblem import Eigenproblem
from bigpca.pca.solvers.iteration import Iteration, give_up_if_slow
from bigpca.pca.solvers.products import Product, ProductReducer, product_cost, products_fit_float32
from bigpca.readers.partitions import Span, total_length

SAMPLING = Pass[RowSample](Stage.ATTEMPT, "sampling", label="sampling", is_whole=False)

# All of these affect only speed.
MOST_PLACES = 64  # from which runs of rows are read
LARGEST_SHARE = 0.2  # of the input: where one chunk is more, a sample costs more than it saves
SPARE_VECTORS = 32  # in the first block; what they find no longer slows the others down
USUAL_EXCESS = 1e4  # of the first residuals over their targets
HELPFUL_VARIANCE = 0.3  # of the last wanted eigenvalue, for a direction to join the second block
# Correcting the first product for the true scale multiplies its rounding by the condition number.
MOST_CONDITION = 4


@dataclass(frozen=True)
class SampledStart:
    covariance: Covariance  # of the sample; only its diagonal
    block: np.ndarray  # (d, b) orthonormal


def widest_block(k: int) -> int:
    return block_width(k) + SPARE_VECTORS + N_PROBES


def sampled_start(problem: Eigenproblem, executor: Executor) -> SampledStart | None:
    """None if no sample is to be had cheaply, or the one that is tells nothing."""
    sample = _read_sample(problem, executor)
    k = int(problem.n_components) if problem.n_components >= 1 else FIRST_GUESS
    if sample is None or sample.count <= widest_block(k):
        return None
    concurrency = _concurrency(problem, executor)
    summing = MomentsReducer(Arithmetic(), diagonal_only=True)
    moments = executor.reduce_held(_batches(sample), summing, concurrency)
    if moments is None or not np.isfinite(moments.diagonal.sum()):
        return None
    # With the weight of all the rows, since --ddof may be more than the sample's.
    covariance = problem.covariance_of(moments.repeated(problem.size.n_rows / sample.count))
    if problem.allows_float32 and not products_fit_float32(covariance):
        return None

    sampled = sample_covariance(sample, covariance, problem, executor)
    found = sampled.leading_directions(block_width(k) + SPARE_VECTORS)
    if len(found.variances) > k:
        target = ComponentTarget.of(problem.n_components, sample.count, sampled.width)
        wanted = target.count(found.variances, sampled.total)
        last = found.variances[min(wanted, len(found.variances)) - 1]
        give_up_if_slow(problem, steps_to_gain(USUAL_EXCESS, last, found.variances[-1]))
    noise = sampled.noise_level(found.variances.sum())
    vectors = found.above(noise, at_least=block_width(k))
    probes = orthonormal(random_probes(sampled.width), vectors)
    return SampledStart(covariance, np.hstack([vectors, probes]))


def _read_sample(problem: Eigenproblem, executor: Executor) -> RowSample | None:
    dataset, wanted = problem.rows.dataset, problem.route.start_rows
    if not dataset.n_rows:
        return None
    runs = dataset.partitions(max(problem.size.step, wanted // MOST_PLACES))
    n_places = max(1, round(wanted * len(runs) / dataset.n_rows))
    places = (np.arange(n_places) + 0.5) * len(runs) / n_places
    spans: list[Span] = [span for place in places for span in runs[int(place)].spans]
    n_read = total_length(spans) or 0
    if n_read > LARGEST_SHARE * dataset.n_rows:
        return None
    rows = problem.rows_for(problem.allows_float32)
    schedule = executor.reading_schedule(dataset.only(spans))
    schedule = schedule._replace(concurrency=_concurrency(problem, executor))
    reducer = SampleReducer(RowSample.empty(wanted, n_read))
    try:
        rows = replace(rows, dataset=dataset.only(spans))
        return executor.reduce(rows, reducer, schedule, SAMPLING).value
    finally:
        executor.journal.discard(SAMPLING)


def _concurrency(problem: Eigenproblem, executor: Executor) -> int:
    cost = product_cost(problem.size, problem.route, widest_block(problem.expected_components))
    return problem.schedule(cost, executor).concurrency


def _batches(sample: RowSample) -> list[Batch]:
    return [
        Batch(source=0, start=0, size=len(piece.keys), rows=piece.rows, weights=piece.weights)
        for piece in sample.pieces
    ]


def sample_covariance(
    sample: RowSample, covariance: Covariance, problem: Eigenproblem, executor: Executor
) -> SampleCovariance:
    """About the mean of `covariance`, and in its scale."""
    batches, concurrency = _batches(sample), _concurrency(problem, executor)
    weight = sum(b.size if b.weights is None else b.weights.sum() for b in batches)
    share = weight / covariance.moments.weight
    arithmetic = replace(problem.arithmetic(problem.allows_float32), device="cpu")

    def times(vectors: np.ndarray) -> np.ndarray:
        reducer = ProductReducer.of(covariance, vectors, arithmetic)
        product = executor.reduce_held(batches, reducer, concurrency)
        assert product is not None
        return np.nan_to_num(
            product.scatter_times / (share * covariance.divisor), posinf=0, neginf=0
        )

    total = float(covariance.diagonal.sum())
    return SampleCovariance(times, problem.size.width, sample.count, total)


def after_first_product(
    fresh: Iteration,
    start: SampledStart,
    product: Product,
    covariance: Covariance,
    sample: SampleCovariance | None,
) -> Iteration:
    """The iteration one step on from `fresh`, given the product about the sample's mean and scale.

    The sample's analysed row a' and the true one a are related by a = D a' - e. So with B = V / D,
    the scores a·B are a'·V - e·B, and the scatter times B is D S'V - n e (e·B).
    """
    true, sampled = covariance.standardization, start.covariance.standardization
    rescaling = (sampled.scale / true.scale)[:, None]  # D
    shift = (true.mean_from(sampled.mean) - sampled.residue) / true.scale  # e
    block = start.block / rescaling
    squares, rotation = np.linalg.eigh(block.T @ block)
    if not squares[0] * MOST_CONDITION**2 > squares[-1]:
        return replace(fresh, state=fresh.state.starting_from(start.block))

    shift_scores = shift @ block
    scatter_times = rescaling * product.scatter_times
    scatter_times -= covariance.moments.weight * np.outer(shift, shift_scores)
    straighten = (rotation / np.sqrt(squares)) @ rotation.T  # nearly the identity
    scores = tuple(
        ((piece - shift_scores) @ straighten).astype(piece.dtype) for piece in product.scores
    )
    begun = replace(
        fresh,
        state=fresh.state.starting_from(block @ straighten),
        offset=fresh.offset + float(shift @ shift),
    )
    return begun.after(scatter_times @ straighten / covariance.divisor, scores, sample)


def with_missed_directions(state: KrylovState, sample: SampleCovariance, k: int) -> KrylovState:
    """With the directions that an even sample shows and the first one lacked."""
    if state.result is not None or not state.subspace.dimension:
        return state
    k = min(k, state.widest_block)
    values, _ = state.subspace.rayleigh_ritz()
    last, noise = values[min(k, len(values)) - 1], sample.noise_level(values.sum())
    room = widest_block(k) - state.block.shape[1]
    if noise > last or room <= 0:
        return state
    found = sample.leading_directions(room, *state.known)
    return state.widened(found.above(max(noise, HELPFUL_VARIANCE * last)))
