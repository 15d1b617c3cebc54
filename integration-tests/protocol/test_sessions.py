"""Sessions by token and by cookie, their options, their headers and their end."""

import time

import pyarrow as pa
import pytest
from pyarrow import flight

from harness import refused
from harness.flight import RawClient

HEADER = "adbc.flight.sql.rpc.call_header."
OPTION = "adbc.flight.sql.session.option."
ZONE = "spark.sql.session.timeZone"
MIDNIGHT = "SELECT CAST(TIMESTAMP '2024-01-01 00:00:00Z' AS STRING)"


@pytest.fixture
def places(db):
    """A table `here` in each of three databases, holding that database's name."""
    for name in ("default", "sales", "hr"):
        db.run(
            f"CREATE DATABASE IF NOT EXISTS {name}",
            f"CREATE TABLE {name}.here AS SELECT '{name}' AS name",
        )


def where(client):
    return client.value("SELECT name FROM here")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"adbc.flight.sql.rpc.with_cookie_middleware": "true"},
        {"username": "a", "password": "bc"},  # Encodes to Base64 that would need padding.
    ],
)
def test_each_adbc_connection_has_a_session_of_its_own(server, db, places, options):
    with server.connect(**options) as other:
        other.run("USE sales")
        assert (where(other), where(db)) == ("sales", "default")


def test_a_token_from_the_handshake_names_a_session(raw, places):
    raw.log_in().query("USE sales")
    assert where(raw) == "sales"
    assert "authorization" not in raw.response_headers


@pytest.mark.parametrize("others", [[], [("authorization", "Bearer configured-by-the-user")]])
def test_a_cookie_names_a_session(raw, places, others):
    raw.plan("SELECT 1")
    [cookie] = raw.response_headers["set-cookie"]
    raw.headers = [("cookie", f"theme=dark; {cookie}"), *others]
    raw.query("USE hr")
    assert where(raw) == "hr"


@pytest.mark.parametrize("sql", ["USE sales", f"SET {ZONE} = UTC"])
def test_a_client_without_a_session_cannot_change_one(raw, places, sql):
    with pytest.raises((pa.ArrowException, flight.FlightError), match="no session token or cookie"):
        raw.query(sql)


@pytest.mark.parametrize("name", ["database", "schema"])
def test_headers_choose_the_database_without_a_session(server, places, name):
    assert where(RawClient(server, [("catalog", "paimon"), (name, "sales")])) == "sales"


def test_a_repeated_header_does_not_undo_use(server, places):
    with server.connect(**{HEADER + "database": "sales"}) as db:
        assert where(db) == "sales"
        db.run("USE hr")
        assert where(db) == "hr"


def test_headers_carry_settings(server):
    assert (
        RawClient(server, [(ZONE.lower(), "Asia/Tokyo")]).value(MIDNIGHT) == "2024-01-01 09:00:00"
    )


def test_wrong_headers_are_refused(server, places):
    with pytest.raises(KeyError, match="nowhere"):
        where(RawClient(server, [("database", "nowhere")]))
    with pytest.raises(KeyError, match="nowhere"):
        where(RawClient(server, [("catalog", "nowhere")]))
    with pytest.raises(pa.ArrowInvalid, match="`hr` and `sales`"):
        where(RawClient(server, [("schema", "hr"), ("database", "sales")]))


def test_session_options_set_and_report_the_catalog_and_schema(db, places):
    connection = db.connection
    assert (connection.adbc_current_catalog, connection.adbc_current_db_schema) == (
        "paimon",
        "default",
    )
    connection.adbc_current_catalog = "paimon"
    connection.adbc_current_db_schema = "sales"
    assert where(db) == "sales"
    with refused("schema", "invalid value"):
        connection.adbc_current_db_schema = "nowhere"
    db.run("USE hr")
    assert connection.adbc_current_db_schema == "hr"


def test_session_options_set_and_clear_settings(db):
    connection = db.connection.adbc_connection
    connection.set_options(**{OPTION + ZONE: "Asia/Tokyo"})
    assert connection.get_option(OPTION + ZONE) == "Asia/Tokyo"
    assert db.value(MIDNIGHT) == "2024-01-01 09:00:00"
    connection.set_options(**{f"adbc.flight.sql.session.optionerase.{ZONE}": ""})
    assert db.value(MIDNIGHT) == "2024-01-01 00:00:00"


def test_closing_a_session_frees_its_statements_and_ends_its_token(server, raw):
    prepared = raw.log_in().prepare("SELECT 1")
    assert raw.act("CloseSession") == [b"\x08\x01"]
    with pytest.raises(flight.FlightUnauthenticatedError, match="closed"):
        raw.query("SELECT 1")
    with pytest.raises(KeyError):
        RawClient(server).plan_prepared(prepared)


def test_an_unknown_token_is_never_a_new_session(server, start_server):
    [(name, token)] = RawClient(server).log_in().headers
    altered = token[:20] + ("A" if token[20] != "A" else "B") + token[21:]
    for target, value in [(start_server(), token), (server, altered), (server, "Bearer guess")]:
        with pytest.raises(flight.FlightUnauthenticatedError):
            RawClient(target, [(name, value)]).query("SELECT 1")


def test_idle_sessions_statements_and_results_expire(start_server):
    server = start_server("--session-timeout", "3s", "--result-timeout", "3s")
    idle, unused, busy = (RawClient(server).log_in() for _ in range(3))
    prepared, info = idle.prepare("SELECT 1"), idle.plan("SELECT 1")
    for _ in range(20):
        busy.act("GetSessionOptions")
        time.sleep(0.2)
    for client in (idle, unused):
        with pytest.raises(flight.FlightUnauthenticatedError, match="expired"):
            client.query("SELECT 1")
    with pytest.raises(KeyError):
        busy.plan_prepared(prepared)
    with pytest.raises(KeyError):
        busy.fetch(info)


def test_the_session_idle_longest_makes_room(start_server):
    server = start_server("--max-sessions", "2")
    first, second, third = (RawClient(server).log_in() for _ in range(3))
    for _ in range(2):
        assert first.value("SELECT 1") == second.value("SELECT 1") == 1
        for _ in range(3):
            RawClient(server).query("SELECT 1")  # Clients that ignore their tokens take no room.
    assert third.value("SELECT 1") == second.value("SELECT 1") == 1
    with pytest.raises(flight.FlightUnauthenticatedError, match="expired"):
        first.query("SELECT 1")
