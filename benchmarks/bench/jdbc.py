"""Runs the JDBC timing program."""

from __future__ import annotations

import subprocess

from bench.answers import check
from harness import ROOT, Server, java

# An empty logging configuration silences the driver.
FLAGS = (*java.JDBC_FLAGS, "-Djava.util.logging.config.file=/dev/null")


def time_jdbc(server: Server, repeats: int, work: str, argument: object, rows: int) -> list[float]:
    """The seconds of each repeat, all in one JVM. Each must handle `rows` rows."""
    classpath = java.classpath(ROOT / "benchmarks/java/jdbc", [java.jar(java.JDBC_DRIVER)])
    program = ["TimeJdbc", server.address, str(repeats), work, str(argument)]
    output = subprocess.check_output(["java", *FLAGS, "-cp", classpath, *program])
    results = [line.split() for line in output.splitlines()]
    check(f"JDBC {work}", [int(count) for _, count in results], [rows] * repeats)
    return [float(seconds) for seconds, _ in results]
