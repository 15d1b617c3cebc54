"""What the compaction tests share."""

import pytest


@pytest.fixture
def paimon(java_release):
    """The release whose choices we follow."""
    return java_release("1.2.0")


@pytest.fixture
def stray_files(paimon, warehouse):
    """Gives the data files of a table that none of its snapshots has, by Java's account."""

    def find(table):
        known = set()
        for snapshot in paimon.records(f"{table}$snapshots"):
            version = {"scan.snapshot-id": snapshot["snapshot_id"]}
            files = paimon.records(f"{table}$files", options=version)
            known |= {file["file_path"].rsplit("/", 1)[-1] for file in files}
        return {path.name for path in (warehouse / "default.db" / table).rglob("data-*")} - known

    return find
