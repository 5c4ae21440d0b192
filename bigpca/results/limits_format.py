"""A model's control limits, to and from the attributes that are stored."""

from typing import NotRequired, TypedDict

from bigpca.monitoring.limits import Limits, Profile, TailFactors


class TailsDocument(TypedDict):
    cuts: list[int]
    q: list[float]
    t2: list[float]
    weight: float


class LimitsAttributes(TypedDict):
    q_limit: float
    t2_limit: float
    alpha: float
    limits_method: str
    limits_calibrated_at: str | None
    limits_tails: TailsDocument | None
    no_limit_reason: NotRequired[str | None]


def encode_limits(limits: Limits) -> LimitsAttributes:
    return LimitsAttributes(
        q_limit=limits.q,
        t2_limit=limits.t2,
        alpha=limits.alpha,
        limits_method=limits.method,
        limits_calibrated_at=limits.calibrated_at,
        limits_tails=_encode_tails(limits.tails) if limits.tails else None,
        no_limit_reason=limits.no_limit_reason,
    )


def _encode_tails(tails: TailFactors) -> TailsDocument:
    return TailsDocument(
        cuts=list(tails.cuts), q=list(tails.q), t2=list(tails.t2), weight=tails.weight
    )


def decode_limits(attributes: LimitsAttributes, profile: Profile | None) -> Limits:
    tails = None
    if document := attributes["limits_tails"]:
        tails = TailFactors(
            cuts=tuple(document["cuts"]),
            q=tuple(document["q"]),
            t2=tuple(document["t2"]),
            weight=document["weight"],
        )
    # `calibrate` rewrites the attributes alone, so a profile beside its limits is of earlier ones.
    if attributes["limits_calibrated_at"]:
        profile = None
    return Limits(
        alpha=attributes["alpha"],
        q=attributes["q_limit"],
        t2=attributes["t2_limit"],
        method=attributes["limits_method"],
        tails=tails,
        calibrated_at=attributes["limits_calibrated_at"],
        no_limit_reason=attributes.get("no_limit_reason"),
        profile=profile,
    )
