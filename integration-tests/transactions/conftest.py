import pytest


@pytest.fixture
def other(server):
    """A second session."""
    with server.connect() as client:
        yield client


@pytest.fixture
def accounts(db):
    """The tables `a` and `b`, each with the keys 1 to 3 and a balance of 100."""
    for table in "ab":
        db.run(
            f"CREATE TABLE {table} (id INT, n INT) TBLPROPERTIES ('primary-key' = 'id')",
            f"INSERT INTO {table} VALUES (1, 100), (2, 100), (3, 100)",
        )


@pytest.fixture
def files(warehouse):
    return lambda: {path for path in warehouse.rglob("*") if path.is_file()}
