"""A model's control limits, to and from the attributes that are stored."""

from base64 import b64decode, b64encode
from typing import NotRequired, TypedDict

import numpy as np

from bigpca.monitoring.cohorts import Cohort
from bigpca.monitoring.digest import Digest
from bigpca.monitoring.limits import Limits, Profile, TailFactors


class TailsDocument(TypedDict):
    cuts: list[int]
    q: list[float]
    t2: list[float]
    weight: float


class CohortDocument(TypedDict):
    weight: float
    count: float
    measured: float
    offset: str | None  # (d,) little-endian float64, in base 64
    # (2, c, 2p + 2) float32 likewise: the digest's values and shares, the level, the freedom
    statistics: str


class ProfileDocument(TypedDict):
    cuts: list[int]
    cohorts: list[CohortDocument]


class LimitsAttributes(TypedDict):
    q_limit: float
    t2_limit: float
    alpha: float
    limits_method: str
    limits_calibrated_at: str | None
    limits_tails: TailsDocument | None
    limits_profile: NotRequired[ProfileDocument | None]
    no_limit_reason: NotRequired[str | None]


def encode_limits(limits: Limits) -> LimitsAttributes:
    return LimitsAttributes(
        q_limit=limits.q,
        t2_limit=limits.t2,
        alpha=limits.alpha,
        limits_method=limits.method,
        limits_calibrated_at=limits.calibrated_at,
        limits_tails=_encode_tails(limits.tails) if limits.tails else None,
        limits_profile=_encode_profile(limits.profile) if limits.profile else None,
        no_limit_reason=limits.no_limit_reason,
    )


def _encode_tails(tails: TailFactors) -> TailsDocument:
    return TailsDocument(
        cuts=list(tails.cuts), q=list(tails.q), t2=list(tails.t2), weight=tails.weight
    )


def _encode_profile(profile: Profile) -> ProfileDocument:
    return ProfileDocument(
        cuts=list(profile.cuts), cohorts=list(map(_encode_cohort, profile.cohorts))
    )


def _encode_cohort(cohort: Cohort) -> CohortDocument:
    statistics = np.dstack(
        [cohort.digest.values, cohort.digest.shares, cohort.level, cohort.freedom]
    )
    return CohortDocument(
        weight=float(cohort.weight),
        count=float(cohort.count),
        measured=float(cohort.measured),
        offset=None if cohort.offset is None else _as_text(cohort.offset, "<f8"),
        statistics=_as_text(statistics.clip(None, np.finfo(np.float32).max), "<f4"),
    )


def _as_text(values: np.ndarray, dtype: str) -> str:
    return b64encode(values.astype(dtype).tobytes()).decode()


def _from_text(text: str, dtype: str) -> np.ndarray:
    return np.frombuffer(b64decode(text), dtype).astype(float)


def _decode_profile(document: ProfileDocument) -> Profile:
    cuts = tuple(document["cuts"])
    return Profile(cuts, tuple(_decode_cohort(cohort, len(cuts)) for cohort in document["cohorts"]))


def _decode_cohort(document: CohortDocument, n_cuts: int) -> Cohort:
    statistics = _from_text(document["statistics"], "<f4").reshape(2, n_cuts, -1)
    return Cohort(
        weight=document["weight"],
        count=document["count"],
        measured=document["measured"],
        offset=None if document["offset"] is None else _from_text(document["offset"], "<f8"),
        digest=Digest(*np.split(statistics[..., :-2], 2, axis=-1)),
        level=statistics[..., -2],
        freedom=statistics[..., -1],
    )


def decode_limits(attributes: LimitsAttributes) -> Limits:
    tails = None
    if document := attributes["limits_tails"]:
        tails = TailFactors(
            cuts=tuple(document["cuts"]),
            q=tuple(document["q"]),
            t2=tuple(document["t2"]),
            weight=document["weight"],
        )
    profile = attributes.get("limits_profile")
    return Limits(
        alpha=attributes["alpha"],
        q=attributes["q_limit"],
        t2=attributes["t2_limit"],
        method=attributes["limits_method"],
        tails=tails,
        calibrated_at=attributes["limits_calibrated_at"],
        no_limit_reason=attributes.get("no_limit_reason"),
        profile=_decode_profile(profile) if profile else None,
    )
