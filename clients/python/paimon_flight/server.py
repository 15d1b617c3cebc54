"""A server that only this process can use, and that ends with it."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import weakref
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

# A notebook may sit idle for any time.
SESSION_TIMEOUT = "3650d"
STOP_TIMEOUT_SECONDS = 30


class PrivateServer:
    """Other users of the machine can reach a loopback port, so it asks for `token`."""

    def __init__(self, warehouse: str, conf: Mapping[str, str]) -> None:
        binary, folder = _binary(), tempfile.TemporaryDirectory(prefix="paimon-flight-")
        users, config, log = (Path(folder.name, name) for name in ("users", "config", "log"))
        # Variables that configure another server on this machine must not reach this one.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PAIMON_FLIGHT_")}

        def user(*words: str) -> str:
            command = [binary, "user", *words, "--users-file", str(users)]
            return subprocess.check_output(command, env=environment, text=True).strip()

        user("add", "python", "--no-password", "--admin", "*")
        self.token = user("token", "python")
        # In a file, because settings may hold secrets and a command line is public.
        lines = (f"{_quoted(key)} = {_quoted(value)}\n" for key, value in conf.items())
        config.write_text("[conf]\n" + "".join(lines), encoding="utf-8")

        command = [binary, "serve", f"--warehouse={warehouse}", "--listen=127.0.0.1:0"]
        command += [f"--config={config}", f"--users-file={users}", "--stop-with-stdin"]
        with log.open("wb") as errors:
            process = subprocess.Popen(
                [*command, f"--session-timeout={SESSION_TIMEOUT}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
                # Interrupting a cell signals the whole process group.
                start_new_session=True,
            )
        self.stop = weakref.finalize(self, _stop, process, folder, os.getpid())
        assert process.stdout
        lines_out = iter(process.stdout.readline, b"")
        shell = next((line for line in lines_out if b" --server " in line), None)
        if shell is None:
            cause = log.read_text(encoding="utf-8").strip()
            self.stop()
            raise RuntimeError(f"paimon-flight did not start. {cause}")
        self.uri = "grpc://" + shell.partition(b" --server ")[2].split()[0].decode()


def _quoted(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False)


def _binary() -> str:
    [path] = (
        file for file in metadata.files("paimon-flight") or [] if file.name == "paimon-flight"
    )
    return str(path.locate())


def _stop(
    process: subprocess.Popen[bytes], folder: tempfile.TemporaryDirectory[str], owner: int
) -> None:
    if os.getpid() != owner:
        return
    # Forked children hold standard input open too, so closing it is not enough.
    process.terminate()
    try:
        process.communicate(timeout=STOP_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    folder.cleanup()
