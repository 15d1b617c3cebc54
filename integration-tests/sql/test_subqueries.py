"""Subqueries: NULLs, empty groups, and correlation through every kind of step."""

import random
from collections import Counter

import duckdb
import pytest

from harness import refused


@pytest.fixture
def tables(db):
    db.run(
        "CREATE TABLE o AS VALUES (1, 10), (2, 20), (3, NULL), (NULL, 40) AS o (k, v)",
        "CREATE TABLE i AS VALUES (1, 10), (1, 11), (2, NULL), (NULL, 40) AS i (k, v)",
    )


def by_row(db, expression):
    return [value for (value,) in db.rows(f"SELECT {expression} FROM o ORDER BY k NULLS LAST")]


def test_in_has_three_values(db, tables):
    assert by_row(db, "k IN (SELECT k FROM i)") == [True, True, None, None]
    assert by_row(db, "k NOT IN (SELECT k FROM i WHERE v < 20)") == [False, True, True, None]
    assert by_row(db, "v IN (SELECT v FROM i WHERE i.k = o.k)") == [True, None, False, False]
    assert by_row(db, "(k, v) IN (SELECT k, v FROM i)") == [True, None, None, None]
    assert db.rows("SELECT k FROM o WHERE k NOT IN (SELECT k FROM i)") == []
    assert db.rows(
        "SELECT k FROM o WHERE (k, v) NOT IN (SELECT k, v FROM i WHERE k > 0) ORDER BY k"
    ) == [(3,)]


def test_an_empty_group_has_its_aggregates(db, tables):
    assert by_row(db, "(SELECT count(*) FROM i WHERE i.k = o.k)") == [2, 1, 0, 0]
    assert by_row(db, "(SELECT count(*) FROM i WHERE i.k = o.k GROUP BY k)") == [2, 1, None, None]
    assert by_row(
        db, "(SELECT coalesce(sum(v), -1) FROM i WHERE i.k = o.k HAVING count(*) < 2)"
    ) == [None, -1, -1, -1]
    assert by_row(db, "(SELECT size(collect_list(v)) FROM i WHERE i.k < o.k)") == [0, 2, 2, 0]
    assert by_row(db, "EXISTS (SELECT max(v) FROM i WHERE i.k = o.k)") == [True] * 4


def test_a_subquery_without_rows(db, tables):
    assert by_row(db, "EXISTS (SELECT 1 FROM i WHERE v > 99)") == [False] * 4
    assert by_row(db, "(SELECT 1 FROM i WHERE v > 99) IS NULL") == [True] * 4
    assert by_row(db, "k NOT IN (SELECT k FROM i WHERE v > 99)") == [True] * 4


def test_a_window_over_a_subquery(db, tables):
    assert by_row(db, "sum(v) OVER (PARTITION BY EXISTS (SELECT 1 FROM i))") == [70] * 4
    assert by_row(db, "count(*) OVER (PARTITION BY k > (SELECT min(k) FROM i))") == [1, 2, 2, 1]


def test_a_value_is_one_row(db, tables):
    assert by_row(db, "(SELECT v FROM i WHERE i.k <=> o.k ORDER BY v DESC LIMIT 1)") == [
        11,
        None,
        None,
        40,
    ]
    assert db.rows("SELECT (SELECT k FROM i WHERE i.k = o.k) FROM o WHERE k = 2") == [(2,)]
    for query in ["SELECT k FROM i WHERE i.k = o.k", "SELECT k FROM i"]:
        with refused("more than one row"):
            by_row(db, f"({query})")


def test_an_aggregate_of_outer_columns_is_the_outer_query_s(db, tables):
    query = (
        "SELECT k FROM i GROUP BY k HAVING EXISTS (SELECT 1 FROM o WHERE o.v = min(i.v)) ORDER BY k"
    )
    assert db.rows(query) == [(None,), (1,)]
    with refused("`v` must be in GROUP BY"):
        db.run("SELECT (SELECT max(k) FROM o WHERE o.v = i.v) FROM i GROUP BY k")


def test_subqueries_in_row_changes(db, tables):
    db.run("UPDATE o SET v = (SELECT count(*) FROM i WHERE i.k = o.k) WHERE k NOT IN (SELECT 2)")
    assert by_row(db, "v") == [2, 20, 0, 40]
    db.run("DELETE FROM o WHERE NOT EXISTS (SELECT 1 FROM i WHERE i.k >= o.k)")
    assert by_row(db, "k") == [1, 2]


class Queries:
    """Random queries in the SQL that DuckDB shares, over tables `t0` to `t2` of `a` and `b`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def table(self):
        self.count += 1
        return f"t{self.random.randrange(3)} x{self.count}", [
            f"x{self.count}.a",
            f"x{self.count}.b",
        ]

    def rows(self, outer, depth):
        """A query of the columns `a` and `b`."""
        table, own = self.table()
        a, b = self.random.sample(own, 2)
        if self.random.random() < 0.2:
            other, more = self.table()
            side = self.pick(
                other,
                f"(SELECT * FROM {other} WHERE {more[0]} = {self.pick(*outer)}) x{self.count}",
            )
            table += f" {self.pick('', 'LEFT', 'RIGHT', 'FULL')} JOIN {side} ON {a} = {more[1]}"
            own, b = own + more, more[0]
        rest = f"FROM {table} WHERE {self.condition(own, outer, depth)}"
        return self.pick(
            lambda: f"SELECT {a} AS a, {b} AS b {rest}",
            lambda: f"SELECT DISTINCT {a} AS a, {b} + {self.pick(*outer)} AS b {rest}",
            lambda: f"SELECT count({a}) AS a, max({b}) AS b {rest}",
            lambda: f"SELECT {a} AS a, count(*) AS b {rest} GROUP BY {a}",
            lambda: (
                f"SELECT {a} AS a, {b} AS b {rest} ORDER BY 1 NULLS FIRST, 2 NULLS FIRST LIMIT 2 OFFSET 1"
            ),
            lambda: f"SELECT {a} AS a, count(*) OVER (PARTITION BY {b}) AS b {rest}",
            lambda: (
                f"(SELECT {a} AS a, {b} AS b {rest}) {self.pick('UNION', 'UNION ALL', 'EXCEPT', 'EXCEPT ALL', 'INTERSECT ALL')} ({self.rows(outer, 0)})"
            ),
        )()

    def condition(self, own, outer, depth):
        operator = self.pick("=", "=", "=", "<", "<>", "IS NOT DISTINCT FROM")
        plain = (
            f"({self.pick(*own)} {operator} {self.pick(*outer, '2')}{self.pick('', '', ' + 1')})"
        )
        if self.random.random() < 0.5:
            return plain
        other = (
            self.test(own + outer, depth - 1)
            if depth
            else f"{self.pick(*own)} > {self.pick(*outer, '1')}"
        )
        return f"({plain} {self.pick('AND', 'OR')} {other})"

    def test(self, columns, depth):
        rows, value, no = self.rows(columns, depth), self.pick(*columns), self.pick("", "NOT")
        return self.pick(
            f"{no} EXISTS ({rows})",
            f"{value} {no} IN (SELECT b FROM ({rows}) s)",
            f"{value} >= (SELECT {self.pick('count(*)', 'min(a)', 'count(b) + 1')} FROM ({rows}) s)",
        )

    def query(self):
        table, own = self.table()
        return self.pick(
            lambda: f"SELECT * FROM {table} WHERE {self.test(own, 1)}",
            lambda: f"SELECT *, {self.test(own, 1)} FROM {table}",
            lambda: (
                f"SELECT count(*), {own[0]} FROM {table} GROUP BY 2 HAVING {self.test(own[:1], 0)}"
            ),
            lambda: (
                f"SELECT * FROM {table} {self.pick('', 'LEFT')} JOIN LATERAL ({self.rows(own, 0)}) s ON true"
            ),
        )()


def test_random_subqueries_agree_with_duckdb(db):
    queries, peer = Queries(1), duckdb.connect()
    for table in ["t0", "t1", "t2"]:
        rows = ", ".join(
            f"({queries.pick('NULL', 1, 2, 3, 4)}, {queries.pick('NULL', 1, 2, 3)})"
            for _ in range(7)
        )
        for statement in [
            f"CREATE TABLE {table} (a INT, b INT)",
            f"INSERT INTO {table} VALUES {rows}",
        ]:
            db.run(statement)
            peer.execute(statement)
    for _ in range(60):
        query = queries.query()
        assert Counter(db.rows(query)) == Counter(peer.sql(query).fetchall()), query
