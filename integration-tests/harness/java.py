"""Fetches jars with Maven and compiles Java sources against them, each once."""

from __future__ import annotations

import fcntl
import hashlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "paimon-flight"
JDBC_DRIVER = "org.apache.arrow:flight-sql-jdbc-driver:18.3.0"
SPARK_TESTS = "org.apache.spark:spark-sql_2.12:3.5.7:jar:tests"
SQLLINE = "sqlline:sqlline:1.12.0:jar:jar-with-dependencies"
JDBC_FLAGS = ("--add-opens=java.base/java.nio=ALL-UNNAMED",)
# Short-lived JVMs finish sooner without the optimising compiler and the concurrent collector.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def jar(coordinates: str) -> Path:
    """The file of `group:artifact:version[:packaging[:classifier]]`, without its dependencies."""
    path = CACHE / "jars" / f"{coordinates.replace(':', '_')}.jar"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            goal = ["dependency:copy", f"-Dartifact={coordinates}", f"-DoutputDirectory={scratch}"]
            run(["mvn", "--batch-mode", "--quiet", *goal], scratch)
            [fetched] = Path(scratch).iterdir()
            fetched.rename(path)
    return path


def paimon_jars(version: str) -> list[Path]:
    return [
        jar(f"org.apache.paimon:paimon-bundle:{version}"),
        jar("org.apache.commons:commons-lang3:3.12.0"),
        jar("org.apache.hadoop:hadoop-client-api:3.4.2"),
        jar("org.apache.hadoop:hadoop-client-runtime:3.4.2"),
        jar("org.lz4:lz4-java:1.8.0"),
        jar("org.slf4j:slf4j-api:1.7.36"),
        jar("org.slf4j:slf4j-nop:1.7.36"),
        jar("org.tukaani:xz:1.9"),
        jar("org.xerial.snappy:snappy-java:1.1.10.8"),
    ]


def classpath(sources: Path, jars: Sequence[Path]) -> str:
    """Compiles the Java files under `sources`, with warnings as errors, and adds `jars`."""
    files = sorted(sources.rglob("*.java"))
    libraries = os.pathsep.join(map(str, jars))
    digest = hashlib.sha256(libraries.encode() + b"".join(file.read_bytes() for file in files))
    classes = CACHE / "classes" / digest.hexdigest()[:16]
    with once(classes) as content:
        if content:
            quick = [f"-J{flag}" for flag in QUICK_START]
            # `classfile` and `path` warn about third-party jars, not about these sources.
            lint = ["-Xlint:all,-classfile,-path", "-Werror", "-proc:none", "-encoding", "UTF-8"]
            paths = ["-cp", libraries, "-d", str(content), *map(str, files)]
            run(["javac", *quick, *lint, *paths], str(content.parent))
    return f"{classes}{os.pathsep}{libraries}"


@contextmanager
def once(path: Path) -> Iterator[Path | None]:
    """Gives a folder to fill, which then becomes `path`, unless that exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock, tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        content = None if path.exists() else Path(scratch, "content")
        yield content
        if content:
            content.rename(path)


def run(command: list[str], directory: str) -> None:
    done = subprocess.run(
        command, cwd=directory, input="", capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
