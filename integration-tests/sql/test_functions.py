"""Functions with the values that Spark gives. `differential/` compares many more with Spark itself."""

import datetime as dt

import pyarrow as pa
import pytest

from harness import refused

# Expression, and its value as a string.
FAMILIES = {
    "dates": [
        ("date_format('2024-03-05 15:04:05.678', 'EEE, d MMM yy h:mm:ss.SS a Q')", "Tue, 5 Mar 24 3:04:05.67 PM 1"),
        ("to_date('20240102', 'yyyyMMdd')", "2024-01-02"),
        ("to_timestamp('2/jan/2024 12:30 am +02:00', 'd/MMM/yyyy hh:mm a XXX')", "2024-01-01 22:30:00"),
        ("try_to_timestamp('2023-02-29', 'yyyy-MM-dd')", None),
        ("months_between('2024-02-29', '2023-11-30')", "3.0"),
        ("next_day('2024-01-31', 'Wed')", "2024-02-07"),
        ("timestampdiff(MONTH, '2024-01-31 10:00:00', '2024-03-31 09:00:00')", "1"),
        ("from_utc_timestamp('2024-07-01', 'PST')", "2024-06-30 17:00:00"),
        ("trunc('2024-05-17', 'day')", None),
        ("sequence(DATE '2024-01-31', DATE '2024-03-31', INTERVAL 1 MONTH)", "[2024-01-31, 2024-02-29, 2024-03-31]"),
    ],
    "intervals": [
        ("DATE '2024-03-01' - DATE '2024-02-01'", "INTERVAL '29' DAY"),
        ("CAST(DATE '2024-03-01' - DATE '2024-02-01' AS INT)", "29"),
        ("TIMESTAMP '2024-01-02 03:04:05.6' - DATE '2024-01-01'", "INTERVAL '1 03:04:05.6' DAY TO SECOND"),
        ("INTERVAL '1 2:3' DAY TO MINUTE + INTERVAL 1 HOUR", "INTERVAL '1 03:03' DAY TO MINUTE"),
        ("INTERVAL 1 YEAR * 1.5", "INTERVAL '1-6' YEAR TO MONTH"),
        ("extract(HOUR FROM INTERVAL 50 HOURS)", "2"),
        ("make_interval(1, 2, 3, 4, 5, 6, 7.5)", "1 years 2 months 25 days 5 hours 6 minutes 7.5 seconds"),
    ],
    "strings": [
        ("lpad('żó', 5, 'ab')", "abażó"),
        ("concat_ws('-', 'a', NULL, array('b', NULL), 1)", "a-b-1"),
        ("split_part('a.b.c', '.', -1)", "c"),
        ("format_string('%s|%05d|%.2f|%,d', 'x', -7, -0.125D, 1234567)", "x|-0007|-0.13|1,234,567"),
        ("format_number(1234.565, 2)", "1,234.56"),
        ("to_number('$1,234.50-', '$9,999.99MI')", "-1234.50"),
        ("parse_url('https://Example.com:443/a/../b?x=%20', 'FILE')", "/a/../b?x=%20"),
        ("conv('-1', 10, 16)", "FFFFFFFFFFFFFFFF"),
        ("hash(1.5, 0.0D, -0.0D, array(1, 2), INTERVAL 1 DAY)", "925162223"),
    ],
    "regular expressions": [
        ("split('a,b,,', ',')", "[a, b, , ]"),
        ("regexp_replace('baac', 'a*', '-')", "-b--c-"),
        (r"regexp_replace('2024-01', '(?<y>\\d+)-(\\d+)', '$2/${y}')", "01/2024"),
        (r"regexp_replace('1234567', '(?<=\\d{2})\\d(?=\\d{2})', '*')", "12***67"),
        (r"'end\n' RLIKE 'd$'", "true"),
        (r"'b' RLIKE '[a\\-c]'", "false"),
        ("'É' RLIKE '(?i)é'", "false"),
    ],
    "json": [
        ("""get_json_object('{"a": [{"q": 1}, {"q": 2.50}]}', '$.a[*].q')""", "[1,2.5]"),
        ("""from_json('{"a": "x", "b": [2]}', 'a INT, b ARRAY<INT>')""", "{null, [2]}"),
        ("from_json('{oops', 'a INT')", "{null}"),
        ("to_json(named_struct('d', DATE '2024-01-02', 'n', int(NULL), 'm', map('k', 1e7)))", '{"d":"2024-01-02","m":{"k":1.0E7}}'),
        ("""from_csv('1,"a,b"', 'n INT, s STRING')""", "{1, a,b}"),
    ],
    "collections": [
        ("array_except(array(3, 1, NULL, 3), array(1))", "[3, null]"),
        ("array_insert(array(1), -3, 9)", "[9, null, 1]"),
        ("array_contains(array(1, NULL), 2)", None),
        ("array_sort(array('bb', 'a', 'cc', 'd'), (x, y) -> length(y) - length(x))", "[bb, cc, a, d]"),
        ("aggregate(array(1, 2, 3), 0, (total, x) -> total * 10 + x, total -> -total)", "-123"),
        ("map_zip_with(map(1, 'a'), map(2, 'b'), (k, x, y) -> coalesce(x, y))", "{1 -> a, 2 -> b}"),
        ("str_to_map('a:1,b')", "{a -> 1, b -> null}"),
    ],
    "numbers": [
        ("bround(2.5)", "2"),
        ("floor(1.289, 2)", "1.28"),
        ("try_add(2147483647, 1)", None),
        ("typeof(1.5 * (1 + 1))", "decimal(13,1)"),
        ("log(2, 8)", "3.0"),
        ("width_bucket(5, 0, 10, 4)", "3"),
    ],
}  # fmt: skip


def test_values(db):
    for expression, expected in (case for cases in FAMILIES.values() for case in cases):
        assert db.value(f"SELECT CAST({expression} AS STRING)") == expected, expression


def test_errors_name_their_cause(db):
    for expression, cause in [
        ("date_format(now(), 'YYYY')", "weeks"),
        ("to_date('2024-13-01', 'yyyy-MM-dd')", "'2024-13-01'"),
        ("regexp_extract('a', 'a', 1)", "0 groups"),
        ("'a' RLIKE '('", "regular expression"),
        (r"'a' LIKE 'a\\b'", "escape"),
        ("transform(array(1), 2)", "arguments"),
        ("transform_keys(map(1, 1, 2, 2), (k, v) -> 0)", "twice"),
        ("from_json('{oops', 'a INT', map('mode', 'FAILFAST'))", "malformed"),
        ("raise_error('stop')", "stop"),
        ("sequence(1, 5, -1)", "step"),
        ("get_json_object(repeat('[', 100000), '$')", "nested"),
    ]:
        with refused(cause, code="INVALID_ARGUMENT"):
            db.run(f"SELECT {expression}")


def test_what_would_differ_is_refused_by_name(db):
    for expression, name in [
        ("'a' RLIKE '(?<=a+)b'", "lookbehind"),
        ("rand(1)", "seed"),
        ("to_json(array(1), map('pretty', 'true'))", "pretty"),
        ("format_string('%tY', now())", "%t"),
    ]:
        with refused(name, code="NOT_IMPLEMENTED"):
            db.run(f"SELECT {expression}")


def test_huge_results_are_refused(db):
    for expression in [
        "repeat('ab', 2000000000)",
        "space(2000000000)",
        "sequence(1, 2000000000)",
        "sequence(TIMESTAMP '2000-01-01', TIMESTAMP '2100-01-01', INTERVAL 1 SECOND)",
        "array_repeat(repeat('a', 100000), 100000)",
        "array_insert(array(1), 2000000000, 1)",
        "replace(repeat('a', 100000), 'a', repeat('b', 100000))",
        "format_string('%2000000000d', 1)",
    ]:
        with refused("MiB", code="INVALID_ARGUMENT"):
            db.run(f"SELECT {expression}")


def test_lambdas_read_their_own_row_across_batches(db):
    rows = db.rows(
        """SELECT id, aggregate(transform(xs, x -> x * id), 0L, (total, x) -> total + x), exists(xs, x -> x = id)
           FROM (SELECT id, if(id % 7 = 0, NULL, sequence(0, id % 5)) AS xs FROM range(20000)) ORDER BY id"""
    )
    expected = [
        (n, n * sum(range(n % 5 + 1)), n < 5) if n % 7 else (n, None, None) for n in range(20000)
    ]
    assert rows == expected


def test_a_lambda_can_be_grouped_by_and_can_read_an_aggregate(db):
    assert db.rows(
        """SELECT transform(array(id % 2), x -> x + 1), transform(array(1), x -> x + count(*))
           FROM range(3) GROUP BY transform(array(id % 2), x -> x + 1) ORDER BY 1"""
    ) == [([1], [3]), ([2], [2])]


def test_try_functions_lose_only_the_rows_that_fail(db):
    rows = db.rows(
        "SELECT try_multiply(int(id), 1000000000), try_divide(6, id) FROM range(4) ORDER BY id"
    )
    assert rows == [(0, None), (10**9, 6.0), (2 * 10**9, 3.0), (None, 2.0)]


def test_aggregates_by_group_and_over_windows(db):
    db.run(
        "CREATE TEMP VIEW t (g, n, s) AS VALUES (1, 10, 'a'), (1, 30, NULL), (1, 10, 'c'), (2, NULL, 'd')"
    )
    assert db.rows(
        """SELECT median(n), percentile(n, array(0.75)), percentile_approx(n, 0.9), mode(n), max_by(s, n), count(n, s)
           FROM t GROUP BY g ORDER BY g"""
    ) == [(10.0, [20.0], 30, 10, None, 2), (None, None, None, None, None, 0)]
    assert db.rows(
        """SELECT collect_list(id) OVER w, min_by(id, id % 3) OVER w, bool_or(id = 1) OVER w, lag(id, 2, -id) OVER (ORDER BY id)
           FROM range(1, 5) WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY id"""
    ) == [([1], 1, True, -1), ([1, 2], 1, True, -2), ([2, 3], 3, False, 1), ([3, 4], 3, False, 2)]


def test_a_float_that_left_the_frame_leaves_no_trace(db):
    rows = db.rows(
        """SELECT sum(x) OVER w, avg(x) OVER w, var_pop(x) OVER w, bit_or(i) OVER w
           FROM VALUES (1, 1e20), (2, double('NaN')), (3, 1), (4, 3), (5, NULL), (6, NULL) t (i, x)
           WINDOW w AS (ORDER BY i ROWS 1 PRECEDING) ORDER BY i"""
    )
    assert rows[3:] == [(4.0, 2.0, 1.0, 7), (3.0, 3.0, 0.0, 5), (None, None, None, 7)]


def test_a_column_of_bare_nulls_is_null(db):
    assert db.rows("SELECT x IS NULL, coalesce(x, 1) FROM VALUES (NULL) t (x)") == [(True, 1)]
    assert db.value("SELECT collect_list(x) FROM VALUES (NULL) t (x)") == []


def test_intervals_keep_their_units_through_values_and_union(db):
    assert db.rows(
        "SELECT int(x) FROM (SELECT * FROM VALUES (INTERVAL 1 DAY) t (x) UNION ALL SELECT INTERVAL 2 HOURS) ORDER BY 1"
    ) == [(2,), (24,)]


def test_clients_can_read_intervals(db):
    [(days, months)] = db.rows("SELECT DATE '2024-01-03' - DATE '2024-01-01', INTERVAL 14 MONTHS")
    assert (days, months) == (dt.timedelta(days=2), pa.MonthDayNano([14, 0, 0]))


@pytest.mark.parametrize(
    "condition",
    ["year(at) = 2023", "to_date(at) = '2023-12-31'", "CAST(at AS DATE) < '2024-01-01'"],
)
def test_filters_on_dates_of_a_timestamp_prune_files(db, condition):
    db.run(
        "SET TIME ZONE 'America/New_York'",
        "CREATE TABLE t (at TIMESTAMP)",
        "INSERT INTO t VALUES ('2023-12-31 23:59:59.999999')",
        "INSERT INTO t VALUES ('2024-01-01 00:00:00')",
    )
    assert db.rows(f"SELECT day(at) FROM t WHERE {condition}") == [(31,)]
    assert "files_pruned=1" in db.value(f"EXPLAIN SELECT * FROM t WHERE {condition}")


def test_functions_are_listed_and_described(db):
    assert db.rows("SHOW FUNCTIONS LIKE 'try_to*|explode'") == [
        ("explode",), ("try_to_binary",), ("try_to_number",), ("try_to_timestamp",),
    ]  # fmt: skip
    assert db.rows("SHOW USER FUNCTIONS") == []
    assert ("Usage: lpad(text, length, [padding])",) in db.rows("DESCRIBE FUNCTION EXTENDED LPAD")
    with refused("`lpad`"):
        db.run("DESC FUNCTION lpadd")
