"""Queries on `lineitem`. The constants differ with `n`, so no two repeats ask the same."""

import datetime as dt

SELECT_ALL = "SELECT * FROM lineitem"
COUNT = "SELECT count(*) FROM lineitem"


def q1(n: int, table: str = "lineitem") -> str:
    cutoff = dt.date(1998, 12, 1) - dt.timedelta(days=60 + 3 * n)
    return f"""
        SELECT l_returnflag, l_linestatus, sum(l_quantity) AS sum_qty,
               sum(l_extendedprice) AS sum_base_price,
               sum(l_extendedprice * (1 - l_discount)) AS sum_disc_price,
               sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS sum_charge,
               avg(l_quantity) AS avg_qty, avg(l_extendedprice) AS avg_price,
               avg(l_discount) AS avg_disc, count(*) AS count_order
        FROM {table} WHERE l_shipdate <= DATE '{cutoff}'
        GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus"""


def q6(n: int, table: str = "lineitem") -> str:
    year, discount = 1993 + n % 5, 2 + n % 7
    return f"""
        SELECT sum(l_extendedprice * l_discount) AS revenue FROM {table}
        WHERE l_shipdate >= DATE '{year}-01-01' AND l_shipdate < DATE '{year + 1}-01-01'
          AND l_discount BETWEEN 0.0{discount - 1} AND 0.0{discount + 1}
          AND l_quantity < {24 + n % 2}"""


def top_ten(n: int) -> str:
    return f"""
        SELECT l_orderkey, l_linenumber, l_extendedprice FROM lineitem
        WHERE l_extendedprice < {100_000 - 500 * n}
        ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber LIMIT 10"""


def selective(n: int) -> str:
    """Some 30 rows, all over the table."""
    return (
        f"SELECT * FROM lineitem WHERE l_partkey = {101 + 37 * n} ORDER BY l_orderkey, l_linenumber"
    )


def key_range(n: int) -> str:
    """Some 10,000 rows."""
    return f"SELECT * FROM lineitem WHERE l_orderkey BETWEEN {n * 4001} AND {n * 4001 + 10_000}"


def any_rows(n: int) -> str:
    """Engines may give different rows, so only their number is compared."""
    return f"SELECT * FROM lineitem LIMIT {100 + n}"


def has_key(order: object, line: object) -> str:
    return f"l_orderkey = {order} AND l_linenumber = {line}"


def lookup(order: object, line: object) -> str:
    return f"SELECT * FROM lineitem WHERE {has_key(order, line)}"


ANALYTIC = {"Q6": q6, "Q1": q1}
