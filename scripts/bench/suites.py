"""Who meets whom on which workload, and what bigpca must achieve there."""

import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from .commands import COMMANDS, METHODS
from .measure import Contender
from .targets import Faster, Target, Under, Within
from .workloads import CORES, Workload


@dataclass(frozen=True)
class Case:
    workload: Workload
    contenders: list[Contender]
    targets: list[Target]


def ours(name: str, **settings: Any) -> Contender:
    return Contender(name, "product:command", ("run",), **settings)


def peer(name: str, fit: str, *needs: str, **keywords: int) -> Contender:
    return Contender(name, "peers:out_of_core", (fit,), keywords, needs)


BIGPCA = ours("bigpca")
FLOOR = Contender("floor", "floor:floor")
SCANPY = peer("scanpy", "scanpy", "scanpy")
TALL = Workload("tall", 1_000_000, 512)
SMALL_CHUNKS = Workload("small-chunks", 1_000_000, 256, chunks=(1000, 64))


def dense() -> Iterator[Case]:
    peers = [SCANPY, peer("sklearnex", "sklearnex", "sklearnex"), peer("dask-cov", "dask_cov")]
    names = tuple(each.name for each in peers)
    in_ram = Contender("sklearn-ram", "peers:sklearn_in_ram", needs=("sklearn",))
    untuned = Contender("scanpy-untuned", "peers:scanpy_as_documented", needs=("scanpy",))
    contenders = [BIGPCA, FLOOR, *peers, untuned, in_ram]
    targets: list[Target] = [Faster(names, 2), Within("floor", 1.25)]
    only_tall = [
        ours("bigpca-500MB", memory=500e6),
        Contender("bigpca-help", "product:help_page"),
        peer("dask-ml", "dask_ml", "dask_ml"),
        peer("sklearn-incremental", "sklearn_incremental", "sklearn"),
    ]
    tall_targets: list[Target] = [
        Faster(("dask-ml", "sklearn-incremental"), 10),
        Faster(names, 1, "bigpca-500MB"),
        Under("seconds", 0.3, "bigpca-help"),
    ]
    yield Case(TALL, contenders + only_tall, targets + tall_targets)
    yield Case(Workload("skinny", 8_000_000, 64, k=8), contenders, targets)
    yield Case(Workload("broad", 100_000, 4096), contenders, targets)
    yield Case(SMALL_CHUNKS, contenders, targets)


def cluster() -> Iterator[Case]:
    contenders = [
        ours("bigpca", threads=2),
        ours("bigpca-cluster", threads=2, cluster=True, needs=("distributed",)),
        replace(
            SCANPY, name="scanpy-cluster", threads=2, cluster=True, needs=("scanpy", "distributed")
        ),
        Contender("bigpca-plan", "product:plan"),
        Contender("bigpca-plan-10TB", "product:plan_10tb"),
        Contender("bigpca-fit", "product:command", ("fit",)),
        Contender("bigpca-update", "product:update"),
    ]
    targets: list[Target] = [
        Within("bigpca", 1.25, "bigpca-cluster"),
        Faster(("scanpy-cluster",), 2, "bigpca-cluster"),
        Under("seconds", 5, "bigpca-plan-10TB"),
        Under("peak_bytes", 500e6, "bigpca-plan-10TB"),
        Within("bigpca-fit", 0.05, "bigpca-update"),
    ]
    yield Case(TALL, contenders, targets)


def formats() -> Iterator[Case]:
    sparse = Workload("sparse", 500_000, 2000, k=50, kind="sparse", density=0.08)
    yield Case(sparse, [BIGPCA, SCANPY], [Faster(("scanpy",), 2)])
    cube = Workload("climate", 100_000, 1024, k=20, kind="cube")
    yield Case(cube, [BIGPCA, ours("bigpca-plain", kind="zarr")], [Within("bigpca-plain", 1.3)])
    parquet = Workload("parquet", 2_000_000, 64, k=8, kind="parquet")
    yield Case(parquet, [BIGPCA, FLOOR], [Within("floor", 1.3)])
    csv = Workload("csv", 1_000_000, 64, k=8, kind="csv", dtype="float64")
    yield Case(csv, [BIGPCA, FLOOR], [Within("floor", 1.3)])


def wide() -> Iterator[Case]:
    # On the full-size spectra, four iterations are the fewest that reach about 1e-3 on the first
    # workload and 1e-6 on the second (three give 9e-3 and 2e-4). The error column checks this.
    compressed = peer("svd-compressed", "svd_compressed", width=64, iterations=4)
    yield Case(
        Workload("wide", 2000, 200_000, k=20, chunks=(40, 200_000)),
        [
            ours("bigpca", memory=1e9),
            FLOOR,
            peer("xeofs", "xeofs", "xeofs"),
            compressed,
        ],
        [Faster(("xeofs",), 5), Faster(("svd-compressed",), 2), Within("floor", None)],
    )
    contenders = [ours("bigpca", memory=2e9), peer("lobpcg", "lobpcg")]
    yield Case(
        Workload("large", 40_000, 30_000, k=50),
        [*contenders, compressed],
        [Faster(("lobpcg", "svd-compressed"), 2)],
    )
    sparse = Workload("large-sparse", 300_000, 30_000, k=50, kind="sparse", density=0.03)
    yield Case(sparse, contenders, [Faster(("lobpcg",), 2)])


def shapes() -> Iterator[Case]:
    n, d = 2**18, 256
    for workload in [
        Workload("1000-rows", 1000, d),
        Workload("3-features", 24_000_000, 3, k=2),
        Workload("8000-features", 12_000, 8000),
        Workload("k=1", n, d, k=1),
        Workload("k=d", n, d, k=d),
        Workload("uint8", 4 * n, d, dtype="uint8"),
        Workload("float16", 2 * n, d, dtype="float16"),
        Workload("float64", n, d, dtype="float64"),
        Workload("10kB-chunks", n, d, chunks=(10, d)),
        Workload("500MB-chunks", 490_000, d, chunks=(490_000, d)),
        Workload("shards", n, d, chunks=(1024, 64), shards=(2**15, d)),
        Workload("column-chunks", n, d, chunks=(n, 8)),
        Workload("blosc", n, d, codec="blosc"),
        Workload("uncompressed", n, d, codec="none"),
        Workload("cold-cache", n, d, cold=True),
    ]:
        targets: list[Target] = [Faster(("scanpy",), 2, floor_excuses=True), Within("floor", None)]
        yield Case(workload, [BIGPCA, FLOOR, SCANPY], targets)


# Shapes that no constant in the planner or the kernels was chosen for.
STORED = (
    Workload("zarr", 350_000, 190, k=20, chunks=(20_000, 190)),
    Workload("npy", 700_000, 190, k=20, kind="array"),
    Workload("cube", 24_000, 1500, k=20, kind="cube", chunks=(365, 1500)),
    Workload("netcdf", 24_000, 1500, k=20, kind="netcdf", chunks=(12, 1500)),
    Workload("anndata", 150_000, 1800, k=30, kind="sparse", density=0.07),
    Workload("h5ad", 150_000, 1800, k=30, kind="h5ad", density=0.07),
    Workload("parquet", 700_000, 90, k=10, kind="parquet"),
    Workload("csv", 250_000, 90, k=10, kind="csv", dtype="float64"),
)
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


def _door(name: str, function: str, argument: str, **settings: Any) -> Contender:
    return Contender(name, function, (argument,), set_up="commands:set_up", **settings)


def commands() -> Iterator[Case]:
    """Every command and estimator method on every stored format."""
    for workload, name in product(STORED, [*COMMANDS, *(f"PCA.{name}" for name in METHODS)]):
        doors = {"bigpca": "commands:function", "bigpca-cli": "commands:command_line"}
        doors = doors if name in COMMANDS else {"bigpca": "commands:method"}
        contenders = [_door(*door, name.removeprefix("PCA.")) for door in doors.items()]
        if name == "run":
            contenders += [replace(SCANPY, name="peer"), FLOOR]
        elif name in BESIDE:
            function, work = BESIDE[name]
            contenders.append(_door("peer", "peer_commands:do", function, needs=("scanpy",)))
            contenders += [replace(FLOOR, keywords=work)] if work else []
        targets: list[Target] = [Faster(("peer",), 2, floor_excuses=True), Within("floor", None)]
        contenders = [replace(each, in_process=True) for each in contenders]
        yield Case(replace(workload, name=f"{workload.name}-{name}"), contenders, targets)


def growth() -> Iterator[Case]:
    """Every command on an input, and on ten times its rows."""
    for workload, name in product(STORED, COMMANDS):
        contenders = [
            _door(f"bigpca{suffix}", "commands:function", name, growth=times)
            for suffix, times in (("", 1), ("-10x", 10))
        ]
        targets: list[Target] = [
            Within("bigpca", 11, "bigpca-10x"),
            Within("bigpca", 1.1, "bigpca-10x", "peak_bytes"),
        ]
        yield Case(replace(workload, name=f"{workload.name}-{name}"), contenders, targets)


def memory() -> Iterator[Case]:
    solvers = {"bigpca": None, "sklearn-eigh": "covariance_eigh", "sklearn-full": "full"}
    contenders: list[Contender] = []
    targets: list[Target] = []
    for suffix in ("", "-row"):
        contenders += [
            Contender(name + suffix, "product:estimator", (solver, bool(suffix)), in_process=True)
            for name, solver in solvers.items()
        ]
        rivals = (f"sklearn-eigh{suffix}", f"sklearn-full{suffix}")
        targets.append(Faster(rivals, 1, f"bigpca{suffix}"))
    for n, d, k in [(1000, 10, 2), (10_000, 64, 8), (50_000, 256, 32), (200_000, 512, 32)]:
        for dtype in ("float32", "float64"):
            yield Case(Workload(f"{n}x{d}-{dtype}", n, d, k, "array", dtype), contenders, targets)


def scaling() -> Iterator[Case]:
    counts = sorted({CORES, *(2**power for power in range(CORES.bit_length()))})
    contenders = [ours(f"bigpca-t{count}", threads=count) for count in counts]
    targets: list[Target] = [Within("bigpca-t1", None, each.name) for each in contenders[1:]]
    if importlib.util.find_spec("cupy"):
        contenders += [
            ours("bigpca-cuda", keywords={"device": "cuda"}),
            Contender("cupy", "peers:cupy"),
        ]
        targets += [Within(other, None, "bigpca-cuda") for other in (f"bigpca-t{CORES}", "cupy")]
    for workload in (TALL, SMALL_CHUNKS):
        yield Case(workload, contenders, targets)


def promises(case: Case) -> Iterator[Target]:
    """What holds in every suite: bigpca's accuracy, and its memory budget where it has one."""
    for contender in case.contenders:
        if contender.name.startswith("bigpca"):
            yield Under("error", 1e-9 if case.workload.dtype == "float64" else 1e-6, contender.name)
        if contender.memory:
            yield Under("peak_bytes", contender.memory, contender.name)


SUITES = {
    each.__name__: each
    for each in (dense, cluster, formats, wide, shapes, commands, growth, memory, scaling)
}
