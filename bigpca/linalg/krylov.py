"""A restarted block-Krylov eigensolver that stops on its residuals.

It is a value, stepped by the caller, who multiplies `block` by the matrix: in memory, or in a pass
over the data. So it can be checkpointed between passes. The block is at least as wide as the
number of components, which is what finds repeated eigenvalues.
"""

from dataclasses import dataclass, replace

import numpy as np

from bigpca.errors import AccuracyError
from bigpca.linalg.arithmetic import EPSILON
from bigpca.linalg.spectrum import (
    NEGLIGIBLE,
    PROMISED,
    SMALLEST_ROW_ERROR,
    ComponentTarget,
    Eigenpairs,
    leaves_tiny_errors,
    row_tolerance,
)

FIRST_GUESS = 24  # components, when a fraction is wanted
DEEPEST_BASIS = 12  # blocks
PATIENCE = 25  # steps in which the worst residual has to halve
LEVEL = 1e-5  # eigenvalues this far below the largest are solved for after deflating the others


def block_width(n_components: int) -> int:
    """A margin speeds up the last components; whole SIMD registers are free."""
    return -(-(n_components + max(8, n_components // 5)) // 8) * 8


def orthonormal(block: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what `block` adds to the span of `others`."""
    block = block / np.linalg.norm(block, axis=0).clip(1e-300)
    for floor in (1e-12, 0.25):  # the second round removes what rounding left of the first
        for other in others:
            block -= other @ (other.T @ block)
        sizes, turn = np.linalg.eigh(block.T @ block)
        kept = sizes > floor
        block = block @ (turn[:, kept] / np.sqrt(sizes[kept]))
    return block


@dataclass(frozen=True)
class KrylovState:
    target: ComponentTarget
    total: float
    tolerance: float
    capacity: int  # the most basis vectors that memory allows
    in_memory: bool
    block: np.ndarray  # to be multiplied next
    basis: tuple[np.ndarray, ...]  # orthonormal blocks
    images: tuple[np.ndarray, ...]  # their products with the matrix
    projected: np.ndarray  # basisᵀ images
    locked: np.ndarray  # finished eigenvectors that are deflated, as columns
    locked_values: np.ndarray
    searched: int  # the widest block so far
    history: tuple[float, ...] = ()  # the worst residual over its target, at each step
    needs_float64: bool = False  # float32 products will not do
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
        size = min(
            width, block_width(FIRST_GUESS if target.is_fraction else int(target.n_components))
        )
        block = orthonormal(np.random.default_rng(0).standard_normal((width, size)))
        settings = (target, total, tolerance, capacity or width, in_memory)
        nothing = np.empty((width, 0))
        state = cls(*settings, block, (), (), np.empty((0, 0)), nothing, np.empty(0), size)
        return replace(state, needs_float64=in_memory)

    def advance(self, image: np.ndarray) -> "KrylovState":
        """The next state, given the matrix times `block`."""
        if not np.isfinite(image).all():
            return self._in_float64(self.block)
        if self.locked.size:
            image = image - self.locked @ (self.locked.T @ image)
        basis, images = (*self.basis, self.block), (*self.images, image)
        right = np.concatenate([part.T @ image for part in basis])
        below = [self.block.T @ part for part in self.images]
        projected = (
            np.block(
                [
                    [self.projected, right[: len(self.projected)]],
                    [*below, right[len(self.projected) :]],
                ]
            )
            if below
            else right
        )
        return replace(self, basis=basis, images=images, projected=projected)._next()

    def _next(self) -> "KrylovState":
        values, turn = np.linalg.eigh((self.projected + self.projected.T) / 2)
        values, turn = values[::-1], turn[:, ::-1]
        width, done = self.locked.shape
        known = np.concatenate([self.locked_values, values.clip(0)])
        wanted = max(1, self.target.count(known, self.total) - done)
        size = min(block_width(min(wanted, 2 * self.searched)), width - done)
        if 2 * size > self.capacity and self.capacity < width:
            raise AccuracyError(
                f"that share of the variance takes more than {self.capacity // 3} components, "
                "which do not fit the memory budget. Lower -k or raise --memory."
            )
        lead = turn[:, :size]
        vectors = _combine(self.basis, lead)
        residuals = _combine(self.images, lead) - vectors * values[:size]
        norms = np.linalg.norm(residuals, axis=0)
        top = max(known[0], 1e-300)
        count = min(wanted, len(norms))
        # Beyond this many, the products' rounding hides the eigenvalues.
        level = max(1, int((values[:count] >= min(LEVEL, self._depth()) * values[0]).sum()))
        if values[0] < NEGLIGIBLE * top or self.in_memory:
            level = count
        excess = norms[:level] / self._targets(values, norms, level, level < count, top)
        if not self.needs_float64 and (
            leaves_tiny_errors(values, wanted, self.total, width)
            or self._is_noisy(lead, values[:level], level < count)
            or self._stalled(3, excess.max())
        ):
            return self._in_float64(vectors)
        exhausted = len(values) + done >= width
        if exhausted or (excess.max() <= 1 and (level < count or wanted <= self.searched)):
            if level < count:
                return self._deflated(vectors, values, level)
            found = np.hstack([self.locked, _combine(self.basis, turn[:, :wanted])])
            trusted = done + max(wanted, int(np.append(norms > 1e-3 * values[:size], 1).argmax()))
            pairs = Eigenpairs.leading(known[:trusted], found.T, self.total, self.target)
            return replace(self, result=pairs)
        if self._stalled(PATIENCE, excess.max()):
            raise AccuracyError(
                f"the Krylov solver stalled with residuals {excess.max():.2g} times too large: "
                "the eigenvalues near the last component lie too close together.\n"
                "Raise --memory, which allows a larger basis or another solver, or change -k."
            )
        unfinished = np.append(excess > 0.1, np.ones(len(norms) - level, bool))
        del vectors
        state = replace(self, history=(*self.history, float(excess.max())))
        return state._extended(residuals[:, unfinished], turn, size)

    def _is_noisy(self, lead: np.ndarray, values: np.ndarray, deflating: bool) -> bool:
        """The matrix is symmetric, so any asymmetry measures the rounding in the products."""
        errors = (lead.T @ (self.projected - self.projected.T) @ lead) ** 2
        # The smaller half of the vectors, whose products are no noisier than an eigenvalue's own.
        noise = np.sqrt(errors[: len(values), len(errors) // 2 :].mean(axis=1))
        return deflating or bool((4 * noise > self.tolerance * values).any())

    def _depth(self) -> float:
        return 100 * EPSILON / self.tolerance

    def _targets(
        self, values: np.ndarray, norms: np.ndarray, count: int, deflating: bool, top: float
    ) -> np.ndarray:
        """The residual that each of the first `count` pairs must reach."""
        if values[0] < NEGLIGIBLE * top:  # all that is left is 0, if it stays below the promise
            return np.full(count, PROMISED * top / 10)
        kept = values[:count].clip(PROMISED * top)
        edge = max(values[len(norms) - 1] + norms[-1], 0)
        allowed = self.tolerance * (np.full(count, PROMISED * top) if deflating else kept) / 2
        # An eigenvalue is off by at most r, and by r² over its distance to what the block lacks.
        gaps = (kept - edge).clip(0)
        targets = np.minimum(self.tolerance * top / 2, np.maximum(allowed, np.sqrt(allowed * gaps)))
        # A vector that leans by r/gap moves a row's error by about that times σ_kept·σ_discarded,
        # and by much more in the rows with the largest scores and the smallest errors.
        discarded = self.total - self.locked_values.sum() - values[:count].sum()
        if discarded > SMALLEST_ROW_ERROR * self.total / 100 and not self.in_memory:
            lean = (
                row_tolerance(self.tolerance)
                * discarded
                / (64 * np.sqrt(kept * max(edge, PROMISED * top)))
            )
            targets = np.minimum(targets, lean * np.maximum(gaps, kept / 100))
        return targets.clip(64 * EPSILON * np.sqrt(top * values[0]))

    def _stalled(self, steps: int, excess: float) -> bool:
        earlier = self.history[:-steps]
        return (
            excess > 1 and bool(earlier) and min(*self.history[-steps:], excess) > earlier[-1] / 2
        )

    def _extended(self, residuals: np.ndarray, turn: np.ndarray, size: int) -> "KrylovState":
        state, width = self, len(residuals)
        room = min(self.capacity, DEEPEST_BASIS * size)
        if len(turn) + size > room and room + self.locked.shape[1] < width:
            kept = turn[:, : max(size, (room - size) // 2)]
            basis, images = (_combine(self.basis, kept),), (_combine(self.images, kept),)
            state = replace(self, basis=basis, images=images)
            state = replace(state, projected=kept.T @ self.projected @ kept)
        block = orthonormal(residuals, self.locked, *state.basis)
        fresh = max(size - self.searched, 0 if block.size else size)
        if fresh:
            random = np.random.default_rng([size, len(self.history)]).normal(size=(width, fresh))
            block = np.hstack([block, orthonormal(random, self.locked, *state.basis, block)])
            state = replace(state, searched=max(size, self.searched), history=self.history[-1:])
        return replace(state, block=block)

    def _restarted(self, block: np.ndarray) -> "KrylovState":
        block = orthonormal(block, self.locked)
        return replace(
            self, block=block, basis=(), images=(), projected=np.empty((0, 0)), history=()
        )

    def _in_float64(self, block: np.ndarray) -> "KrylovState":
        if self.needs_float64:
            raise AccuracyError("the products overflow. Scale the values down.")
        return replace(self._restarted(block), needs_float64=True)

    def _deflated(self, vectors: np.ndarray, values: np.ndarray, count: int) -> "KrylovState":
        locked = np.hstack([self.locked, vectors[:, :count]])
        locked_values = np.concatenate([self.locked_values, values[:count]])
        state = replace(self, locked=locked, locked_values=locked_values)
        return state._restarted(vectors[:, count:])


def _combine(blocks: tuple[np.ndarray, ...], weights: np.ndarray) -> np.ndarray:
    """hstack(blocks) @ weights, without the copy."""
    total, top = np.zeros((len(blocks[0]), weights.shape[1])), 0
    for block in blocks:
        total += block @ np.ascontiguousarray(weights[top : top + block.shape[1]])
        top += block.shape[1]
    return total
