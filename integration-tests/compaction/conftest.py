"""What the compaction tests share."""

import pytest


@pytest.fixture
def paimon(java_release):
    """The release whose choices we follow."""
    return java_release("1.2.0")


@pytest.fixture
def stray_files(start_server, warehouse):
    """Gives the data files of a table that none of its snapshots has."""

    def find(table):
        known = set()
        with start_server().connect() as db:
            for (snapshot,) in db.rows(f"SELECT snapshot_id FROM `{table}$snapshots`"):
                paths = db.rows(f"SELECT file_path FROM `{table}$files` VERSION AS OF {snapshot}")
                known |= {path.rsplit("/", 1)[-1] for (path,) in paths}
        return {path.name for path in (warehouse / "default.db" / table).rglob("data-*")} - known

    return find
