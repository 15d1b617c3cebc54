"""Every type as a key and as a partition: we must hash, sort and name it exactly as Java does."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

MOMENTS = [
    dt.datetime(1969, 7, 20, 20, 17),
    dt.datetime(1970, 1, 1),
    dt.datetime(2024, 2, 29, 1, 2, 3),
]
MILLIS = [*MOMENTS, dt.datetime(1969, 12, 31, 23, 59, 59, 999000)]
MICROS = [
    *MILLIS,
    dt.datetime(1969, 12, 31, 23, 59, 59, 999999),
    dt.datetime(2024, 1, 1, 0, 0, 0, 1),
]
NANOS = [*MOMENTS, pd.Timestamp("2024-01-01 00:00:00.000000001"), pd.Timestamp("2024-01-01")]


def utc(values):
    return [value.replace(tzinfo=dt.UTC) for value in values]


def decimals(text):
    return [Decimal(value) for value in text.split()]


TYPES = {
    "BOOLEAN": [True, False],
    "TINYINT": [-128, -1, 0, 1, 127],
    "SMALLINT": [-32768, -1, 0, 256, 32767],
    "INT": [-(2**31), -1, 0, 65536, 2**31 - 1],
    "BIGINT": [-(2**63), -1, 0, 2**32, 2**63 - 1],
    "FLOAT": [-1.5, 0.0, 2.0**-20, 0.25, 1e10],
    "DOUBLE": [-1e300, -0.1, 0.0, 1e-5, 1234567.0, 1e7],
    "DECIMAL(5,2)": decimals("-999.99 -0.01 0.00 1.50 999.99"),
    "DECIMAL(18,0)": decimals(f"-{'9' * 18} 0 128 {'9' * 18}"),
    "DECIMAL(38,10)": decimals(f"-{'9' * 28}.5 -0.0000000128 0 0.0000000128 {'9' * 28}.5"),
    "CHAR(3)": ["abc", "ABC", "äöü"],
    "VARCHAR(9)": ["a", "1234567", "12345678", "123456789"],
    "STRING": ["", "a", "a b", "it's/100%=x", "\uffff", "😀", "x" * 200 + "a", "x" * 200 + "b"],
    "BYTES": [b"", b"\x00", b"\x7f", b"\x80", b"\xff" * 7, b"\xff" * 8],
    "DATE": [
        dt.date(1900, 1, 1),
        dt.date(1969, 12, 31),
        dt.date(1970, 1, 1),
        dt.date(9999, 12, 31),
    ],
    "TIME(3)": [dt.time(0), dt.time(1, 2, 3), dt.time(23, 59, 59, 999000)],
    "TIMESTAMP(0)": MOMENTS,
    "TIMESTAMP(3)": MILLIS,
    "TIMESTAMP(6)": MICROS,
    "TIMESTAMP(9)": NANOS,
    "TIMESTAMP(3) WITH LOCAL TIME ZONE": utc(MILLIS),
    "TIMESTAMP(6) WITH LOCAL TIME ZONE": utc(MICROS),
    "TIMESTAMP(9) WITH LOCAL TIME ZONE": utc(NANOS),
}
# Java names a binary partition after the array's address, so it cannot find it again.
PARTITION_TYPES = [name for name in TYPES if name != "BYTES"]


def ingest(db, rows):
    schema = db.query("SELECT * FROM t LIMIT 0").schema
    db.ingest("t", pa.table(list(zip(*rows, strict=True)), schema=schema))


def assert_both_read(db, java, expected):
    for rows in (java.read("t"), db.rows("SELECT * FROM t")):
        assert len(rows) == len(expected)
        assert set(rows) == set(expected)


@pytest.mark.parametrize("buckets", [1, 5], ids=["order", "hash"])
@pytest.mark.parametrize("type_name", TYPES)
def test_key(db, java, type_name, buckets):
    keys = TYPES[type_name]
    java.create("t", f"k {type_name}, v INT", primary_key=["k"], options={"bucket": buckets})

    ingest(db, [(key, 1) for key in reversed(keys)])
    for key in keys:
        assert java.lookup("t", k=key) == [(key, 1)]
    java.write("t", [(key, 2) for key in keys[::2]])
    expected = [(key, 1 if n % 2 else 2) for n, key in enumerate(keys)]
    assert_both_read(db, java, expected)

    key_type = db.query("SELECT k FROM t LIMIT 0").schema.types[0]
    for key, v in expected:
        bound = pa.record_batch({"k": pa.array([key], key_type)})
        assert db.rows("SELECT v FROM t WHERE k = ?", bound) == [(v,)]

    java.compact("t")
    ingest(db, [(key, 3) for key in keys])
    assert_both_read(db, java, [(key, 3) for key in keys])


@pytest.mark.parametrize("legacy_name", [True, False], ids=["legacy names", "cast names"])
@pytest.mark.parametrize("type_name", PARTITION_TYPES)
def test_partition(db, java, warehouse, type_name, legacy_name):
    # Some file systems refuse very long names.
    values = [None, *(value for value in TYPES[type_name] if len(str(value)) < 100)]
    options = {"partition.legacy-name": legacy_name}
    java.create("t", f"p {type_name}, v INT", partition_by=["p"], options=options)

    ingest(db, [(value, 1) for value in values])
    directories = set((warehouse / "default.db/t").glob("p=*"))
    java.write("t", [(value, 2) for value in values])

    assert set((warehouse / "default.db/t").glob("p=*")) == directories
    assert_both_read(db, java, [(value, v) for value in values for v in (1, 2)])
    assert len(java.read("t$partitions")) == len(values)
    for value in values:
        assert sorted(v for _, v in java.lookup("t", p=value)) == [1, 2]


@pytest.mark.parametrize("buckets", [7, -1], ids=["fixed", "dynamic"])
def test_a_key_of_every_type_at_once(db, java, buckets):
    names = [f"k{n}" for n in range(len(TYPES))]
    columns = ", ".join(map(" ".join, zip(names, TYPES, strict=True)))
    options = {"bucket": buckets, "dynamic-bucket.target-row-num": 5}
    java.create("t", f"{columns}, v INT", primary_key=names, options=options)
    keys = [tuple(values[n % len(values)] for values in TYPES.values()) for n in range(40)]

    ingest(db, [(*key, 1) for key in keys])
    java.write("t", [(*key, 2) for key in keys[20:]])
    assert_both_read(db, java, [(*key, 1 if n < 20 else 2) for n, key in enumerate(keys)])
