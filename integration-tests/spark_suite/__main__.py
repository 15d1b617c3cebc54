"""The command line. It fails on an unlisted difference, or if too few answers are alike."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import tomllib
from collections import Counter, defaultdict
from pathlib import Path
from zipfile import ZipFile

from harness import Server, java
from spark_suite import compare, recorded, tpc
from spark_suite.compare import Verdict

GOAL = 0.8


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/spark-suite")
    add = parser.add_argument
    add("files", nargs="*", help="patterns such as 'subquery/*' or date; or tpch, tpcds")
    add("--binary", type=Path, default=os.environ.get("PAIMON_FLIGHT_BIN"), help="the server")
    add(
        "--show",
        nargs="+",
        default=[],
        choices=["error", "listed", "only Spark fails"],
        help="also print these queries",
    )
    return parser.parse_args()


def listed_differences() -> dict[str, str]:
    reasons = tomllib.loads(Path(__file__).with_name("differences.toml").read_text())
    return {query: reason for reason, queries in reasons.items() for query in queries}


def show(verdict: Verdict) -> None:
    case = verdict.case
    print(f"\n{verdict.kind}: {case.name}\n{case.sql}")
    if verdict.kind != "error":
        print(f"-- Spark\n{case.schema[:300]}\n{case.output[:500]}")
    print(f"-- here\n{verdict.detail[:600]}")


def table(title: str, groups: dict[str, list[Verdict]]) -> None:
    print(f"\n{title:62}{'alike':>7}{'error':>7}{'different':>11}")
    for name, verdicts in groups.items():
        counts = Counter(verdict.kind for verdict in verdicts if not verdict.case.fails)
        print(f"{name:62}{counts['alike']:7}{counts['error']:7}{counts['different']:11}")


def report(verdicts: list[Verdict], shown: list[str], whole: bool) -> bool:
    listed = listed_differences()
    different = [verdict for verdict in verdicts if verdict.kind == "different"]
    unlisted = [verdict for verdict in different if verdict.case.name not in listed]
    for verdict in verdicts:
        if (
            verdict in unlisted
            or verdict.kind in shown
            or ("listed" in shown and verdict in different)
        ):
            show(verdict)
    by_file, by_family = defaultdict(list), defaultdict(list)
    for verdict in verdicts:
        by_file[verdict.case.file].append(verdict)
        by_family[recorded.family(verdict.case.file)].append(verdict)
    table("File", by_file)
    table("Family", by_family)
    errors = Counter(verdict.cause for verdict in verdicts if verdict.kind == "error")
    reasons = Counter(listed.get(verdict.case.name, "NOT LISTED") for verdict in different)
    for title, causes in ("Errors", errors), ("Differences", reasons):
        print(f"\n{title} by cause")
        for cause, count in causes.most_common():
            print(f"{count:5}  {cause}")
    ran = {verdict.case.name for verdict in verdicts}
    for stale in sorted(listed.keys() & ran - {verdict.case.name for verdict in different}):
        print(f"Listed, but no longer different: {stale}")
    kinds = Counter(verdict.kind for verdict in verdicts)
    total = sum(not verdict.case.fails for verdict in verdicts)
    share = kinds["alike"] / max(total, 1)
    print(f"\nOf {len(verdicts) - total} that fail in Spark, {kinds['both fail']} fail here too.")
    print(f"Of {total} that succeed, {kinds['alike']} are alike: {share:.1%}.")
    return not unlisted and (not whole or share >= GOAL)


def main() -> int:
    arguments = parse_arguments()
    benchmarks = [name for name in tpc.BENCHMARKS if name in arguments.files or not arguments.files]
    passed = True
    with (
        ZipFile(java.jar(java.SPARK_TESTS)) as jar,
        tempfile.TemporaryDirectory() as scratch,
        Server(arguments.binary, Path(scratch, "warehouse")) as server,
    ):
        files = recorded.files(jar, arguments.files)
        if not files and not benchmarks:
            sys.exit(f"No file matches {' '.join(arguments.files)}")
        verdicts: list[Verdict] = []
        for number, file in enumerate(files):
            with server.connect() as client:
                verdicts += compare.run(client, f"file_{number}", recorded.cases(jar, file))
        if files:
            passed = report(verdicts, arguments.show, whole=not arguments.files)
        for benchmark in benchmarks:
            with server.connect() as client:
                results = list(tpc.run(client, jar, benchmark))
            faults = [f"{name}: {fault[:600]}" for name, _, fault in results if fault]
            with_rows = sum(rows > 0 for _, rows, fault in results if not fault)
            print(*faults, sep="\n")
            print(
                f"{benchmark}: {len(results) - len(faults)} of {len(results)} run and agree"
                f" with DuckDB, {with_rows} with rows."
            )
            passed = passed and bool(results) and not faults
        for line in server.log().splitlines():
            if "panicked" in line:
                print(line)
                passed = False
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
