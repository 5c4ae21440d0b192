"""Time bigpca beside its peers and the floor.

The whole job is a fit, then scores and row errors written to zarr. Each contender runs in its own
process, on a warm page cache, after a tiny warm-up call that takes imports and compilation off
the clock; "whole process" includes them. Peak memory on a cluster is the sum over its processes.
Rows go to stderr as they finish, and the Markdown tables to stdout at the end. The exit code is 1
if a contender failed, whatever the timings.

By default only what the speed targets need is run, and the last table judges them. For its turn,
the workload beyond-ram holds nearly all of the machine's memory, so run nothing else meanwhile.

    python scripts/benchmark.py --data bench-data
    python scripts/benchmark.py --data bench-data --workload 'broad*' --only bigpca --repeat 3
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from bench import chart, report
from bench.cases import Case
from bench.inputs import prepare
from bench.measure import inputs_for, measure, obstacle
from bench.suites import TARGET_SUITES
from bench.surveys import SURVEYS

SUITES = TARGET_SUITES | SURVEYS


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, several = parser.add_argument, {"nargs": "+", "action": "extend"}
    add("--suite", choices=[*SUITES, "all"], help=f"default: {' '.join(TARGET_SUITES)}", **several)
    add("--workload", metavar="NAME", help="only these; * is a wildcard", **several)
    add("--only", metavar="CONTENDER", help="only these; * is a wildcard", **several)
    add("--skip", metavar="NAME", help="not these workloads; * is a wildcard", **several)
    add("--scale", type=float, default=1.0, help="share of each input's full size")
    add("--repeat", type=int, default=1, help="report the best of at least this many runs")
    add("--timeout", type=float, default=300.0, help="seconds for each contender (default: 300)")
    add("--data", type=Path, help="keep inputs and reference eigenvalues here for the next run")
    add("--generate-only", action="store_true", help="fill --data and stop")
    add("--list", action="store_true", help="name the workloads and contenders, and stop")
    add("--json", type=Path, metavar="FILE", help="also write the results here, as they come")
    add("--chart", type=Path, metavar="FILE", help="draw the speed-ups in this .png or .svg file")
    arguments = parser.parse_args()
    if arguments.generate_only and not arguments.data:
        parser.error("--generate-only needs --data")
    if min(arguments.scale, arguments.repeat, arguments.timeout) <= 0:
        parser.error("--scale, --repeat and --timeout must be positive")
    if not any(select(arguments)):
        parser.error("nothing matches these filters: see --suite all --list")
    return arguments


def select(arguments: argparse.Namespace) -> Iterator[tuple[str, Case]]:
    def matches(name: str, patterns: list[str]) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    suites, only = arguments.suite or TARGET_SUITES, arguments.only or ["*"]
    for suite in SUITES if "all" in suites else suites:
        for case in SUITES[suite]():
            contenders = [each for each in case.contenders if matches(each.name, only)]
            is_wanted = matches(case.workload.name, arguments.workload or ["*"])
            if contenders and is_wanted and not matches(case.workload.name, arguments.skip or []):
                workload = case.workload.scaled(arguments.scale)
                yield suite, replace(case, workload=workload, contenders=contenders)


def generate(arguments: argparse.Namespace, data: Path) -> None:
    for suite, case in select(arguments):
        for contender in case.contenders:
            if not obstacle(contender, case.workload):
                for workload in inputs_for(contender, case.workload):
                    prepare(workload, data)
        path = case.workload.path(data)
        print(suite, case.workload.name, path if path.exists() else "skipped", flush=True)


def compare(arguments: argparse.Namespace, data: Path) -> int:
    environment = report.environment()
    record: dict[str, Any] = {"environment": environment, "results": [], "targets": []}
    record |= {"scale": arguments.scale, "repeat": arguments.repeat}
    lines: dict[str, list[str]] = {"results": [], "targets": []}

    def note(section: str, labels: dict[str, str], item: Any, cells: list[str]) -> None:
        record[section].append(labels | asdict(item))
        lines[section].append(report.row([*labels.values(), *cells]))
        print(lines[section][-1], file=sys.stderr, flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(record, indent=1) + "\n")

    promises_kept, speed_ups = 0, {}
    for suite, case in select(arguments):
        labels, results = {"suite": suite, "workload": case.workload.name}, {}
        repeat = max(arguments.repeat, case.repeat)
        for contender in case.contenders:
            result = measure(contender, case.workload, data, repeat, arguments.timeout)
            results[contender.name] = result
            cells = report.result_cells(result)
            note("results", labels | {"contender": contender.name}, result, cells)
        if found := case.speed_up(results):
            speed_ups[f"{case.workload.name}, beside {found[0]}"] = found[1]
        verdicts = [verdict for target in case.targets if (verdict := target.judge(results))]
        for promise in case.promises():  # only the broken ones get a row
            verdict = promise.judge(results)
            if verdict.met:
                promises_kept += 1
            elif verdict.met is not None and verdict not in verdicts:
                verdicts.append(verdict)
        for verdict in verdicts:
            note("targets", labels, verdict, report.verdict_cells(verdict))

    if arguments.chart and speed_ups:
        chart.draw(speed_ups, arguments.chart)
    print(report.table(report.RESULT_COLUMNS, lines["results"]), end="\n\n")
    print(report.table(report.VERDICT_COLUMNS, lines["targets"]), end="\n\n")
    met = [verdict["met"] for verdict in record["targets"]]
    print(f"{met.count(True)} met and {met.count(False)} missed.", end=" ")
    print(f"Promises of accuracy and memory were kept {promises_kept} times.", end=" ")
    print(f"Scale {arguments.scale:g}, best of {arguments.repeat} or more.", end=" ")
    print("; ".join(f"{name} {value}" for name, value in environment.items()) + ".")
    return int(any(result["status"] == "failed" for result in record["results"]))


def main() -> int:
    arguments = parse()
    if arguments.list:
        for suite, case in select(arguments):
            names = " ".join(contender.name for contender in case.contenders)
            print(f"{suite} {case.workload.name} ({case.workload.n}×{case.workload.d}): {names}")
        return 0
    with tempfile.TemporaryDirectory() as temporary:
        data = (arguments.data or Path(temporary)).resolve()
        data.mkdir(parents=True, exist_ok=True)
        if arguments.generate_only:
            generate(arguments, data)
            return 0
        return compare(arguments, data)


if __name__ == "__main__":
    sys.exit(main())
