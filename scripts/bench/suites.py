"""The project's speed targets: who meets whom on which workload, and what bigpca must achieve."""

from collections.abc import Iterator
from dataclasses import replace

from .cases import (
    BIGPCA,
    BROAD,
    FLOOR,
    LARGE,
    SCANPY,
    SKINNY,
    SMALL_CHUNKS,
    SOLVERS,
    STORED,
    SVD_COMPRESSED,
    TALL,
    TWO_WORKERS,
    WIDE,
    Case,
    against_scanpy,
    command_case,
    in_memory,
    ours,
    peer,
)
from .measure import Contender
from .targets import Adds, Faster, Target, Under, Within
from .workloads import Workload

CHEAP_LIMITS = Under("limits_share", 0.1)
NO_SCRATCH_COPY = Under("scratch_share", 0.2)  # checkpoints take a little, and a copy takes 1
SHORT_JOB_RUNS = 5


def tall() -> Iterator[Case]:
    """Tall data in a warm cache, where the floor leaves little to gain."""
    for workload in (TALL, SKINNY):
        case = against_scanpy(workload)
        yield replace(case, targets=[*case.targets, CHEAP_LIMITS])


def uncached() -> Iterator[Case]:
    """Data that is on disk, larger than RAM, or far away."""
    passes = [
        ours("bigpca", "fit", storage="cold"),
        ours("bigpca-warm", "fit"),
        Contender("bare-read", "floor:bare_read", storage="cold"),
    ]
    overlap = Within(("bigpca-warm", "bare-read"), 1.1)
    yield Case(replace(TALL, name="cold-pass"), passes, [overlap], repeat=3)

    cold = [replace(each, storage="cold") for each in (BIGPCA, SCANPY)]
    yield Case(replace(TALL, name="cold-run"), cold, [Faster(("scanpy",), 1)])

    beyond_ram = replace(TALL, name="beyond-ram", n=3_000_000)
    yield Case(beyond_ram, [ours("bigpca", storage="beyond_ram")], [Under("disk_share", 1.4)])

    remote = [
        replace(each, storage="slow_link", needs=(*each.needs, "moto", "flask"))
        for each in (BIGPCA, SCANPY)
    ]
    yield Case(replace(STORED["zarr"], name="slow-link"), remote, [Faster(("scanpy",), 1.8)])


def features() -> Iterator[Case]:
    """Many features, with and without a gap in the spectrum."""

    def case(
        workload: Workload, rival: Contender, times: float, memory: float | None = None
    ) -> Case:
        if workload.spectrum != "gap":
            workload = replace(workload, name=f"{workload.name}-{workload.spectrum}")
        targets: list[Target] = [Faster((rival.name,), times), CHEAP_LIMITS]
        return Case(workload, [ours("bigpca", memory=memory), rival], targets)

    yield case(BROAD, SCANPY, 3)
    yield case(replace(BROAD, spectrum="harmonic"), SCANPY, 2)
    yield case(replace(BROAD, spectrum="sorted"), SCANPY, 2)
    yield case(Workload("sparse", 500_000, 2000, k=50, kind="sparse", density=0.08), SCANPY, 2.5)

    yield case(WIDE, SVD_COMPRESSED, 4, memory=1e9)
    yield case(replace(WIDE, spectrum="harmonic"), SVD_COMPRESSED, 1, memory=1e9)
    # Chunks of whole rows cannot be read by columns, so those two are copied.
    by_columns = replace(WIDE, name="wide-column-chunks", d=100_000, chunks=(2000, 4000))
    yield Case(by_columns, [ours("bigpca", memory=1e9)], [NO_SCRATCH_COPY])
    images = Workload("wide-uint8", 2000, 786_432, k=20, dtype="uint8")
    yield Case(images, [BIGPCA, FLOOR], [Within(("floor",), None)])

    lobpcg = peer("lobpcg", "lobpcg")
    yield case(LARGE, lobpcg, 2.5, memory=2e9)
    yield case(replace(LARGE, spectrum="harmonic"), lobpcg, 1, memory=2e9)
    sparse = Workload("large-sparse", 300_000, 30_000, k=50, kind="sparse", density=0.03)
    yield case(sparse, lobpcg, 2, memory=2e9)


def jobs() -> Iterator[Case]:
    """The climate and single-cell jobs with their preprocessing, on several GB."""
    for workload, ours_name, theirs in (
        (Workload("climate-job", 10_957, 181 * 360, k=10, kind="climate"), "climate", "xeofs"),
        (
            Workload("cells-job", 260_000, 20_000, k=50, kind="samples", density=0.07),
            "cells",
            "scanpy",
        ),
    ):
        peers = [
            Contender(f"{theirs}-{place}", f"jobs:{theirs}", (place == "ram",), needs=(theirs,))
            for place in ("ram", "dask")
        ]
        targets: list[Target] = [
            Faster(tuple(each.name for each in peers), 2),
            Within((peers[0].name,), 1 / 3, field="peak_bytes"),
        ]
        yield Case(
            workload, [Contender("bigpca", f"jobs:{ours_name}", memory=2e9), *peers], targets
        )


def doors() -> Iterator[Case]:
    """The formats, commands and shapes that are the hardest to keep as fast as their peers."""
    for name, commands in {
        "parquet": ("run", "reconstruct"),
        "npy": ("run", "reconstruct"),
        "cube": ("reconstruct",),
        "anndata": ("reconstruct",),
    }.items():
        for command in commands:
            yield replace(command_case(STORED[name], command), repeat=SHORT_JOB_RUNS)
    csv = command_case(STORED["csv"], "transform")
    yield replace(csv, targets=[*csv.targets, Under("read_share", 1.2)], repeat=SHORT_JOB_RUNS)

    yield against_scanpy(Workload("k=d", 2**18, 256, k=256))
    yield against_scanpy(SMALL_CHUNKS, over_floor=1.25)

    small = Workload("fit_transform", 1500, 12, k=3, kind="array", dtype="float64")
    estimators = [in_memory(name, "fit_transform", solver) for name, solver in SOLVERS.items()]
    yield Case(small, estimators, [Faster(("sklearn-eigh", "sklearn-full"), 1)])

    batches = [
        Contender(name, "estimators:partial_fit", (count,), in_process=True)
        for name, count in (("bigpca", 30), ("bigpca-1-batch", 1))
    ]
    rows = Workload("partial_fit", 30_000, 512, kind="array")
    yield Case(rows, batches, [Within(("bigpca-1-batch",), 1.5)], SHORT_JOB_RUNS)

    two = [ours("bigpca", threads=2), TWO_WORKERS]
    yield Case(replace(TALL, name="workers"), two, [Within(("bigpca",), 1.15, TWO_WORKERS.name)], 3)

    nightly = [Contender("bigpca", "product:update"), ours("bigpca-fit", "fit")]
    yield Case(replace(TALL, name="update"), nightly, [Within(("bigpca-fit",), 0.03)])

    raster = Workload("raster", 3072 * 3200, 12, k=3, kind="raster")
    readers = [
        Contender(name, "product:raster", (chunks,), memory=1e9)
        for name, chunks in (("bigpca", None), ("bigpca-dask", True))
    ]
    yield Case(raster, readers, [Under("peak_bytes", 1e9, each.name) for each in readers])


def startup() -> Iterator[Case]:
    """The whole command, imports included, beside the same job in a process that is warm."""
    contenders = [
        Contender("bigpca", "commands:whole_run", in_process=True),
        Contender("bigpca-warm", "commands:function", ("run",), in_process=True),
    ]
    quick = Adds("bigpca-warm", 1)
    others = [
        Workload(kind, 50_000, 90, k=10, kind=kind)
        for kind in ("hdf5", "arrow", "delta", "safetensors")
    ]
    for workload in [*STORED.values(), *others]:
        yield Case(replace(workload, name=f"{workload.name}-startup"), contenders, [quick])
    for name, kind in (("cells-zarr", "sparse"), ("cells-h5ad", "h5ad")):
        cells = Workload(name, 160_000, 2500, k=50, kind=kind, density=0.08)
        yield Case(cells, [*contenders, SCANPY], [quick, Faster(("scanpy",), 1)])


def scaling() -> Iterator[Case]:
    """Sixteen cores and a GPU, where the machine has them."""
    contenders = [
        *(ours(f"bigpca-t{n}", threads=n, cores=16) for n in (1, 4, 8, 16)),
        ours("bigpca-cuda", keywords={"device": "cuda"}, needs=("cupy",)),
        Contender("cupy", "peers:cupy", needs=("cupy",)),
    ]
    targets: list[Target] = [
        Faster(("bigpca-t1",), 12, "bigpca-t16"),
        Faster(("cupy",), 1, "bigpca-cuda"),
    ]
    for workload in (TALL, SMALL_CHUNKS):
        yield Case(replace(workload, name=f"{workload.name}-scaling"), contenders, targets)


TARGET_SUITES = {
    each.__name__: each for each in (tall, uncached, features, jobs, doors, startup, scaling)
}
