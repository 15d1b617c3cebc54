"""Feeds that wait for commits, and their consumers."""

import json
import os
import signal
import subprocess

import pytest
from pyarrow import flight

from harness import refused
from harness.flight import command, eventually

FOLLOW = "SELECT _row_kind, _snapshot_id, v FROM paimon_changes('t', follow => true{})"
EXPIRE = "CALL sys.expire_snapshots('t', retain_max => 1, retain_min => 1)"
POLL = "ALTER TABLE t SET TBLPROPERTIES ('continuous.discovery-interval' = '20 ms')"


def test_our_commits_arrive_without_polling(db, table, follow):
    everything = follow(FOLLOW.format(""))
    # Neither of these filters is the scan's, so they run in a node that would collect rows.
    filtered = follow(FOLLOW.format(", after => 3") + " WHERE rand() < 2 AND _is_last LIMIT 2")
    assert everything.take(1) == [("+I", 3, 3)]
    db.run("UPDATE t SET v = 4")
    assert everything.take(1) == filtered.take(1) == [("+U", 4, 4)]
    db.run("CALL sys.compact('t')", "TRUNCATE TABLE t")
    assert everything.take(1) == filtered.take(1) == [("-D", 6, 4)]
    with pytest.raises(StopIteration):
        filtered.take(1)


def test_javas_commits_arrive_from_the_first(db, java, follow):
    java.create("t", "id INT, v INT")
    follower = follow(FOLLOW.format(", until => 2"))
    java.write("t", [(1, 1)])
    java.write("t", [(2, 2)])
    assert follower.take(2) == [("+I", 1, 1), ("+I", 2, 2)]
    with pytest.raises(StopIteration):
        follower.take(1)


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        (["CALL sys.rollback('t', '2')"], "rollback"),
        (["DROP TABLE t", "CREATE TABLE t (id INT, v INT)"], "dropped"),
        (["ALTER TABLE t RENAME TO u"], "renamed"),
        (["ALTER TABLE t ADD COLUMN w INT", "INSERT INTO t VALUES (1, 4, 4)"], "after snapshot 3"),
    ],
)
def test_a_history_that_breaks_ends_the_feed(db, table, follow, statements, cause):
    db.run(POLL)
    follower = follow(FOLLOW.format(""))
    follower.take(1)
    db.run(*statements)
    with pytest.raises(Exception, match=cause):
        follower.take(1)


def test_ids_that_repeat_unseen_end_the_feed(db, table, follow, start_server):
    follower = follow(FOLLOW.format(""))
    follower.take(1)
    with start_server().connect() as other:
        other.run("CALL sys.rollback('t', '2')", "INSERT INTO t VALUES (1, 30)")
    db.run("INSERT INTO t VALUES (1, 4)")
    with pytest.raises(Exception, match="rollback"):
        follower.take(1)


def test_a_follower_keeps_no_snapshot_that_it_has_passed(db, table, follow, warehouse):
    follower = follow(FOLLOW.format(""))
    db.run("INSERT OVERWRITE t VALUES (1, 4)")
    follower.take(3)
    db.run(EXPIRE)
    eventually(lambda: len(list(warehouse.glob("default.db/t/bucket-0/*"))) == 1)


def test_followers_hold_no_turn_and_end_when_cancelled_or_at_shutdown(table, start_server):
    limits = ["--max-results=2", "--max-running-statements=1", "--statement-timeout=2s"]
    server = start_server(*limits)

    def start():
        query = command("CommandStatementQuery", query=FOLLOW.format(", after => 3"))
        return client.do_get(client.get_flight_info(query).endpoints[0].ticket)

    with flight.connect(server.uri) as client:
        cancelled, last = start(), start()
        # An empty batch comes each second, so these outlast the time limit.
        assert [last.read_chunk().data.num_rows for _ in range(3)] == [0, 0, 0]
        with pytest.raises(Exception, match="followers"):
            start()
        with server.connect() as db:
            following = "SELECT count(*) FROM sys.queries WHERE statement LIKE 'SELECT _row_kind%'"
            assert (db.value("SELECT v FROM t"), db.value(following)) == (3, 2)
            cancelled.cancel()
            eventually(lambda: db.value(following) == 1)
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(flight.FlightUnavailableError, match="stopping"):
            last.read_all()


def test_a_read_only_server_makes_no_consumer(table, start_server):
    with start_server("--read-only").connect() as db:
        assert db.value("SELECT v FROM paimon_changes('t')") == 3
        with refused("read-only"):
            read_as(db, "job")


def read_as(db, consumer):
    return db.rows(f"SELECT _row_kind, id, v FROM paimon_changes('t', consumer => '{consumer}')")


def acknowledge(db, snapshot):
    return db.value("CALL sys.acknowledge_changes('t', 'job', ?)", (snapshot,))


def test_a_reader_that_crashes_misses_nothing(db, table, java, server, binary):
    def crash_after(lines):
        sql = FOLLOW.format(", consumer => 'job'")
        argv = [binary, "sql", "--server", server.address, "--format", "json", "-e", sql]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as reader:
            rows = [tuple(json.loads(reader.stdout.readline()).values()) for _ in range(lines)]
            reader.kill()
        return rows

    assert crash_after(1) == [("+I", 3, 3)]
    db.run("INSERT OVERWRITE t VALUES (1, 4)", EXPIRE)
    assert crash_after(3) == [("+I", 3, 3), ("-U", 4, 3), ("+U", 4, 4)]
    assert acknowledge(db, 3) == 4
    db.run("DELETE FROM t WHERE id = 1", EXPIRE)
    assert crash_after(3) == [("-U", 4, 3), ("+U", 4, 4), ("-D", 5, 4)]
    assert [acknowledge(db, 5), acknowledge(db, 3)] == [6, 6]
    assert java.read("t$consumers") == [("job", 6)]
    assert db.value(EXPIRE) == 2
    assert read_as(db, "job") == []


def test_a_consumer_outlives_the_server_and_holds_javas_expiry_back(db, table, java, start_server):
    db.query("EXPLAIN SELECT * FROM paimon_changes('t', consumer => 'planned')")
    assert db.rows("SELECT v FROM paimon_changes('t', 1, 2, consumer => 'job')") == [(2,)]
    assert db.rows("SELECT * FROM `t$consumers`") == [("job", 2)]
    brief = [("set", f"snapshot.num-retained.{bound}", "1") for bound in ("min", "max")]
    java.alter("t", ("unset", "write-only"), *brief)
    java.write("t", [(1, 4)])
    assert db.value("SELECT min(snapshot_id) FROM `t$snapshots`") == 2
    with start_server().connect() as other:
        assert read_as(other, "job") == [("+I", 1, n) for n in (2, 3, 4)]


def test_a_consumer_notices_a_rollback(db, table):
    read_as(db, "job")
    acknowledge(db, 3)
    db.run("CALL sys.rollback('t', '2')")
    for value in (30, 40, 50):
        with refused("rollback", "reset_consumer", code="NOT_FOUND"):
            read_as(db, "job")
        db.run(f"INSERT INTO t VALUES (1, {value})", EXPIRE)
    with refused("rollback"):
        acknowledge(db, 5)
    db.run("CALL sys.reset_consumer('t', 'job')")
    assert read_as(db, "job") == [("+I", 1, 50)]


def test_only_what_exists_is_acknowledged(db, table):
    with refused("no consumer", code="NOT_FOUND"):
        acknowledge(db, 3)
    read_as(db, "job")
    with refused("snapshots 1 to 3", code="NOT_FOUND"):
        acknowledge(db, 4)
    assert read_as(db, "job") == [("+I", 1, 3)]


def test_an_idle_consumer_expires(db, table, warehouse):
    options = "'write-only' = 'false', 'consumer.expiration-time' = '1 h'"
    db.run(f"ALTER TABLE t SET TBLPROPERTIES ({options})")
    for consumer in ("job", "idle"):
        read_as(db, consumer)
        os.utime(warehouse / f"default.db/t/consumer/consumer-{consumer}", (1e9, 1e9))
    acknowledge(db, 0)
    db.run("INSERT INTO t VALUES (1, 4)")
    eventually(lambda: db.rows("SELECT consumer_id FROM `t$consumers`") == [("job",)])
