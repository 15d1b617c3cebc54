"""A real HDFS of one NameNode and one DataNode, on loopback."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from harness import java
from harness.ports import free_port
from harness.server import HOST, ROOT

SOURCES = ROOT / "integration-tests" / "java" / "hdfs"


def hadoop_jars() -> list[Path]:
    parts = ("api", "runtime", "minicluster")
    hadoop = [java.jar(f"org.apache.hadoop:hadoop-client-{part}:3.4.2") for part in parts]
    logging = [java.jar(f"org.slf4j:slf4j-{part}:1.7.36") for part in ("api", "simple")]
    return [*hadoop, *logging, java.jar("commons-logging:commons-logging:1.2")]


def write_site(path: Path, settings: Mapping[str, object]) -> None:
    """Writes a Hadoop configuration file, such as `core-site.xml`."""
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path)


class Hdfs:
    """`uri` is `hdfs://127.0.0.1:PORT`, and `conf_dir` serves as a client's `HADOOP_CONF_DIR`."""

    def __init__(
        self,
        scratch: Path,
        settings: Mapping[str, object] | None = None,
        jvm_flags: Sequence[str] = (),
    ) -> None:
        self.address = f"{HOST}:{free_port()}"
        self.uri = f"hdfs://{self.address}"
        self.conf_dir = scratch / "conf"
        listeners = ("namenode.http-", "datanode.", "datanode.ipc.", "datanode.http.")
        site = {
            "fs.defaultFS": self.uri,
            "hadoop.tmp.dir": scratch / "data",
            "dfs.replication": 1,
            # Otherwise a client often sleeps half a second before it may close a file.
            "dfs.namenode.file.close.num-committed-allowed": 1,
            "dfs.datanode.hostname": HOST,
            "dfs.namenode.edits.noeditlogchannelflush": "true",
            **{f"dfs.{listener}address": f"{HOST}:0" for listener in listeners},
            **(settings or {}),
        }
        for name in ("core-site.xml", "hdfs-site.xml"):
            write_site(self.conf_dir / name, site)
        classpath = f"{self.conf_dir}{os.pathsep}{java.classpath(SOURCES, hadoop_jars())}"
        flags = [*java.QUICK_START, "-Xmx512m", f"-Djava.io.tmpdir={scratch}", *jvm_flags]
        log = scratch / "hdfs.log"
        with log.open("w") as errors:
            self._process = subprocess.Popen(
                ["java", *flags, "-cp", classpath, "Cluster"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        assert self._process.stdout
        if "ready\n" not in self._process.stdout:
            self.close()
            raise RuntimeError(f"HDFS did not start:\n{log.read_text()[-4000:]}")

    def __enter__(self) -> Hdfs:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
