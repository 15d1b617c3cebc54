"""A real Hive metastore on Derby, and a client for looking into it."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import tarfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hmsclient import HMSClient
from hmsclient.genthrift.hive_metastore import ttypes
from thrift.Thrift import TMessageType, TType

from harness import java
from harness.hdfs import hadoop_jars, write_site
from harness.ports import free_port
from harness.server import HOST, ROOT

LATEST = "4.0.1"
START_TIMEOUT_SECONDS = 240
SOURCES = ROOT / "integration-tests" / "java" / "hive"

_ARCHIVES = {
    "3.1.3": "org.apache.hive:hive-standalone-metastore:3.1.3:tar.gz:bin",
    "4.0.1": "org.apache.hive:hive-standalone-metastore-server:4.0.1:tar.gz:bin",
}
_SCHEMAS = {
    "2.3.9": [
        "hive-schema-1.2.0",
        *(f"upgrade-{step}" for step in ("1.2.0-to-2.0.0", "2.0.0-to-2.1.0", "2.1.0-to-2.2.0")),
        "upgrade-2.2.0-to-2.3.0",
    ],
    "3.1.3": ["hive-schema-3.1.0"],
    "4.0.1": ["hive-schema-4.0.0"],
}
# What the archives expect a Hadoop installation to provide.
_LIBRARIES = (
    "com.google.code.gson:gson:2.9.0",
    "com.lmax:disruptor:3.4.4",
    "commons-cli:commons-cli:1.5.0",
    "commons-codec:commons-codec:1.11",
    "commons-collections:commons-collections:3.2.2",
    "commons-io:commons-io:2.11.0",
    "javax.servlet:javax.servlet-api:3.1.0",
    "org.apache.httpcomponents:httpclient:4.5.13",
)
_HIVE_2 = (
    *(f"org.apache.hive:hive-{part}:2.3.9" for part in ("metastore", "common", "serde")),
    *(f"org.apache.hive.shims:hive-shims-{part}:2.3.9" for part in ("common", "0.23")),
    "org.apache.hive:hive-exec:2.3.9:jar:core",
)


def _home(version: str) -> Path:
    """Hive 2.3 has no archive of its own, and borrows the scripts and libraries of 3.1."""
    version = version if version in _ARCHIVES else "3.1.3"
    home = java.CACHE / "hive" / version
    with java.once(home) as content:
        if content:
            with tarfile.open(java.jar(_ARCHIVES[version])) as archive:
                archive.extractall(content)
    return home / f"apache-hive-metastore-{version}-bin"


def _jars(version: str) -> list[Path]:
    own = sorted((_home(version) / "lib").glob("*.jar"))
    if version not in _ARCHIVES:
        own = [*map(java.jar, _HIVE_2), *(jar for jar in own if "standalone" not in jar.name)]
    own = [jar for jar in own if "log4j-slf4j" not in jar.name]
    return [*own, *map(java.jar, _LIBRARIES), *hadoop_jars()]


def server_classpath(version: str) -> str:
    if version == LATEST:
        return java.classpath(SOURCES, _jars(version))
    return os.pathsep.join(map(str, _jars(version)))


def client_jars(version: str) -> list[Path]:
    """What Java Paimon needs to reach a metastore. It fails with the client of 4.0."""
    if version in _ARCHIVES:
        parts = ("hive:hive-common", "hive:hive-serde", "hive.shims:hive-shims-common")
        extras = [java.jar(f"org.apache.{part}:3.1.3") for part in parts]
        jars = [*_jars("3.1.3"), *extras, java.jar("org.apache.hive:hive-exec:3.1.3:jar:core")]
    else:
        jars = _jars(version)
    return [jar for jar in jars if "slf4j" not in jar.name]


def _empty_database(version: str) -> Path:
    database = java.CACHE / "hive" / f"{version}-derby"
    scripts = _home(version) / "scripts/metastore/upgrade/derby"
    classpath = os.pathsep.join(map(str, _jars(version)))
    with java.once(database) as content:
        if content:
            script = content.with_name("schema.sql")
            parts = [(scripts / f"{name}.derby.sql").read_text() for name in _SCHEMAS[version]]
            script.write_text("\n".join(parts))
            command = ["java", *java.QUICK_START, "-cp", classpath, "sqlline.SqlLine"]
            login = ["-u", f"jdbc:derby:{content};create=true", "-n", "APP", "-p", "mine"]
            java.run([*command, *login, "-f", str(script)], str(content.parent))
    return database


class Metastore:
    """`uri` is `thrift://127.0.0.1:PORT`. `warehouse` holds the database `default`.

    Releases before 4.0 listen on every interface, so they start only where there is just loopback.
    """

    def __init__(
        self,
        scratch: Path,
        version: str = LATEST,
        settings: Mapping[str, object] | None = None,
        jvm_flags: Sequence[str] = (),
    ) -> None:
        if version != LATEST:
            require_only_loopback()
        self.version, self.port = version, free_port()
        self.uri = f"thrift://{HOST}:{self.port}"
        self._scratch, self._jvm_flags = scratch, jvm_flags
        package = "org.apache.hadoop.hive.metastore"
        site = {
            "javax.jdo.option.ConnectionURL": f"jdbc:derby:{scratch}/derby",
            "hive.metastore.warehouse.dir": scratch / "warehouse",
            "metastore.thrift.bind.host": HOST,
            "metastore.expression.proxy": f"{package}.DefaultPartitionExpressionProxy",
            "metastore.task.threads.always": f"{package}.events.EventCleanerTask",
            "hive.metastore.server.min.threads": 4,
            "metastore.hmshandler.proxy": "OneCallAtATime",  # Only Hive 4 reads this.
            "hive.hmshandler.retry.interval": "100ms",
            **(settings or {}),
        }
        self.warehouse = str(site["hive.metastore.warehouse.dir"])
        for name in ("hive-site.xml", "core-site.xml"):
            write_site(scratch / "conf" / name, site)
        shutil.copytree(_empty_database(version), scratch / "derby")
        self.start()

    def __enter__(self) -> Metastore:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        classpath = f"{self._scratch / 'conf'}{os.pathsep}{server_classpath(self.version)}"
        flags = [*java.QUICK_START, "-Xmx512m", "-Dderby.system.durability=test", *self._jvm_flags]
        main = ["org.apache.hadoop.hive.metastore.HiveMetaStore", "-p", str(self.port)]
        log = self._scratch / "metastore.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                ["java", *flags, "-cp", classpath, *main],
                cwd=self._scratch,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex((HOST, self.port)) == 0:
                    return
            time.sleep(0.1)
        self.kill()
        raise RuntimeError(f"the metastore did not start:\n{log.read_text()[-4000:]}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    @contextmanager
    def client(self) -> Iterator[Any]:
        """Thrift's own generated client."""
        with HMSClient(host=HOST, port=self.port) as client:
            yield client

    @contextmanager
    def borrowed(self, default_location: str) -> Iterator[None]:
        """Moves `default` for a while. Afterwards it is empty, and new databases are gone."""
        with self.client() as client:
            before, default = client.get_all_databases(), client.get_database("default")
            default.parameters = {"paimon_location": default_location}
            client.alter_database("default", default)
        try:
            yield
        finally:
            with self.client() as client:
                # A server that was killed in a background commit leaves its lock.
                for lock in client.show_locks(ttypes.ShowLocksRequest()).locks:
                    client.unlock(ttypes.UnlockRequest(lock.lockid))
                default.parameters = {}
                client.alter_database("default", default)
                for name in {"default", *(set(client.get_all_databases()) - set(before))}:
                    for table in client.get_all_tables(name):
                        client.drop_table(name, table, True)
                    if name != "default":
                        client.drop_database(name, False, False)

    def table(self, name: str) -> Any:
        """The entry of `database.table`."""
        with self.client() as client:
            return client.get_table_req(ttypes.GetTableRequest(*name.split("."))).table

    def create_transactional(self, table: Any) -> None:
        """Hive 4 takes an ACID table only in a call that the generated client is too old for."""
        with self.client() as client:
            if self.version != LATEST:
                client.create_table(table)
                return
            out = client._oprot
            out.writeMessageBegin("create_table_req", TMessageType.CALL, 0)
            out.writeFieldBegin("request", TType.STRUCT, 1)
            out.writeFieldBegin("table", TType.STRUCT, 1)
            table.write(out)
            out.writeFieldBegin("processorCapabilities", TType.LIST, 9)
            out.writeListBegin(TType.STRING, 1)
            out.writeString("HIVEMANAGEDINSERTWRITE")
            out.writeFieldStop()
            out.writeFieldStop()
            out.trans.flush()
            client.recv_create_table()

    def partitions(self, name: str) -> dict[tuple[str, ...], str]:
        """The location of each partition, by its values."""
        with self.client() as client:
            listed = client.get_partitions(*name.split("."), -1)
        return {tuple(partition.values): partition.sd.location for partition in listed}

    def locks(self, name: str) -> list[Any]:
        with self.client() as client:
            return list(client.show_locks(ttypes.ShowLocksRequest(*name.split("."))).locks)

    @contextmanager
    def locking(self, name: str) -> Iterator[None]:
        """Holds the lock that Java Paimon takes for a commit."""
        kind, level = ttypes.LockType.EXCLUSIVE, ttypes.LockLevel.TABLE
        component = ttypes.LockComponent(kind, level, *name.split("."), operationType=None)
        with self.client() as client:
            lock = client.lock(ttypes.LockRequest([component], user="test", hostname=HOST))
            assert lock.state == ttypes.LockState.ACQUIRED
            try:
                yield
            finally:
                client.unlock(ttypes.UnlockRequest(lock.lockid))


def require_only_loopback() -> None:
    """Fails unless a service that listens on every interface is out of others' reach."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    addresses = Path("/proc/net/if_inet6")
    others = addresses.read_text().splitlines() if addresses.exists() else []
    if routes or any(not line.endswith(" lo") for line in others):
        raise RuntimeError("this service listens on every interface: use scripts/test-isolated")


def fetch() -> None:
    """Downloads all that any release needs."""
    for version in _SCHEMAS:
        client_jars(version)
        _empty_database(version)
