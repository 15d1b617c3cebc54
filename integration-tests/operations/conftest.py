import re
import urllib.request

import pytest


@pytest.fixture
def endless():
    """A query that would compute for hours before its first row."""
    return "SELECT max(a.id + b.id + c.id) FROM range(10000) a, range(10000) b, range(10000) c"


@pytest.fixture
def get():
    """Fetches a page from a server that has `--metrics-listen`."""

    def get(server, page):
        [root] = re.findall(r"Metrics are at (\S+)/metrics", server.log())
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(root + page) as response:
            return response.read().decode()

    return get
