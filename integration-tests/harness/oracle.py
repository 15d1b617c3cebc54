"""Real Java Paimon, driven over a pipe. Values look as pyarrow's `to_pylist` gives them."""

from __future__ import annotations

import datetime as dt
import json
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from harness import java
from harness.client import Row
from harness.server import ROOT

PAIMON_VERSIONS = ("1.2.0", "2.1.1")
SOURCES = ROOT / "integration-tests" / "java" / "oracle"

Options = Mapping[str, object]
Condition = tuple[str, str, object]


class JavaError(Exception):
    """Java Paimon threw. The message is its stack trace."""


class Jvm:
    """One long-lived JVM with one Paimon release."""

    def __init__(
        self, version: str, scratch: Path, zone: str = "UTC", more_jars: Sequence[Path] = ()
    ) -> None:
        self.version = version
        # Paimon needs none of Hadoop's defaults on a local disk, yet parses all 450 KB of them for
        # every Parquet file that it opens. Empty files earlier on the class path hide them.
        for name in ("core", "mapred", "yarn"):
            (scratch / f"{name}-default.xml").write_text("<configuration/>")
        classpath = f"{scratch}{os.pathsep}{java.classpath(SOURCES, java.paimon_jars(version))}"
        classpath = os.pathsep.join([classpath, *map(str, more_jars)])
        settings = ["-Xmx1g", f"-Duser.timezone={zone}", f"-Djava.io.tmpdir={scratch}"]
        self._process = subprocess.Popen(
            ["java", *java.QUICK_START, *settings, "-cp", classpath, "Oracle"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            env={**os.environ, "LC_ALL": "C.UTF-8"},  # Java encodes file names by the locale.
        )

    def call(self, **request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(_encode(request)), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"the JVM of Paimon {self.version} exited")
        reply = json.loads(line, object_hook=_decode)
        if "error" in reply:
            raise JavaError(reply["error"])
        return reply["result"]

    def close(self) -> None:
        self._process.communicate()


@dataclass
class PendingCommit:
    """Files that Java has written and not yet committed."""

    jvm: Jvm
    handle: int

    def commit(self) -> None:
        self.jvm.call(op="commit", handle=self.handle)


@dataclass
class JavaPaimon:
    """A warehouse as Java sees it. A table is `name` in database `default`, or `database.name`.

    A row is a tuple. In it a ROW is a dict and a MAP is a list of pairs.
    """

    jvm: Jvm
    warehouse: Path | str
    catalog_options: Options | None = None

    @property
    def version(self) -> str:
        return self.jvm.version

    def create(
        self,
        table: str,
        columns: str,
        primary_key: Sequence[str] = (),
        partition_by: Sequence[str] = (),
        options: Options | None = None,
    ) -> None:
        """`columns` has Paimon's type names: `id INT NOT NULL, r ROW<a STRING, b TIMESTAMP(3)>`."""
        keys = {"primary_key": primary_key, "partition_by": partition_by}
        self._call("create", table, columns=columns, options=options or {}, **keys)

    def prepare_write(
        self,
        table: str,
        rows: Sequence[Row],
        kinds: str | Sequence[str] = "+I",
        overwrite: Options | None = None,
    ) -> PendingCommit:
        """`kinds` is `+I`, `-U`, `+U` or `-D`, for all rows or for each.

        `overwrite` is the partition to replace; `{}` follows `dynamic-partition-overwrite`.
        """
        kinds = [kinds] * len(rows) if isinstance(kinds, str) else kinds
        handle = self._call("write", table, rows=rows, kinds=kinds, overwrite=overwrite)
        return PendingCommit(self.jvm, handle)

    def write(
        self,
        table: str,
        rows: Sequence[Row],
        kinds: str | Sequence[str] = "+I",
        overwrite: Options | None = None,
    ) -> None:
        self.prepare_write(table, rows, kinds, overwrite).commit()

    def prepare_compaction(self, table: str) -> PendingCommit:
        return PendingCommit(self.jvm, self._call("compact", table, options={"write-only": False}))

    def compact(self, table: str) -> None:
        """Fully compacts every bucket of a table that has buckets."""
        self.prepare_compaction(table).commit()

    def records(
        self, table: str, *where: Condition, options: Options | None = None
    ) -> list[dict[str, Any]]:
        """Rows by column name, also of system tables. A condition is like `("id", ">=", 3)`."""
        records: list[dict[str, Any]] = self._call(
            "read", table, where=where, options=options or {}
        )
        return records

    def read(self, table: str, *where: Condition, options: Options | None = None) -> list[Row]:
        return [tuple(row.values()) for row in self.records(table, *where, options=options)]

    def lookup(self, table: str, **key: object) -> list[Row]:
        """Reads only the partition, bucket and files in which Java expects this key."""
        return self.read(table, *((column, "=", value) for column, value in key.items()))

    def alter(self, table: str, *changes: tuple[str, ...]) -> None:
        """Applies changes as one new schema. The first four kinds take nested paths, like `r.a`.

        `("add", column, type)`, `("type", column, type)`, `("rename", column, name)`,
        `("drop", column)`, `("nullable", column)`, `("first", column)`, `("after", column, other)`,
        `("set", option, value)`, `("unset", option)`.
        """
        self._call("alter", table, changes=changes)

    def schema(self, table: str) -> dict[str, Any]:
        """The latest schema, as Java would write it to a schema file."""
        schema: dict[str, Any] = self._call("schema", table)
        return schema

    def tag(self, table: str, name: str, snapshot: int) -> None:
        self._call("tag", table, name=name, snapshot=snapshot)

    def drop(self, table: str) -> None:
        self._call("drop", table)

    def _call(self, op: str, table: str, **arguments: object) -> Any:
        name = table if "." in table else f"default.{table}"
        catalog = {"warehouse": str(self.warehouse), **(self.catalog_options or {})}
        return self.jvm.call(op=op, catalog=catalog, table=name, **arguments)


def _encode(value: object) -> object:
    match value:
        case Mapping():
            return {key: _encode(item) for key, item in value.items()}
        case list() | tuple():
            return [_encode(item) for item in value]
        case dt.datetime() if value.tzinfo:
            return value.astimezone(dt.UTC).replace(tzinfo=None).isoformat()
        case dt.date() | dt.time():
            return value.isoformat()
        case bytes():
            return value.hex()
        case Decimal():
            return str(value)
        case float():
            return json.dumps(value)  # As text, in which NaN and Infinity are Java's spellings.
        case _:
            return value


def _timestamp(text: str) -> dt.datetime:
    """Only pandas' subclass of `datetime` holds nanoseconds."""
    value: dt.datetime = pd.Timestamp(text)
    return value if getattr(value, "nanosecond", 0) else dt.datetime.fromisoformat(text)


_DECODERS: dict[str, Callable[[Any], object]] = {
    "$bytes": bytes.fromhex,
    "$date": dt.date.fromisoformat,
    "$decimal": Decimal,
    "$float": float,
    "$map": lambda keys_and_values: list(zip(*keys_and_values, strict=True)),
    "$time": dt.time.fromisoformat,
    "$timestamp": _timestamp,
}


def _decode(fields: dict[str, Any]) -> object:
    tag = next(iter(fields), "")
    return _DECODERS[tag](fields[tag]) if tag in _DECODERS else fields
