"""A restarted block-Krylov eigensolver that stops on its residuals.

It is a value, stepped by the caller, who multiplies `block` by the matrix A (d, d): in memory, or
in a pass over the data. So it can be checkpointed between passes.

    state = KrylovState.start(...)
    while state.result is None:
        state = state.advance(A @ state.block)

Each step adds the block to the subspace, takes the Ritz pairs, and makes the next block from their
residuals. The block is at least as wide as the number of components, which is what finds repeated
eigenvalues.
"""

from dataclasses import dataclass, replace

import numpy as np

from bigpca.counting import first_true, round_up
from bigpca.errors import AccuracyError
from bigpca.linalg.convergence import Convergence, StoppingRule, has_stalled, steps_to_gain
from bigpca.linalg.missed_eigenvalues import may_hide_eigenvalue, probe_residuals, random_probes
from bigpca.linalg.noise import noise_edges
from bigpca.linalg.sampled_subspace import SampleCovariance
from bigpca.linalg.spectrum import (
    SMALLEST_PROMISED_EIGENVALUE,
    ComponentTarget,
    Eigenpairs,
    leaves_tiny_errors,
)
from bigpca.linalg.subspace import RitzPairs, Subspace, orthonormal

# Empirical choices. The accuracy of the kept pairs rests on `convergence`, not on these.
FIRST_GUESS = 24  # components, when a fraction is wanted
DEEPEST_BASIS = 12  # blocks
PATIENCE = 25  # steps in which the worst residual has to halve, or the solver fails
FLOAT32_PATIENCE = 3  # the same in float32, or it goes on in float64
PRECONDITIONED_STEPS = 8  # a sample that has not helped by then is misleading
SETTLED = 0.1  # a residual below this share of its target adds no direction to the search
# A Ritz value beyond k is reported if its residual, which bounds its error, is this share of it.
REPORTED_RESIDUAL = 1e-3


def block_width(n_components: int) -> int:
    """Vectors in a block. A margin speeds up the last components; whole SIMD registers are free."""
    margin = max(8, n_components // 5)
    return round_up(n_components + margin, 8)


@dataclass(frozen=True)
class KrylovState:
    target: ComponentTarget
    rule: StoppingRule
    capacity: int  # the most basis vectors that memory allows
    block: np.ndarray  # (d, b) orthonormal, to be multiplied next
    subspace: Subspace
    locked: np.ndarray  # (d, l) finished eigenvectors, which are deflated from A
    locked_values: np.ndarray  # (l,)
    widest_block: int  # so far: no eigenvalue is found more times than this
    history: tuple[float, ...] = ()  # the worst residual over its target, at each step
    needs_float64: bool = False  # float32 products will not do
    probes: np.ndarray | None = None  # (d, 8); see `missed_eigenvalues`
    n_judged: int = 0  # Ritz pairs whose residuals are computed, if more than a block's
    steps: int = 0
    steps_left: float = 0  # an estimate
    result: Eigenpairs | None = None

    @classmethod
    def start(
        cls,
        target: ComponentTarget,
        width: int,
        total: float,
        tolerance: float,
        capacity: int | None,
        in_memory: bool = False,
    ) -> "KrylovState":
        """A random first block, for a matrix (width, width) whose trace is `total`."""
        n_components = int(target.n_components) if target.is_count else FIRST_GUESS
        size = min(width, block_width(n_components))
        return cls(
            target=target,
            rule=StoppingRule(tolerance=tolerance, total=total, in_memory=in_memory),
            capacity=capacity or width,
            block=orthonormal(np.random.default_rng(0).standard_normal((width, size))),
            subspace=Subspace.empty(),
            locked=np.empty((width, 0)),
            locked_values=np.empty(0),
            widest_block=size,
            needs_float64=in_memory,
            # The next eigenvalue is not computed, but has to be shown to lie in the noise.
            probes=random_probes(width) if target.is_auto else None,
        )

    def starting_from(self, block: np.ndarray) -> "KrylovState":
        """With this orthonormal first block (d, b), which may be wider than the later ones.

        It saves a step if it spans `random_probes`.
        """
        probes = random_probes(self._width)
        return replace(self, block=block, probes=probes, n_judged=block.shape[1])

    def widened(self, directions: np.ndarray) -> "KrylovState":
        """With what these directions (d, j) add to the next block, as far as there is room."""
        room = self.capacity - self.subspace.dimension - self.block.shape[1]
        added = orthonormal(directions[:, : max(room, 0)], *self.known)
        return replace(self, block=np.hstack([self.block, added]))

    @property
    def known(self) -> tuple[np.ndarray, ...]:
        """All the vectors that it has, as orthonormal blocks (d, ·)."""
        return (self.locked, *self.subspace.basis, self.block)

    @property
    def _width(self) -> int:
        return self.locked.shape[0]

    @property
    def _n_locked(self) -> int:
        return self.locked.shape[1]

    def advance(self, image: np.ndarray, sample: SampleCovariance | None = None) -> "KrylovState":
        """The next state, given A @ block (d, b). A sample preconditions the next block."""
        if not np.isfinite(image).all():
            return self._restarted_in_float64(self.block)
        if self._n_locked:
            image = image - self.locked @ (self.locked.T @ image)
        subspace = self.subspace.with_block(self.block, image)
        return replace(self, subspace=subspace, steps=self.steps + 1)._next(sample)

    def _next(self, sample: SampleCovariance | None) -> "KrylovState":
        """Judge the Ritz pairs, and then change precision, deflate, finish or search on."""
        values, rotation = self.subspace.rayleigh_ritz()
        wanted = max(1, self.target.count(self._spectrum(values), self.rule.total) - self._n_locked)
        size = self._block_size(wanted)
        ritz = self.subspace.ritz_pairs(values, rotation, max(size, self.n_judged))
        convergence = self.rule.judge(ritz, self.locked_values, min(wanted, size))

        if not self.needs_float64 and self._float32_falls_short(ritz, convergence, wanted):
            return self._restarted_in_float64(ritz.vectors[:, :size])
        spans_everything = self.subspace.dimension + self._n_locked >= self._width
        probing = self._probe_residuals(ritz, count=len(convergence.excess))
        converged = convergence.worst <= 1 and not probing.size
        if convergence.must_deflate and (spans_everything or converged):
            return self._deflated(ritz, count=len(convergence.excess), size=size)
        if spans_everything or (converged and wanted <= self.widest_block):
            return self._finished(ritz, wanted)

        state = self._with_progress(convergence.worst)
        last, beyond = values[len(convergence.excess) - 1], ritz.beyond
        state = replace(state, steps_left=steps_to_gain(convergence.worst, last, beyond))
        unsettled = _unsettled(ritz, convergence, size)
        directions = np.hstack([ritz.residuals[:, unsettled], probing])
        del ritz  # its two (d, b) arrays make room for the next block
        if sample and self.steps <= PRECONDITIONED_STEPS and not self._n_locked:
            shifts = np.append(values[unsettled].clip(last), np.full(probing.shape[1], last))
            directions = sample.preconditioned(directions, shifts, self.subspace, beyond)
        return state._with_room(rotation, size, probing)._with_next_block(directions, size)

    def _probe_residuals(self, ritz: RitzPairs, count: int) -> np.ndarray:
        """Directions (d, 8) in which an eigenvalue above the first `count` may hide, or (d, 0)."""
        nothing = np.empty((self._width, 0))
        # After that many steps, the probes have served as a random start.
        if self.probes is None or self.steps > PATIENCE:
            return nothing
        spectrum = self._spectrum(ritz.values)
        level = max(ritz.values[count - 1], SMALLEST_PROMISED_EIGENVALUE * spectrum[0])
        if self.target.is_auto:
            edges = noise_edges(spectrum, self.rule.total, self.target.shape)
            level = min(level, edges[self._n_locked + count])
        if level <= 0:
            return nothing if self.rule.total <= 0 else self.probes
        # An eigenvalue within the tolerance of the last one is as good as it.
        n_found = int((ritz.values >= level * (1 - self.rule.tolerance)).sum())
        probes = self.probes - self.locked @ (self.locked.T @ self.probes)
        residuals = probe_residuals(probes, self.subspace, ritz, n_found, level)
        return residuals if may_hide_eigenvalue(residuals) else nothing

    def _spectrum(self, ritz_values: np.ndarray) -> np.ndarray:
        """The eigenvalues (l + m,) as far as they are known, the deflated ones first."""
        return np.concatenate([self.locked_values, ritz_values.clip(0)])

    def _block_size(self, wanted: int) -> int:
        """The block's width for `wanted` components, or for twice the widest block so far."""
        size = block_width(min(wanted, 2 * self.widest_block))
        size = min(size, self._width - self._n_locked)
        if 2 * size > self.capacity and self.capacity < self._width:
            raise AccuracyError(
                f"that share of the variance takes more than {self.capacity // 3} components, "
                "which do not fit the memory budget. Lower -k or raise --memory."
            )
        return size

    def _float32_falls_short(self, ritz: RitzPairs, convergence: Convergence, wanted: int) -> bool:
        return (
            convergence.must_deflate
            or leaves_tiny_errors(ritz.values, wanted, self.rule.total, self._width)
            or self.rule.is_too_noisy(self.subspace, ritz, count=len(convergence.excess))
            or has_stalled(self.history, convergence.worst, FLOAT32_PATIENCE)
        )

    def _finished(self, ritz: RitzPairs, wanted: int) -> "KrylovState":
        """With the result: the locked pairs, and `wanted` more."""
        vectors = np.hstack([self.locked, self.subspace.vectors(ritz.rotation[:, :wanted])])
        norms = ritz.residual_norms
        reported = max(wanted, first_true(norms > REPORTED_RESIDUAL * ritz.values[: len(norms)]))
        values = self._spectrum(ritz.values)[: self._n_locked + reported]
        pairs = Eigenpairs.leading(values, vectors.T, self.rule.total, self.target)
        residuals = np.zeros_like(pairs.vectors)  # those of the locked pairs are far smaller
        free = slice(0, max(len(residuals) - self._n_locked, 0))
        images = self.subspace.image(ritz.rotation[:, free]).T
        residuals[self._n_locked :] = (
            images - ritz.values[free, None] * pairs.vectors[self._n_locked :]
        )
        return replace(self, result=replace(pairs, residuals=residuals))

    def _with_progress(self, worst: float) -> "KrylovState":
        """With this step in the history, unless the solver has stalled."""
        if has_stalled(self.history, worst, PATIENCE):
            raise AccuracyError(
                f"the Krylov solver stalled with residuals {worst:.2g} times too large: "
                "the eigenvalues near the last component lie too close together.\n"
                "Raise --memory, which allows a larger basis or another solver, or change -k."
            )
        return replace(self, history=(*self.history, worst) if worst > 1 else ())

    def _with_room(self, rotation: np.ndarray, size: int, probing: np.ndarray) -> "KrylovState":
        """A thick restart, onto the leading Ritz vectors, if the next block does not fit."""
        room = min(self.capacity, DEEPEST_BASIS * size)
        free = room - size - probing.shape[1]
        if self.subspace.dimension <= free or room + self._n_locked >= self._width:
            return self
        subspace = self.subspace.restricted(rotation[:, : max(size, free // 2)])
        # The probes' residuals keep what the lost vectors had done for them.
        probes = probing if probing.size else None
        return replace(self, subspace=subspace, probes=probes, n_judged=0)

    def _with_next_block(self, directions: np.ndarray, size: int) -> "KrylovState":
        """What the directions (d, ·) add to the subspace, and random ones where needed."""
        known = (self.locked, *self.subspace.basis)
        block = orthonormal(directions, *known)
        # Random directions widen the block, or replace it if the residuals brought nothing new.
        n_random = size - self.widest_block if block.size else size
        if n_random <= 0:
            return replace(self, block=block)
        generator = np.random.default_rng([size, len(self.history)])
        random = generator.normal(size=(self._width, n_random))
        return replace(
            self,
            block=np.hstack([block, orthonormal(random, *known, block)]),
            widest_block=max(size, self.widest_block),
            history=self.history[-1:],
        )

    def _deflated(self, ritz: RitzPairs, count: int, size: int) -> "KrylovState":
        """Lock the first `count` pairs, and search again from the other Ritz vectors."""
        state = replace(
            self,
            locked=np.hstack([self.locked, ritz.vectors[:, :count]]),
            locked_values=np.concatenate([self.locked_values, ritz.values[:count]]),
        )
        return state._restarted(ritz.vectors[:, count:size])

    def _restarted_in_float64(self, block: np.ndarray) -> "KrylovState":
        if self.needs_float64:
            raise AccuracyError("the products overflow. Scale the values down.")
        return replace(self._restarted(block), needs_float64=True)

    def _restarted(self, block: np.ndarray) -> "KrylovState":
        """With an empty subspace, and this block (d, b) to begin from."""
        block = orthonormal(block, self.locked)
        return replace(self, block=block, subspace=Subspace.empty(), history=(), n_judged=0)


def _unsettled(ritz: RitzPairs, convergence: Convergence, size: int) -> np.ndarray:
    """The places, among the first `size`, of the pairs that are not yet well within a target."""
    unsettled = np.arange(len(ritz.residual_norms)) < size
    unsettled[: len(convergence.excess)] &= convergence.excess > SETTLED
    return np.flatnonzero(unsettled)
