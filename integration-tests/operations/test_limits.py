"""Past a limit the refusal is quick, and below it large input works."""

import pyarrow as pa
import pytest
from pyarrow import flight

from harness import refused
from harness.flight import RawClient, eventually


def test_statements_wait_their_turn_and_a_full_queue_refuses(start_server, endless):
    server = start_server("--max-running-statements", "1", "--max-queued-statements", "1")
    raw = RawClient(server)
    running, waiting = raw.open(raw.plan(endless)), raw.open(raw.plan("SELECT 7"))
    with server.connect() as db:
        states = "SELECT query_id, state FROM sys.queries WHERE statement NOT LIKE '%sys.%' ORDER BY start_time"
        [(query, first), (_, second)] = db.rows(states)
        assert (first, second) == ("running", "queued")
        with pytest.raises(Exception, match="busy"):
            raw.query("SELECT 8")
        db.run(f"KILL QUERY '{query}'")
    assert waiting.read_all()[0].to_pylist() == [7]
    running.cancel()


def test_a_stalled_reader_or_uploader_holds_no_turn(start_server):
    server = start_server("--max-running-statements", "1", "--max-queued-statements", "0")
    raw = RawClient(server)
    raw.query("CREATE TABLE t (n BIGINT)")
    reader = raw.open(raw.plan("SELECT * FROM range(100000000000)"))
    next(chunk for chunk in reader if chunk.data.num_rows)
    batch = pa.record_batch({"n": [1]})
    writer, _ = raw.client.do_put(flight.FlightDescriptor.for_path("t"), batch.schema)
    writer.write_batch(batch)
    raw.query("INSERT INTO t VALUES (2)")
    assert raw.value("SELECT n FROM t") == 2
    writer.close()
    reader.cancel()


def test_the_time_limit_stops_reads_writes_and_stalled_results(start_server, endless, warehouse):
    server = start_server("--statement-timeout", "1s")
    raw = RawClient(server)
    stalled = raw.open(raw.plan("SELECT * FROM range(100000000000)"))
    with server.connect() as db:
        for sql in [endless, f"CREATE TABLE t AS SELECT ({endless}) AS n"]:
            with refused("longer than the limit of 1s", code="TIMEOUT"):
                db.run(sql)
        eventually(lambda: db.rows("SHOW TABLES") == [] and not list(warehouse.rglob("schema-*")))
    with pytest.raises(flight.FlightTimedOutError):
        list(stalled)


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_the_message_limit_holds_after_decompression(start_server, codec):
    raw = RawClient(start_server("--max-message-size", "1mb"))
    raw.query("CREATE TABLE t (n BIGINT)")
    options = flight.FlightCallOptions(write_options=pa.ipc.IpcWriteOptions(compression=codec))

    def put(rows):
        data = pa.table({"n": pa.repeat(0, rows)})
        writer, _ = raw.client.do_put(flight.FlightDescriptor.for_path("t"), data.schema, options)
        with writer:
            writer.write_table(data)

    put(100_000)
    with pytest.raises(Exception, match="max-message-size"):
        put(2_000_000)
    assert raw.value("SELECT count(*) FROM t") == 100_000


def test_a_join_larger_than_memory_spills_and_one_that_cannot_fails_alone(start_server):
    wide = "(SELECT id, repeat('x', 300) || id AS pad FROM range(250000))"
    with start_server("--memory-limit", "120mb").connect() as db:
        joined = f"SELECT count(*), sum(length(a.pad) - length(b.pad)) FROM {wide} a JOIN {wide} b USING (id)"
        assert db.rows(joined) == [(250_000, 0)]
        db.run(f"CREATE TABLE t TBLPROPERTIES ('primary-key' = 'id') AS SELECT * FROM {wide}")
        db.run(
            f"MERGE INTO t USING {wide} s ON t.pad = s.pad WHEN MATCHED AND s.id % 2 = 0 THEN DELETE"
        )
        assert db.rows("SELECT count(*), min(id % 2) FROM t") == [(125_000, 1)]
        with pytest.raises(Exception, match="(?i)ResourceExhausted"):
            db.run(f"SELECT size(collect_list(pad)) FROM {wide}")
        assert db.value("SELECT 1") == 1


def test_ordinary_large_statements_work(db):
    db.run("CREATE TABLE t (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id')")
    db.run("INSERT INTO t VALUES " + ", ".join(f"({n}, 'v{n}')" for n in range(50_000)))
    evens = ", ".join(map(str, range(0, 40_000, 2)))
    assert db.value(f"SELECT count(*) FROM t WHERE id IN ({evens})") == 20_000
    either = " OR ".join(f"v = 'v{n * 7}'" for n in range(1000))
    assert db.value(f"SELECT count(*) FROM t WHERE {either}") == 1000
    db.run("CREATE TABLE wide AS SELECT " + ", ".join(f"{n} AS c{n}" for n in range(2000)))
    assert db.rows("SELECT * FROM wide") == [tuple(range(2000))]


def test_statements_past_the_limits_of_size_and_nesting_are_refused(server):
    raw = RawClient(server)
    for sql, cause in [
        (f"SELECT '{'x' * (17 << 20)}'", "16 MiB"),
        ("SELECT " + "(" * 100_000 + "1" + ")" * 100_000, "nested"),
    ]:
        with pytest.raises(pa.ArrowInvalid, match=cause):
            raw.plan(sql)
