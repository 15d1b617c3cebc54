"""What is particular to ORC: the row index, its statistics, and time zones."""

import math
import random
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from pyarrow import orc

from harness import JavaPaimon, refused
from harness.oracle import Jvm

COLUMNS = (
    "id INT, noisy BIGINT, ok BOOLEAN, tiny TINYINT, x DOUBLE, word STRING, text STRING,"
    " amount DECIMAL(12, 2), day DATE, at TIMESTAMP(6), r ROW<a ARRAY<INT>, b STRING>"
)


def many_rows(count):
    """Runs, outliers, dictionary and direct strings, and NULLs in every column but the first."""
    rng = random.Random(5)

    def row(n):
        values = (
            rng.randrange(-50, 50) if rng.random() < 0.98 else rng.getrandbits(60),
            n % 3 == 0,
            n // 200 % 100,
            n / 8,
            f"w{n // 700:03}",
            f"{n:06}-{rng.getrandbits(40):x}",
            Decimal(n * 10 - 5000) / 100,
            date(2020, 1, 1) + timedelta(days=n // 50),
            datetime(2024, 1, 1) + timedelta(microseconds=n * 1_000_001),
            {"a": list(range(n % 4)), "b": None if n % 5 else "b"},
        )
        return (n, *(None if rng.random() < 0.1 else value for value in values))

    return [row(n) for n in range(count)]


LAYOUTS = {
    "stripes": {"orc.stripe.size": 500_000, "orc.bloom.filter.columns": "id,word"},
    "uncompressed": {"file.compression": "none"},
    "version_0_11": {"orc.write.format": "0.11"},
    "no_index": {"orc.row.index.stride": 0},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_both_sides_seek_by_each_others_row_index(java_release, db, layout):
    java, rows = java_release("1.2.0"), many_rows(24_000)
    options = {"file.format": "orc", "orc.row.index.stride": 1003, "orc.compress.size": 8192}
    options |= LAYOUTS[layout]
    for table in ("theirs", "ours"):
        java.create(table, COLUMNS, options=options)
    java.write("theirs", rows)
    assert db.rows("SELECT * FROM theirs WHERE id > 23990 ORDER BY id") == rows[23991:]
    assert db.rows("SELECT * FROM theirs ORDER BY id") == rows
    db.ingest("ours", db.query("SELECT * FROM theirs ORDER BY id"))

    names = db.query("SELECT * FROM ours LIMIT 0").column_names
    for name in ("id", "x", "word", "text", "amount", "day", "at"):
        column = names.index(name)
        for start in (0, 9100, 17_050, 23_990):
            value = next(row[column] for row in rows[start:] if row[column] is not None)
            expected = [row for row in rows if row[column] == value]
            assert sorted(java.read("ours", (name, "=", value))) == expected
            for table in ("theirs", "ours"):
                sql = f"SELECT * FROM {table} WHERE `{name}` = ? ORDER BY id"
                assert db.rows(sql, [value]) == expected


def test_java_finds_long_strings_and_numbers_beside_nan(java, db):
    rows = [(1, "a" * 3000 + "b", math.nan), (2, "z" * 3000, 1.0)]
    for table in ("theirs", "ours"):
        java.create(table, "id INT, s STRING, x DOUBLE", options={"file.format": "orc"})
    java.write("theirs", rows)
    db.run("INSERT INTO ours SELECT * FROM theirs")
    for key, text, _ in rows:
        assert [row[0] for row in java.read("ours", ("s", "=", text))] == [key]
    assert java.read("ours", ("x", "=", 1.0)) == rows[1:]


@pytest.mark.parametrize("zone", ["Asia/Shanghai", "America/Los_Angeles", "GMT+05:30"])
def test_timestamps_written_in_another_zone(db, warehouse, tmp_path, zone):
    times = [datetime(y, m, 15, 10, 0, 0, 500) for y in (1850, 1988, 2024, 2300) for m in (1, 7)]
    rows = [(n, time, time.replace(tzinfo=UTC)) for n, time in enumerate(times)]
    columns = "id INT, wall TIMESTAMP(6), instant TIMESTAMP(6) WITH LOCAL TIME ZONE"
    with closing(Jvm("1.2.0", tmp_path, zone)) as jvm:
        java = JavaPaimon(jvm, warehouse)
        for legacy in ("true", "false"):
            options = {"file.format": "orc", "orc.timestamp-ltz.legacy.type": legacy}
            java.create(f"legacy_{legacy}", columns, options=options)
            java.write(f"legacy_{legacy}", rows)
            assert db.rows(f"SELECT * FROM legacy_{legacy} ORDER BY id") == rows
        db.run("INSERT OVERWRITE legacy_false SELECT * FROM legacy_true")
        assert sorted(java.read("legacy_false")) == rows


def test_the_last_second_of_1969(java, db):
    db.run(
        "CREATE TABLE t (at TIMESTAMP_NTZ) TBLPROPERTIES ('file.format' = 'orc')",
        "INSERT INTO t VALUES (TIMESTAMP_NTZ '1969-12-31 23:59:59.25')",
    )
    with refused("1969-12-31 23:59:59", "milliseconds"):
        db.run("INSERT INTO t VALUES (TIMESTAMP_NTZ '1969-12-31 23:59:59.999999')")
    expected = [(datetime(1969, 12, 31, 23, 59, 59, 250000),)]
    assert db.rows("SELECT * FROM t") == java.read("t") == expected


def test_the_cpp_library_reads_our_files(java_release, db, warehouse):
    java, rows = java_release("1.2.0"), many_rows(3000)
    for table in ("theirs", "ours"):
        java.create(table, COLUMNS, options={"file.format": "orc"})
    java.write("theirs", rows)
    db.run("INSERT INTO ours SELECT * FROM theirs")
    [ours], [theirs] = (warehouse.glob(f"*/{table}/*/*.orc") for table in ("ours", "theirs"))
    # The metadata holds the field ids.
    assert orc.read_table(ours).sort_by("id").equals(orc.read_table(theirs), check_metadata=True)


def test_javas_false_statistics_without_a_row_index_lose_no_key(java_release, db):
    java = java_release("1.2.0")
    options = {"file.format": "orc", "orc.row.index.stride": 0, "bucket": 1}
    java.create("t", "id INT NOT NULL, v STRING", ["id"], options=options)
    java.write("t", [(1, "a"), (2, "b")])
    assert db.rows("SELECT * FROM t WHERE id = 2") == [(2, "b")]
