"""What a fit gives."""

from dataclasses import dataclass

from bigpca.engine.batches import ScanCounts
from bigpca.pca.fitted import FittedModel
from bigpca.pca.known_projections import KnownProjections


@dataclass(frozen=True, kw_only=True)
class FitOutcome:
    """The model, and what the summary and the next pass want to know about its fit."""

    fitted: FittedModel
    counts: ScanCounts
    solver_reason: str
    retained_bytes: int
    known_projections: KnownProjections | None = None
    remarks: tuple[str, ...] = ()
