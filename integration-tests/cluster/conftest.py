"""`spread` is a coordinator that sends every query to its workers. `db` is a lone server."""

import pytest

from harness.cluster import Cluster


@pytest.fixture
def cluster(binary, warehouse):
    with Cluster(binary, warehouse) as cluster:
        yield cluster
        logs = "\n".join(process.log() for process in cluster.processes)
    print(logs)
    assert "panicked at" not in logs


@pytest.fixture
def workers(cluster):
    return [cluster.worker() for _ in range(3)]


@pytest.fixture
def coordinator(cluster, workers):
    return cluster.coordinator(workers, "--worker-min-rows", "0")


@pytest.fixture
def spread(coordinator):
    with coordinator.connect() as client:
        yield client


@pytest.fixture
def sales(db):
    """`sales` has 20,000 rows in two runs, and `shops` 50."""
    db.run(
        "CREATE TABLE sales (id BIGINT, shop INT, amount DECIMAL(10,2), note STRING, at TIMESTAMP)"
        " TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '6', 'write-only' = 'true')",
        "INSERT INTO sales SELECT id, id % 53, id % 997 / 4, concat('n', id % 11),"
        " timestamp_seconds(id * 3600) FROM range(20000)",
        "INSERT INTO sales SELECT id, shop, amount + 1, NULL, at FROM sales WHERE id % 7 = 0",
        "CREATE TABLE shops AS SELECT int(id) shop, concat('s', id % 5) region FROM range(50)",
    )
