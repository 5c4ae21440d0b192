"""What suites are made of: the inputs and contenders that several of them share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from .commands import COMMANDS
from .measure import Contender
from .targets import Faster, Results, Target, Under, Within
from .workloads import Workload


@dataclass(frozen=True)
class Case:
    workload: Workload
    contenders: list[Contender]
    targets: list[Target]
    repeat: int = 1  # the least number of runs: one reading of a short job is mostly noise

    def speed_up(self, results: Results) -> tuple[str, float] | None:
        """The fastest of the peers that bigpca is judged by, and its time over bigpca's."""
        judged = (t for t in self.targets if isinstance(t, Faster) and t.subject == "bigpca")
        names = ["bigpca", *(name for target in judged for name in target.others)]
        timed = {name: results[name].seconds for name in names if name in results}
        if len(timed) < 2 or not all(timed.values()) or "bigpca" not in timed:
            return None
        own = timed.pop("bigpca")
        best = min(timed, key=timed.__getitem__)
        return best, timed[best] / own

    def promises(self) -> Iterator[Target]:
        """What holds in every case: bigpca's accuracy, and its memory budget where it has one."""
        tolerance = 1e-9 if self.workload.dtype == "float64" else 1e-6
        for contender in self.contenders:
            if contender.name.startswith("bigpca"):
                yield Under("error", tolerance, contender.name)
            if contender.memory:
                yield Under("peak_bytes", contender.memory, contender.name)


def ours(name: str, command: str = "run", **settings: Any) -> Contender:
    return Contender(name, "product:command", (command,), **settings)


def peer(name: str, fit: str, *needs: str, **keywords: int) -> Contender:
    return Contender(name, "peers:out_of_core", (fit,), keywords, needs)


def in_memory(name: str, method: str, solver: str | None = None) -> Contender:
    """A method of scikit-learn's PCA with this solver, or else of bigpca's."""
    return Contender(name, f"estimators:{method}", (solver,), in_process=True)


BIGPCA = ours("bigpca")
FLOOR = Contender("floor", "floor:floor")
SCANPY = peer("scanpy", "scanpy", "scanpy")
# With a gap in the spectrum, four iterations are the fewest that reach about 1e-3 on WIDE and 1e-6
# on LARGE (three give 9e-3 and 2e-4). The error column checks this.
SVD_COMPRESSED = peer("svd-compressed", "svd_compressed", width=64, iterations=4)
TWO_WORKERS = ours("bigpca-cluster", threads=2, cluster=True, needs=("distributed",))
SOLVERS = {"bigpca": None, "sklearn-eigh": "covariance_eigh", "sklearn-full": "full"}

TALL = Workload("tall", 1_000_000, 512)
SKINNY = Workload("skinny", 8_000_000, 64, k=8)
SMALL_CHUNKS = Workload("small-chunks", 1_000_000, 256, chunks=(1000, 64))
BROAD = Workload("broad", 100_000, 4096)
WIDE = Workload("wide", 2000, 200_000, k=20, chunks=(40, 200_000))
LARGE = Workload("large", 40_000, 30_000, k=50)

# Shapes that no constant in the planner or the kernels was chosen for.
STORED = {
    workload.name: workload
    for workload in (
        Workload("zarr", 350_000, 190, k=20, chunks=(20_000, 190)),
        Workload("npy", 700_000, 190, k=20, kind="array"),
        Workload("cube", 24_000, 1500, k=20, kind="cube", chunks=(365, 1500)),
        Workload("netcdf", 24_000, 1500, k=20, kind="netcdf", chunks=(12, 1500)),
        Workload("anndata", 150_000, 1800, k=30, kind="sparse", density=0.07),
        Workload("h5ad", 150_000, 1800, k=30, kind="h5ad", density=0.07),
        Workload("parquet", 700_000, 90, k=10, kind="parquet"),
        Workload("csv", 250_000, 90, k=10, kind="csv", dtype="float64"),
    )
}
STATISTICS = {"decodes": 1, "scatter": False, "products": 1, "written": "nothing"}
MOMENTS = {"decodes": 1, "products": 0, "written": "nothing"}
# For a command or method: the function in `peer_commands` that does its work, and its floor.
BESIDE: dict[str, tuple[str, dict[str, Any] | None]] = {
    "fit": ("fit", MOMENTS),
    "transform": ("transform", {"decodes": 1, "scatter": False}),
    "update": ("fit", {**MOMENTS, "products": 2, "double": True}),
    "calibrate": ("calibrate", STATISTICS),
    "explain": ("explain", None),
    "reconstruct": ("reconstruct", {**STATISTICS, "decodes": 0, "written": "rows"}),
    "export": ("export", None),
    "PCA.fit": ("fit", MOMENTS),
    "PCA.partial_fit": ("fit", {**MOMENTS, "double": True}),
    "PCA.inverse_transform": ("inverse_transform", {**STATISTICS, "decodes": 0}),
    "PCA.explain": ("explain", None),
    **{
        f"PCA.{name}": ("statistics", STATISTICS)
        for name in ("transform", "reconstruction_error", "t2", "outlier", "score_samples", "score")
    },
}


def door(name: str, function: str, argument: str, **settings: Any) -> Contender:
    return Contender(name, function, (argument,), set_up="commands:set_up", **settings)


def command_case(workload: Workload, name: str) -> Case:
    """A command or a `PCA.method` in a warm process, beside its peer and floor if it has them."""
    function = "commands:function" if name in COMMANDS else "commands:method"
    contenders = [door("bigpca", function, name.removeprefix("PCA."))]
    rival = "scanpy" if name in ("run", "fit", "update", "PCA.fit", "PCA.partial_fit") else "dask"
    if name == "run":
        contenders += [SCANPY, FLOOR]
    elif name in BESIDE:
        function, work = BESIDE[name]
        contenders.append(door(rival, "peer_commands:do", function, needs=("scanpy",)))
        contenders += [replace(FLOOR, keywords=work)] if work else []
    return Case(
        replace(workload, name=f"{workload.name}-{name}"),
        [replace(each, in_process=True) for each in contenders],
        [Faster((rival,), 1), Within(("floor",), None)],
    )


def against_scanpy(workload: Workload, over_floor: float | None = None) -> Case:
    """No slower than tuned scanpy, and at most this many times the floor."""
    targets: list[Target] = [Faster(("scanpy",), 1), Within(("floor",), over_floor)]
    return Case(workload, [BIGPCA, FLOOR, SCANPY], targets)
