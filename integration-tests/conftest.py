"""Fixtures: within a test, the servers and Java Paimon share one fresh warehouse."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import PAIMON_VERSIONS, ROOT, JavaPaimon, Server, hive
from harness.hdfs import Hdfs
from harness.oracle import Jvm
from harness.rest import RestServer


@pytest.fixture(scope="session")
def binary():
    path = Path(os.environ.get("PAIMON_FLIGHT_BIN", ROOT / "target/debug/paimon-flight")).resolve()
    assert path.exists(), f"{path} is missing: run `cargo build`, or set PAIMON_FLIGHT_BIN"
    return path


@pytest.fixture
def warehouse(tmp_path):
    path = tmp_path / "warehouse"
    path.mkdir()
    return path


@pytest.fixture
def start_server(binary, warehouse):
    """Starts a server with extra flags. A panic in any server's log fails the test."""
    servers = []

    def start(*flags):
        servers.append(Server(binary, warehouse, *flags))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
        print(server.log())
    assert not any("panicked at" in server.log() for server in servers), "the server panicked"


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def db(server):
    with server.connect() as client:
        yield client


@pytest.fixture(scope="session")
def jvms(tmp_path_factory):
    """Gives the JVM of a Paimon release, which starts on first use and serves the whole run."""
    running = {}
    with ExitStack() as stack:

        def get(version):
            if version not in running:
                running[version] = Jvm(version, tmp_path_factory.mktemp("jvm"))
                stack.callback(running[version].close)
            return running[version]

        yield get


@pytest.fixture
def java_release(jvms, warehouse):
    """Gives Java Paimon of any release from 0.8.2: `java_release("1.2.0")`."""
    return lambda version: JavaPaimon(jvms(version), warehouse)


@pytest.fixture(params=PAIMON_VERSIONS)
def java(request, java_release):
    """Runs the test once with each supported release of Java Paimon."""
    return java_release(request.param)


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    """One HDFS for the whole run. A test keeps to a folder of its own."""
    with Hdfs(tmp_path_factory.mktemp("hdfs")) as service:
        yield service


@pytest.fixture(scope="session")
def metastore(request, tmp_path_factory):
    """One Hive metastore for the whole run. A test keeps to a database of its own."""
    version = request.config.getoption("hive_version")
    with hive.Metastore(tmp_path_factory.mktemp("hive"), version) as service:
        yield service


@pytest.fixture(scope="session")
def hive_jvm(request, tmp_path_factory):
    """Java Paimon 1.2.0 with the jars of a Hive client."""
    jars = hive.client_jars(request.config.getoption("hive_version"))
    jvm = Jvm(PAIMON_VERSIONS[0], tmp_path_factory.mktemp("jvm"), more_jars=jars)
    yield jvm
    jvm.close()


@pytest.fixture(scope="session")
def s3():
    """One S3 for the whole run. A test makes a bucket of its own."""
    from harness.s3 import S3  # Here, because moto takes a second to load.

    with S3() as service:
        yield service


@pytest.fixture(scope="session")
def rest(tmp_path_factory):
    """One REST catalog server for the whole run. A test keeps to a database of its own."""
    service = RestServer(tmp_path_factory.mktemp("rest"))
    yield service
    service.close()


def pytest_addoption(parser):
    parser.addoption("--emulators", action="store_true", help="also test Azure and GCS")
    parser.addoption("--hive-version", default=hive.LATEST, help="see scripts/test-isolated")


def pytest_configure():
    # No client that a test starts may look for the credentials of a cloud machine.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
