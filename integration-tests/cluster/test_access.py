"""The cluster's secret, TLS between its processes, and several coordinators."""

import subprocess

import pyarrow.flight as flight
import pytest

from harness import Client, Server, refused
from harness.certificates import Authority
from harness.flight import RawClient
from harness.server import catalog_flags

TOTAL = "SELECT sum(amount) FROM sales"
ALL = ("--worker-min-rows", "0")


def is_distributed(coordinator, db):
    with coordinator.connect() as client:
        assert client.rows(TOTAL) == db.rows(TOTAL)
        return "DistributedExec" in client.value(f"EXPLAIN {TOTAL}")


def test_neither_role_starts_without_a_secret(binary, warehouse, monkeypatch):
    monkeypatch.delenv("PAIMON_FLIGHT_CLUSTER_SECRET", raising=False)
    with pytest.raises(RuntimeError, match="PAIMON_FLIGHT_CLUSTER_SECRET"):
        Server(binary, warehouse, role="worker")
    with pytest.raises(RuntimeError, match="PAIMON_FLIGHT_CLUSTER_SECRET"):
        Server(binary, warehouse, "--workers", "127.0.0.1:1")


def test_workers_refuse_another_secret(sales, binary, warehouse, start_server, db, monkeypatch):
    monkeypatch.setenv("PAIMON_FLIGHT_CLUSTER_SECRET", "sésame ouvre-toi")
    with (
        Server(binary, warehouse, role="worker") as one,
        Server(binary, warehouse, role="worker") as two,
    ):
        flags = ("--workers", f"localhost:{one.port}, {two.address},", *ALL)
        assert is_distributed(start_server(*flags), db)
        monkeypatch.setenv("PAIMON_FLIGHT_CLUSTER_SECRET", "a guess")
        stranger = start_server(*flags)
        assert not is_distributed(stranger, db)
        assert "lacks this worker's cluster secret" in stranger.log()
        assert "sésame" not in one.log() + stranger.log()


def test_a_worker_serves_no_sql(workers):
    with pytest.raises(Exception, match="(?i)unimplemented"), workers[0].connect() as client:
        client.query("SELECT 1")


def test_a_worker_beyond_loopback_needs_tls(cluster):
    command = [cluster.binary, "worker", "--warehouse", cluster.warehouse, *cluster.flags]
    result = subprocess.run([*command, "--listen", "0.0.0.0:0"], capture_output=True, timeout=30)
    assert result.returncode == 1
    assert b"--tls-cert" in result.stderr


def test_mutual_tls(sales, cluster, db, tmp_path):
    authority = Authority(tmp_path, "cluster")
    certificate, key = map(str, authority.issue("worker"))
    trust = ("--worker-tls-ca", str(authority.path))
    own = ("--tls-cert", certificate, "--tls-key", key, *trust)
    workers = [cluster.worker(*own, "--tls-client-ca", str(authority.path)) for _ in range(2)]
    names = [f"localhost:{worker.port}" for worker in workers]
    assert not is_distributed(cluster.coordinator(names, *trust, *ALL), db)

    coordinator = cluster.coordinator(names, *own, *ALL)
    roots = {"adbc.flight.sql.client_option.tls_root_certs": authority.path.read_text()}
    shuffled = "SELECT shop, sum(amount) FROM sales GROUP BY shop ORDER BY shop"
    with Client(f"grpc+tls://{coordinator.address}", **roots) as client:
        assert "NetworkShuffleExec" in client.value(f"EXPLAIN {shuffled}")
        assert client.rows(shuffled) == db.rows(shuffled)
    assert "starts over" not in coordinator.log()


def test_workers_use_their_own_credentials(cluster, s3):
    bucket = s3.new_bucket()
    options = {"warehouse": f"s3://{bucket}/lake", **s3.options}
    flags = catalog_flags("lake", options)
    workers = [cluster.worker(*flags) for _ in range(2)]
    with cluster.coordinator(workers, *flags, *ALL).connect() as client:
        client.run(
            "USE lake.default",
            "CREATE TABLE t TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '4') AS SELECT id FROM range(999)",
            "INSERT INTO t SELECT id + 999 FROM t",
            "CALL sys.compact('t')",
        )
        assert client.rows("SELECT count(id), max(id) FROM t") == [(1998, 1997)]
    uninformed = [cluster.worker() for _ in range(2)]
    with (
        cluster.coordinator(uninformed, *flags, *ALL).connect() as client,
        refused("no such catalog"),
    ):
        client.query("SELECT max(id) FROM lake.default.t")


def test_what_reaches_the_wrong_coordinator_is_refused(sales, cluster, workers):
    one, other = (cluster.coordinator(workers, *ALL) for _ in range(2))
    first = RawClient(one).log_in()
    planned = first.plan(TOTAL)
    with pytest.raises(KeyError, match="another server"):
        RawClient(other).fetch(planned)
    with pytest.raises(flight.FlightUnauthenticatedError, match="another server"):
        RawClient(other, first.headers).query(TOTAL)
    assert first.fetch(planned).num_rows == 1
