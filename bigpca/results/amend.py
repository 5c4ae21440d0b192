"""Making a result from a stored one: with other control limits, or with some of its files."""

import os
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from bigpca.filesystem import Location
from bigpca.monitoring.limits import Limits
from bigpca.pca.fitted import FittedModel
from bigpca.results.arrays import ArraySpec
from bigpca.results.format import METADATA, Root, RootAttributes
from bigpca.results.model_format import encode_model
from bigpca.results.result import Result
from bigpca.summaries import OutlierSummary

SUMMARY_KEYS = ("model_id", "q_limit", "t2_limit", "alpha", "limits_method")


def hand_on(source: Location, stage: Location, keys: Mapping[str, str]) -> None:
    """Give files of a result to the next one, under new keys, without writing their bytes again.

    A result's files are replaced and never changed, so two results can share them.
    """

    def link_or_copy(key: str) -> None:
        file, target = source / key, stage / keys[key]
        if not source.is_remote:
            target.delete()  # a killed job's link, through which a copy would overwrite the file
            os.makedirs(str(target.parent), exist_ok=True)
            with suppress(OSError):  # not every file system has links
                return os.link(str(file), str(target))
        file.copy_to(target)

    source.each(link_or_copy, keys)


def restage_with_limits(result: Result, fitted: FittedModel, stage: Location) -> Root:
    """Copy a result to `stage` with its rows flagged anew. Returns the root document."""
    source = result.location
    hand_on(source, stage, {key: key for key in source.walk().keys() - {METADATA}})
    changed = encode_model(fitted).attributes
    summary = {**result.attrs["summary"], **{k: v for k, v in changed.items() if k in SUMMARY_KEYS}}
    if not fitted.limits.no_limit_reason:
        summary.pop("no_limit_reason", None)
    if "outlier" in result:
        summary |= _flag_again(result, fitted.limits, stage)
    attributes: RootAttributes = {**result.attrs, **changed, "summary": summary}
    return {**result.root, "attributes": attributes}


def _flag_again(result: Result, limits: Limits, stage: Location) -> OutlierSummary:
    flags, errors, t2 = map(result.grid, ("outlier", "reconstruction_error", "t2"))
    spec = ArraySpec(dims=(), shape=flags.shape, chunks=flags.chunks, dtype=flags.dtype)
    length, step = flags.shape[0], flags.chunks[0]
    chunks = [flags.along(0, top, min(top + step, length)) for top in range(0, length, step)]
    flagged = scored = 0
    for index, (q, distances) in enumerate(
        zip(errors.regions(chunks), t2.regions(chunks), strict=True)
    ):
        exceeded = limits.exceeded(q, distances)
        key, buffers = spec.encode(exceeded, index)
        (stage / "outlier" / key).write(*buffers)
        flagged += int(np.count_nonzero(exceeded))
        scored += int(np.count_nonzero(~np.isnan(q)))
    return OutlierSummary(n_outliers=flagged, outlier_fraction=flagged / (scored or 1))
