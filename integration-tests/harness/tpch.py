"""TPC-H: its tables from `tpchgen-cli`, and its queries in the texts of Spark's tests."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from zipfile import ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from harness import java
from harness.client import Client

KEYS = {
    "customer": ("c_custkey",),
    "lineitem": ("l_orderkey", "l_linenumber"),
    "nation": ("n_nationkey",),
    "orders": ("o_orderkey",),
    "part": ("p_partkey",),
    "partsupp": ("ps_partkey", "ps_suppkey"),
    "region": ("r_regionkey",),
    "supplier": ("s_suppkey",),
}
SQL_TYPES = {
    pa.int32(): "INT",
    pa.int64(): "BIGINT",
    pa.date32(): "DATE",
    pa.decimal128(15, 2): "DECIMAL(15,2)",
    pa.string(): "STRING",
    pa.string_view(): "STRING",
}
# ADBC sends batches as they come, and refuses one over 16 MB.
BATCH_ROWS = 32_768


def generate(scale: float, directory: Path, *tables: str) -> dict[str, Path]:
    """A Parquet file for each of `tables`, or for all."""
    command = ["tpchgen-cli", "parquet", "-s", str(scale), "--output-dir", str(directory)]
    subprocess.run(
        [*command, "--tables", ",".join(tables or KEYS)], check=True, capture_output=True
    )
    return {table: directory / f"{table}.parquet" for table in tables or KEYS}


def sql_columns(parquet: Path) -> str:
    return ", ".join(f"{field.name} {SQL_TYPES[field.type]}" for field in pq.read_schema(parquet))


def load(client: Client, files: Mapping[str, Path], options: str = "'bucket' = '4'") -> int:
    """Streams each file into a new table with its primary key. Returns the bytes of Arrow sent."""
    sizes = []

    def counted(batch: pa.RecordBatch) -> pa.RecordBatch:
        sizes.append(batch.nbytes)
        return batch

    for table, path in files.items():
        key, file = ",".join(KEYS[table]), pq.ParquetFile(path)
        client.run(
            f"CREATE TABLE {table} ({sql_columns(path)})"
            f" TBLPROPERTIES ('primary-key' = '{key}', {options})"
        )
        batches = map(counted, file.iter_batches(BATCH_ROWS))
        client.ingest(table, pa.RecordBatchReader.from_batches(file.schema_arrow, batches))
    return sum(sizes)


def queries() -> dict[str, str]:
    """With the specification's constants. DataFusion lacks `year`."""
    with ZipFile(java.jar(java.SPARK_TESTS)) as jar:
        texts = {f"Q{n}": jar.read(f"tpch/q{n}.sql").decode() for n in range(1, 23)}
    return {work: re.sub(r"\byear\(", "extract(year from ", sql) for work, sql in texts.items()}
