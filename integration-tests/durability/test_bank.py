"""Two servers that are killed in turn, and Java beside them, keep a bank's books straight."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from adbc_driver_manager import Error

KILLS = 4
ACCOUNTS = 3
BOOKS = """
    SELECT (SELECT sum(balance) FROM checking), (SELECT sum(balance) FROM savings),
           (SELECT count(*) FROM journal)
"""


def wire(client, number):
    account = number % ACCOUNTS
    client.run(
        "BEGIN",
        f"UPDATE checking SET balance = balance - 1 WHERE id = {account}",
        f"UPDATE savings SET balance = balance + 1 WHERE id = {account}",
        f"INSERT INTO journal VALUES ({number})",
        "COMMIT",
    )


# The driver complains when it collects a cursor that a dead server could not close.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_killed_servers_leave_whole_transactions_only(start_server, java_release):
    servers = [start_server(), start_server()]
    with servers[0].connect() as db:
        for table in ("checking", "savings"):
            db.run(
                f"CREATE TABLE {table} (id INT, balance INT) TBLPROPERTIES ('primary-key' = 'id')",
                f"INSERT INTO {table} SELECT id, 0 FROM range({ACCOUNTS})",
            )
        db.run("CREATE TABLE journal (number INT)")
    numbers, acknowledged, refused = itertools.count(), [], []
    progress, ended = threading.Semaphore(0), threading.Event()

    def teller(slot):
        while not ended.is_set():
            server, number = servers[slot], next(numbers)
            try:
                with server.connect() as client:
                    taken, given, lines = client.rows(BOOKS)[0]
                    assert -taken == given == lines
                    wire(client, number)
                    acknowledged.append(number)
                    progress.release()
            except Error as error:
                if "aborted" in str(error).lower():
                    refused.append(number)
                    continue
                server.process.wait(timeout=10)
                while servers[slot] is server and not ended.is_set():
                    time.sleep(0.01)

    rng = random.Random(8)
    with ThreadPoolExecutor(4) as pool:
        tellers = [pool.submit(teller, slot % 2) for slot in range(4)]
        try:
            for kill in range(KILLS):
                for _ in range(2):
                    assert progress.acquire(timeout=120), [t.result(0) for t in tellers if t.done()]
                time.sleep(rng.uniform(0, 0.1))
                servers[kill % 2].kill()
                servers[kill % 2] = start_server()
        finally:
            ended.set()
    for result in tellers:
        result.result()

    for server in servers:
        server.kill()
    with start_server().connect() as db:
        journal = [number for (number,) in db.rows("SELECT * FROM journal")]
        assert db.rows(BOOKS) == [(-len(journal), len(journal), len(journal))]
    assert len(set(journal)) == len(journal)
    assert set(acknowledged) <= set(journal) and not set(refused) & set(journal)
    java = java_release("1.2.0")
    assert sum(balance for _, balance in java.read("savings")) == len(java.read("journal"))
    assert sum(balance for _, balance in java.read("checking")) == -len(journal)
