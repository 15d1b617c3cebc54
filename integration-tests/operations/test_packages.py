"""The archive and the wheel, used outside the checkout."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from harness import ROOT
from harness.flight import eventually

NOTEBOOK = """
import os, paimon_flight
from adbc_driver_flightsql import dbapi

with paimon_flight.connect("my lake", conf={"spark.sql.session.timeZone": "Asia/Tokyo"}) as db:
    db.execute("CREATE TABLE t AS SELECT hour(TIMESTAMP '2024-01-01 00:00:00Z') AS n").close()
    try:
        dbapi.connect(db._server.uri, autocommit=True).execute("SELECT 1")
    except Exception as error:
        print("needs a login" in str(error))
try:
    paimon_flight.connect(conf={"spark.sql.session.timeZone": "Mars"})
except RuntimeError as error:
    print("Mars" in str(error))
db = paimon_flight.connect("my lake")
print(db.execute("SELECT n FROM t").fetchall())
print(open(f"/proc/self/task/{os.getpid()}/children").read(), flush=True)
os._exit(0)
"""


@pytest.fixture(scope="module")
def dist(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    environment = {**os.environ, "PAIMON_FLIGHT_BIN": str(binary)}
    subprocess.run([ROOT / "scripts/package", folder], env=environment, check=True)
    return folder


def test_the_archive_and_the_wheel(dist, tmp_path):
    [archive], [wheel] = dist.glob("*.tar.gz"), dist.glob("*.whl")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--ignore-installed"]
    subprocess.run([*install, "--prefix", tmp_path / "python", wheel], check=True)
    [packages] = tmp_path.glob("python/lib/*/site-packages")
    environment = {**os.environ, "PYTHONPATH": str(packages), "TMPDIR": str(tmp_path)}
    output = subprocess.check_output(
        [sys.executable, "-c", NOTEBOOK], cwd=tmp_path, env=environment, text=True
    )
    *lines, server = output.strip().splitlines()
    assert lines == ["True", "True", "[(9,)]"]
    # A process that has ended has no executable, even before it is reaped.
    eventually(lambda: not Path(f"/proc/{int(server)}/exe").exists())

    with tarfile.open(archive) as contents:
        contents.extractall(tmp_path / "archive", filter="data")
    [binary] = tmp_path.glob("archive/*/paimon-flight")
    command = [binary, "sql", "--warehouse", "my lake", "--format", "csv", "-e", "SELECT n FROM t"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "n\n9\n"
