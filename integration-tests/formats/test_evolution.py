"""After a change of type, old files read as they do in Java."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from harness import refused

NUMBERS = ["TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL(30, 1)"]
TEXT = ["STRING", "VARCHAR(3)", "CHAR(6)"]
INSTANT = "TIMESTAMP(6) WITH LOCAL TIME ZONE"
NOON = datetime(2024, 2, 29, 12, 30, 45, 987654)

# The old type, two values, and the types that it changes to.
CHANGES = [
    ("BOOLEAN", [True, False], NUMBERS + TEXT),
    ("TINYINT", [-128, 0], [*NUMBERS, *TEXT, "BOOLEAN"]),
    ("INT", [70_000, -1], [*NUMBERS, *TEXT, "TIMESTAMP(3)", INSTANT]),
    ("BIGINT", [2**62 + 129, -(2**31) - 1], NUMBERS + TEXT),
    ("FLOAT", [0.1, -4e9], NUMBERS + TEXT),
    ("DOUBLE", [-299.95, 1.5e-7], NUMBERS + TEXT),
    ("DECIMAL(9, 3)", [Decimal("-0.050"), Decimal("300.949")], NUMBERS + TEXT),
    ("DECIMAL(28, 8)", [Decimal("12345678901234567890.1"), Decimal("1e-8")], NUMBERS + TEXT),
    ("STRING", ["-12.75", "+7"], NUMBERS),
    ("STRING", ["Yes", "0"], ["BOOLEAN"]),
    ("STRING", ["é😀 long text", ""], [*TEXT, "BYTES", "BINARY(4)", "VARBINARY(4)"]),
    ("STRING", ["2024-2-9 1:02:03.456789", "1969-12-31"], ["DATE", "TIMESTAMP(3)", INSTANT]),
    ("STRING", ["01:02:03.5", "23:59"], ["TIME(3)"]),
    ("BYTES", [b"abc", b""], ["STRING", "BINARY(2)", "VARBINARY(2)"]),
    ("DATE", [date(1969, 12, 31), date(2024, 2, 29)], ["STRING", "TIMESTAMP(6)", INSTANT]),
    ("TIME(3)", [time(1, 2, 3, 120000), time(0)], ["STRING", "TIMESTAMP(3)"]),
    ("TIMESTAMP(3)", [NOON.replace(microsecond=120000), datetime(1960, 1, 1)], ["STRING"]),
    (
        "TIMESTAMP(6)",
        [NOON, datetime(1970, 1, 1)],
        [
            "DATE",
            "TIME(3)",
            "TIMESTAMP(0)",
            "TIMESTAMP(4)",
            "TIMESTAMP(9)",
            INSTANT,
            "INT",
            "BIGINT",
        ],
    ),
    (INSTANT, [NOON.replace(tzinfo=UTC), None], ["STRING", "DATE", "TIMESTAMP(3)", "BIGINT"]),
    ("ARRAY<DOUBLE>", [[1e7, None], []], ["STRING"]),
    ("MAP<STRING, INT>", [[("a", 1), ("b", None)], []], ["STRING"]),
    ("ROW<a INT, b ARRAY<DATE>>", [{"a": None, "b": [date(2024, 1, 1)]}, None], ["STRING"]),
]


@pytest.mark.parametrize("file_format", ["parquet", "orc", "avro"])
def test_casts_agree_with_java(java_release, db, file_format):
    java = java_release("1.2.0")
    cases = [(old, values, new) for old, values, kinds in CHANGES for new in kinds if new != old]
    cases = [case for case in cases if (file_format, case[2]) != ("avro", "TIMESTAMP(9)")]
    columns = ", ".join(f"c{n} {old}" for n, (old, _, _) in enumerate(cases))
    java.create("t", f"id INT, {columns}", options={"file.format": file_format})
    java.write("t", list(zip(range(3), *([*values, None] for _, values, _ in cases), strict=True)))
    java.alter("t", *(("type", f"c{n}", new) for n, (_, _, new) in enumerate(cases)))

    def by_case(rows):
        return list(zip(cases, list(zip(*rows, strict=True))[1:], strict=True))

    assert by_case(db.rows("SELECT * FROM t ORDER BY id")) == by_case(java.read("t"))


def test_a_string_that_does_not_parse_names_its_column(java, db):
    java.create("t", "id INT, code STRING")
    java.write("t", [(1, "five")])
    java.alter("t", ("type", "code", "INT"))
    with refused("code", "five"):
        db.query("SELECT * FROM t")
    assert db.rows("SELECT id FROM t") == [(1,)]
    db.run("ALTER TABLE t ALTER COLUMN code TYPE STRING")
    assert db.rows("SELECT * FROM t") == [(1, "five")]
