"""Runs of many blocks, whose keys overlap densely, sparsely and not at all."""

import random

import pyarrow as pa
import pytest

KEYS = {
    "a": lambda n: (n - 40_000, 0, ""),
    "a,b": lambda n: (n // 7 - 5000, n % 7 - 3, ""),
    "s": lambda n: (0, 0, f"a prefix of more than sixteen bytes {n}"),
    "s,a": lambda n: (n, 0, "é" * (n % 3) + "\0" * (n % 2)),
    "b,s": lambda n: (0, n % 2, str(n)),
}


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("options", ["", ", 'ignore-delete' = 'true'"])
def test_the_latest_version_stands(db, start_server, key, options):
    db.run(
        "CREATE TABLE t (a BIGINT, b INT, s STRING, run INT) TBLPROPERTIES"
        f" ('primary-key' = '{key}', 'bucket' = '1', 'write-only' = 'true'{options})"
    )
    chance, latest = random.Random(5), {}
    runs = [
        range(50_000),
        chance.sample(range(90_000), 25_000),
        range(49_990, 70_000),
        [0, 8191, 8192, 89_999],
        chance.sample(range(20_000), 9000),
    ]
    for run, numbers in enumerate(runs):
        rows = [(*KEYS[key](n), run) for n in numbers]
        latest.update(zip(numbers, rows, strict=True))
        db.ingest("t", pa.table(list(map(list, zip(*rows, strict=True))), ["a", "b", "s", "run"]))
        # This server brings its bitmaps up to date, and a new one merges all runs at once.
        assert db.value("SELECT count(*) FROM t") == len(latest)
    with start_server().connect() as cold:
        for client in (db, cold):
            assert sorted(client.rows("SELECT * FROM t")) == sorted(latest.values())
