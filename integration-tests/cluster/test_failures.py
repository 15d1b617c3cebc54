"""A lost worker means a rerun or an error, never a short result or half a commit."""

import itertools
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from adbc_driver_manager import Error

from harness import refused
from harness.flight import eventually

TOTAL = "SELECT count(at), sum(amount) FROM sales"


def tasks(spread):
    return spread.value(f"EXPLAIN {TOTAL}").count(": PaimonScan")


def wait_for_tasks(spread, count):
    eventually(lambda: tasks(spread) == count, 30)


def test_the_next_query_avoids_a_dead_worker_until_it_is_back(sales, cluster, workers, spread, db):
    wait_for_tasks(spread, 3)
    workers[1].kill()
    assert spread.rows(TOTAL) == db.rows(TOTAL)
    assert tasks(spread) == 2
    cluster.worker(port=workers[1].port)
    wait_for_tasks(spread, 3)
    assert spread.rows(TOTAL) == db.rows(TOTAL)


def test_the_last_worker_answers_and_then_the_coordinator(sales, workers, spread, db):
    for worker in workers:
        assert "DistributedExec" in spread.value(f"EXPLAIN {TOTAL}")
        worker.kill()
        assert spread.rows(TOTAL) == db.rows(TOTAL)
    assert "DistributedExec" not in spread.value(f"EXPLAIN {TOTAL}")


def test_a_worker_that_hangs_is_given_up(sales, workers, spread, db):
    workers[0].process.send_signal(signal.SIGSTOP)
    assert spread.rows(TOTAL) == db.rows(TOTAL)


@pytest.mark.parametrize("signals", [[signal.SIGKILL], [signal.SIGTERM, signal.SIGINT]])
def test_a_result_that_has_begun_ends_in_an_error(sales, workers, spread, signals):
    sql = "SELECT repeat(string(id), 40), x FROM sales LATERAL VIEW explode(sequence(1, 300)) AS x"
    with spread.connection.cursor() as cursor:
        reader = cursor.execute(sql).fetch_record_batch()
        reader.read_next_batch()
        for number in signals:
            workers[2].process.send_signal(number)
        workers[2].process.wait()
        with pytest.raises(Exception, match=f"worker at {workers[2].address} failed"):
            for _ in reader:
                pass


def test_kills_among_queries_writes_and_compactions(sales, cluster, workers, coordinator, db):
    """Each write moves money between two halves of the rows, so every snapshot has one total."""
    expected, done, chance = db.rows(TOTAL), Event(), random.Random(1)
    move = "INSERT INTO sales SELECT id, shop, amount + if(id % 2 = 0, 1, -1), note, at FROM sales"
    first = db.value("SELECT amount FROM sales WHERE id = 2")

    def repeat(*statements):
        succeeded = []
        with coordinator.connect() as client:
            for sql in itertools.takewhile(
                lambda _: not done.is_set(), itertools.cycle(statements)
            ):
                try:
                    rows = client.rows(sql)
                except Error as error:
                    assert "worker" in str(error)
                else:
                    assert sql != TOTAL or rows == expected
                    succeeded.append(sql)
        return succeeded

    with ThreadPoolExecutor() as pool:
        reads, writes = (
            pool.submit(repeat, TOTAL),
            pool.submit(repeat, move, "CALL sys.compact('sales')"),
        )
        try:
            for victim in [0, 1, 2, 0, 1, 2]:
                time.sleep(1 + chance.random())
                workers[victim].kill()
                workers[victim] = cluster.worker(port=workers[victim].port)
        finally:
            done.set()
        moves = writes.result().count(move)
    assert reads.result() and moves
    assert db.rows(TOTAL) == expected
    assert db.value("SELECT amount FROM sales WHERE id = 2") == first + moves


def test_a_worker_on_other_storage_is_named(sales, cluster, workers, tmp_path):
    cluster.warehouse, shared = tmp_path / "elsewhere", cluster.warehouse
    stray, cluster.warehouse = cluster.worker(), shared
    coordinator = cluster.coordinator([workers[0], stray], "--worker-min-rows", "0")
    with coordinator.connect() as client, refused("worker cannot open", "sales", code="NOT_FOUND"):
        client.query(TOTAL)
