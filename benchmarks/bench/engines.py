"""The systems under test, behind one interface. Each times itself, result transfer included."""

from __future__ import annotations

import multiprocessing
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing.managers import BaseManager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bench.answers import Answer, summarise
from bench.memory import peak_megabytes
from harness import Client, Server, java

RUST, SPARK, DUCKDB, DATAFUSION = "paimon-rust", "spark", "duckdb", "datafusion"
PEERS = (RUST, SPARK)
# ADBC sends batches as they come, and refuses one over 16 MB.
INGEST_BATCH_ROWS = 65_536


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


class Engine(ABC):
    @abstractmethod
    def fetch(self, sql: str) -> pa.Table: ...

    def query(self, sql: str) -> tuple[float, Answer]:
        seconds, result = timed(lambda: self.fetch(sql))
        return seconds, summarise(result)

    def peak_megabytes(self) -> int:
        """Of the process that answers. Spark's JVM is not counted."""
        return peak_megabytes(os.getpid())


class Writer(Engine):
    """An engine that can also create and load tables."""

    def create(
        self, table: str, columns: str, key: Sequence[str], options: Mapping[str, str]
    ) -> None:
        options = {**options, "primary-key": ",".join(key)} if key else options
        self.fetch(f"CREATE TABLE {table} ({columns}) TBLPROPERTIES ({_pairs(options)})")

    @abstractmethod
    def load(self, table: str, parquet: Path) -> float:
        """The seconds that it takes to commit the file's rows."""


class PaimonFlight(Writer):
    def __init__(self, client: Client, server: Server | None = None) -> None:
        self.client, self.server = client, server

    def peak_megabytes(self) -> int:
        assert self.server
        return peak_megabytes(self.server.process.pid)

    def fetch(self, sql: str) -> pa.Table:
        return self.client.query(sql)

    def load(self, table: str, parquet: Path) -> float:
        rows = pa.Table.from_batches(pq.read_table(parquet).to_batches(INGEST_BATCH_ROWS))
        return timed(lambda: self.client.ingest(table, rows))[0]


class PaimonRust(Writer):
    def __init__(self, warehouse: Path | str, options: Mapping[str, str] | None = None) -> None:
        from pypaimon_rust.datafusion import SQLContext

        self.context = SQLContext()
        self.context.register_catalog("paimon", {"warehouse": str(warehouse), **(options or {})})
        self.loads = 0

    def fetch(self, sql: str) -> pa.Table:
        batches = self.context.sql(sql)
        return pa.Table.from_batches(batches) if batches else pa.table({})

    def create(
        self, table: str, columns: str, key: Sequence[str], options: Mapping[str, str]
    ) -> None:
        constraint = f", PRIMARY KEY ({', '.join(key)})" if key else ""
        self.fetch(f"CREATE TABLE {table} ({columns}{constraint}) WITH ({_pairs(options)})")

    def load(self, table: str, parquet: Path) -> float:
        self.loads += 1
        source = f"source_{self.loads}"
        [batch] = pq.read_table(parquet).combine_chunks().to_batches()
        self.context.register_batch(source, batch)
        return timed(lambda: self.fetch(f"INSERT INTO {table} SELECT * FROM {source}"))[0]


class Spark(Writer):
    def __init__(self, warehouse: Path, connector_version: str) -> None:
        from pyspark.sql import SparkSession

        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        cores = len(os.sched_getaffinity(0))
        connector = java.jar(f"org.apache.paimon:paimon-spark-3.5:{connector_version}")
        settings = {
            "spark.master": f"local[{cores}]",
            "spark.driver.extraClassPath": str(connector),
            "spark.driver.maxResultSize": "0",
            "spark.driver.memory": "6g",
            "spark.log.level": "ERROR",
            "spark.sql.catalog.paimon": "org.apache.paimon.spark.SparkCatalog",
            "spark.sql.catalog.paimon.warehouse": str(warehouse),
            "spark.sql.defaultCatalog": "paimon",
            "spark.sql.extensions": (
                "org.apache.paimon.spark.extensions.PaimonSparkSessionExtensions"
            ),
            "spark.sql.shuffle.partitions": str(cores),
            "spark.sql.warehouse.dir": str(warehouse.with_name("spark-warehouse")),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        self.session = SparkSession.builder.config(map=dict(settings)).getOrCreate()
        self.fetch("SELECT sum(id) FROM range(1000)")

    def fetch(self, sql: str) -> pa.Table:
        frame = self.session.sql(sql)
        # Spark 3.5 has no public way to Arrow that does not go on to pandas.
        batches = frame._collect_as_arrow() if frame.columns else []
        return pa.Table.from_batches(batches) if batches else pa.table({})

    def load(self, table: str, parquet: Path) -> float:
        self.session.read.parquet(str(parquet)).createOrReplaceTempView("source")
        return timed(lambda: self.fetch(f"INSERT INTO {table} SELECT * FROM source"))[0]


class DuckDb(Engine):
    """Reads the merged rows from plain Parquet: no merge, no wire and no Paimon code."""

    def __init__(self, tables: Mapping[str, Path]) -> None:
        import duckdb

        self.connection = duckdb.connect()
        self.connection.execute("SET enable_progress_bar = false")
        for table, merged in tables.items():
            self.connection.read_parquet(str(merged)).create_view(table)

    def fetch(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow_table()


class DataFusion(Engine):
    """The server's query engine on plain Parquet, with its own semantics in place of Spark's."""

    def __init__(self, tables: Mapping[str, Path]) -> None:
        from datafusion import SessionConfig, SessionContext

        exact = {"datafusion.sql_parser.parse_float_as_decimal": "true"}
        self.context = SessionContext(SessionConfig(exact))
        for table, merged in tables.items():
            self.context.register_parquet(table, str(merged))

    def fetch(self, sql: str) -> pa.Table:
        return self.context.sql(sql).to_arrow_table()


class _Host(BaseManager):
    pass


for _name, _engine in {
    RUST: PaimonRust,
    SPARK: Spark,
    DUCKDB: DuckDb,
    DATAFUSION: DataFusion,
}.items():
    _Host.register(_name, _engine)


@contextmanager
def in_new_process(name: str, *arguments: object) -> Iterator[Any]:
    """A peer in a process of its own, so that it starts cold and frees its memory afterwards."""
    with _Host(ctx=multiprocessing.get_context("spawn")) as host:
        yield getattr(host, name)(*arguments)


def _pairs(options: Mapping[str, str]) -> str:
    return ", ".join(f"'{key}' = '{value}'" for key, value in options.items())
