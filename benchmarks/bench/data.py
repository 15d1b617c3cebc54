"""Generated data that outlives a run: TPC-H as Parquet, and tables that Java wrote."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.report import progress
from bench.shapes import ROWS, Shape
from harness import ROOT, JavaPaimon, Server, java, tpch
from harness.oracle import Jvm

WRITER_VERSION = "1.2.0"
COLUMNS = (
    "l_orderkey BIGINT, l_partkey BIGINT, l_suppkey BIGINT, l_linenumber INT, "
    "l_quantity DECIMAL(15,2), l_extendedprice DECIMAL(15,2), l_discount DECIMAL(15,2), "
    "l_tax DECIMAL(15,2), l_returnflag STRING, l_linestatus STRING, l_shipdate DATE, "
    "l_commitdate DATE, l_receiptdate DATE, l_shipinstruct STRING, l_shipmode STRING, "
    "l_comment STRING"
)
KEY = ("l_orderkey", "l_linenumber")
# `write-only` keeps writers from compacting, so that the five sorted runs stay.
KEY_OPTIONS = {"bucket": "4", "write-only": "true"}
UPSERTS = 4
UPSERT_FRACTION = 0.05
FILES_PER_PARTITION = 100
FORMATS = ("parquet", "orc")
FOLDING_ENGINES: dict[str, dict[str, str]] = {
    "partial": {"merge-engine": "partial-update"},
    "aggregated": {
        "merge-engine": "aggregation",
        "fields.l_quantity.aggregate-function": "sum",
        "fields.l_extendedprice.aggregate-function": "max",
    },
}
CHANGED_COLUMNS = ("l_quantity", "l_extendedprice")
# The tables that get upserts, and the columns that those change.
TPCH_CHANGES = {"lineitem": CHANGED_COLUMNS, "orders": ("o_totalprice",)}


class Data:
    """Each part is generated on first use, and appears under its name only once complete."""

    def __init__(self, directory: Path, scale: float) -> None:
        self.directory = directory / f"scale-{scale:g}"
        self.scale = scale
        self.partitions = max(10, round(1000 * scale))
        self.tables = max(10, round(5000 * scale))

    @property
    def commits(self) -> list[Path]:
        """Parquet files: all of `lineitem`, then each upsert."""
        return self._commits("lineitem")

    @property
    def merged(self) -> Path:
        """The rows that the commits leave, as one Parquet file."""
        return self.commits[0].with_name("merged.parquet")

    @cached_property
    def rows(self) -> int:
        return int(pq.read_metadata(self.merged).num_rows)

    def sample_keys(self, count: int) -> list[tuple[int, int]]:
        keys = pq.read_table(self.merged, columns=list(KEY))
        sample = keys.take(np.random.default_rng(1).integers(len(keys), size=count))
        return [(row[KEY[0]], row[KEY[1]]) for row in sample.to_pylist()]

    def upserted(self) -> Path:
        """A warehouse with `lineitem`, a primary-key table of five uncompacted commits."""

        def fill(paimon: JavaPaimon) -> None:
            paimon.create("lineitem", COLUMNS, primary_key=KEY, options=KEY_OPTIONS)
            _generate("load", paimon, "lineitem", *self.commits)

        return self._warehouse("upserted", fill)

    def tpch(self) -> Path:
        """A warehouse with all tables of TPC-H, each with its primary key."""

        def fill(paimon: JavaPaimon) -> None:
            for table, key in tpch.KEYS.items():
                commits = self._commits(table)
                paimon.create(
                    table, tpch.sql_columns(commits[0]), primary_key=key, options=KEY_OPTIONS
                )
                _generate("load", paimon, table, *commits)

        return self._warehouse("all-tables", fill)

    def tpch_merged(self) -> dict[str, Path]:
        return {table: self._commits(table)[0].with_name("merged.parquet") for table in tpch.KEYS}

    def tpch_tenfold(self) -> dict[str, Path]:
        """Each table at ten times the scale, as it is generated."""
        directory = self._part(
            "tpch-tenfold", lambda folder: tpch.generate(10 * self.scale, folder)
        )
        return {table: directory / f"{table}.parquet" for table in tpch.KEYS}

    def tpch_settled(self, keyed: bool) -> Path:
        """A warehouse with the merged rows of all tables: in one sorted run, or appended."""

        def fill(paimon: JavaPaimon) -> None:
            for table, merged in self.tpch_merged().items():
                key, options = (tpch.KEYS[table], KEY_OPTIONS) if keyed else ((), {})
                paimon.create(table, tpch.sql_columns(merged), primary_key=key, options=options)
                _generate("load", paimon, table, merged)
                if keyed:
                    paimon.alter(table, ("set", "write-only", "false"))
                    paimon.compact(table)

        return self._warehouse("compacted" if keyed else "appended", fill)

    def tpch_large(self, binary: Path) -> Path:
        """Like `tpch`, at ten times the scale. The server writes it, since Java would take long."""

        def generate(directory: Path) -> None:
            with Server(binary, directory / "warehouse") as server, server.connect() as client:
                tpch.load(client, self.tpch_tenfold(), "'bucket' = '4', 'write-only' = 'true'")
                for table, changed in TPCH_CHANGES.items():
                    names = pq.read_schema(self.tpch_tenfold()[table]).names
                    values = ", ".join(f"{name} + 1" if name in changed else name for name in names)
                    for n in range(UPSERTS):
                        key, one_in = ", ".join(tpch.KEYS[table]), round(1 / UPSERT_FRACTION)
                        chosen = f"hash({key}, {n}) % {one_in} = 0"
                        client.run(
                            f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {chosen}"
                        )

        return self._part("all-tables-tenfold", generate) / "warehouse"

    def shaped(self, shape: Shape) -> Path:
        """A warehouse with the table `t` of this shape."""

        def fill(paimon: JavaPaimon) -> None:
            paimon.create("t", shape.columns, shape.key, shape.partition, shape.options)
            with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
                paths = []
                for number, rows in enumerate(shape.commits(round(ROWS * self.scale))):
                    paths.append(Path(scratch, f"{number}.parquet"))
                    pq.write_table(rows, paths[-1])
                _generate("load", paimon, "t", *paths)

        return self._warehouse(f"shape-{shape.name}", fill)

    def folding(self) -> Path:
        """A warehouse with `lineitem_partial` and `lineitem_aggregated`.

        Their upserts hold only what changed, and fold to the same rows as `lineitem` has.
        """

        def fill(paimon: JavaPaimon) -> None:
            base, *upserts = self.commits
            for name, options in FOLDING_ENGINES.items():
                table = f"lineitem_{name}"
                paimon.create(table, COLUMNS, primary_key=KEY, options={**KEY_OPTIONS, **options})
                changes = [Path(paimon.warehouse).with_name(upsert.name) for upsert in upserts]
                for upsert, path in zip(upserts, changes, strict=True):
                    pq.write_table(_only_changes(upsert, as_increment=name == "aggregated"), path)
                _generate("load", paimon, table, base, *changes)

        return self._warehouse("folding", fill)

    def formats(self) -> Path:
        """A warehouse with the merged rows as append tables `lineitem_parquet`, `lineitem_orc`."""

        def fill(paimon: JavaPaimon) -> None:
            for name in FORMATS:
                paimon.create(f"lineitem_{name}", COLUMNS, options={"file.format": name})
                _generate("load", paimon, f"lineitem_{name}", self.merged)

        return self._warehouse("formats", fill)

    def many_files(self) -> Path:
        """A warehouse with `events`, whose every file holds one row `(part, part)`."""

        def fill(paimon: JavaPaimon) -> None:
            paimon.create("events", "part INT, v BIGINT", partition_by=["part"])
            _generate("many-files", paimon, "events", self.partitions, FILES_PER_PARTITION)

        return self._warehouse("many-files", fill)

    def many_tables(self) -> Path:
        def fill(paimon: JavaPaimon) -> None:
            paimon.create("t0", COLUMNS, primary_key=KEY)
            first = table_path(Path(paimon.warehouse), "t0")
            for number in range(1, self.tables):
                shutil.copytree(first, first.with_name(f"t{number}"))

        return self._warehouse("many-tables", fill)

    def _warehouse(self, name: str, fill: Callable[[JavaPaimon], None]) -> Path:
        def generate(directory: Path) -> None:
            jvm = Jvm(WRITER_VERSION, directory)
            try:
                fill(JavaPaimon(jvm, directory / "warehouse"))
            finally:
                jvm.close()

        return self._part(name, generate) / "warehouse"

    def _part(self, name: str, generate: Callable[[Path], object]) -> Path:
        path = self.directory / name
        if not path.exists():
            progress(f"generating {path}")
            self.directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
                partial = Path(scratch, name)
                partial.mkdir()
                generate(partial)
                partial.rename(path)
        return path

    def _commits(self, table: str) -> list[Path]:
        name = "tpch" if table == "lineitem" else f"tpch-{table}"
        directory = self._part(name, lambda directory: self._generate_tpch(table, directory))
        return sorted(directory.glob("commit-*.parquet"))

    def _generate_tpch(self, table: str, directory: Path) -> None:
        generated = tpch.generate(self.scale, directory, table)[table]
        rows = pq.read_table(generated)
        generated.unlink()
        plain = {pa.string_view(): pa.string()}
        rows = rows.cast(pa.schema((f.name, plain.get(f.type, f.type)) for f in rows.schema))
        pq.write_table(rows, directory / "commit-0.parquet", compression="zstd")
        random = np.random.default_rng(0)
        for number in range(1, UPSERTS + 1) if table in TPCH_CHANGES else ():
            chosen = pa.array(random.random(len(rows)) < UPSERT_FRACTION)
            # A reader that picks a stale version gets a different sum.
            for name in TPCH_CHANGES[table]:
                old = rows[name]
                new = pc.if_else(chosen, pc.add(old, Decimal(1)).cast(old.type), old)
                rows = rows.set_column(rows.schema.get_field_index(name), name, new)
            upsert = rows.filter(chosen)
            pq.write_table(upsert, directory / f"commit-{number}.parquet", compression="zstd")
        pq.write_table(rows, directory / "merged.parquet", compression="zstd")


def table_path(warehouse: Path, table: str) -> Path:
    return warehouse / "default.db" / table


def link_copy(source: Path, target: Path) -> Path:
    """A copy that can be changed. Data files never change, so they are linked."""

    def copy(file: str, to: str) -> None:
        (os.link if Path(file).name.startswith("data-") else shutil.copy)(file, to)

    shutil.copytree(source, target, copy_function=copy)
    return target


def _only_changes(upsert: Path, as_increment: bool) -> pa.Table:
    rows = pq.read_table(upsert)
    columns = {field.name: pa.nulls(len(rows), field.type) for field in rows.schema}
    columns |= {name: rows[name] for name in (*KEY, *CHANGED_COLUMNS)}
    if as_increment:
        columns["l_quantity"] = pa.repeat(pa.scalar(Decimal(1), rows["l_quantity"].type), len(rows))
    return pa.table(columns)


def _generate(command: str, paimon: JavaPaimon, table: str, *arguments: object) -> None:
    classpath = java.classpath(ROOT / "benchmarks/java/paimon", java.paimon_jars(WRITER_VERSION))
    jvm = [
        "java",
        "-Xmx3g",
        "-XX:+UseSerialGC",
        f"-Djava.io.tmpdir={Path(paimon.warehouse).parent}",
    ]
    program = ["Generate", command, table_path(Path(paimon.warehouse), table), *arguments]
    subprocess.run([*jvm, "-cp", classpath, *map(str, program)], check=True)
