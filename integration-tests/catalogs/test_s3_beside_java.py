"""Java Paimon and the server write to one table on S3, under a Hive catalog's lock."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PAIMON_VERSIONS, JavaPaimon, hive
from harness.java import jar
from harness.oracle import Jvm


@pytest.fixture
def java(hive_s3_catalog, metastore, tmp_path):
    version = PAIMON_VERSIONS[0]
    jars = [*hive.client_jars(metastore.version), jar(f"org.apache.paimon:paimon-s3:{version}")]
    jvm = Jvm(version, tmp_path, more_jars=jars)
    options = dict(hive_s3_catalog)
    yield JavaPaimon(jvm, options.pop("warehouse"), options)
    jvm.close()


def test_racing_commits_lose_nothing_by_default(hive_s3_catalog, connect_to, java):
    db = connect_to(hive_s3_catalog)
    # Java may lose to every one of our commits, and by default gives up after ten.
    db.run("CREATE TABLE t (id INT) TBLPROPERTIES ('commit.max-retries' = '100')")
    java.write("t", [(0,)])
    with ThreadPoolExecutor() as pool:
        theirs = pool.submit(lambda: [java.write("t", [(n,)]) for n in range(1, 6)])
        last = 100
        while not theirs.done() and last < 130:
            db.run(f"INSERT INTO t VALUES ({last})")
            last += 1
        theirs.result()
    expected = [(n,) for n in (*range(6), *range(100, last))]
    assert sorted(db.rows("SELECT * FROM t")) == sorted(java.read("t")) == expected
