"""Keep-alive batches, cancelling, polling, and clients that go away."""

import base64
import json
import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import flight

from harness.flight import SERVICE, RawClient, eventually, grpcurl, length_delimited, pack


def poll(server, descriptor):
    return json.loads(grpcurl(server, f"{SERVICE}/PollFlightInfo", data=descriptor))


def statement(sql):
    return {"type": "CMD", "cmd": pack("CommandStatementQuery", query=sql)}


def finish(server, reply):
    while "flightDescriptor" in reply:
        reply = poll(server, reply["flightDescriptor"])
    assert reply["progress"] == 1
    return flight.Ticket(base64.b64decode(reply["info"]["endpoint"][0]["ticket"]["ticket"]))


def test_a_read_runs_only_while_its_stream_is_open(server, raw, endless, is_idle):
    info = raw.plan(endless)
    eventually(lambda: is_idle(server))
    reader = raw.open(info)
    assert [reader.read_chunk().data.num_rows for _ in range(2)] == [0, 0]
    assert not is_idle(server)
    assert raw.value("SELECT 1") == 1
    reader.cancel()
    eventually(lambda: is_idle(server))


def test_a_client_that_stops_reading_stops_the_query(server, raw, numbers, is_idle):
    reader = raw.open(raw.plan("SELECT a.n, b.n, c.n FROM numbers a, numbers b, numbers c"))
    reader.read_chunk()
    eventually(lambda: is_idle(server))
    assert sum(reader.read_chunk().data.num_rows for _ in range(100)) > 0
    reader.cancel()


def test_a_killed_client_frees_its_place(start_server, endless, is_idle):
    server = start_server("--max-results", "1")
    script = (
        "import sys; from adbc_driver_flightsql import dbapi;"
        "cursor = dbapi.connect(sys.argv[1], autocommit=True).cursor();"
        "cursor.execute(sys.argv[2]);"
        "reader = cursor.fetch_record_batch(); reader.read_next_batch();"
        "print('running', flush=True); reader.read_all()"
    )
    arguments = [sys.executable, "-c", script, server.uri, endless]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as client:
        try:
            assert client.stdout.readline() == "running\n"
            with pytest.raises((pa.ArrowException, flight.FlightError), match="All 1 results"):
                RawClient(server).query("SELECT 1")
        finally:
            client.kill()
    eventually(lambda: is_idle(server))
    assert RawClient(server).value("SELECT 1") == 1


def test_cancelling_ends_a_running_stream_with_an_error(server, raw, endless, is_idle):
    info = raw.plan(endless)
    reader = raw.open(info)
    assert raw.cancel(info) == "cancelled"
    with pytest.raises(flight.FlightCancelledError):
        list(reader)  # `read_all` would turn the status into a KeyboardInterrupt.
    eventually(lambda: is_idle(server))


def test_cancelling_before_the_fetch(raw):
    info = raw.plan("SELECT 1")
    raw.act("CancelQuery", pack("ActionCancelQueryRequest", info=info.serialize()))
    with pytest.raises(flight.FlightCancelledError):
        list(raw.open(info))


def test_a_finished_write_cannot_be_cancelled(raw):
    assert raw.cancel(raw.plan("CREATE TABLE t (id INT)")) == "not cancellable"


def test_polling_runs_a_write_once_and_then_a_read(server, raw, numbers, snapshots):
    write = "CREATE TABLE t AS SELECT a.n FROM numbers a, numbers b WHERE b.n < 20"
    count = raw.client.do_get(finish(server, poll(server, statement(write)))).read_all()
    assert (count.to_pylist(), snapshots("t")) == ([{"count": 200_000}], 1)
    ticket = finish(server, poll(server, statement("SELECT max(n) AS m FROM t")))
    assert raw.client.do_get(ticket).read_all().to_pylist() == [{"m": 9999}]


@pytest.mark.parametrize("prefix", ["", "CREATE TABLE t AS "])
def test_polling_reports_progress(server, endless, prefix):
    replies = [poll(server, statement(prefix + endless))]

    def has_progress():
        replies.append(poll(server, replies[-1]["flightDescriptor"]))
        return 0 < replies[-1].get("progress", 0) <= 1

    eventually(has_progress)
    assert "endpoint" not in replies[-1]["info"]


@pytest.mark.parametrize("prefix", ["", "CREATE TABLE t AS "])
def test_a_polled_statement_can_be_cancelled(server, raw, endless, is_idle, prefix):
    reply = poll(server, statement(prefix + endless))
    info = length_delimited(7, base64.b64decode(reply["info"]["appMetadata"]))
    assert raw.act("CancelFlightInfo", length_delimited(1, info)) == [b"\x08\x01"]
    with pytest.raises(RuntimeError, match="Code: Canceled"):
        poll(server, reply["flightDescriptor"])
    eventually(lambda: is_idle(server))
    assert raw.metadata("CommandGetTables")["table_name"].to_pylist() == ["numbers"]


def test_a_statement_that_nobody_polls_is_stopped(start_server, endless, is_idle):
    server = start_server("--result-timeout", "1s")
    reply = poll(server, statement(endless))
    eventually(lambda: is_idle(server))
    with pytest.raises(RuntimeError, match="Code: NotFound"):
        poll(server, reply["flightDescriptor"])


def test_adbc_polls_in_incremental_mode(db, numbers):
    with db.connection.cursor() as cursor:
        cursor.adbc_statement.set_options(**{"adbc.statement.exec.incremental": "true"})
        [partition], _ = cursor.adbc_execute_partitions("SELECT sum(n) FROM numbers")
        cursor.adbc_read_partition(partition)
        assert cursor.fetchall() == [(sum(range(10_000)),)]
