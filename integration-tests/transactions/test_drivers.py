"""Transactions that Flight SQL's actions begin: through ADBC, and call by call."""

import time

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from google.protobuf import any_pb2
from pyarrow import flight

from harness import refused
from harness.flight import RawClient, length_delimited

COMMIT, ROLLBACK = 1, 2
RELEASE = 1


def count(client, table="a"):
    return client.value(f"SELECT count(*) FROM {table}")


def message(name, body=b""):
    url = f"type.googleapis.com/arrow.flight.protocol.sql.{name}"
    return any_pb2.Any(type_url=url, value=body).SerializeToString()


def begin(raw, kind, transaction=None):
    """The id of a new `Transaction`, or of a `Savepoint` in one."""
    body = length_delimited(1, transaction) if transaction else b""
    [reply] = raw.act(f"Begin{kind}", message(f"ActionBegin{kind}Request", body))
    return any_pb2.Any.FromString(reply).value[2:]


def end(raw, kind, identifier, action):
    body = length_delimited(1, identifier) + bytes([0x10, action])
    raw.act(f"End{kind}", message(f"ActionEnd{kind}Request", body))


def run(raw, sql, transaction):
    info = raw.info("CommandStatementQuery", query=sql, transaction_id=transaction)
    return raw.fetch(info).column(0)[0].as_py()


def test_python_commits_only_when_told_to(server, db, accounts):
    with dbapi.connect(server.uri) as connection, connection.cursor() as cursor:
        for key, finish, expected in ((4, connection.commit, 5), (6, connection.rollback, 5)):
            # The cursor keeps its prepared statement from one transaction to the next.
            before = count(db)
            cursor.execute("INSERT INTO a VALUES (?, 0)", (key,))
            with connection.cursor() as loader:
                loader.adbc_ingest("a", pa.table({"id": [key + 1]}), mode="append")
            assert count(db) == before
            finish()
            assert count(db) == expected
        cursor.executescript("DELETE FROM a")
    assert count(db) == 5


def test_an_idle_python_connection_sees_new_rows_and_does_not_time_out(start_server, db, accounts):
    server = start_server("--transaction-timeout", "1ms")
    with dbapi.connect(server.uri) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM a")
        db.run("INSERT INTO a VALUES (4, 4)")
        time.sleep(1.2)
        cursor.execute("SELECT count(*) FROM a")
        assert cursor.fetchone() == (4,)
        connection.commit()


def test_python_can_go_on_after_a_conflict_in_sql_s_commit(server, db, accounts):
    with dbapi.connect(server.uri) as connection, connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        cursor.execute("INSERT INTO a VALUES (1, 1)")
        db.run("DELETE FROM a")
        with refused("default.a", code="UNKNOWN"):
            cursor.execute("COMMIT")
        cursor.execute("INSERT INTO a VALUES (1, 2)")
        assert count(db) == 0
        connection.commit()
    assert db.rows("SELECT * FROM a") == [(1, 2)]


def test_python_writes_nothing_once_its_own_commit_has_failed(server, db, accounts):
    with dbapi.connect(server.uri) as connection, connection.cursor() as cursor:
        cursor.execute("UPDATE a SET n = 1")
        db.run("DELETE FROM a")
        with refused("default.a", code="UNKNOWN"):
            connection.commit()
        # The driver has forgotten its transaction, and begins no other.
        with pytest.raises(dbapi.Error, match="(?i)transaction"):
            connection.rollback()
        with pytest.raises(dbapi.Error, match="commit failed"):
            cursor.adbc_ingest("a", pa.table({"id": [1]}), mode="append")
    assert count(db) == 0


@pytest.mark.parametrize("has_session", [False, True])
def test_actions_and_savepoints(server, accounts, has_session):
    raw = RawClient(server).log_in() if has_session else RawClient(server)
    first, second = begin(raw, "Transaction"), begin(raw, "Transaction")
    run(raw, "DELETE FROM a WHERE id = 1", first)
    savepoint = begin(raw, "Savepoint", first)
    run(raw, "DELETE FROM a", first)
    run(raw, "DELETE FROM b", second)
    end(raw, "Savepoint", savepoint, ROLLBACK)
    end(raw, "Savepoint", savepoint, RELEASE)
    with pytest.raises(KeyError, match="no savepoint"):
        end(raw, "Savepoint", savepoint, ROLLBACK)
    assert (run(raw, "SELECT count(*) FROM a", first), count(raw)) == (2, 3)
    end(raw, "Transaction", first, COMMIT)
    end(raw, "Transaction", second, ROLLBACK)
    assert (count(raw), count(raw, "b")) == (2, 3)
    with pytest.raises(KeyError, match="has ended"):
        run(raw, "DELETE FROM a", first)


def test_a_transaction_belongs_to_its_session(server, accounts):
    owner = RawClient(server).log_in()
    transaction = begin(owner, "Transaction")
    for stranger in (RawClient(server).log_in(), RawClient(server)):
        with pytest.raises(KeyError, match="another session"):
            end(stranger, "Transaction", transaction, COMMIT)
    with pytest.raises(pa.ArrowInvalid, match="Not the id"):
        run(owner, "SELECT 1", b"1")
    with pytest.raises(pa.ArrowInvalid, match="no session token"):
        RawClient(server).query("BEGIN")


def test_a_put_joins_the_session_s_only_transaction(server, db, accounts):
    raw, rows = RawClient(server).log_in(), pa.table({"id": [4]})
    transaction = begin(raw, "Transaction")
    raw.put(flight.FlightDescriptor.for_path("a"), rows)
    assert (run(raw, "SELECT count(*) FROM a", transaction), count(db)) == (4, 3)
    begin(raw, "Transaction")
    with pytest.raises(pa.ArrowInvalid, match="several open transactions"):
        raw.put(flight.FlightDescriptor.for_path("a"), rows)


def test_a_transaction_that_a_session_s_first_call_began_takes_in_its_puts(server, db, accounts):
    raw = RawClient(server)
    transaction = begin(raw, "Transaction")
    raw.headers.append(("authorization", raw.response_headers["authorization"][0]))
    raw.put(flight.FlightDescriptor.for_path("a"), pa.table({"id": [4]}))
    assert run(raw, "SELECT count(*) FROM a", transaction) == 4
    end(raw, "Transaction", transaction, ROLLBACK)
    assert count(db) == 3
