"""Grouping sets, generators, PIVOT, set operations and the other forms of a query."""

import pytest

from harness import refused

SALES = """CREATE TABLE s AS VALUES
    (1, 'a', 2020, 10, array('x', 'y')), (2, 'a', 2021, 20, array()),
    (3, 'b', 2020, 30, NULL), (4, NULL, 2020, NULL, array(NULL)) AS s (id, shop, y, n, tags)"""

ANSWERS = {
    "grouping": [
        ("SELECT shop, grouping(shop) g, sum(n) FROM s GROUP BY ROLLUP (shop) ORDER BY g, shop", [(None, 0, None), ("a", 0, 30), ("b", 0, 30), (None, 1, 60)]),
        ("SELECT grouping_id(), count(*) FROM s WHERE id < 3 GROUP BY shop, y WITH CUBE ORDER BY 1", [(0, 1), (0, 1), (1, 2), (2, 1), (2, 1), (3, 2)]),
        ("SELECT y, max(y) FROM s GROUP BY GROUPING SETS ((), ROLLUP (y)) HAVING grouping(y) = 1", [(None, 2021)] * 2),
        ("SELECT count(*) FROM s WHERE id > 9 GROUP BY CUBE (shop)", []),
        ("SELECT y + 1 AS next, count(*) FROM s GROUP BY ALL ORDER BY ALL DESC", [(2022, 1), (2021, 3)]),
        ("SELECT y, sum(n) AS total, total + 1 FROM s GROUP BY 1 HAVING total > 20", [(2020, 40, 41)]),
        ("SELECT y, collect_list(id), first(id) FROM (SELECT id, y FROM s ORDER BY n DESC LIMIT 9) WHERE id > 0 GROUP BY y ORDER BY y", [(2020, [3, 1, 4], 3), (2021, [2], 2)]),
        ("SELECT n + id FROM s WHERE id = 1 GROUP BY id + n", [(11,)]),
        ("SELECT count(*) FROM s HAVING (SELECT min(id) FROM s) > 1", []),
        ("SELECT * FROM (SELECT 1 AS one, max(n) FROM s) WHERE one = 2", []),
        ("SELECT DISTINCT count(*) FROM range(600) GROUP BY id % 100 HAVING rand() < 0.5", [(6,)]),
        ("SELECT count(*) FROM (SELECT rand() AS r, r AS again FROM range(50)) WHERE r = again", [(50,)]),
    ],
    "generators": [
        ("SELECT id, tag FROM s LATERAL VIEW explode(tags) e AS tag ORDER BY 1, 2", [(1, "x"), (1, "y"), (4, None)]),
        ("SELECT id, e.pos FROM s LATERAL VIEW OUTER posexplode(tags) e ORDER BY 1, 2", [(1, 0), (1, 1), (2, None), (3, None), (4, 0)]),
        ("SELECT explode(map('k', id)) AS (k, v), v + 1 FROM s WHERE id = 2", [("k", 2, 3)]),
        ("SELECT explode(array(min(n), max(n))) AS n FROM s ORDER BY n DESC", [(30,), (10,)]),
        ("SELECT * FROM inline(array(struct(1, 'a'), NULL)) t (i, v) ORDER BY i", [(None, None), (1, "a")]),
        ("SELECT stack(2, 1, 'a', 2) ORDER BY 1", [(1, "a"), (2, None)]),
        ("SELECT id, t FROM s LEFT JOIN LATERAL explode(tags) e (t) ON t > 'x' WHERE id < 3 ORDER BY 1", [(1, "y"), (2, None)]),
        ("""SELECT json_tuple('{"a.b": 1, "c": [2]}', 'a.b', 'c', 'd')""", [("1", "[2]", None)]),
    ],
    "pivot": [
        ("SELECT shop, `2020`, late FROM (SELECT shop, y, n FROM s) PIVOT (count(n) FOR y IN (2020, 2021 late)) ORDER BY 1", [(None, 0, None), ("a", 1, 1), ("b", 1, None)]),
        ("SELECT p_low, p_high FROM (SELECT shop, y, n FROM s) PIVOT (min(n) low, max(n) + 1 high FOR (shop, y) IN (('a', 2021) AS p))", [(20, 21)]),
        ("SELECT id, k, v FROM s UNPIVOT (v FOR k IN (y AS year, n)) WHERE id > 2 ORDER BY 1, 2", [(3, "n", 30), (3, "year", 2020), (4, "year", 2020)]),
        ("SELECT k, a, b FROM s UNPIVOT INCLUDE NULLS ((a, b) FOR k IN ((shop, n))) WHERE id = 4", [("shop_n", None, None)]),
    ],
    "sets and joins": [
        ("SELECT y FROM s EXCEPT ALL VALUES 2020, 2021", [(2020,), (2020,)]),
        ("SELECT shop FROM s INTERSECT ALL VALUES 'a', 'a', 'a', NULL, NULL ORDER BY 1", [(None,), ("a",), ("a",)]),
        ("SELECT a.*, b.*, * FROM VALUES (1, 2) a (v, k) FULL JOIN VALUES (3, 2) b (w, k) USING (k)", [(2, 1, 2, 3, 2, 1, 3)]),
        ("SELECT count(*) FROM s a JOIN s b ON a.n = b.n JOIN s c ON a.n <=> c.n", [(3,)]),
        ("SELECT count(*) FROM s a JOIN s b ON a.n <=> b.n JOIN s c ON a.id = c.id", [(4,)]),
        ("SELECT count(*) FROM s a LEFT JOIN s b ON a.n <=> b.n WHERE a.shop = b.shop", [(3,)]),
        ("VALUES 1 UNION VALUES 2 INTERSECT VALUES 3", [(1,)]),
        ("SELECT /*+ BROADCAST(t), REPARTITION(3) */ id FROM s ANTI JOIN VALUES 'a' t (shop) USING (shop) SORT BY id", [(3,), (4,)]),
        ("SELECT count(t.id) FROM s LEFT JOIN s t ON s.id = t.id AND t.n IN (SELECT 10 * id FROM range(3))", [(2,)]),
        ("SELECT count(*) FROM ((SELECT 1) a JOIN (VALUES (1), (2) b CROSS JOIN range(3)))", [(6,)]),
    ],
    "forms": [
        ("FROM s SELECT id WHERE shop LIKE ANY ('b%', 'c%')", [(3,)]),
        ("SELECT (id AS a, (n) AS b).b FROM s WHERE id = 1", [(10,)]),
        ("SELECT * FROM (TABLE s) WHERE false", []),
        ("SELECT id FROM s ORDER BY id OFFSET 1 ROWS FETCH FIRST 2 ROWS ONLY", [(2,), (3,)]),
        ("SELECT id::STRING window FROM s DISTRIBUTE BY shop SORT BY id DESC LIMIT 1 OFFSET 1", [("3",)]),
        ("SELECT sum(n) OVER w FROM s WINDOW v AS (ORDER BY y RANGE 1 PRECEDING), w AS v ORDER BY id", [(40,), (60,), (40,), (40,)]),
    ],
}  # fmt: skip


@pytest.mark.parametrize("kind", ANSWERS)
def test_answers(db, kind):
    db.run(SALES)
    for query, rows in ANSWERS[kind]:
        assert db.rows(query) == rows, query


def test_mistakes_are_named(db):
    db.run(SALES)
    for query, word in [
        ("SELECT grouping(shop) FROM s GROUP BY shop", "ROLLUP"),
        ("SELECT grouping(n) FROM s GROUP BY CUBE (shop)", "GROUP BY"),
        (f"SELECT 1 FROM s GROUP BY CUBE ({', '.join(['id'] * 40)})", "4096"),
        ("SELECT explode(tags), explode(tags) FROM s", "one generator"),
        ("SELECT 1 + explode(tags) FROM s", "whole SELECT item"),
        ("SELECT explode(id) FROM s", "array"),
        ("SELECT * FROM s LATERAL VIEW explode(tags) e AS a, b", "2 columns"),
        ("SELECT * FROM s PIVOT (n FOR y IN (2020))", "aggregate"),
        ("SELECT sum(n) OVER w FROM s WINDOW w AS w", "itself"),
    ]:
        with refused(word, code="INVALID_ARGUMENT"):
            db.run(query)


def test_null_safe_joins_hash(db):
    db.run(SALES)
    for query in [
        "SELECT * FROM s a JOIN s b ON a.n <=> b.n",
        "SELECT n FROM s EXCEPT ALL SELECT id FROM s",
    ]:
        assert "HashJoin" in db.value(f"EXPLAIN {query}"), query
