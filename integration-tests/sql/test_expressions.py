"""Values, types and errors of expressions, as Spark gives them in ANSI mode."""

import decimal
import random

import pyarrow as pa

from harness import refused

# Expression, type, and value as a string.
VALUES = [
    ("-2147483648", "int", "-2147483648"),
    ("2147483648", "bigint", "2147483648"),
    ("9223372036854775808", "decimal(19,0)", "9223372036854775808"),
    ("0.050", "decimal(3,3)", "0.050"),
    ("1e7", "double", "1.0E7"),
    ("1Y + 1S", "smallint", "2"),
    ("7 / 2", "double", "3.5"),
    ("7 DIV 2 + 1", "bigint", "4"),
    ("-7 % 3", "int", "-1"),
    ("pmod(-7, 3)", "int", "2"),
    ("1.25 * 100", "decimal(7,2)", "125.00"),
    ("2.00 / 3", "decimal(7,6)", "0.666667"),
    ("1F + 1", "double", "2.0"),
    ("'4' + 1", "bigint", "5"),
    ("1 + 2 || 'x'", "string", "3x"),
    ("round(2.675D, 2)", "double", "2.68"),
    ("round(-1250, -2)", "int", "-1300"),
    ("floor(-1.5)", "decimal(2,0)", "-2"),
    ("ln(0)", "double", None),
    ("double('inf') - double('inf') > 1e308", "boolean", "true"),
    ("0D = -0D", "boolean", "true"),
    ("1 IS DISTINCT FROM 1 OR true", "boolean", "true"),
    ("2 IN (1, NULL)", "boolean", None),
    ("CAST(' 42 ' AS INT)", "int", "42"),
    ("CAST(1.005D AS DECIMAL(3,2))", "decimal(3,2)", "1.01"),
    ("TRY_CAST('2023-02-29' AS DATE)", "date", None),
    ("'2024-3-1'::DATE", "date", "2024-03-01"),
    ("CAST('2024-03-01T10:00:00+02:00' AS TIMESTAMP)", "timestamp", "2024-03-01 08:00:00"),
    ("DATE '2024-01-31' + INTERVAL 1 MONTH", "date", "2024-02-29"),
    ("DATE '2024-01-31' + INTERVAL 36 HOURS", "timestamp", "2024-02-01 12:00:00"),
    ("extract(SECOND FROM TIMESTAMP '1969-12-31 23:59:59.5')", "decimal(8,6)", "59.500000"),
    ("date_trunc('week', '2024-03-01')", "timestamp", "2024-02-26 00:00:00"),
    (r"'a\tb\u00e9\uD83D\uDE00' 'c'", "string", "a\tbé😀c"),
    (r"r'a\tb'", "string", r"a\tb"),
    ("'it''s'", "string", "it's"),
    ("concat('a', NULL)", "string", None),
    ("substring('żółw', -3, 2)", "string", "ół"),
    ("'5%' LIKE '5!%' ESCAPE '!'", "boolean", "true"),
    (r"'é' RLIKE '\\w'", "boolean", "false"),
    ("array(1, 2.5, NULL)", "array<decimal(11,1)>", "[1.0, 2.5, null]"),
    ("array('a', 'b')[1]", "string", "b"),
    ("map('k', struct(1 AS n))", "map<string,struct<n:int>>", "{k -> {1}}"),
    ("map(1, 'a')[2]", "string", None),
    ("array(named_struct('n', 1)).N", "array<int>", "[1]"),
    ("if(true, 1, 1 DIV 0)", "bigint", "1"),
]

ERRORS = [
    ("2147483647 + 1", "overflow"),
    ("-(-128Y)", "overflow"),
    ("1D / 0", "division by zero"),
    ("1.5 % 0", "division by zero"),
    ("CAST(1e37 AS DECIMAL(38,0)) * 10", "overflow"),
    ("CAST('1.5' AS INT)", "'1.5'"),
    ("CAST(300 AS TINYINT)", "300"),
    ("CAST(DATE '2024-01-01' AS INT)", "cannot cast"),
    ("DATE '2024-02-30'", "2024-02-30"),
    ("array(1)[1]", "out of bounds"),
    ("map(1, 1, 1, 2)", "twice"),
    ("map(NULL, 1)", "NULL"),
    ("true = 1", "do not match"),
    ("uper('a')", "`upper`"),
    ("lpad('a', 2000000000)", "MiB"),
]


def test_types_and_values(db):
    for expression, *expected in VALUES:
        [actual] = db.rows(f"SELECT typeof({expression}), CAST({expression} AS STRING)")
        assert list(actual) == expected, expression


def test_errors_name_their_cause(db):
    for expression, cause in ERRORS:
        with refused(cause, code="INVALID_ARGUMENT"):
            db.run(f"SELECT {expression}")


def test_decimal_arithmetic_agrees_with_exact_arithmetic(db):
    rng = random.Random(1)
    exact = decimal.Context(prec=200, rounding=decimal.ROUND_HALF_UP)
    operations = {
        "+": exact.add,
        "-": exact.subtract,
        "*": exact.multiply,
        "/": exact.divide,
        "%": exact.remainder,
    }

    def column(precision, scale):
        digits = [min(precision, scale + rng.randint(0, 9)) or 1 for _ in range(50)]
        values = [
            exact.scaleb(rng.choice([-1, 1]) * rng.randrange(1, 10**n), -scale) for n in digits
        ]
        return pa.array(values, pa.decimal128(precision, scale))

    for left, right in [
        ((15, 2), (15, 2)),
        ((38, 18), (38, 10)),
        ((32, 4), (16, 2)),
        ((9, 0), (20, 19)),
    ]:
        db.ingest("pairs", pa.table({"a": column(*left), "b": column(*right)}), "replace")
        for symbol, operation in operations.items():
            for a, b, result in db.rows(f"SELECT a, b, a {symbol} b FROM pairs"):
                assert result == exact.quantize(operation(a, b), result), (a, symbol, b)


def test_the_session_zone_applies_to_instants_only(db):
    db.run(
        "CREATE TABLE t (at TIMESTAMP, wall TIMESTAMP_NTZ)",
        "SET TIME ZONE 'America/New_York'",
        "INSERT INTO t VALUES ('2024-03-09 22:00:00', '2024-03-09 22:00:00')",
    )
    # The clocks go forward that night.
    moved = (
        "SELECT string(at + INTERVAL 1 DAY), string(at + INTERVAL 23 HOURS) FROM t WHERE at = wall"
    )
    assert db.rows(moved) == [("2024-03-10 22:00:00", "2024-03-10 22:00:00")]
    db.run("RESET spark.sql.session.timeZone")
    assert db.rows("SELECT string(at), string(wall) FROM t") == [
        ("2024-03-10 03:00:00", "2024-03-09 22:00:00")
    ]
