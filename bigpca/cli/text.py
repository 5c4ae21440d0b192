"""Summaries for people to read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

Summary = Mapping[str, Any]  # of any command; `bigpca.summaries` has the keys of each
CURVE_ROWS = 24


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.6g}"
    text = f"{value:,}" if type(value) is int else str(value)
    return text if text.isprintable() else repr(text)  # a user's name cannot steer the terminal


def _table(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _size(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def _model(summary: Summary) -> Iterator[tuple[str, object]]:
    if "n_features" in summary:
        yield "rows", summary["n_samples"]
        yield "features", summary["n_features"]
    if "explained_variance_ratio" in summary:
        kept = sum(summary["explained_variance_ratio"])
        yield "components", f"{summary['n_components']}, with {kept:.2%} of the variance"
        mean, total = (summary[f"{kind}_reconstruction_error"] for kind in ("mean", "total"))
        yield "error", f"mean {_cell(mean)}, total {_cell(total)}"
        how = f"{summary['limits_method']}, alpha {summary['alpha']:g}"
        if "limits_age_days" in summary:
            how += f", {summary['limits_age_days']:g} days old"
        limits = f"error {summary['q_limit']:.6g}, T2 {summary['t2_limit']:.6g} ({how})"
        why_none = summary.get("no_limit_reason")
        yield "limits", f"none: {why_none}" if why_none else limits
    if "solver" in summary:
        reason = f": {summary['solver_reason']}" if summary.get("solver_reason") else ""
        yield "solver", summary["solver"] + reason


def _gates(summary: Summary) -> Iterator[tuple[str, object]]:
    if moved := summary.get("moved_most"):
        shifts = (f"{each['feature']} {each['shift']:+.2f}" for each in moved)
        yield "moved most", f"{', '.join(shifts)} deviations"
    if "influence" in summary:
        yield "influence", f"{summary['influence']:.3g}"
    if "baseline_angle" in summary:
        share, angle = summary["baseline_outlier_fraction"], summary["baseline_angle"]
        yield "by the baseline", f"{share:.2%} outliers, {angle:.3g} degrees"
    if summary.get("undoable_updates"):
        yield "updates to undo", summary["undoable_updates"]
    if hold := summary.get("hold"):
        since = f" since {hold['since']}" if hold["since"] else ""
        yield "HOLD", f"{hold['rows']:,} rows{since}: {hold['reason']}"
        if hold["files"]:
            yield "held in", _listed(hold["files"])
        trouble = hold["trouble"] or {}
        if began := trouble.get("began"):
            place = f"row {began['row_in_file']} of {began['file']}"
            yield "began at", f"{began['label']}, {place}" if began["label"] else place
        if trouble.get("features"):
            yield "carried by", ", ".join(trouble["features"])


def _limit(summary: Summary, name: str) -> str:
    return "no limit" if summary.get("no_limit_reason") else f"limit {summary[name]:.6g}"


def _listed(files: Sequence[str]) -> str:
    return files[0] + (", ..." if len(files) > 1 else "") if files else "-"


def _facts(summary: Summary) -> Iterator[tuple[str, object]]:
    if summary["command"] != "export":  # whose rows are not those that the model was fitted to
        yield from _model(summary)
    if "n_outliers" in summary:
        yield "outliers", f"{summary['n_outliers']:,} ({summary['outlier_fraction']:.2%})"
    for name in (
        "updates_undone",
        "rows_added",
        "rows_skipped",
        "held_rows",
        "calibration_rows",
    ):
        if name in summary:
            yield name.replace("_", " "), summary[name]
    if summary.get("rows_written"):  # a bare model has no rows
        yield "rows written", summary["rows_written"]
    if "output" in summary:
        yield "output", summary["output"]
    if drift := summary.get("drift"):
        yield (
            "drift",
            f"{drift['max_principal_angle']:.3g} degrees; mean shift {drift['mean_shift']:.3g}",
        )
        yield (
            "new rows' error",
            f"{drift['new_rows_error']:.6g}, expected {drift['expected_error']:.6g}",
        )
    yield from _gates(summary)
    if summary["command"] == "plan":
        yield "passes", summary["passes"]
        yield "peak memory", f"{_size(summary['peak_memory'])} of {_size(summary['memory_budget'])}"
        yield "tasks", f"{summary['tasks']:,}, {summary['threads'] * summary['workers']} at a time"
        yield "scratch space", _size(summary["scratch_bytes"])
        if folder := summary.get("local_copy_folder"):
            yield "local copy", f"{_size(summary['local_copy_bytes'])} in {folder}"
    elif summary["command"] == "explain" and summary["row"] is None:
        yield "their summed error", summary["reconstruction_error"]
        yield "their summed T2", summary["t2"]
    elif summary["command"] == "explain":
        yield "row", f"{summary['row']} ({'an' if summary['outlier'] else 'no'} outlier)"
        yield "found at", f"row {summary['row_in_file']} of {summary['file']}"
        if summary["label"] is not None:
            yield "label", summary["label"]
        yield "error", f"{summary['reconstruction_error']:.6g} ({_limit(summary, 'q_limit')})"
        yield "T2", f"{summary['t2']:.6g} ({_limit(summary, 't2_limit')})"
    elif summary["command"] == "info":
        yield "written", "by {command} at {created}".format(**summary["provenance"])
    elif summary["passes"]:
        passes = "1 pass" if summary["passes"] == 1 else f"{summary['passes']} passes"
        yield "time", f"{summary['seconds']:.2f} s, {passes}, {summary['rows_read']:,} rows read"


def _curve(summary: Summary) -> list[Sequence[object]]:
    """The first ten values of k, and then ever fewer."""
    curve, k = summary["by_k"], summary["n_components"]
    marks = {"stored": k, "-k auto": summary["auto_components"]}
    shown = {
        *marks.values(),
        *range(1, 11),
        *(round(len(curve) ** (i / CURVE_ROWS)) for i in range(CURVE_ROWS + 1)),
    }
    return [("k", "eigenvalue", "variance kept", "mean error", "")] + [
        (
            e["k"],
            e["eigenvalue"],
            f"{e['variance_kept']:.2%}",
            e["mean_reconstruction_error"],
            ", ".join(f"<- {name}" for name, place in marks.items() if place == e["k"]),
        )
        for e in curve
        if e["k"] in shown
    ]


def _tables(summary: Summary) -> Iterator[list[Sequence[object]]]:
    for name, title in (("error_contributions", "of the error"), ("t2_contributions", "of T2")):
        if summary.get(name):
            rows = [
                (e["feature"], f"{e['share']:.1%}", e["value"], e["reconstructed"])
                for e in summary[name]
            ]
            yield [("feature", f"share {title}", "value", "reconstructed"), *rows]
    if "arrays" in summary:
        yield [("array", "dimensions", "dtype")] + [
            (name, ", ".join(map("{}: {}".format, array["dims"], array["shape"])), array["dtype"])
            for name, array in summary["arrays"].items()
        ]
        yield _curve(summary)
    if summary.get("history"):
        fields = ("time", "rows_added", "max_principal_angle", "mean_shift", "new_rows_error")
        yield [[name.replace("_", " ") for name in fields]] + [
            [entry[name] for name in fields] for entry in summary["history"][-10:]
        ]
    if summary.get("events"):
        yield [("time", "event", "rows", "files", "reason")] + [
            (event["time"], event["kind"], event["rows"], _listed(event["files"]), event["reason"])
            for event in summary["events"][-20:]
        ]


def render(summary: Summary) -> str:
    parts = [_table(_facts(summary)), *map(_table, _tables(summary))]
    parts.append(f"note: {_cell(remark)}" for remark in summary["remarks"])
    return "\n\n".join(filter(None, map("\n".join, parts)))
