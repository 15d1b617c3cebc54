"""A metastore and HDFS that both demand Kerberos."""

import pytest

from harness import refused
from harness.hdfs import Hdfs, write_site
from harness.hive import Metastore
from harness.kerberos import SERVICE, USER, Kdc
from harness.server import catalog_flags


@pytest.fixture(scope="module")
def kdc(tmp_path_factory):
    with Kdc(tmp_path_factory.mktemp("kdc")) as service:
        yield service


@pytest.fixture(
    scope="module", params=[("authentication", "3.1.3"), ("privacy", "4.0.1")], ids="-".join
)
def cluster(request, kdc, tmp_path_factory):
    """The catalog's options, and a folder with the cluster's configuration files."""
    protection, version = request.param
    hadoop, hive = kdc.hadoop_settings(protection), kdc.metastore_settings()
    server = {**hadoop, **hive, "hive.metastore.kerberos.principal": SERVICE}
    with (
        Hdfs(tmp_path_factory.mktemp("hdfs"), hadoop, kdc.jvm_flags) as hdfs,
        Metastore(tmp_path_factory.mktemp("hive"), version, server, kdc.jvm_flags) as metastore,
    ):
        write_site(hdfs.conf_dir / "hive-site.xml", hive)
        uri = f"thrift://localhost:{metastore.port}"
        yield {"metastore": "hive", "uri": uri, "warehouse": f"{hdfs.uri}/lake"}, hdfs.conf_dir


@pytest.fixture
def connect(cluster, kdc, start_server, monkeypatch, tmp_path):
    options, conf_dir = cluster
    monkeypatch.setenv("KRB5_CONFIG", str(kdc.config))
    monkeypatch.setenv("KRB5CCNAME", str(tmp_path / "no-tickets"))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(conf_dir))
    return lambda more: start_server(*catalog_flags("hive", {**options, **more})).connect()


@pytest.mark.parametrize("login", ["keytab", "tickets"])
def test_a_table_is_written_and_read(connect, kdc, monkeypatch, login):
    options = {"lock.enabled": "true"}
    if login == "tickets":
        monkeypatch.setenv("KRB5CCNAME", str(kdc.ticket_cache))
    else:
        options |= {
            "security.kerberos.login.principal": USER,
            "security.kerberos.login.keytab": kdc.keytab,
        }
    with connect(options) as db:
        # Its entry needs more than one network packet.
        wide = ", ".join(f"{n} AS column_{n}" for n in range(300))
        db.run(
            f"CREATE DATABASE hive.{login}",
            f"USE hive.{login}",
            f"CREATE TABLE t AS SELECT {wide}",
            "ALTER TABLE t RENAME TO u",
            "INSERT INTO u SELECT * FROM u",
        )
        assert db.rows("SELECT column_299 FROM u") == [(299,), (299,)]
        db.run(f"DROP DATABASE {login} CASCADE")


def test_a_failed_login_says_why(connect, kdc, monkeypatch):
    with connect({}) as db, refused("Kerberos", "no-tickets", code="IO"):
        db.run("SHOW DATABASES IN hive")
    monkeypatch.setenv("KRB5CCNAME", str(kdc.ticket_cache))
    with (
        connect({"hive.metastore.kerberos.principal": "nobody/_HOST"}) as db,
        refused("nobody/localhost", code="IO"),
    ):
        db.run("SHOW DATABASES IN hive")
    with (
        connect({"hive.metastore.sasl.enabled": "false"}) as db,
        refused("hive.metastore.sasl.enabled", code="IO"),
    ):
        db.run("SHOW DATABASES IN hive")
