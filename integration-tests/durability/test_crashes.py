"""A server that is killed or abandoned in mid-write leaves whole commits only."""

import itertools
import os
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from adbc_driver_manager import Error

from harness import refused

KEYS = 300
TABLES = {
    "append": "'bucket' = '-1'",
    "fixed buckets": "'primary-key' = 'id', 'bucket' = '4'",
    "dynamic buckets": "'primary-key' = 'id', 'dynamic-bucket.target-row-num' = '100'",
}


def generation(number, keys=KEYS):
    return pa.table({"id": range(keys), "generation": [number] * keys})


def write_until_killed(client, first, started):
    """The last generation that the server acknowledged."""
    for number in itertools.count(first):
        try:
            client.ingest("t", generation(number))
        except Error:
            return number - 1
        finally:
            started.set()


@pytest.mark.parametrize("kind", TABLES)
def test_a_kill_loses_no_acknowledged_commit_and_shows_no_partial_one(
    start_server, java_release, kind
):
    server = start_server()
    client = server.connect()
    client.run(f"CREATE TABLE t (id BIGINT, generation BIGINT) TBLPROPERTIES ({TABLES[kind]})")
    rng = random.Random(kind)
    latest = 0
    for _ in range(8):
        started = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            writer = pool.submit(write_until_killed, client, latest + 1, started)
            started.wait()
            time.sleep(rng.uniform(0, 0.1))
            server.kill()
        assert writer.result() > latest

        server = start_server()
        client = server.connect()
        counts = client.rows("SELECT generation, count(*) FROM t GROUP BY 1 ORDER BY 1")
        latest = counts[-1][0]
        # The commit in flight may have landed without being acknowledged.
        assert latest - writer.result() in (0, 1)
        kept = range(1, latest + 1) if kind == "append" else [latest]
        assert counts == [(number, KEYS) for number in kept]

    java = java_release("1.2.0")
    assert sorted(java.read("t")) == client.rows("SELECT * FROM t ORDER BY 1, 2")
    java.write("t", [(id, -1) for id in range(KEYS)])
    assert client.value("SELECT count(*) FROM t") == KEYS * (latest + 1 if kind == "append" else 1)


@pytest.mark.parametrize("kind", TABLES)
def test_a_kill_during_an_ingest_commits_none_of_it(start_server, kind):
    server = start_server()
    client = server.connect()
    client.run(f"CREATE TABLE t (id BIGINT, generation BIGINT) TBLPROPERTIES ({TABLES[kind]})")
    client.ingest("t", generation(1))

    def batches():
        # More than gRPC buffers, so the server has taken rows by the time it dies.
        for _ in range(20):
            yield from generation(2, keys=50_000).to_batches()
        server.kill()

    with pytest.raises(Error):
        client.ingest("t", pa.RecordBatchReader.from_batches(generation(0).schema, batches()))

    with start_server().connect() as client:
        assert client.rows("SELECT generation, count(*) FROM t GROUP BY 1") == [(1, KEYS)]
        client.ingest("t", generation(3))
        assert client.value("SELECT count(*) FROM t WHERE generation = 3") == KEYS


@pytest.mark.parametrize("kind", TABLES)
def test_a_write_that_fails_late_leaves_no_file(db, warehouse, kind):
    db.run(
        "CREATE TABLE t (id BIGINT, generation BIGINT NOT NULL) TBLPROPERTIES"
        f" ({TABLES[kind]}, 'target-file-size' = '16 kb', 'write-buffer-size' = '256 kb')"
    )
    db.ingest("t", generation(1))

    def files():
        return {path for path in warehouse.rglob("*") if path.is_file()}

    before = files()
    bad = generation(None, keys=1).cast(generation(0).schema)
    with refused("generation"):
        db.ingest("t", pa.concat_tables([generation(2, keys=50_000)] * 4 + [bad]))
    assert files() == before
    assert db.rows("SELECT generation, count(*) FROM t GROUP BY 1") == [(1, KEYS)]


@pytest.mark.parametrize("kind", TABLES)
def test_two_servers_on_one_warehouse_lose_no_commit(start_server, java_release, kind):
    servers = [start_server(), start_server()]
    with servers[0].connect() as client:
        client.run(f"CREATE TABLE t (id BIGINT, generation BIGINT) TBLPROPERTIES ({TABLES[kind]})")

    def write(writer):
        with servers[writer % 2].connect() as client:
            for n in range(10):
                ids = [-1, *range(writer * 100 + n * 10, writer * 100 + n * 10 + 10)]
                client.ingest("t", pa.table({"id": ids, "generation": [n] * len(ids)}))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))

    expected = [-1] * (40 if kind == "append" else 1) + list(range(400))
    assert sorted(id for id, _ in java_release("1.2.0").read("t")) == expected
    for server in servers:
        with server.connect() as client:
            assert client.query("SELECT id FROM t ORDER BY id")["id"].to_pylist() == expected
            assert client.value("SELECT max(generation) FROM t WHERE id = -1") == 9


def test_the_folders_of_a_killed_create_or_drop_are_deleted(start_server, warehouse):
    database = warehouse / "default.db"
    with start_server() as server:
        server.connect().run("CREATE TABLE t AS SELECT 1 AS n", "CREATE TABLE other (n INT)")
    for name in (".dropped-1", ".scratch-old", ".scratch-busy"):
        shutil.copytree(database / "t", database / name / "content")
    for path in [*database.glob(".scratch-*/**/*"), *database.glob(".scratch-*")]:
        os.utime(path, (0, 0))
    next(database.glob(".scratch-busy/content/bucket-0/*")).touch()

    with start_server().connect() as db:
        db.run("DROP TABLE other")
        deadline = time.monotonic() + 60
        while {path.name for path in database.iterdir()} != {".scratch-busy", "t"}:
            assert time.monotonic() < deadline, list(database.iterdir())
            time.sleep(0.01)
        assert db.rows("SELECT * FROM t") == [(1,)]
