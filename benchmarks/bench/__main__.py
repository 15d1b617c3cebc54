"""The command line: figures go to standard output as Markdown, progress to standard error."""

from __future__ import annotations

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import traceback
from importlib.metadata import version
from pathlib import Path

from bench.context import Context
from bench.data import WRITER_VERSION, Data
from bench.engines import PEERS
from bench.publish import publish
from bench.report import Figure, markdown, progress
from bench.suites import SUITES
from harness import ROOT

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benchmarks/run", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES), help="what to time")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="whom to compare with")
    add("--binary", type=Path, help="the server to time, in place of a new release build")
    add("--baseline", type=Path, help="another build of the server, for the suite tpch")
    add("--data", type=Path, default=TARGET / "benchmark-data", help="kept between runs")
    add("--scale", type=float, default=1, help="of TPC-H, and of the file and table counts")
    add("--repeats", type=int, default=7, help="timed runs of each query")
    add("--spark-connector", default="0.9.0", help="the version of paimon-spark-3.5")
    add("--publish", action="store_true", help="also put the figures in docs/performance.md")
    return parser.parse_args()


def build_release() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    return TARGET / "release" / "paimon-flight"


def describe(arguments: argparse.Namespace) -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"Scale {arguments.scale:g} on {len(os.sched_getaffinity(0))} {platform.machine()} cores"
        f" with {memory:.0f} GiB. Java's files are from Paimon {WRITER_VERSION}."
        f" paimon-rust {version('pypaimon-rust')}; Spark {version('pyspark')} with"
        f" paimon-spark {arguments.spark_connector}; DuckDB {version('duckdb')};"
        f" DataFusion {version('datafusion')}.\n"
    )


def main() -> int:
    arguments = parse_arguments()
    binary = (arguments.binary or build_release()).resolve()
    data = Data(arguments.data.resolve(), arguments.scale)
    data.directory.mkdir(parents=True, exist_ok=True)
    print(describe(arguments))
    failed = []
    for suite in arguments.suites:
        progress(f"suite {suite}")
        figures: list[Figure] = []
        with tempfile.TemporaryDirectory(dir=data.directory) as scratch:
            settings = (
                arguments.peers,
                arguments.spark_connector,
                arguments.repeats,
                arguments.baseline,
            )
            try:
                # One at a time, to keep the figures that come before a failure.
                for figure in SUITES[suite](Context(binary, data, Path(scratch), *settings)):
                    figures.append(figure)
            except Exception:
                traceback.print_exc()
                failed.append(suite)
        print(markdown(suite, figures), flush=True)
        if arguments.publish and suite not in failed:
            publish(suite, figures, describe(arguments))
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
