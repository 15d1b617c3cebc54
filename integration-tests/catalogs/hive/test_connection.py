"""Settings, locks, and a metastore that goes away."""

import select
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Thread

import pytest
from hmsclient.genthrift.hive_metastore import ttypes

from harness import refused
from harness.hdfs import write_site
from harness.ports import free_port
from harness.server import catalog_flags

LOCKED = {"lock.enabled": "true"}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def test_a_commit_waits_for_the_lock(connect, metastore, database):
    db, impatient = connect(LOCKED), connect({**LOCKED, "lock-acquire-timeout": "200 ms"})
    db.run("CREATE TABLE t (id INT)")
    name = f"{database}.t"
    with ThreadPoolExecutor() as pool, metastore.locking(name):
        with refused("lock-acquire-timeout", code="IO"):
            impatient.run("INSERT INTO t VALUES (1)")
        assert len(metastore.locks(name)) == 1
        insert = pool.submit(db.run, "INSERT INTO T VALUES (2)")
        wait_for(lambda: [x for x in metastore.locks(name) if x.state == ttypes.LockState.WAITING])
        assert impatient.rows("SELECT * FROM t") == []
    insert.result()
    assert db.rows("SELECT * FROM t") == [(2,)]
    assert metastore.locks(name) == []


def test_a_held_lock_has_heartbeats(connect, metastore, database, s3, s3_catalog, bucket):
    db = connect({**s3_catalog, "location-in-properties": "true", "hive.txn.timeout": "1s"})
    db.run("CREATE TABLE t (id INT)")
    beats = set()

    def stall_the_commit(request, serve):
        while request.method == "PUT" and request.path.endswith("snapshot-1") and len(beats) < 3:
            [lock] = metastore.locks(f"{database}.t")
            beats.add(lock.lastheartbeat)
            time.sleep(0.1)
        return serve()

    with s3.meddling(bucket, stall_the_commit):
        db.run("INSERT INTO t VALUES (1)")
    assert len(beats) == 3


def test_a_lock_whose_reply_was_lost_is_freed(connect, metastore, database):
    def relay(client):
        """Hangs up in place of passing on the answer to `lock`."""
        with client, socket.create_connection(("127.0.0.1", metastore.port)) as upstream:
            while True:
                for source in select.select([client, upstream], [], [])[0]:
                    data = source.recv(1 << 16)
                    if not data or data.startswith(b"\x80\x01\0\x02\0\0\0\x04lock"):
                        return
                    (upstream if source is client else client).sendall(data)

    def serve(listener):
        with suppress(OSError):
            while True:
                Thread(target=relay, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=serve, args=[listener], daemon=True).start()
        db = connect({**LOCKED, "uri": f"thrift://127.0.0.1:{listener.getsockname()[1]}"})
        db.run("CREATE TABLE t (id INT)")
        with refused("closed the connection", code="IO"):
            db.run("INSERT INTO t VALUES (1)")
        wait_for(lambda: not metastore.locks(f"{database}.t"))
        assert db.rows("SELECT * FROM t") == []


def test_commits_race_with_javas_under_the_lock(connect, java, metastore, database):
    db, name = connect(LOCKED), f"{database}.t"
    # Java may lose to every one of our commits, and by default gives up after ten.
    db.run("CREATE TABLE t (id INT) TBLPROPERTIES ('commit.max-retries' = '100')")
    java.write(name, [(0,)])
    with ThreadPoolExecutor() as pool:
        theirs = pool.submit(lambda: [java.write(name, [(n,)]) for n in range(1, 6)])
        last = 100
        while not theirs.done() and last < 150:
            db.run(f"INSERT INTO t VALUES ({last})")
            last += 1
        theirs.result()
    expected = [(n,) for n in (*range(6), *range(100, last))]
    assert sorted(db.rows("SELECT * FROM t")) == sorted(java.read(name)) == expected
    wait_for(lambda: not metastore.locks(name))


def test_the_catalog_outlasts_a_restart(connect, metastore):
    db = connect(LOCKED)
    db.run("CREATE TABLE t AS SELECT 1 AS id")
    metastore.kill()
    try:
        with refused(metastore.uri, "cannot be reached", code="IO"):
            db.run("INSERT INTO t VALUES (2)")
        db.run("CREATE TABLE paimon.default.other AS SELECT 3 AS id")
    finally:
        metastore.start()
    db.run("INSERT INTO t SELECT * FROM paimon.default.other")
    assert db.rows("SELECT * FROM t ORDER BY id") == [(1,), (3,)]


def test_a_metastore_that_hangs_is_unavailable(connect, metastore):
    db = connect({"hive.metastore.client.connection.timeout": "1s"})
    metastore.process.send_signal(signal.SIGSTOP)
    try:
        with refused("did not answer in time", code="IO"):
            db.run("SHOW TABLES")
    finally:
        metastore.process.send_signal(signal.SIGCONT)
    assert db.rows("SHOW TABLES") == []


def test_any_of_several_uris_will_do(connect, metastore):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = (free_port(), silent.getsockname()[1], metastore.port)
        uris = ", ".join(f"thrift://127.0.0.1:{port}" for port in ports)
        db = connect({"uri": uris, "hive.metastore.client.connection.timeout": 2})
        db.run("CREATE TABLE t AS SELECT 1 AS id")
        assert db.value("SELECT id FROM t") == 1


def test_hive_site_names_the_metastore(
    start_server, metastore, database, lake, tmp_path, monkeypatch
):
    site = {"hive.metastore.uris": metastore.uri, "hive.metastore.warehouse.dir": lake}
    write_site(tmp_path / "conf/hive-site.xml", site)
    options = {"metastore": "hive", "hive-conf-dir": tmp_path / "conf"}
    with start_server(*catalog_flags("hive", options)).connect() as db:
        db.run(f"CREATE DATABASE hive.{database}")
        assert db.rows("SHOW CATALOGS") == [("hive",), ("paimon",)]
    assert (lake / f"{database}.db").exists()
    monkeypatch.setenv("HIVE_CONF_DIR", str(tmp_path / "conf"))
    with start_server(*catalog_flags("hive", {"metastore": "hive"})).connect() as db:
        assert (database,) in db.rows("SHOW DATABASES IN hive")
        assert (database,) in db.rows("SHOW DATABASES IN spark_catalog")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"uri": ""}, "'uri' is not set"),
        ({"uri": "127.0.0.1:9083"}, "thrift://host:9083"),
        ({"hive.metastore.use.SSL": "true"}, "hive.metastore.use.SSL"),
        ({"hive.metastore.sasl.enabled": "true"}, "hive.metastore.kerberos.principal"),
        ({"hive-conf-dir": "/no/such/folder"}, "hive-site.xml"),
        ({"lock.enabled": "maybe"}, "lock.enabled"),
    ],
)
def test_bad_settings_stop_the_start(start_server, lake, options, words):
    good = {"metastore": "hive", "uri": f"thrift://127.0.0.1:{free_port()}", "warehouse": lake}
    with pytest.raises(RuntimeError, match=words):
        start_server(*catalog_flags("hive", {**good, **options}))
