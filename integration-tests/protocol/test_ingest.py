"""Bulk ingest, with what pandas, polars and DuckDB really send."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from google.protobuf import any_pb2
from pyarrow import flight

from harness import refused
from harness.flight import RawClient, eventually, length_delimited

INSTANT = datetime(2024, 2, 29, 12, 30, tzinfo=UTC)
WALL_CLOCK = datetime(2024, 2, 29, 12, 30, 1)
ROWS = [
    (1, "a", "red", INSTANT, WALL_CLOCK, date(2024, 2, 29), Decimal("1.25"), [1, None]),
    (4_000_000_000, None, "blue", None, None, None, None, None),
]
NAMES = ["id", "name", "colour", "at", "wall", "day", "price", "items"]


def from_pandas():
    frame = pd.DataFrame(ROWS, columns=NAMES)
    frame["at"] = frame["at"].dt.tz_convert("Asia/Tokyo").dt.as_unit("ns")
    return frame.astype({"id": "uint32", "colour": "category", "wall": "datetime64[s]"})


def from_polars():
    frame = pl.DataFrame(ROWS, schema=NAMES, orient="row")
    return frame.cast({"id": pl.UInt32, "colour": pl.Categorical, "wall": pl.Datetime("ms")})


def from_duckdb():
    return duckdb.connect().sql(
        """SELECT id::UINTEGER AS id, name, colour::ENUM('red', 'blue') AS colour,
             "at", wall, day, price, items
           FROM (VALUES
             (1, 'a', 'red', TIMESTAMPTZ '2024-02-29 12:30:00Z', TIMESTAMP_S '2024-02-29 12:30:01',
              DATE '2024-02-29', 1.25, [1, NULL]),
             (4000000000, NULL, 'blue', NULL, NULL, NULL, NULL, NULL)
           ) AS v(id, name, colour, "at", wall, day, price, items)"""
    )


def ingest_command(table, extra=b""):
    """CommandStatementIngest that creates or appends, followed by `extra` fields."""
    value = length_delimited(1, b"\x08\x01\x10\x02") + length_delimited(2, table.encode()) + extra
    url = "type.googleapis.com/arrow.flight.protocol.sql.CommandStatementIngest"
    return flight.FlightDescriptor.for_command(
        any_pb2.Any(type_url=url, value=value).SerializeToString()
    )


@pytest.mark.parametrize("source", [from_pandas, from_polars, from_duckdb])
def test_every_mode(db, source):
    def check(table, copies):
        assert db.rows(f"SELECT * FROM {table} ORDER BY id") == [
            r for r in ROWS for _ in range(copies)
        ]

    with refused("first", code="NOT_FOUND"):
        db.ingest("first", source(), "append")
    assert db.ingest("first", source(), "create") == 2
    check("first", 1)
    with refused("first", code="ALREADY_EXISTS"):
        db.ingest("first", source(), "create")
    db.ingest("first", source(), "append")
    db.ingest("first", source(), "create_append")
    check("first", 3)
    db.ingest("first", source(), "replace")
    check("first", 1)
    for mode in ("replace", "create_append"):
        db.ingest(f"by_{mode}", source(), mode)
        check(f"by_{mode}", 1)


def test_large_view_and_dictionary_types_become_plain_ones(db):
    data = pa.table(
        {
            "view": pa.array(["a longer string than twelve bytes"], pa.string_view()),
            "large": pa.array([b"\x00"], pa.large_binary()),
            "list": pa.array([["x"]], pa.large_list(pa.large_string())),
            "dictionary": pa.array(["d"]).dictionary_encode(),
            "unsigned": pa.array([2**64 - 1], pa.uint64()),
        }
    )
    db.ingest("t", data, "create")
    result = db.query("SELECT * FROM t")
    assert result.to_pylist() == data.to_pylist()
    plain = [pa.string(), pa.binary(), pa.list_(pa.string()), pa.string(), pa.decimal128(20, 0)]
    assert result.schema.types == plain


def test_columns_match_by_name(db):
    db.run("CREATE TABLE t (id INT, name STRING, note STRING)")
    db.ingest("t", pa.table({"NAME": ["a"], "id": [1]}))
    assert db.rows("SELECT * FROM t") == [(1, "a", None)]
    with refused("surplus", code="INVALID_ARGUMENT"):
        db.ingest("t", pa.table({"id": [2], "surplus": [0]}))


@pytest.mark.parametrize(
    ("column", "value"), [("small", 40_000), ("short", "too long"), ("needed", None)]
)
def test_a_value_that_does_not_fit_names_its_column_and_commits_nothing(
    db, snapshots, column, value
):
    db.run("CREATE TABLE t (small SMALLINT, short VARCHAR(3), needed INT NOT NULL)")
    good = {"small": 1, "short": "abc", "needed": 1}
    data = pa.Table.from_pylist([good, good | {column: value}])
    with refused(column, code="INVALID_ARGUMENT"):
        db.ingest("t", data.to_reader(max_chunksize=1))
    assert snapshots("t") == 0


def test_many_batches_make_one_commit_in_the_named_database(db, warehouse):
    db.run("CREATE DATABASE other")
    batches = pa.table({"n": range(5000)}).to_reader(max_chunksize=100)
    with db.connection.cursor() as cursor:
        assert (
            cursor.adbc_ingest("t", batches, catalog_name="paimon", db_schema_name="other") == 5000
        )
    assert db.value("SELECT count(*) FROM other.t") == 5000
    assert len(list(warehouse.glob("other.db/t/snapshot/snapshot-*"))) == 1


def test_no_rows_still_create_the_table(db):
    batch = pa.record_batch({"id": pa.array([], pa.int32())})
    with refused("CREATE TABLE", code="INVALID_ARGUMENT"):
        db.ingest("t", pa.RecordBatchReader.from_batches(batch.schema, []), "create")
    assert db.ingest("t", batch, "create") == 0
    assert db.query("SELECT * FROM t").column_names == ["id"]


def test_options_become_table_properties(raw):
    option = length_delimited(1, b"primary-key") + length_delimited(2, b"id")
    options = b"\xc2\x3e" + length_delimited(1, option)[1:]  # Field 1000.
    raw.put(ingest_command("t", options), pa.table({"id": [1, 1], "v": ["old", "new"]}))
    assert raw.value("SELECT v FROM t") == "new"


def test_a_batch_may_exceed_the_default_limit_of_grpc_but_not_the_configured_one(raw, start_server):
    data = pa.table({"s": ["x" * 1_000_000] * 20})
    assert raw.put(ingest_command("t"), data) == 20
    limited = RawClient(start_server("--max-message-size", "8mb"))
    with pytest.raises((pa.ArrowException, flight.FlightError), match="--max-message-size"):
        limited.put(ingest_command("t"), data)
    assert raw.value("SELECT count(*) FROM t") == 20


@pytest.mark.parametrize("exists", [True, False])
def test_an_upload_that_breaks_off_leaves_nothing(server, db, warehouse, is_idle, exists):
    if exists:
        db.run("CREATE TABLE t (n BIGINT)")

    def files():
        return {path for path in warehouse.rglob("*") if path.is_file()}

    def batches():
        yield pa.record_batch({"n": range(100_000)})
        eventually(lambda: is_idle(server))
        raise OSError("the source failed")

    before = files()
    with pytest.raises(Exception, match="the source failed"):
        db.ingest(
            "t",
            pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches()),
            "create_append",
        )
    eventually(lambda: is_idle(server))
    assert files() == before


def test_temporary_tables_and_unknown_transactions_are_refused(db, raw):
    data = pa.table({"id": [1]})
    with db.connection.cursor() as cursor, refused("temporary", code="NOT_IMPLEMENTED"):
        cursor.adbc_ingest("t", data, temporary=True)
    with pytest.raises(KeyError, match="transaction has ended"):
        raw.put(ingest_command("t", length_delimited(6, bytes(16))), data)
    assert raw.metadata("CommandGetTables").num_rows == 0
