"""What every suite needs: the settings, the data, and ways to start and time engines."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.answers import Answer, check_agreement
from bench.data import Data
from bench.engines import DUCKDB, SPARK, Engine, PaimonFlight, Writer, in_new_process
from bench.report import OURS, progress
from harness import Server


@dataclass(frozen=True)
class Context:
    binary: Path
    data: Data
    scratch: Path
    peers: Sequence[str]
    spark_connector: str
    repeats: int
    baseline: Path | None

    def only(self, peer: str) -> list[str]:
        """`peer`, if it was selected."""
        return [name for name in self.peers if name == peer]

    def repeats_of(self, engine: str) -> int:
        """Spark is so much slower that fewer repeats tell enough."""
        return min(self.repeats, 2) if engine == SPARK else self.repeats

    def new_warehouse(self) -> Path:
        """A path that does not exist yet, and goes away after the suite."""
        return Path(tempfile.mkdtemp(dir=self.scratch)) / "warehouse"

    def serve(self, warehouse: Path, *flags: str) -> Server:
        return Server(self.binary, warehouse, *flags, logs=self.scratch)

    @contextmanager
    def start(self, engine: str, warehouse: Path, *flags: str) -> Iterator[Writer]:
        """A newly started engine. Only one runs at a time, so each has the whole machine.

        `flags` are for the server.
        """
        progress(f"starting {engine}")
        if engine == OURS:
            with self.serve(warehouse, *flags) as server, server.connect() as client:
                yield PaimonFlight(client, server)
        else:
            arguments = {
                SPARK: (warehouse, self.spark_connector),
                DUCKDB: ({"lineitem": self.data.merged},),
            }
            with in_new_process(engine, *arguments.get(engine, (warehouse,))) as peer:
                yield peer


class Timings:
    """The times and answers of each engine, by kind of work."""

    def __init__(self) -> None:
        self._seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self._answers: dict[str, dict[str, list[Answer]]] = defaultdict(lambda: defaultdict(list))

    def add(self, work: str, name: str, seconds: float) -> None:
        self._seconds[work][name].append(seconds)

    def query(
        self, work: str, name: str, engine: Engine, sql: str, only_count: bool = False
    ) -> None:
        seconds, answer = engine.query(sql)
        self.add(work, name, seconds)
        self._answers[work][name].append([(len(answer),)] if only_count else answer)

    def works(self) -> list[str]:
        return list(self._seconds)

    def medians(self, work: str) -> dict[str, float]:
        """Fails if the engines' answers differ."""
        if work in self._answers:
            check_agreement(work, self._answers[work])
        return {name: median(times) for name, times in self._seconds[work].items()}
