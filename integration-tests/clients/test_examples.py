"""The programs under clients/, each on its language's stock driver."""

import subprocess
import sys

import pytest

from harness import ROOT
from harness.java import JDBC_DRIVER, JDBC_FLAGS, QUICK_START, classpath, jar

EXAMPLES = ROOT / "clients"


def command(language):
    if language == "java":
        classes = classpath(EXAMPLES / "java", [jar(JDBC_DRIVER)])
        return ["java", *QUICK_START, *JDBC_FLAGS, "-cp", classes, "Example"]
    return {"python": [sys.executable, "example.py"], "go": ["go", "run", "."]}[language]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("language", ["python", "java", "go"])
def test_example(language, server, db):
    done = subprocess.run(
        [*command(language), server.address],
        cwd=EXAMPLES / language,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "bolt 40\nnut 75\n"), done.stderr
    assert db.rows("SELECT id, quantity FROM stock ORDER BY id") == [(1, 40), (2, 75), (3, 0)]
