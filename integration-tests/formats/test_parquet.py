"""The Parquet files that the server writes: their layout, their options, and Java's use of them."""

import math
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

COLUMNS = (
    "id INT, flag BOOLEAN, tiny TINYINT, d9 DECIMAL(9,2), d18 DECIMAL(18,2), d19 DECIMAL(19,2), "
    "d38 DECIMAL(38,2), c CHAR(2), b BYTES, tm TIME(3), t3 TIMESTAMP(3), t9 TIMESTAMP(9), "
    "z6 TIMESTAMP(6) WITH LOCAL TIME ZONE, xs ARRAY<ARRAY<INT NOT NULL>>, "
    "m MAP<STRING, ROW<a TIMESTAMP(9) NOT NULL, b DOUBLE>>, ms MULTISET<INT>"
)


def data_files(warehouse):
    return sorted(warehouse.rglob("data-*.parquet"), key=lambda path: path.stat().st_mtime_ns)


def test_schema_and_field_ids_are_those_of_java(db, java_release, warehouse):
    java = java_release("1.2.0")
    java.create("t", COLUMNS, primary_key=["id"])
    java.write("t", [(1, *[None] * 15)])
    db.run("INSERT INTO t (id) VALUES (2)")
    theirs, ours = (str(pq.ParquetFile(path).schema) for path in data_files(warehouse))
    # Java still marks a map's entries, which the Parquet specification has withdrawn.
    theirs = theirs.replace("key_value (Map)", "key_value")
    # The first line is the address of the Python object.
    assert ours.splitlines()[1:] == theirs.splitlines()[1:]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"parquet.writer.version": "v2"},
        {"parquet.enable.dictionary": "false", "parquet.page.row.count.limit": "500"},
        {"parquet.bloom.filter.enabled": "true", "file.block-size": "64 kb"},
    ],
    ids=str,
)
def test_java_filters_by_our_pages(db, java, options):
    java.create("t", "id BIGINT, s STRING, x DOUBLE, ok BOOLEAN", options=options)
    ids = range(50_000)
    rows = {
        "id": list(ids),
        "s": [None if i % 7 == 0 else f"{'ż' * 40}{i // 100:04}" for i in ids],
        "x": [math.nan if i == 5 else float(i) for i in ids],
        "ok": [i % 3 == 0 for i in ids],
    }
    db.ingest("t", pa.table(rows), "append")

    def found(*where):
        return sorted(row[0] for row in java.read("t", *where))

    assert java.lookup("t", id=45_001) == [(45_001, rows["s"][45_001], 45_001.0, False)]
    assert found(("s", "=", rows["s"][30_001])) == [i for i in range(30_000, 30_100) if i % 7]
    assert found(("x", ">", 49_998.0)) == [5, 49_999]


def test_options_shape_the_file(db, warehouse):
    db.run(
        "CREATE TABLE t (id BIGINT, few BIGINT, plain BIGINT) TBLPROPERTIES ("
        "'parquet.compression' = 'snappy', 'file.block-size' = '100 kb', "
        "'parquet.enable.dictionary#plain' = 'false')",
        "INSERT INTO t SELECT id, id % 5, id % 5 FROM range(100000)",
    )
    (path,) = data_files(warehouse)
    metadata = pq.read_metadata(path)
    columns = [metadata.row_group(0).column(index) for index in range(3)]
    assert metadata.num_row_groups > 1
    assert [column.has_dictionary_page for column in columns] == [False, True, False]
    assert all(column.compression == "SNAPPY" for column in columns)
    assert all(column.has_column_index and column.has_offset_index for column in columns)


@pytest.mark.parametrize(
    "options",
    [
        {"parquet.page.row.count.limit": "333"},
        {"parquet.enable.dictionary": "true"},
        {"parquet.enable.dictionary": "true", "parquet.dictionary.page.size": "2000"},
        {"parquet.page.size": "1000"},
    ],
    ids=str,
)
def test_other_readers_decode_our_pages(db, java_release, warehouse, options):
    rng, rows = random.Random(1), 70_000

    def column(make):
        """Stretches of NULLs, of one value, of a few and of many."""
        values = []
        while len(values) < rows:
            pool = [make() for _ in range(rng.choice([1, 1, 3, 2000]))]
            pool = rng.choice([[None], [None, *pool], pool, pool])
            values += rng.choices(pool, k=rng.choice([1, 7, 64, 200, 3000]))
        return values[:rows]

    def text():
        return rng.choice(["", "a\0", "same ends", "ż" * 70]).join(
            rng.choice(["", "x", "the same start", str(rng.random())]) for _ in range(3)
        )

    table = pa.table(
        {
            "id": pa.array(range(rows), pa.int32()),
            "tiny": pa.array(column(lambda: rng.randrange(-128, 128)), pa.int8()),
            "big": column(lambda: rng.randrange(-(2**63), 2**63)),
            "price": pa.array(
                column(lambda: Decimal(rng.randrange(-(10**9) + 1, 10**9)) / 100),
                pa.decimal128(9, 2),
            ),
            "s": column(text),
            "nothing": pa.nulls(rows, pa.string()),
        }
    )
    java = java_release("1.2.0")
    types = "id INT, tiny TINYINT, big BIGINT, price DECIMAL(9,2), s STRING, nothing STRING"
    java.create("t", types, options=options)
    db.ingest("t", pa.Table.from_batches(table.to_batches(max_chunksize=4999)))

    (path,) = data_files(warehouse)
    assert pq.read_table(path).equals(table)
    assert db.query("SELECT * FROM t ORDER BY id").equals(table)
    records = table.to_pylist()
    assert sorted(java.records("t"), key=lambda row: row["id"]) == records
    for name in ["tiny", "big", "price", "s"]:
        present = [row[name] for row in records if row[name] is not None]
        for value in [min(present), max(present), rng.choice(present)]:
            assert len(java.read("t", (name, "=", value))) == present.count(value), (name, value)
