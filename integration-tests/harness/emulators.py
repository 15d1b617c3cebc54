"""Emulators of Azure Blob Storage and Google Cloud Storage, on loopback."""

from __future__ import annotations

import base64
import hmac
import json
import os
import socket
import subprocess
import time
import uuid
from email.utils import formatdate
from pathlib import Path
from typing import Self
from urllib.request import Request, urlopen

from harness.java import CACHE
from harness.ports import free_port
from harness.server import HOST, START_TIMEOUT_SECONDS

AZURITE_VERSION = "3.35.0"
FAKE_GCS_VERSION = "v1.56.1"


class _Emulator:
    def __init__(self, command: list[object], port: int, scratch: Path, **env: str) -> None:
        self.endpoint = f"http://{HOST}:{port}"
        log = scratch / "emulator.log"
        with log.open("w") as output:
            self._process = subprocess.Popen(
                list(map(str, command)), stdout=output, stderr=output, env={**os.environ, **env}
            )
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex((HOST, port)) == 0:
                    return
            time.sleep(0.1)
        self.__exit__()
        raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()


class Azurite(_Emulator):
    ACCOUNT = "account"
    KEY = b"a key that only the emulator knows"

    def __init__(self, scratch: Path) -> None:
        home = CACHE / f"azurite-{AZURITE_VERSION}"
        program = home / "node_modules/.bin/azurite-blob"
        if not program.exists():
            install = ["npm", "install", "--ignore-scripts", "--prefix", str(home)]
            subprocess.run([*install, f"azurite@{AZURITE_VERSION}"], check=True)
        port, self._key = free_port(), base64.b64encode(self.KEY).decode()
        flags = ["--inMemoryPersistence", "--disableTelemetry", "--silent", "--skipApiVersionCheck"]
        command: list[object] = [program, "--blobHost", HOST, "--blobPort", port, *flags]
        super().__init__(command, port, scratch, AZURITE_ACCOUNTS=f"{self.ACCOUNT}:{self._key}")

    def new_catalog(self) -> dict[str, str]:
        """The options of a warehouse in a new container."""
        container, host = uuid.uuid4().hex, f"{self.ACCOUNT}.dfs.core.windows.net"
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        path = f"/{self.ACCOUNT}/{container}"
        lines = ["PUT", *[""] * 11, *(f"{name}:{value}" for name, value in headers.items())]
        signed = "\n".join([*lines, f"/{self.ACCOUNT}{path}", "restype:container"])
        signature = base64.b64encode(hmac.digest(self.KEY, signed.encode(), "sha256")).decode()
        headers["Authorization"] = f"SharedKey {self.ACCOUNT}:{signature}"
        url = f"{self.endpoint}{path}?restype=container"
        urlopen(Request(url, headers=headers, method="PUT")).close()
        return {
            "warehouse": f"abfss://{container}@{host}/warehouse",
            "fs.azure.endpoint": f"{self.endpoint}/{self.ACCOUNT}",
            f"fs.azure.account.key.{host}": self._key,
        }


class FakeGcs(_Emulator):
    def __init__(self, scratch: Path) -> None:
        home = CACHE / f"fake-gcs-server-{FAKE_GCS_VERSION}"
        program = home / "fake-gcs-server"
        if not program.exists():
            install = ["go", "install", f"github.com/fsouza/fake-gcs-server@{FAKE_GCS_VERSION}"]
            subprocess.run(install, check=True, env={**os.environ, "GOBIN": str(home)})
        port = free_port()
        flags = ["-scheme", "http", "-backend", "memory", "-public-host", f"{HOST}:{port}"]
        super().__init__([program, "-host", HOST, "-port", port, *flags], port, scratch)

    def new_catalog(self) -> dict[str, str]:
        """The options of a warehouse in a new bucket."""
        bucket = uuid.uuid4().hex
        body, headers = json.dumps({"name": bucket}).encode(), {"Content-Type": "application/json"}
        urlopen(Request(f"{self.endpoint}/storage/v1/b", body, headers)).close()
        return {
            "warehouse": f"gs://{bucket}/warehouse",
            "fs.gs.storage.root.url": self.endpoint,
            "fs.gs.auth.type": "UNAUTHENTICATED",
        }
