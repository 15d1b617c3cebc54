"""Each test has a database of its own in the one metastore, and starts in it."""

import uuid

import pytest

from harness import JavaPaimon
from harness.hdfs import write_site
from harness.hive import Metastore
from harness.server import catalog_flags


@pytest.fixture
def database():
    return f"db_{uuid.uuid4().hex[:8]}"


@pytest.fixture
def lake(tmp_path):
    """The Hive catalog's warehouse."""
    return tmp_path / "lake"


@pytest.fixture
def folder(lake, database):
    return lake / f"{database}.db"


@pytest.fixture
def connect(start_server, metastore, lake, database, tmp_path):
    """Starts a server whose catalog `hive` has these options too, and connects to it."""
    clients = []

    def start(options=None, *flags):
        options = {"metastore": "hive", "uri": metastore.uri, "warehouse": lake, **(options or {})}
        flags = ("--allowed-location", str(tmp_path), *flags)
        client = start_server(*catalog_flags("hive", options), *flags).connect()
        clients.append(client)
        client.run(f"CREATE DATABASE IF NOT EXISTS hive.{database}", f"USE hive.{database}")
        return client

    yield start
    for client in clients:
        client.connection.close()


@pytest.fixture
def lenient(metastore, tmp_path, monkeypatch):
    """A metastore that lets the servers which start from now on move and drop columns."""
    allowance = {"hive.metastore.disallow.incompatible.col.type.changes": "false"}
    if metastore.version.startswith("2."):
        # It does not let a client choose.
        with Metastore(tmp_path / "metastore", metastore.version, allowance) as other:
            yield other
    else:
        write_site(tmp_path / "conf/hive-site.xml", allowance)
        monkeypatch.setenv("HIVE_CONF_DIR", str(tmp_path / "conf"))
        yield metastore


@pytest.fixture
def db(connect):
    return connect()


@pytest.fixture
def java(hive_jvm, metastore, lake):
    options = {"metastore": "hive", "uri": metastore.uri, "lock.enabled": "true"}
    return JavaPaimon(hive_jvm, lake, options)
