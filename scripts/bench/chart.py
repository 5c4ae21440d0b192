"""The speed-ups of a run as one chart."""

from collections.abc import Mapping
from pathlib import Path

AHEAD, BEHIND = "#2a6f97", "#c8553d"


def draw(speed_ups: Mapping[str, float], path: Path) -> None:
    """A bar for each job, from 1 to its ratio, so that a job that is behind points left."""
    from matplotlib.figure import Figure

    names = sorted(speed_ups, key=speed_ups.__getitem__)
    ratios = [speed_ups[name] for name in names]
    figure = Figure(figsize=(7.5, 0.9 + 0.24 * len(names)), layout="constrained")
    axes = figure.subplots()
    colours = [AHEAD if ratio >= 1 else BEHIND for ratio in ratios]
    bars = axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}×" for ratio in ratios], padding=3, fontsize=9)
    axes.set_xscale("log")
    ticks = [0.125, 0.25, 0.5, 1, 2, 4, 8]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.set(xlim=(min(*ratios, 1) / 1.5, max(*ratios, 1) * 1.5), ylim=(-0.7, len(names) - 0.3))
    axes.set_xlabel("bigpca's speed over that of the fastest peer")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=110)
