"""Random queries on files of many small pages, against DuckDB on the merged rows.

Every layer that skips work is in play: file, row-group and page statistics, survivor bitmaps and
their reuse after a commit, key lookups, LIMIT, dynamic filters and cached columns.
"""

import datetime as dt
import math
import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

KEYS = 3000
QUERIES_PER_COMMIT = 25
EPOCH = dt.datetime(1970, 1, 1)
# Each value grows with n, so that statistics can prune. Strings differ only past the length at
# which statistics are cut.
COLUMNS = {
    "id": ("BIGINT", lambda n: n - KEYS // 2),
    "part": ("INT", lambda n: n % 2),
    "small": ("SMALLINT", lambda n: n // 10 - 100),
    "real": ("DOUBLE", lambda n: math.nan if n % 701 == 0 else (n - 1000) / 4),
    "price": ("DECIMAL(9,2)", lambda n: Decimal(n - 500) / 100),
    "wide": ("DECIMAL(30,4)", lambda n: Decimal(n - 1500) * 10**20),
    "name": ("STRING", lambda n: f"{'aé😀'[n // 1001] * 20}{n:04}"),
    "tag": ("STRING", lambda n: f"tag{n // 500}"),
    "flag": ("BOOLEAN", lambda n: n > 2000),
    "dt": ("DATE", lambda n: dt.date(1969, 1, 1) + dt.timedelta(days=n // 3)),
    # The step skips the last second of 1969, whose fractions ORC cannot store.
    "millis": ("TIMESTAMP(3)", lambda n: EPOCH + dt.timedelta(milliseconds=1001 * (n - 900))),
    "micros": ("TIMESTAMP(6)", lambda n: EPOCH + dt.timedelta(days=20_000, microseconds=333 * n)),
}
SMALL_PAGES = {
    "write-only": True,
    "parquet.block.size": 20_000,
    "parquet.page.size": 512,
    "parquet.page.row.count.limit": 100,
    "orc.row.index.stride": 1000,
    "orc.stripe.row.count": 1024,
}
TABLES = {
    "one bucket": (["id"], [], {"bucket": 1}),
    "partitions and buckets": (["part", "id"], ["part"], {"bucket": 2}),
    "orc": (["id"], [], {"bucket": 1, "file.format": "orc"}),
    "thin files": (["id"], [], {"bucket": 1, "data-file.thin-mode": True}),
    "no statistics": (["id"], [], {"bucket": 1, "metadata.stats-mode": "none"}),
    "append": ([], [], {}),
}


def make_row(rng, n):
    """The values belong to a key near n, or now and then to a distant one."""
    near = rng.randrange(KEYS) if rng.random() < 0.002 else min(KEYS - 1, n + rng.randrange(20))
    key = [value(n) for _, value in list(COLUMNS.values())[:2]]
    rest = [value(near) for _, value in list(COLUMNS.values())[2:]]
    return (*key, *(None if 1200 < n < 1500 or rng.random() < 0.02 else v for v in rest))


def literal(rng, column):
    match value := COLUMNS[column][1](rng.randrange(KEYS)):
        case dt.datetime():
            between = value + dt.timedelta(microseconds=rng.choice([0, 0, 1]))
            return f"TIMESTAMP '{between}'"
        case dt.date():
            return f"DATE '{value}'"
        case str():
            return f"'{value}'"
        case float():
            return f"CAST('{rng.choice([value, value, 'NaN', '-0.0'])}' AS DOUBLE)"
        case bool():
            return str(value)
        case _:
            return f"{value + rng.choice([0, 0, 0, Decimal('0.005')])}"


def condition(rng, depth=2):
    if depth and rng.random() < 0.5:
        left, right = condition(rng, depth - 1), condition(rng, depth - 1)
        return rng.choice([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])
    column = rng.choice([*COLUMNS, "id", "id"])
    a, b, c = (literal(rng, column) for _ in range(3))
    tests = [f"{operator} {a}" for operator in ("=", "=", "<>", "<", "<=", ">", ">=")]
    tests += ["IS NULL", "IS NOT NULL", f"BETWEEN {a} AND {b}", f"IN ({a}, {b}, {c})"]
    tests += [f"NOT IN ({a}, {b})", f"NOT IN ({a}, NULL)"]
    if COLUMNS[column][0] == "STRING":
        tests += [f"LIKE {a[:-2]}%'", f"LIKE '%{a[-3:]}"]
    return f"{column} {rng.choice(tests)}"


def query(rng):
    where, column = condition(rng), rng.choice(list(COLUMNS))
    order = f"{rng.choice(['ASC', 'DESC'])} NULLS {rng.choice(['FIRST', 'LAST'])}"
    return rng.choice(
        [
            f"SELECT id, {column} AS c FROM t WHERE {where}",
            f"SELECT count(*) FROM t WHERE {where}",
            f"SELECT count(*), count({column}), min({column}), max({column}) FROM t",
            f"SELECT max({column}) FROM t WHERE {where}",
            f"SELECT {column} FROM t WHERE {where} ORDER BY {column} {order} LIMIT 7",
            f"SELECT id, {column} AS c FROM t ORDER BY c {order}, id LIMIT 7",
            f"SELECT count(*) FROM (SELECT {column} FROM t WHERE {where} LIMIT 50) AS few",
            f"SELECT * FROM t WHERE id = {literal(rng, 'id')} AND ({where} OR part = 0)",
            f"SELECT count(*) FROM t WHERE {column} IN (SELECT {column} FROM t WHERE {where})",
        ]
    )


def comparable(rows):
    """Unlike the values, their text equals itself when it is NaN."""
    return sorted(map(repr, rows))


@pytest.mark.parametrize("table", TABLES)
def test_queries_match_duckdb_after_every_commit(db, java_release, table):
    key, partition_by, options = TABLES[table]
    java = java_release("1.2.0")
    columns = ", ".join(f"{name} {type_name}" for name, (type_name, _) in COLUMNS.items())
    java.create("t", columns, key, partition_by, {**SMALL_PAGES, **options})
    schema = db.query("SELECT * FROM t").schema
    rng = random.Random(table)
    model = {}

    def arrow(rows):
        return pa.table(list(zip(*rows, strict=True)), schema=schema)

    for step in ["java", "ours", "delete", "java", "compact", "delete", "ours"]:
        start = rng.randrange(KEYS - 400)
        chosen = sorted({*range(start, start + 400), *rng.sample(range(KEYS), 100)})
        rows = [make_row(rng, n) for n in (chosen if model else range(KEYS))]
        if step in ("java", "ours"):
            java.write("t", rows) if step == "java" else db.ingest("t", arrow(rows))
            model.update({row[0] if key else (len(model), row[0]): row for row in rows})
        elif not key:
            continue
        elif step == "delete":
            java.write("t", rows, kinds="-D")
            for row in rows:
                model.pop(row[0], None)
        else:
            java.compact("t")

        with duckdb.connect() as reference:
            reference.from_arrow(arrow(model.values())).create("t")
            for _ in range(QUERIES_PER_COMMIT):
                sql = query(rng)
                expected = comparable(reference.sql(sql).fetchall())
                assert comparable(db.rows(sql)) == expected, f"after {step}: {sql}"
