"""Workers give the answers of one node."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from harness import refused, tpch

QUERIES = [
    "SELECT * FROM sales",
    "SELECT count(*), sum(amount), avg(amount), min(note), max(at) FROM sales WHERE shop > 3",
    "SELECT note, count(DISTINCT shop), percentile(amount, 0.5) FROM sales GROUP BY note",
    "SELECT region, sum(amount * 1.1) FROM sales JOIN shops USING (shop) GROUP BY region",
    "SELECT s.shop, count(id) FROM shops s FULL JOIN sales t ON s.shop = t.shop + 5 GROUP BY 1",
    "SELECT count(*) FROM sales a JOIN sales b ON a.id = b.id + 1 WHERE a.amount < b.amount",
    "SELECT count(*) FROM sales WHERE shop NOT IN (SELECT shop FROM shops WHERE region = 's1')",
    "SELECT id FROM sales WHERE amount > (SELECT max(amount) - 1 FROM sales)",
    "SELECT id FROM sales t WHERE amount = (SELECT max(amount) FROM sales WHERE shop = t.shop)",
    "SELECT id, amount FROM sales ORDER BY amount DESC, id LIMIT 7 OFFSET 2",
    "SELECT id, sum(amount) OVER (PARTITION BY shop ORDER BY id ROWS 2 PRECEDING) FROM sales",
    "SELECT shop, note, count(*) FROM sales GROUP BY ROLLUP (shop, note)",
    "SELECT shop FROM sales UNION SELECT shop + 40 FROM shops",
    "SELECT transform(array(id, shop), x -> x + shop), date_format(at, 'yyyy-MM-dd HH') FROM sales",
    "SELECT x, count(*) FROM sales LATERAL VIEW explode(split(note, '')) AS x GROUP BY x",
    "SELECT sum(amount) FROM sales VERSION AS OF 1",
    "SELECT rowkind, count(note) FROM `sales$audit_log` GROUP BY 1",
]


def same(spread, db, sql, parameters=None):
    ours, alone = (sorted(client.rows(sql, parameters), key=repr) for client in (spread, db))
    assert ours == alone, sql
    assert "DistributedExec" in spread.value(f"EXPLAIN {sql}", parameters), sql


def test_every_kind_of_query(sales, spread, db, coordinator):
    for sql in QUERIES:
        same(spread, db, sql)
    assert "stays on this server" not in coordinator.log()


def test_what_the_encoding_of_plans_would_lose(sales, spread, db):
    window = "OVER (PARTITION BY shop ORDER BY id"
    for calls in [
        f"sum(amount) FILTER (WHERE id % 2 = 0) {window})",
        f"last(note) IGNORE NULLS {window})",
        f"lag(note) IGNORE NULLS {window})",
        f"lag(id) {window}), lag(id) {window} DESC)",
        f"collect_list(id % 3) {window} ROWS 1 PRECEDING), first(id) {window} DESC ROWS 2 PRECEDING)",
    ]:
        sql = f"SELECT id, {calls} FROM sales ORDER BY id"
        assert spread.rows(sql) == db.rows(sql), calls
    same(
        spread,
        db,
        "SELECT shop, min_by(note, id), max_by(id, id), count(*) FILTER (WHERE id > 5),"
        " first(if(id < 53, id, NULL), true), sort_array(collect_set(note)) FROM sales GROUP BY shop",
    )


def test_all_tasks_join_with_the_same_limited_rows(sales, spread):
    limited = "SELECT id + shop AS k FROM sales WHERE amount > 0 AND id < 19000 LIMIT 1000"
    for _ in range(5):
        assert spread.value(f"SELECT count(*) FROM sales JOIN ({limited}) ON id = k") == 1000


def test_a_sort_larger_than_the_buffers_between_tasks(spread, db):
    db.run(
        "CREATE TABLE big (id BIGINT, filler STRING)",
        *(
            f"INSERT INTO big SELECT id, repeat('x', 1000) FROM range({n}0000, {n + 4}0000)"
            for n in range(4, 28, 4)
        ),
    )
    assert spread.query("SELECT * FROM big ORDER BY id")["id"].to_pylist() == list(
        range(40000, 280000)
    )


def test_the_session_counts_on_the_workers(sales, spread, db, coordinator):
    for client in (spread, db):
        client.run(
            "SET TIME ZONE 'Asia/Kolkata'",
            "CREATE TEMPORARY VIEW hours (h, a) AS SELECT hour(at), round(amount) FROM sales",
            "CREATE TEMPORARY VIEW late AS SELECT * FROM hours WHERE h % 2 = 1",
        )
    same(spread, db, "SELECT h, sum(a * ?) FROM late WHERE h > ? GROUP BY h", (3, 5))
    assert "stays on this server" not in coordinator.log()


def test_a_transaction_sees_its_own_writes(sales, spread, db):
    total = "SELECT count(note), sum(amount) FROM sales"
    changes = ["INSERT INTO sales (id, amount) VALUES (-1, 5)", "DELETE FROM sales WHERE shop = 2"]
    spread.run("BEGIN", *changes)
    inside = spread.rows(total)
    assert "DistributedExec" in spread.value(f"EXPLAIN {total}")
    assert inside != db.rows(total)
    spread.run("COMMIT")
    assert inside == db.rows(total)


@pytest.mark.parametrize(
    "options",
    [
        "'primary-key' = 'id'",
        "'primary-key' = 'id', 'bucket' = '3', 'deletion-vectors.enabled' = 'true'",
        "'primary-key' = 'id', 'bucket' = '3', 'merge-engine' = 'partial-update'",
        "'file.format' = 'orc', 'deletion-vectors.enabled' = 'true'",
    ],
)
def test_kinds_of_table(spread, db, options):
    db.run(
        f"CREATE TABLE t (id INT, a INT) TBLPROPERTIES ({options})",
        "INSERT INTO t SELECT id, id FROM range(5000)",
        "ALTER TABLE t ADD COLUMN b STRING",
        "INSERT INTO t SELECT id * 3, 1, 'x' FROM range(2000)",
        "UPDATE t SET a = 2 WHERE id % 10 = 0",
        "CALL sys.create_tag('t', 'v')",
        "CALL sys.create_branch('t', 'side', 'v')",
        "INSERT INTO `t$branch_side` VALUES (-1, 7, 'side')",
    )
    same(spread, db, "SELECT * FROM t")
    same(spread, db, "SELECT b, sum(a) FROM `t$branch_side` GROUP BY b")


def test_errors_keep_their_cause_and_code(sales, spread, warehouse):
    with refused("division by zero", code="INVALID_ARGUMENT"):
        spread.query("SELECT sum(1 / (id - 777)) FROM sales")
    lost = next(warehouse.glob("default.db/sales/bucket-2/*"))
    lost.unlink()
    with pytest.raises(Exception, match=f"{lost.name}.*DataLoss"):
        spread.query("SELECT * FROM sales")


def test_small_queries_and_lookups_stay_local(sales, cluster, workers):
    with cluster.coordinator(workers, "--worker-min-rows", "10000").connect() as client:
        assert "DistributedExec" in client.value("EXPLAIN SELECT sum(amount) FROM sales")
        for sql in ["* FROM sales WHERE id = 5", "* FROM sales LIMIT 3", "max(region) FROM shops"]:
            assert "DistributedExec" not in client.value(f"EXPLAIN SELECT {sql}")


def test_explain_analyze_shows_the_bytes_that_moved(sales, spread):
    plan = spread.value("EXPLAIN ANALYZE SELECT note, sum(amount) FROM sales GROUP BY note")
    assert re.search(r"NetworkShuffleExec.*bytes_transferred=[1-9]", plan)


def test_a_bucket_stays_with_its_worker(sales, spread):
    def tasks_with_files(keys):
        plan = spread.value(f"EXPLAIN SELECT sum(amount) FROM sales WHERE id IN ({keys})")
        counts = re.findall(r"t(\d): PaimonScan.*?files=(\d+)", plan)
        return {task: int(files) for task, files in counts if files != "0"}

    assert tasks_with_files(", ".join(map(str, range(99)))) == {"0": 4, "1": 4, "2": 4}
    homes = [tasks_with_files(f"{key}, {key + 1}") for key in range(7, 13)]
    together = tasks_with_files("7, 8, 11, 12")
    assert together.keys() == homes[0].keys() | homes[4].keys()


def test_tpch_while_commits_land_and_a_worker_dies(tmp_path, spread, db, coordinator, workers):
    tpch.load(db, tpch.generate(0.02, tmp_path))
    done = Event()

    def rewrite_rows_as_they_are():
        with coordinator.connect() as writer:
            for n in itertools.count():
                writer.run(
                    f"INSERT INTO orders SELECT * FROM orders WHERE o_orderkey % 97 = {n % 97}"
                )
                if done.wait(0.5):
                    return

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(rewrite_rows_as_they_are)
        try:
            for name, sql in tpch.queries().items():
                if name == "Q9":
                    workers[0].kill()
                same(spread, db, sql)
        finally:
            done.set()
        writing.result()
    assert "stays on this server" not in coordinator.log()
