"""Mixed clients that cancel, stall and vanish, while memory, files and sessions must stay flat.

scripts/test integration-tests/operations/soak.py -s     # SOAK_MINUTES, by default 30
"""

import os
import random
import re
import socket
import statistics
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pyarrow as pa
import pytest
from pyarrow import flight

from harness.flight import RawClient, eventually

SECONDS = 60 * float(os.environ.get("SOAK_MINUTES", 30))
PAUSE_SECONDS = float(os.environ.get("SOAK_PAUSE_SECONDS", 0.05))
KEYS = 20_000
GAUGES = ["process_resident_memory_bytes", "process_open_fds", "paimon_flight_sessions"]


class Cable:
    """Carries one connection to the server, until it is cut without a word."""

    def __init__(self, server):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.uri = f"grpc://127.0.0.1:{self.listener.getsockname()[1]}"
        self.ends = [socket.create_connection(("127.0.0.1", server.port))]
        threading.Thread(target=self.connect, daemon=True).start()

    def connect(self):
        self.ends.append(self.listener.accept()[0])
        self.listener.close()
        threading.Thread(target=self.pump, args=self.ends[::-1], daemon=True).start()
        self.pump(*self.ends)

    def pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    def cut(self):
        for end in self.ends:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            with suppress(OSError):
                end.shutdown(socket.SHUT_RD)
            end.close()


def rows(rng, count):
    return pa.table({"id": rng.sample(range(KEYS), count), "v": [str(rng.random())] * count})


def work(server, rng):
    with server.connect() as db:
        assert db.value("SELECT count(*) FROM t") == KEYS
        assert len(db.rows("SELECT v FROM t WHERE id = ?", [rng.randrange(KEYS)])) == 1
        db.ingest("t", rows(rng, 100))


def cancel(server, _):
    raw = RawClient(server).log_in()
    raw.open(raw.plan("SELECT count(*) FROM t a, t b WHERE a.v < b.v")).cancel()


def forget(server, _):
    raw = RawClient(server).log_in()
    raw.prepare("SELECT * FROM t WHERE id = ?")
    raw.plan("SELECT * FROM t")


def vanish(server, rng):
    cable = Cable(server)
    raw = RawClient(SimpleNamespace(uri=cable.uri)).log_in()
    raw.query("BEGIN")
    raw.query(f"INSERT INTO t VALUES ({KEYS}, 'never committed')")
    reader = raw.open(raw.plan("SELECT * FROM t a, t b"))
    data = rows(rng, 1000)
    writer, _ = raw.client.do_put(flight.FlightDescriptor.for_path("t"), data.schema, raw.options)
    writer.write_table(data)
    cable.cut()
    reader.cancel()
    with suppress(Exception):
        writer.close()


@pytest.mark.timeout(SECONDS + 300)
def test_soak(start_server, get):
    timeouts = ["--session-timeout", "20s", "--result-timeout", "10s"]
    server = start_server(
        "--metrics-listen",
        "127.0.0.1:0",
        "--memory-limit",
        "256mb",
        "--cache-size",
        "8mb",
        *timeouts,
    )
    with server.connect() as db:
        db.run(
            "CREATE TABLE t (id BIGINT, v STRING) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '2', 'snapshot.time-retained' = '1 min')"
        )
        db.ingest("t", rows(random.Random(0), KEYS))
    deadline = time.monotonic() + SECONDS

    def gauge(name):
        return int(re.search(rf"^{name} (\d+)", get(server, "/metrics"), re.MULTILINE)[1])

    def client(seed):
        rng, rounds = random.Random(seed), 0
        while time.monotonic() < deadline:
            rng.choice([work, work, cancel, forget, vanish])(server, rng)
            rounds += 1
            time.sleep(PAUSE_SECONDS)
        return rounds

    samples = []
    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client, seed) for seed in range(4)]
        while not any(one.done() for one in clients):
            samples.append([gauge(name) for name in GAUGES])
            time.sleep(SECONDS / 200)
        deadline = 0
        print("\nclients served:", sum(one.result() for one in clients))
    quarter = len(samples) // 4
    for name, values in zip(GAUGES, zip(*samples, strict=True), strict=True):
        early, late = (
            statistics.median(values[quarter : 2 * quarter]),
            statistics.median(values[-quarter:]),
        )
        print(f"{name}: {early} in the second quarter, {late} in the last")
        assert late <= 1.25 * early + 10, name
    for name in ["sessions", "open_statements", "query_memory_bytes"]:
        eventually(lambda name=name: gauge(f"paimon_flight_{name}") == 0, 120)
