"""`catalog` runs a test on every kind of catalog and store. Kind `x` is the fixture `x_catalog`.

Such a fixture gives the options of a new, empty catalog.
"""

import uuid
from contextlib import ExitStack

import pytest

from harness.emulators import Azurite, FakeGcs
from harness.server import catalog_flags

KINDS = ["local", "hdfs", "s3", "rest", "hive_hdfs", "hive_s3"]
EMULATED_KINDS = ["azure", "gcs"]


def pytest_generate_tests(metafunc):
    if "catalog" in metafunc.fixturenames:
        emulated = EMULATED_KINDS if metafunc.config.getoption("emulators") else []
        metafunc.parametrize("catalog", KINDS + emulated, indirect=True)


@pytest.fixture
def catalog(request):
    return request.getfixturevalue(f"{request.param}_catalog")


@pytest.fixture
def connect_to(start_server):
    """Starts a server whose default catalog, `c`, has these options, and connects to it."""
    with ExitStack() as stack:

        def connect(options, *flags):
            default = ("--conf", "spark.sql.defaultCatalog=c")
            server = start_server(*catalog_flags("c", options), *default, *flags)
            client = stack.enter_context(server.connect())
            client.server = server
            return client

        yield connect


@pytest.fixture
def local_catalog(tmp_path):
    return {"warehouse": str(tmp_path / "catalog")}


@pytest.fixture
def hdfs_catalog(hdfs):
    return {"warehouse": f"{hdfs.uri}/{uuid.uuid4().hex}"}


@pytest.fixture
def bucket(s3):
    return s3.new_bucket()


@pytest.fixture
def s3_catalog(s3, bucket):
    return {"warehouse": f"s3://{bucket}/warehouse", **s3.options}


@pytest.fixture
def rest_catalog(rest):
    rest.clear()
    return rest.options


@pytest.fixture
def hive_catalog(metastore, local_catalog):
    with metastore.borrowed(f"file:{local_catalog['warehouse']}/default.db"):
        any_change = {"hive.metastore.disallow.incompatible.col.type.changes": "false"}
        yield {"metastore": "hive", "uri": metastore.uri, **any_change, **local_catalog}


@pytest.fixture
def hive_hdfs_catalog(metastore, hdfs_catalog):
    with metastore.borrowed(f"{hdfs_catalog['warehouse']}/default.db"):
        yield {"metastore": "hive", "uri": metastore.uri, **hdfs_catalog}


@pytest.fixture
def hive_s3_catalog(metastore, s3_catalog):
    options = {"metastore": "hive", "uri": metastore.uri, "location-in-properties": "true"}
    with metastore.borrowed(f"{s3_catalog['warehouse']}/default.db"):
        yield {**options, **s3_catalog}


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    with Azurite(tmp_path_factory.mktemp("azurite")) as service:
        yield service


@pytest.fixture
def azure_catalog(azurite):
    return azurite.new_catalog()


@pytest.fixture(scope="session")
def fake_gcs(tmp_path_factory):
    with FakeGcs(tmp_path_factory.mktemp("gcs")) as service:
        yield service


@pytest.fixture
def gcs_catalog(fake_gcs):
    return fake_gcs.new_catalog()
