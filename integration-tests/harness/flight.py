"""Flight SQL call by call, for what the drivers hide: tickets, handles, headers and messages."""

from __future__ import annotations

import base64
import json
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
from flightsql import flightsql_pb2 as messages
from google.protobuf import any_pb2
from pyarrow import flight

from harness.server import Server

SERVICE = "arrow.flight.protocol.FlightService"
Headers = Sequence[tuple[str, str]]


def pack(name: str, **fields: Any) -> bytes:
    """The Flight SQL message of that name, wrapped in `Any`."""
    wrapper = any_pb2.Any()
    wrapper.Pack(getattr(messages, name)(**fields))
    return bytes(wrapper.SerializeToString())


def command(name: str, **fields: Any) -> flight.FlightDescriptor:
    return flight.FlightDescriptor.for_command(pack(name, **fields))


def read_schema(serialized: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(serialized))


class RawClient:
    """Sends exactly `headers` with each call, and so has no session unless it is given one."""

    def __init__(self, server: Server, headers: Headers = ()) -> None:
        self.headers = list(headers)
        self.response_headers: dict[str, list[str]] = {}
        self.client = flight.connect(server.uri, middleware=[_Recording(self.response_headers)])

    @property
    def options(self) -> flight.FlightCallOptions:
        return flight.FlightCallOptions(headers=[(k.encode(), v.encode()) for k, v in self.headers])

    def log_in(self) -> RawClient:
        name, value = self.client.authenticate_basic_token("user", "password")
        self.headers.append((name.decode(), value.decode()))
        return self

    def info(self, name: str, **fields: Any) -> flight.FlightInfo:
        return self.client.get_flight_info(command(name, **fields), self.options)

    def plan(self, sql: str) -> flight.FlightInfo:
        return self.info("CommandStatementQuery", query=sql)

    def open(self, info: flight.FlightInfo) -> flight.FlightStreamReader:
        [endpoint] = info.endpoints
        return self.client.do_get(endpoint.ticket, self.options)

    def fetch(self, info: flight.FlightInfo) -> pa.Table:
        """Reads the result, which must have the advertised schema."""
        table = self.open(info).read_all()
        assert table.schema.equals(info.schema, check_metadata=True)
        return table

    def query(self, sql: str) -> pa.Table:
        return self.fetch(self.plan(sql))

    def value(self, sql: str) -> Any:
        [value] = self.query(sql).column(0).to_pylist()
        return value

    def metadata(self, name: str, **fields: Any) -> pa.Table:
        return self.fetch(self.info(name, **fields))

    def act(self, name: str, body: bytes = b"") -> list[bytes]:
        results = self.client.do_action(flight.Action(name, body), self.options)
        return [result.body.to_pybytes() for result in results]

    def prepare(self, sql: str) -> Any:
        request = pack("ActionCreatePreparedStatementRequest", query=sql)
        [body] = self.act("CreatePreparedStatement", request)
        result = messages.ActionCreatePreparedStatementResult()
        assert any_pb2.Any.FromString(body).Unpack(result)
        return result

    def plan_prepared(self, prepared: Any) -> flight.FlightInfo:
        handle = prepared.prepared_statement_handle
        return self.info("CommandPreparedStatementQuery", prepared_statement_handle=handle)

    def put(self, descriptor: flight.FlightDescriptor, data: pa.Table) -> int:
        writer, reader = self.client.do_put(descriptor, data.schema, self.options)
        with writer:
            writer.write_table(data)
            writer.done_writing()
            result = reader.read()
        return int(messages.DoPutUpdateResult.FromString(result.to_pybytes()).record_count)

    def cancel(self, info: flight.FlightInfo) -> str:
        [result] = self.act("CancelFlightInfo", length_delimited(1, info.serialize()))
        return {b"\x08\x01": "cancelled", b"\x08\x03": "not cancellable"}[result]


class _Recorder(flight.ClientMiddleware):  # type: ignore[misc]
    def __init__(self, latest: dict[str, list[str]]) -> None:
        self.latest = latest

    def received_headers(self, headers: dict[str, list[str]]) -> None:
        self.latest.update(headers)


class _Recording(flight.ClientMiddlewareFactory):  # type: ignore[misc]
    def __init__(self, latest: dict[str, list[str]]) -> None:
        self.latest = latest

    def start_call(self, _: object) -> _Recorder:
        self.latest.clear()
        return _Recorder(self.latest)


def length_delimited(number: int, content: bytes) -> bytes:
    """A protobuf field, for the few messages that no Python package defines."""
    # Field 2 of `Any` is bytes, so only its tag needs replacing.
    encoded = any_pb2.Any(value=content).SerializeToString()
    return bytes([number << 3 | 2]) + bytes(encoded[1:] or b"\0")


def grpcurl(server: Server, *words: str, data: object = None, headers: Headers = ()) -> str:
    """Runs grpcurl, which knows the service only by reflection. A failure raises its message."""
    flags = [] if data is None else ["-d", json.dumps(data, default=_base64)]
    flags += [word for name, value in headers for word in ("-H", f"{name}: {value}")]
    arguments = ["grpcurl", "-plaintext", *flags, server.address, *words]
    done = subprocess.run(arguments, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


def _base64(value: bytes) -> str:
    return base64.b64encode(value).decode()


def eventually(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
