"""What a model keeps of its rows' statistics for later limits, to and from stored arrays."""

from collections.abc import Mapping
from typing import TypedDict, cast

import numpy as np

from bigpca.monitoring.cohorts import Cohort
from bigpca.monitoring.digest import Digest
from bigpca.monitoring.limits import Profile
from bigpca.results.arrays import StoredArray
from bigpca.types import Json

PROFILE = "model/limits_profile"
OFFSETS = "model/limits_offsets"


class CohortDocument(TypedDict):
    weight: float
    count: float
    measured: float
    has_offset: bool  # the next row of OFFSETS
    columns: int  # the next so many of PROFILE


class ProfileDocument(TypedDict):
    cuts: list[int]
    cohorts: list[CohortDocument]


def encode_profile(profile: Profile | None) -> dict[str, StoredArray]:
    if profile is None:
        return {}
    cohorts = profile.cohorts
    # Each (2, c, 2p + 2): the digest's values and shares, the level, the freedom.
    tables = [np.dstack([c.digest.values, c.digest.shares, c.level, c.freedom]) for c in cohorts]
    documents = [
        CohortDocument(
            weight=float(cohort.weight),
            count=float(cohort.count),
            measured=float(cohort.measured),
            has_offset=cohort.offset is not None,
            columns=table.shape[-1],
        )
        for cohort, table in zip(cohorts, tables, strict=True)
    ]
    values = np.dstack(tables).clip(None, np.finfo(np.float32).max).astype(np.float32)
    attrs = cast(dict[str, Json], ProfileDocument(cuts=list(profile.cuts), cohorts=documents))
    arrays = {PROFILE: StoredArray(("statistic", "cut", "profile_column"), values, attrs)}
    if offsets := [cohort.offset for cohort in cohorts if cohort.offset is not None]:
        arrays[OFFSETS] = StoredArray(("cohort", "cohort_feature"), np.array(offsets))
    return arrays


def decode_profile(arrays: Mapping[str, StoredArray]) -> Profile | None:
    if PROFILE not in arrays:
        return None
    document = cast(ProfileDocument, arrays[PROFILE].attrs)
    ends = np.cumsum([cohort["columns"] for cohort in document["cohorts"]])
    tables = np.split(arrays[PROFILE].values.astype(float), ends[:-1], axis=-1)
    offsets = iter(arrays[OFFSETS].values if OFFSETS in arrays else ())
    cohorts = (
        Cohort(
            weight=cohort["weight"],
            count=cohort["count"],
            measured=cohort["measured"],
            offset=next(offsets) if cohort["has_offset"] else None,
            digest=Digest(*np.split(table[..., :-2], 2, axis=-1)),
            level=table[..., -2],
            freedom=table[..., -1],
        )
        for cohort, table in zip(document["cohorts"], tables, strict=True)
    )
    return Profile(tuple(document["cuts"]), tuple(cohorts))
