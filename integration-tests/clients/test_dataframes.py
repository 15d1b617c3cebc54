"""pandas, polars and DuckDB, over ADBC."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pytest
from adbc_driver_flightsql import dbapi
from polars.testing import assert_frame_equal


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "id": [1, 2, 3],
            "name": ["O'Neil", "C:\\temp", None],
            "score": [1.5, None, -2.0],
            "ok": [True, False, True],
            "at": pd.to_datetime(["2024-01-02 03:04:05.678901", None, "1969-12-31 00:00:00.0"]),
        }
    )


def test_pandas_round_trip(db, frame):
    assert frame.to_sql("t", db.connection, index=False) == 3
    found = pd.read_sql("SELECT * FROM t ORDER BY id", db.connection)
    pd.testing.assert_frame_equal(found, frame)
    whole = pd.read_sql_table("t", db.connection).sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(whole, frame)


def test_pandas_if_exists(db, frame):
    frame.to_sql("t", db.connection, index=False)
    with pytest.raises(ValueError, match="already exists"):
        frame.to_sql("t", db.connection, index=False)
    frame.to_sql("t", db.connection, index=False, if_exists="append")
    assert db.value("SELECT count(*) FROM t") == 6
    frame[["id"]].head(1).to_sql("t", db.connection, index=False, if_exists="replace")
    assert db.rows("SELECT * FROM t") == [(1,)]


def test_pandas_categories_zones_and_another_database(db):
    db.run("CREATE DATABASE shop")
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["s", "m"]),
            "n": pd.array([1, 255], dtype="uint8"),
            "at": pd.to_datetime(["2024-07-01 12:00"] * 2).tz_localize("Europe/Berlin"),
        }
    )
    frame.to_sql("t", db.connection, schema="shop", index=False)
    ten = datetime(2024, 7, 1, 10, tzinfo=UTC)
    assert db.rows("SELECT * FROM shop.t ORDER BY n") == [("s", 1, ten), ("m", 255, ten)]


def test_pandas_on_a_connection_without_autocommit(server, db, frame):
    with dbapi.connect(server.uri) as connection:
        frame.to_sql("t", connection, index=False)
    assert db.value("SELECT count(*) FROM t") == 3


def test_polars_round_trip(db):
    frame = pl.DataFrame(
        {
            "id": [1, 2],
            "name": ["a string of more than twelve bytes", None],
            "day": [date(2024, 2, 29), None],
            "at": [datetime(2024, 1, 2, 3, 4, 5, 6), None],
            "price": [Decimal("1.50"), Decimal("-0.01")],
            "tags": [["x", None], []],
            "point": [{"x": 1, "y": b"\x00"}, None],
        }
    )
    assert frame.write_database("t", db.connection, engine="adbc") == 2
    assert_frame_equal(pl.read_database("SELECT * FROM t ORDER BY id", db.connection), frame)
    frame.write_database("t", db.connection, engine="adbc", if_table_exists="append")
    assert db.value("SELECT count(*) FROM t") == 4
    frame.select("id").write_database("t", db.connection, engine="adbc", if_table_exists="replace")
    assert db.rows("SELECT * FROM t ORDER BY id") == [(1,), (2,)]


def test_duckdb_both_ways(db):
    with duckdb.connect() as duck:
        source = duck.sql("SELECT range AS id, 'n' || range AS name FROM range(5000)")
        assert db.ingest("t", source.to_arrow_reader(), "create") == 5000
        duck.register("back", db.query("SELECT * FROM t"))
        assert duck.sql("SELECT sum(id), max(name) FROM back").fetchall() == [(12497500, "n999")]
