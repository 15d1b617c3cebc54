from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest


@pytest.fixture
def servers(start_server):
    """Two on one warehouse."""
    return [start_server(), start_server()]


@pytest.fixture
def race(servers):
    """Runs each function with a client of its own, on alternating servers, and gives the results.

    Those in `meanwhile` are called again and again, with a count, until the others have ended.
    """

    def run(*racers, meanwhile=()):
        ended = Event()

        def once(number, racer):
            with servers[number % 2].connect() as client:
                return racer(client)

        def repeated(step):
            def repeat(client):
                count = 0
                while not ended.is_set():
                    step(client, count)
                    count += 1
                return count

            return repeat

        everyone = [*racers, *map(repeated, meanwhile)]
        with ThreadPoolExecutor(len(everyone)) as pool:
            futures = [pool.submit(once, *numbered) for numbered in enumerate(everyone)]
            try:
                for future in futures[: len(racers)]:
                    future.result()
            finally:
                ended.set()
            return [future.result() for future in futures]

    return run
