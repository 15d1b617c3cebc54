"""How many requests a remote table takes, and how many of them wait for one another."""

import time

import numpy as np
import pyarrow as pa
import pytest

from harness.s3 import round_trips

# Long enough for requests that are sent together to overlap, also on a busy machine.
DELAY = 0.25
ROWS = 100_000
SUMS = "SELECT sum(a % 1000), sum(c % 1000) FROM t"


def data_requests(exchanges):
    return [exchange for exchange in exchanges if "/data-" in exchange.target]


def fill(db, file_format="parquet"):
    """Two files of 4 MB, of which `SUMS` needs two fifths. Gives its answer."""
    db.run(
        f"CREATE TABLE t (a BIGINT, b BIGINT, c BIGINT, d BIGINT, e BIGINT) TBLPROPERTIES ('file.format' = '{file_format}', 'write-only' = 'true')"
    )
    columns = dict(
        zip("abcde", np.random.default_rng(0).integers(1 << 62, size=(5, ROWS)), strict=True)
    )
    for _ in range(2):
        db.ingest("t", pa.table(columns))
    return [tuple(2 * int((columns[name] % 1000).sum()) for name in "ac")]


def test_a_warm_query_waits_once_and_a_small_commit_four_times(s3, bucket, s3_catalog, connect_to):
    db = connect_to(s3_catalog)
    db.run("CREATE TABLE t (id INT, v INT) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1')")
    db.run(
        "INSERT INTO t VALUES (1, 1), (2, 2)",
        "ALTER TABLE t ADD COLUMN w INT",
        "INSERT INTO t VALUES (1, 3, 0)",
    )
    db.run("CREATE TABLE u AS SELECT 1 AS id")
    query = "WITH w AS (SELECT * FROM t) SELECT sum(v) FROM w"
    join = "SELECT sum(v) FROM t JOIN u USING (id)"
    db.run(join)
    db.run(query)

    def waits(statement):
        with s3.watching(bucket, DELAY) as exchanges, db.connection.cursor() as cursor:
            # Through the driver's own statement, which does not prepare first.
            cursor.adbc_statement.set_sql_query(statement)
            stream, _ = cursor.adbc_statement.execute_query()
            pa.RecordBatchReader.from_stream(stream).read_all()
            assert not any("/data-" in e.target and e.method != "PUT" for e in exchanges)
            return round_trips(exchanges)

    # Upkeep in the background can only add to a count.
    assert min(waits(query) for _ in range(3)) == 1
    assert min(waits(join) for _ in range(3)) <= 2
    assert min(waits(f"INSERT INTO t VALUES ({n}, 0, 0)") for n in range(5, 7)) <= 4


@pytest.mark.parametrize("file_format", ["parquet", "orc", "avro"])
def test_a_cold_scan_fetches_its_columns_side_by_side(
    file_format, s3, bucket, s3_catalog, connect_to
):
    expected = fill(connect_to(s3_catalog), file_format)
    db = connect_to(s3_catalog)
    with s3.watching(bucket, DELAY) as exchanges:
        assert db.rows(SUMS) == expected
    reads = data_requests(exchanges)
    assert {read.method for read in reads} == {"GET"}
    assert len(reads) <= 8 and round_trips(reads) <= 3
    if file_format != "avro":
        assert sum(read.response_bytes for read in reads) < 0.75 * 2 * ROWS * 5 * 8


def test_the_disk_cache_outlives_the_server_within_its_bound(
    s3, bucket, s3_catalog, connect_to, tmp_path
):
    expected, cache = fill(connect_to(s3_catalog)), tmp_path / "cache"

    def scan(*flags):
        db = connect_to(s3_catalog, "--disk-cache", str(cache), "--cache-size", "64KB", *flags)
        with s3.watching(bucket) as exchanges:
            assert db.rows(SUMS) == expected
        time.sleep(0.3)  # Blocks are written in the background.
        db.server.kill()
        return len(data_requests(exchanges))

    assert 0 < scan() <= 12
    assert scan() == 0
    for file in cache.glob("blocks/*"):
        file.write_bytes(b"x" + file.read_bytes())
    assert scan("--disk-cache-size", "1MB") > 0
    assert 0 < sum(file.stat().st_size for file in cache.glob("blocks/*")) <= 1 << 20
