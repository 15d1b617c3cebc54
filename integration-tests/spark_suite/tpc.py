"""Runs Spark's TPC-H and TPC-DS queries on small made-up tables, and checks them against DuckDB."""

from __future__ import annotations

import datetime as dt
import math
import random
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any
from zipfile import ZipFile

import duckdb
import pyarrow as pa
from adbc_driver_manager import Error

from harness import Client
from harness.client import Row

# The folders of each benchmark's queries, the class that defines its tables, and how it does.
BENCHMARKS = {
    "tpch": (("tpch/",), "TPCHBase", r"CREATE TABLE `(\w+)` \((.*?)\)\s*\|\s*USING"),
    "tpcds": (("tpcds/", "tpcds-v2.7.0/"), "TPCDSSchema", None),
}
FACT_ROWS, DIMENSION_ROWS = 1000, 12
FIRST_DAY = {"tpch": dt.date(1993, 1, 1), "tpcds": dt.date(1998, 1, 1)}
DAYS = 5 * 365
LITERAL = r"'[^']*'|\d+(?:\.\d+)?"


def run(client: Client, jar: ZipFile, benchmark: str) -> Iterator[tuple[str, int, str]]:
    """Each query's name, its number of rows, and what went wrong if anything did."""
    folders = BENCHMARKS[benchmark][0]
    names = sorted(n for n in jar.namelist() if n.startswith(folders) and n.endswith(".sql"))
    queries = {name: jar.read(name).decode() for name in names}
    peer = duckdb.connect(config={"default_null_order": "nulls_first_on_asc_last_on_desc"})
    client.run(f"CREATE DATABASE {benchmark}", f"USE {benchmark}")
    text = "\n".join(queries.values())
    for table, columns in _tables(jar, benchmark).items():
        client.run(f"CREATE TABLE {table} ({', '.join(map(' '.join, columns))})")
        schema = client.query(f"SELECT * FROM {table}").schema
        rows = _rows(table, schema, text, FIRST_DAY[benchmark])
        client.ingest(table, rows)
        peer.from_arrow(rows).create(table)
    for name, sql in queries.items():
        try:
            ours = client.rows(sql)
            # Which of several equal rows make the limit is open.
            whole = re.sub(r"(?i)\blimit\s+\d+\s*$", "", sql)
            if whole != sql and len(ours) in (10, 20, 100):
                ours = client.rows(whole)
        except Error as error:
            yield name, 0, str(error)
            continue
        theirs = peer.sql(_for_duckdb(whole)).fetchall()
        # Spark's ROLLUP of no rows has no total.
        if "rollup" in sql.lower() and [set(row) - {1} for row in theirs] == [{None}]:
            theirs = []
        yield name, len(ours), "" if _same(ours, theirs) else f"{ours[:3]} but {theirs[:3]}"


def _for_duckdb(sql: str) -> str:
    # A quotient that ends in 5 is exact in Spark, and may fall just short as a float.
    sql = re.sub(r"(?i)\bround\(", "round(1e-9 + ", sql)
    return re.sub(r"(?i)(?<![\w`])(at|returns|year)(?=\s*[,\n)])(?<!' year)", r'"\1"', sql).replace(
        "`", '"'
    )


def _tables(jar: ZipFile, benchmark: str) -> dict[str, list[tuple[str, str]]]:
    """The definitions are strings in a compiled class."""
    _, holder, statement = BENCHMARKS[benchmark]
    text = jar.read(f"org/apache/spark/sql/{holder}.class").decode("latin-1")
    column = r"`(\w+)` ([A-Z]+(?:\([\d, ]+\))?)"
    if statement:
        found = re.findall(statement, text, re.DOTALL)
    else:
        # A table's name is the last lower-case string before its columns.
        pieces = re.split(r"(\n +\|`(?:.*\n)+? +)(?=[\x00-\x1f])", text)
        names = [re.findall(r"\x01\x00[\x01-\x1f]([a-z_]+)(?=[\x00-\x1f])", p) for p in pieces[::2]]
        found = [(words[-1], body) for words, body in zip(names, pieces[1::2], strict=False)]
    plain = {"CHAR": "STRING", "VARCHAR": "STRING"}
    return {
        table: [
            (name, plain.get(kind.partition("(")[0], kind))
            for name, kind in re.findall(column, body)
        ]
        for table, body in found
    }


def _rows(table: str, schema: pa.Schema, queries: str, first_day: dt.date) -> pa.Table:
    """Values come from those that the queries look for, so that most of them find rows."""
    draw = random.Random(table)
    is_fact = table in ("lineitem", "inventory") or table.endswith(("_sales", "_returns"))
    days = [first_day + dt.timedelta(day) for day in range(DAYS)]
    count = DAYS if table == "date_dim" else FACT_ROWS if is_fact else DIMENSION_ROWS
    calendar: dict[str, list[Any]] = {
        "d_date": days,
        "d_year": [day.year for day in days],
        "d_moy": [day.month for day in days],
        "d_dom": [day.day for day in days],
        "d_dow": [day.isoweekday() % 7 for day in days],
        "d_qoy": [(day.month + 2) // 3 for day in days],
        "d_day_name": [f"{day:%A}" for day in days],
        "d_quarter_name": [f"{day.year}Q{(day.month + 2) // 3}" for day in days],
        "d_month_seq": [(day.year - 1900) * 12 + day.month - 1 for day in days],
        "d_week_seq": [day.toordinal() // 7 for day in days],
    }
    columns = []
    for position, field in enumerate(schema):
        if field.name in calendar:
            values = calendar[field.name]
        elif position == 0 and not is_fact:
            values = list(range(1, count + 1))
        else:
            choices = list(dict.fromkeys(_choices(field, queries, days)))
            values = draw.sample(choices * math.ceil(count / len(choices)), count)
        columns.append(pa.array(values).cast(field.type))
    return pa.table(columns, schema=schema)


def _choices(field: pa.Field, queries: str, days: list[dt.date]) -> list[Any]:
    if pa.types.is_date(field.type):
        return days
    if field.name.endswith(("_sk", "key", "_number")):
        return list(range(1, 1 + (DAYS if field.name.endswith("date_sk") else DIMENSION_ROWS)))
    tests = re.findall(
        rf"(?i)\b{field.name}\s*(?:=|like|between|in\s*\()((?:\s*(?:{LITERAL}),?)+)", queries
    )
    sought = [value.strip("'").replace("%", " ") for t in tests for value in re.findall(LITERAL, t)]
    if pa.types.is_string(field.type):
        return sought or ["1", "2", "3"]
    numbers = [Decimal(value) for value in sought if Decimal(value) > 0]
    numbers = numbers or [Decimal(n) for n in range(1, 100)]
    if pa.types.is_integer(field.type):
        return [int(n) for n in numbers]
    # Odd cents keep ratios off the boundaries where DuckDB's floats and Spark's decimals part.
    return [
        round(n + Decimal(cents * (n > 2)) / 100, field.type.scale)
        for n in numbers
        for cents in (0, 13, 47, 89)
    ]


def _same(ours: list[Row], theirs: list[Row]) -> bool:
    """DuckDB divides decimals as floats, where Spark rounds to a scale."""

    def is_number(value: object) -> bool:
        return isinstance(value, int | float | Decimal)

    def ordered(rows: list[Row]) -> list[Any]:
        def key(row: Row) -> tuple[list[str], list[float]]:
            return [str(v) for v in row if not is_number(v)], [
                round(float(v), 2) for v in row if is_number(v)
            ]

        return [value for row in sorted(rows, key=key) for value in row]

    a, b = ordered(ours), ordered(theirs)
    return len(a) == len(b) and all(
        math.isclose(x, y, rel_tol=1e-6, abs_tol=1e-4) if is_number(x) and is_number(y) else x == y
        for x, y in zip(a, b, strict=True)
    )
