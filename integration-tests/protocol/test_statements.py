"""Writes on the query and update paths, prepared statements and their parameters."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi

from harness import refused
from harness.flight import RawClient, command, pack, read_schema


@pytest.fixture
def table(db):
    db.run("CREATE TABLE t (id INT, name STRING)")


def test_a_write_takes_effect_once_whether_its_result_is_fetched_twice_or_never(raw, snapshots):
    raw.plan("CREATE TABLE t (id INT)")
    info = raw.plan("INSERT INTO t VALUES (1), (2)")
    assert raw.value("SELECT count(*) FROM t") == 2
    assert [raw.fetch(info).to_pylist() for _ in range(2)] == [[{"count": 2}]] * 2
    assert snapshots("t") == 1


def test_preparing_a_write_changes_nothing_and_gives_no_columns(raw, table, snapshots):
    for sql in ("INSERT INTO t VALUES (1, 'a')", "DROP TABLE t"):
        assert read_schema(raw.prepare(sql).dataset_schema).names == []
        assert raw.client.get_schema(command("CommandStatementQuery", query=sql)).schema.names == []
    assert raw.value("SELECT count(*) FROM t") == snapshots("t") == 0


@pytest.mark.parametrize(
    ("sql", "count"),
    [("INSERT INTO t VALUES (1, 'a'), (2, 'b')", 2), ("DROP TABLE t", 0), ("SELECT 1", 0)],
)
def test_the_update_path_returns_a_true_count(raw, table, sql, count):
    assert raw.put(command("CommandStatementUpdate", query=sql), pa.table({})) == count


def test_adbc_reports_the_rows_written(db, table):
    with db.connection.cursor() as cursor:
        cursor.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
        assert cursor.rowcount == 3


def test_bound_rows_make_one_commit(db, table, snapshots):
    rows = [(i, None if i % 2 else f"it's \\ {i}") for i in range(1000)]
    with db.connection.cursor() as cursor:
        cursor.executemany("INSERT INTO t VALUES (?, ?)", rows)
        assert cursor.rowcount == 1000
    assert db.rows("SELECT * FROM t ORDER BY id") == rows
    assert snapshots("t") == 1


def test_one_bad_bound_row_fails_the_whole_batch(db, table, snapshots):
    with db.connection.cursor() as cursor, refused(code="INVALID_ARGUMENT"):
        cursor.executemany("INSERT INTO t VALUES (?, ?)", [(1, "a"), (2**40, "b")])
    assert snapshots("t") == 0


def test_binding_no_rows_writes_nothing(raw, table):
    handle = raw.prepare("INSERT INTO t VALUES (?, ?)").prepared_statement_handle
    update = command("CommandPreparedStatementUpdate", prepared_statement_handle=handle)
    assert raw.put(update, pa.schema({"0": pa.int32(), "1": pa.string()}).empty_table()) == 0


def test_question_marks_bind_in_the_order_of_the_text(db, numbers):
    sql = "SELECT n + ? FROM numbers WHERE n > ? ORDER BY n LIMIT ?"
    assert db.rows(sql, [100, 5, 2]) == [(106,), (107,)]


def test_numbered_parameters_bind_in_numeric_order(db):
    sql = "SELECT " + ", ".join(f"CAST(${n} AS INT) AS c{n}" for n in range(12, 0, -1))
    assert db.rows(sql, list(range(1, 13))) == [tuple(range(12, 0, -1))]


def test_a_named_parameter_is_bound_once(db, numbers):
    assert db.rows("SELECT n FROM numbers WHERE n IN (:a, :b, :a + 1) ORDER BY n", [3, 7]) == [
        (3,),
        (4,),
        (7,),
    ]


def test_several_rows_bound_to_a_query_run_it_for_each(db, numbers):
    with db.connection.cursor() as cursor:
        cursor.execute("SELECT n FROM numbers WHERE n = ?", pa.record_batch({"0": [5, 3, 8]}))
        assert cursor.fetchall() == [(5,), (3,), (8,)]


def test_parameters_are_declared_in_types_that_jdbc_can_bind(raw, db):
    db.run("CREATE TABLE e (at TIMESTAMP_NTZ, day DATE, price DECIMAL(9, 2), id INT NOT NULL)")
    declared = read_schema(raw.prepare("INSERT INTO e VALUES (?, ?, ?, ?)").parameter_schema)
    assert declared.types == [pa.timestamp("ms"), pa.date32(), pa.decimal128(9, 2), pa.int32()]
    assert all(field.nullable for field in declared)
    assert read_schema(raw.prepare("SELECT ?").parameter_schema).types == [pa.string()]

    row = (datetime(2024, 2, 29, 1, 2, 3, 456789), date(2024, 2, 29), Decimal("1.50"), 1)
    db.query("INSERT INTO e VALUES (?, ?, ?, ?)", row)
    assert db.rows("SELECT * FROM e") == [row]


def test_a_wrong_number_of_parameters_is_refused(raw, db):
    with refused("parameter", code="INVALID_ARGUMENT"):
        db.query("SELECT ?, ?", [1])
    with pytest.raises(pa.ArrowInvalid, match="parameter"):
        raw.plan_prepared(raw.prepare("SELECT ?"))


def test_a_prepared_query_sees_later_commits(raw, db, table):
    prepared = raw.prepare("SELECT count(*) AS c FROM t")
    for expected in range(3):
        assert raw.fetch(raw.plan_prepared(prepared))["c"].to_pylist() == [expected]
        db.run("INSERT INTO t VALUES (1, 'a')")


def test_a_closed_statement_is_gone(raw):
    prepared = raw.prepare("SELECT 1")
    handle = prepared.prepared_statement_handle
    request = pack("ActionClosePreparedStatementRequest", prepared_statement_handle=handle)
    assert raw.act("ClosePreparedStatement", request) == []
    with pytest.raises(KeyError, match="Prepare it again"):
        raw.plan_prepared(prepared)


def test_the_statement_idle_longest_makes_room(start_server):
    raw = RawClient(start_server("--max-prepared-statements", "2"))
    first, second = raw.prepare("SELECT 1"), raw.prepare("SELECT 2")
    raw.plan_prepared(first)
    raw.prepare("SELECT 3")
    raw.plan_prepared(first)
    with pytest.raises(KeyError):
        raw.plan_prepared(second)


def test_bound_parameters_have_a_memory_limit_that_they_give_back(start_server, table):
    sql = "INSERT INTO t VALUES (?, ?)"
    server = start_server("--max-prepared-memory", "1mb")
    with server.connect() as db, db.connection.cursor() as cursor:
        with pytest.raises(dbapi.Error, match="--max-prepared-memory"):
            cursor.executemany(sql, [(1, "x" * 600_000)] * 2)
        for _ in range(3):
            cursor.executemany(sql, [(1, "x" * 600_000)])
        assert db.value("SELECT count(*) FROM t") == 3


def test_unknown_actions_and_substrait_are_refused_by_name(raw):
    with pytest.raises(NotImplementedError, match="Frobnicate"):
        raw.act("Frobnicate")
    with pytest.raises(NotImplementedError, match="Substrait"):
        raw.info("CommandStatementSubstraitPlan")
