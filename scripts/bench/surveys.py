"""The long suites: every rival, shape, command and format, for the tables in the manual."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from .cases import (
    BIGPCA,
    BROAD,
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
    door,
    in_memory,
    ours,
    peer,
)
from .commands import COMMANDS, METHODS
from .measure import Contender
from .targets import Faster, Target, Under, Within
from .workloads import CORES, Workload


def rivals() -> Iterator[Case]:
    """The libraries that are slower than the tuned peer."""

    def beside(workload: Workload, subject: Contender, *others: Contender) -> Case:
        return Case(workload, [subject, *others], [Faster((each.name,), 1) for each in others])

    dense = [
        peer("sklearnex", "sklearnex", "sklearnex"),
        peer("dask-cov", "dask_cov"),
        Contender("scanpy-untuned", "peers:scanpy_as_documented", needs=("scanpy",)),
        Contender("sklearn-ram", "peers:sklearn_in_ram", needs=("sklearn",)),
    ]
    slowest = [
        peer("dask-ml", "dask_ml", "dask_ml"),
        peer("sklearn-incremental", "sklearn_incremental", "sklearn"),
    ]
    yield beside(TALL, BIGPCA, *dense, *slowest)
    for workload in (SKINNY, BROAD, SMALL_CHUNKS):
        yield beside(workload, BIGPCA, *dense)
    yield beside(WIDE, ours("bigpca", memory=1e9), peer("xeofs", "xeofs", "xeofs"))
    yield beside(LARGE, ours("bigpca", memory=2e9), SVD_COMPRESSED)


def resources() -> Iterator[Case]:
    """A small budget, a cluster, each number of threads, and the commands that read no rows."""
    small_budget = ours("bigpca-500MB", memory=500e6)
    yield Case(TALL, [small_budget, SCANPY], [Faster(("scanpy",), 1, small_budget.name)])

    needs = ("scanpy", "distributed")
    rival = replace(SCANPY, name="scanpy-cluster", threads=2, cluster=True, needs=needs)
    yield Case(TALL, [TWO_WORKERS, rival], [Faster((rival.name,), 1, TWO_WORKERS.name)])

    counts = sorted({CORES, *(2**power for power in range(CORES.bit_length()))})
    threads = [ours(f"bigpca-t{count}", threads=count) for count in counts]
    for workload in (TALL, SMALL_CHUNKS):
        yield Case(workload, threads, [Within(("bigpca-t1",), None, t.name) for t in threads[1:]])

    contenders = [
        Contender("bigpca-help", "product:help_page"),
        Contender("bigpca-plan", "product:plan"),
        Contender("bigpca-plan-10TB", "product:plan_10tb"),
    ]
    targets: list[Target] = [
        Under("seconds", 0.3, "bigpca-help"),
        Under("seconds", 5, "bigpca-plan-10TB"),
        Under("peak_bytes", 500e6, "bigpca-plan-10TB"),
    ]
    yield Case(TALL, contenders, targets)


def formats() -> Iterator[Case]:
    cube = Workload("climate", 100_000, 1024, k=20, kind="cube")
    plain = ours("bigpca-plain", kind="zarr")
    yield Case(cube, [BIGPCA, plain], [Within((plain.name,), 1.3)])
    for table in (
        Workload("parquet", 2_000_000, 64, k=8, kind="parquet"),
        Workload("csv", 1_000_000, 64, k=8, kind="csv", dtype="float64"),
    ):
        yield against_scanpy(table)


def shapes() -> Iterator[Case]:
    n, d = 2**18, 256
    for workload in [
        Workload("1000-rows", 1000, d),
        Workload("3-features", 24_000_000, 3, k=2),
        Workload("8000-features", 12_000, 8000),
        Workload("k=1", n, d, k=1),
        Workload("uint8", 4 * n, d, dtype="uint8"),
        Workload("float16", 2 * n, d, dtype="float16"),
        Workload("float64", n, d, dtype="float64"),
        Workload("10kB-chunks", n, d, chunks=(10, d)),
        Workload("500MB-chunks", 490_000, d, chunks=(490_000, d)),
        Workload("shards", n, d, chunks=(1024, 64), shards=(2**15, d)),
        Workload("column-chunks", n, d, chunks=(n, 8)),
        Workload("blosc", n, d, codec="blosc"),
        Workload("uncompressed", n, d, codec="none"),
    ]:
        yield against_scanpy(workload)


def commands() -> Iterator[Case]:
    """Every command and estimator method on every stored format."""
    names = [*COMMANDS, *(f"PCA.{name}" for name in METHODS)]
    for workload, name in product(STORED.values(), names):
        yield command_case(workload, name)


def growth() -> Iterator[Case]:
    """Every command on an input, and on ten times its rows."""
    for workload, name in product(STORED.values(), COMMANDS):
        contenders = [
            door(f"bigpca{suffix}", "commands:function", name, growth=times)
            for suffix, times in (("", 1), ("-10x", 10))
        ]
        targets: list[Target] = [
            Within(("bigpca",), 11, "bigpca-10x"),
            Within(("bigpca",), 1.1, "bigpca-10x", "peak_bytes"),
        ]
        yield Case(replace(workload, name=f"{workload.name}-{name}"), contenders, targets)


def memory() -> Iterator[Case]:
    contenders: list[Contender] = []
    targets: list[Target] = []
    for suffix, method in (("", "fit"), ("-row", "transform_one_row")):
        contenders += [in_memory(name + suffix, method, solver) for name, solver in SOLVERS.items()]
        others = (f"sklearn-eigh{suffix}", f"sklearn-full{suffix}")
        targets.append(Faster(others, 1, f"bigpca{suffix}"))
    for n, d, k in [(1000, 10, 2), (10_000, 64, 8), (50_000, 256, 32), (200_000, 512, 32)]:
        for dtype in ("float32", "float64"):
            yield Case(Workload(f"{n}x{d}-{dtype}", n, d, k, "array", dtype), contenders, targets)


SURVEYS = {
    each.__name__: each for each in (rivals, resources, formats, shapes, commands, growth, memory)
}
