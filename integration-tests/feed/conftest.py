from contextlib import ExitStack

import pytest


class Follower:
    """A query that follows a feed, on a connection of its own."""

    def __init__(self, cursor, sql):
        cursor.execute(sql)
        self.batches = cursor.fetch_record_batch()
        self.waiting = []

    def take(self, count):
        """Waits for the next rows. They would never come if they were held for a fuller batch."""
        while len(self.waiting) < count:
            self.waiting += [tuple(r.values()) for r in self.batches.read_next_batch().to_pylist()]
        taken, self.waiting = self.waiting[:count], self.waiting[count:]
        return taken


@pytest.fixture
def follow(server):
    with ExitStack() as stack:

        def start(sql):
            client = stack.enter_context(server.connect())
            return Follower(stack.enter_context(client.connection.cursor()), sql)

        yield start


@pytest.fixture
def java(java_release):
    return java_release("1.2.0")


@pytest.fixture
def table(db):
    """Snapshot N of the table `t` set key 1 to N, for N up to 3. Only a signal wakes its feeds."""
    db.run(
        "CREATE TABLE t (id INT, v INT) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1',"
        " 'write-only' = 'true', 'continuous.discovery-interval' = '1 d')",
        *(f"INSERT INTO t VALUES (1, {n})" for n in (1, 2, 3)),
    )
