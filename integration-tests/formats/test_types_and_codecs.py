"""Every type, format and codec, in both directions between Java Paimon and the server."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pandas as pd
import pytest

from harness import refused

FORMATS = ["parquet", "orc", "avro"]
LTZ = "WITH LOCAL TIME ZONE"
LAST = datetime(9999, 12, 31, 23, 59, 59, 999999)

# Three values of each type.
SAMPLES = {
    "BOOLEAN": [True, False, True],
    "TINYINT": [-128, 127, 0],
    "SMALLINT": [-32768, 32767, 1],
    "INT": [-(2**31), 2**31 - 1, -1],
    "BIGINT": [-(2**63), 2**63 - 1, 0],
    "FLOAT": [float("-inf"), 1.5, -0.25],
    "DOUBLE": [5e-324, float("inf"), 0.1],
    "DECIMAL(4, 2)": [Decimal("-99.99"), Decimal("1.50"), Decimal("1.28")],
    "DECIMAL(18, 0)": [Decimal(10**18 - 1), Decimal(-129), Decimal(0)],
    "DECIMAL(38, 9)": [Decimal(f"{sign}{'9' * 29}.{'9' * 9}") for sign in "+-"] + [Decimal(100)],
    "CHAR(3)": ["abc", "中文字", "a b"],
    "VARCHAR(5)": ["", "é😀", "12345"],
    "STRING": ["\0", "z" * 5000, "é" * 2000],
    "BINARY(2)": [b"\0\0", b"\xff\xfe", b"ab"],
    "BYTES": [b"", b"\x80", bytes(range(256))],
    "DATE": [date.min, date.max, date(1582, 10, 10)],
    "TIME(3)": [time(0), time(23, 59, 59, 999000), time(12, 30)],
    "TIMESTAMP(0)": [
        datetime(1900, 1, 1),
        datetime(2015, 1, 1),
        datetime(1969, 12, 31, 23, 59, 59),
    ],
    "TIMESTAMP(3)": [datetime(y, 12, 31, 23, 59, 58, 500000) for y in (1969, 2014, 2024)],
    "TIMESTAMP(6)": [LAST, datetime(1960, 1, 1, 0, 0, 0, 500), datetime(1970, 1, 1, 0, 0, 0, 1)],
    "TIMESTAMP(9)": [
        pd.Timestamp(nanos) for nanos in (1, 1_700_000_000_123_456_789, 9 * 10**18 + 1)
    ],
    f"TIMESTAMP(3) {LTZ}": [datetime(y, 6, 1, 0, 0, 0, 1000, UTC) for y in (1901, 1970, 2024)],
    f"TIMESTAMP(6) {LTZ}": [datetime(y, 6, 1, 0, 0, 0, 123456, UTC) for y in (1901, 1970, 9999)],
    "ARRAY<INT>": [[], [None], [1, None, 3]],
    "ARRAY<ARRAY<STRING>>": [[["a", None], None, []], [[]], [["b"]]],
    "ARRAY<ROW<d DECIMAL(20, 2), t TIMESTAMP(6)>>": [
        [{"d": Decimal("1.25"), "t": LAST}, {"d": None, "t": None}],
        [None],
        [],
    ],
    "MAP<STRING, BIGINT>": [[("a", None), ("b", 2)], [], [("", 0)]],
    "MAP<INT, ARRAY<DOUBLE>>": [[(1, [1.5, None]), (2, None)], [], [(-1, [])]],
    "MULTISET<STRING>": [[("a", 2), ("b", 1)], [], [("", 1)]],
    "ROW<n SMALLINT, r ROW<ok BOOLEAN, tags ARRAY<STRING>>>": [
        {"n": 1, "r": {"ok": True, "tags": ["t"]}},
        {"n": None, "r": None},
        {"n": 3, "r": {"ok": None, "tags": None}},
    ],
}

CODECS = {
    "parquet": ["uncompressed", "snappy", "gzip", "lz4", "zstd"],
    "orc": ["none", "zlib", "snappy", "lzo", "lz4", "zstd"],
    "avro": ["null", "deflate", "snappy", "bzip2", "xz", "zstd"],
}


def by_id(rows):
    return sorted(rows, key=lambda row: row[0])


def check_both_directions(java, db, columns, rows, **definition):
    """Java writes `theirs`, the server copies it to `ours`, and each reads what the other wrote."""
    for table in ("theirs", "ours"):
        java.create(table, columns, **definition)
    java.write("theirs", rows)
    assert db.rows("SELECT * FROM theirs ORDER BY id") == rows
    db.run("INSERT INTO ours SELECT * FROM theirs")
    assert by_id(java.read("ours")) == rows
    assert db.rows("SELECT * FROM ours ORDER BY id") == rows


@pytest.mark.parametrize("primary_key", [[], ["id"]], ids=["append", "primary_key"])
@pytest.mark.parametrize("file_format", FORMATS)
def test_every_type(java, db, file_format, primary_key):
    samples = {
        kind: [*values, None]
        for kind, values in SAMPLES.items()
        if (file_format, kind) != ("avro", "TIMESTAMP(9)")
    }
    columns = ", ".join(["id INT NOT NULL", *(f"c{n} {kind}" for n, kind in enumerate(samples))])
    rows = list(zip(range(4), *samples.values(), strict=True))
    options = {"file.format": file_format, "bucket": 1 if primary_key else -1}
    check_both_directions(java, db, columns, rows, primary_key=primary_key, options=options)
    assert all(file["file_path"].endswith(file_format) for file in java.records("ours$files"))


@pytest.mark.parametrize(
    ("file_format", "codec"), [(name, codec) for name in FORMATS for codec in CODECS[name]]
)
def test_every_codec(java_release, db, file_format, codec):
    java = java_release("1.2.0")
    rows = [(n, f"row {n} of a text that compresses well") for n in range(2000)]
    options = {"file.format": file_format, "file.compression": codec}
    check_both_directions(java, db, "id INT, s STRING", rows, options=options)
    [file] = java.records("ours$files")
    is_compressed = file["file_size_in_bytes"] < sum(len(text) for _, text in rows) / 2
    assert is_compressed == (codec != CODECS[file_format][0])


@pytest.mark.parametrize("version", ["0.8.2", "0.9.0", "1.0.1", "1.4.2"])
def test_other_releases(java_release, db, version):
    java = java_release(version)
    kinds = ["DECIMAL(38, 9)", "STRING", "TIMESTAMP(3)", "ARRAY<INT>", "MAP<STRING, BIGINT>"]
    columns = ", ".join(["id INT NOT NULL", *(f"c{n} {kind}" for n, kind in enumerate(kinds))])
    rows = list(zip(range(3), *(SAMPLES[kind] for kind in kinds), strict=True))
    for name in FORMATS:
        java.create(f"t_{name}", columns, ["id"], options={"file.format": name, "bucket": 2})
        java.write(f"t_{name}", rows)
        java.write(f"t_{name}", rows[:1], kinds="-D")
        assert db.rows(f"SELECT * FROM t_{name} ORDER BY id") == rows[1:]


def test_formats_mix_in_one_table(java, db):
    db.run("CREATE TABLE t (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1')")
    for n, name in enumerate(FORMATS):
        db.run(
            f"ALTER TABLE t SET TBLPROPERTIES ('file.format' = '{name}')",
            f"INSERT INTO t VALUES ({n}, '{name}'), ({n + 1}, '{name}')",
        )
    expected = [(0, "parquet"), (1, "orc"), (2, "avro"), (3, "avro")]
    assert db.rows("SELECT * FROM t ORDER BY id") == by_id(java.read("t")) == expected


def test_what_a_format_cannot_hold_is_refused(db):
    with refused("Avro", "a b"):
        db.run("CREATE TABLE t (`a b` INT) TBLPROPERTIES ('file.format' = 'avro')")
    gzip = "'file.format' = 'orc', 'file.compression' = 'gzip'"
    with refused("gzip"):
        db.run(f"CREATE TABLE t (a INT) TBLPROPERTIES ({gzip})")


@pytest.mark.parametrize("file_format", FORMATS)
def test_digits_beyond_a_columns_precision_are_dropped(java_release, db, file_format):
    java = java_release("1.2.0")
    columns = "a TIMESTAMP(3), b ARRAY<TIMESTAMP(0)>"
    java.create("t", columns, options={"file.format": file_format})
    value = "TIMESTAMP_NTZ '2024-01-01 00:00:00.123456'"
    db.run(f"INSERT INTO t VALUES ({value}, array({value}))")
    expected = [(datetime(2024, 1, 1, 0, 0, 0, 123000), [datetime(2024, 1, 1)])]
    assert db.rows("SELECT * FROM t") == java.read("t") == expected
