"""Logs, the audit trail, metrics, probes and the tables of `sys`."""

import json
import re
import urllib.error

import pytest
from adbc_driver_manager import Error
from pyarrow import flight

from harness.flight import RawClient, eventually


def test_writes_are_audited_at_any_level_and_errors_carry_their_id(start_server):
    server = start_server("--log-format", "JSON", "--log-level", "error")
    with server.connect() as db:
        db.run("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1), (2)", "SELECT * FROM t")
        with pytest.raises(Error) as error:
            db.run("INSERT INTO t VALUES (1 / 0)")
    lines = [json.loads(line) for line in server.log().splitlines() if line.startswith("{")]
    assert {(line["target"], line["user"], line["targets"]) for line in lines} == {
        ("audit", "anonymous", "paimon.default.t")
    }
    outcomes = [(line["work"], line["rows"], line["outcome"]) for line in lines]
    assert outcomes == [("define", 0, "Ok"), ("write", 2, "Ok"), ("write", 0, "InvalidArgument")]
    assert f"(query {lines[-1]['query']})" in str(error.value)


def test_a_name_cannot_forge_a_log_line(server, db):
    with pytest.raises(Error):
        db.run("DROP TABLE `t\nFORGED \x1b[31m`")
    assert "FORGED" in server.log()
    assert not re.search("^FORGED|\x1b", server.log(), re.MULTILINE)


def test_metrics_count_and_readiness_ends_with_sigterm(start_server, get, endless):
    server = start_server("--metrics-listen", "127.0.0.1:0")
    raw = RawClient(server)
    raw.query("CREATE TABLE t AS SELECT * FROM range(3)")
    reader = raw.open(raw.plan(endless))
    page = get(server, "/metrics")
    assert 'paimon_flight_statements_total{work="write",outcome="Ok"} 1\n' in page
    assert 'paimon_flight_rows_total{work="write"} 3\n' in page
    assert "paimon_flight_open_statements 1\n" in page
    assert get(server, "/ready") == get(server, "/health") == "ok\n"
    server.process.terminate()
    eventually(lambda: "Stopping" in server.log())
    with pytest.raises(urllib.error.HTTPError, match="503"):
        eventually(lambda: not get(server, "/ready"), 5)
    assert get(server, "/health") == "ok\n"
    reader.cancel()
    assert server.process.wait() == 0


def test_a_query_is_listed_until_it_is_killed(server, db, endless):
    raw = RawClient(server).log_in()
    reader = raw.open(raw.plan(endless))
    [(query, state, client)] = db.rows(
        "SELECT query_id, state, client FROM sys.queries JOIN sys.sessions USING (session_id) WHERE statement = ?",
        [endless],
    )
    assert state == "running" and client.startswith("127.0.0.1:")
    db.run(f"kill query '{query}'")
    with pytest.raises(flight.FlightCancelledError, match=f"killed.*{query}"):
        list(reader)
    assert db.rows("SELECT 1 FROM sys.queries WHERE query_id = ?", [query]) == []


def test_table_health_shows_what_compaction_mends(db):
    db.run(
        "CREATE TABLE t (id INT) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1', 'write-only' = 'true')",
        "CREATE TABLE untouched (id INT)",
        *["INSERT INTO t VALUES (1)"] * 3,
    )
    health = "SELECT table_name, snapshots, files, small_files, max_sorted_runs, last_compaction_time IS NOT NULL FROM sys.table_health ORDER BY 1"
    assert db.rows(health) == [("t", 3, 3, 3, 3, False), ("untouched", 0, 0, 0, None, False)]
    db.run("CALL sys.compact('t')")
    assert db.rows(health)[0] == ("t", 4, 1, 0, 1, True)
