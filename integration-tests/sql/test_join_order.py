"""Joins are reordered by cost, and give the answers of the written order."""

import random
import re

import duckdb
import pyarrow as pa

TABLES = {"a": 3000, "b": 400, "c": 60, "d": 7, "e": 0}


def random_query(chance):
    names = [f"t{n}" for n in range(chance.randint(2, 12))]
    weights = [1, 3, 4, 4, 0.2]

    def column(name):
        plain = f"{name}.{chance.choice('xy')}"
        return chance.choice([plain, plain, plain, f"{plain} + 1"])

    sql, visible = f"{chance.choices(list(TABLES), weights)[0]} t0", names[:1]
    for name in names[1:]:
        kind = chance.choice(["", "", "", "", "LEFT", "FULL", "SEMI", "ANTI"])
        on = [f"{column(chance.choice(visible))} = {name}.id"]
        extra = [
            f"{column(chance.choice(visible))} = {column(name)}",
            f"{chance.choice(visible)}.id <> {name}.x",
            f"{column(chance.choice(visible))} + {column(chance.choice(visible))} >= {name}.y",
            f"{name}.y < 4",
        ]
        on += chance.sample(extra, chance.choice([0, 0, 1]))
        if chance.random() < 0.15:
            on[0] = f"({chance.choice(visible)}.x + {chance.choice(visible)}.y) % 5 = {name}.id"
        sql += (
            f" {kind} JOIN {chance.choices(list(TABLES), weights)[0]} {name} ON {' AND '.join(on)}"
        )
        visible += [name] * (kind not in ("SEMI", "ANTI"))
    sums = ", ".join(f"sum({name}.id * {name}.x)" for name in visible)
    return f"SELECT count(*), {sums} FROM {sql}"


def test_random_joins_agree_with_duckdb(db):
    chance, oracle = random.Random(7), duckdb.connect()
    for name, rows in TABLES.items():
        values = [
            pa.array([chance.choice([None, *range(7)]) for _ in range(rows)], pa.int64())
            for _ in "xy"
        ]
        table = pa.table([pa.array(range(rows), pa.int64()), *values], ["id", "x", "y"])
        db.run(f"CREATE TABLE {name} (id BIGINT, x BIGINT, y BIGINT)")
        if rows:
            db.ingest(name, table)
        oracle.register(name, table)
    with_rows = 0
    for _ in range(120):
        sql = random_query(chance)
        expected = oracle.sql(sql).fetchall()
        assert db.rows(sql) == expected, sql
        with_rows += expected[0][0] > 0
    assert with_rows > 60


def test_the_most_selective_join_comes_first_and_builds_on_its_small_side(db):
    db.run(
        "CREATE TABLE facts AS SELECT id % 5000 AS item, id % 3000 AS buyer FROM range(200000)",
        "CREATE TABLE buyers AS SELECT id, id % 2 AS kind FROM range(3000)",
        "CREATE TABLE items AS SELECT id, concat('name', id) AS name FROM range(5000)",
    )
    plan = db.value(
        "EXPLAIN SELECT sum(kind) FROM facts, buyers b, items i"
        " WHERE buyer = b.id AND item = i.id AND name LIKE '%e123'"
    )
    # A plan lists a join's table before the side that probes it.
    assert re.findall(r"table=default\.(\w+)", plan) == ["items", "facts", "buyers"]


def test_a_join_filters_the_scan_of_its_own_column(db):
    db.run(
        "CREATE TABLE t AS SELECT id, id % 10 AS x FROM range(1000)",
        "CREATE TABLE few AS SELECT id FROM range(3)",
    )
    pairs = "SELECT a.x AS one, b.x AS other FROM t a LEFT JOIN t b ON a.id = b.id + 5"
    assert db.value(f"SELECT sum(one) FROM few JOIN ({pairs}) ON few.id = other") == 1800


def test_an_earlier_join_still_keeps_bad_values_from_a_cast(db):
    db.run(
        "CREATE TABLE events AS SELECT id % 2 AS kind, if(id % 2 = 0, '7', 'x') AS v FROM range(9000)",
        "CREATE TABLE kinds AS SELECT id * 2 AS kind FROM range(5000)",
        "CREATE TABLE users AS SELECT 7 AS id",
    )
    assert (
        db.value("SELECT count(*) FROM events JOIN kinds USING (kind) JOIN users ON int(v) = id")
        == 4500
    )
