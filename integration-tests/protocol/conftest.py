import time
from pathlib import Path

import pyarrow as pa
import pytest

from harness.flight import RawClient


@pytest.fixture
def raw(server):
    return RawClient(server)


@pytest.fixture
def numbers(db):
    """The table `numbers`, whose column `n` runs from 0 to 9,999."""
    db.ingest("numbers", pa.table({"n": range(10_000)}), "create")


@pytest.fixture
def endless(numbers):
    """A query that would compute for hours before its first row."""
    return "SELECT max(a.n + b.n + c.n) AS m FROM numbers a, numbers b, numbers c"


@pytest.fixture
def is_idle():
    """Tells whether a server uses next to no processor time."""

    def ticks(server):
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    def check(server):
        before = ticks(server)
        time.sleep(0.5)
        return ticks(server) - before <= 1

    return check


@pytest.fixture
def snapshots(warehouse):
    """Counts the commits of a table."""
    return lambda table: len(list(warehouse.glob(f"default.db/{table}/snapshot/snapshot-*")))
