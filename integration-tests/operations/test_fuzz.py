"""Seeded mutations of tickets, handles and uploads, sent as raw gRPC. FUZZ_ROUNDS runs more."""

import os
import random
from decimal import Decimal

import grpc
import pyarrow as pa
import pytest
from pyarrow import flight

from harness.flight import SERVICE, RawClient, command, length_delimited, pack

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
SERVER_FAULTS = {
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
}
DATA = pa.record_batch(
    {
        "n": [1, None, 3],
        "s": pa.array(["a", "bc", "a"]).dictionary_encode(),
        "v": pa.array(["short", "longer than twelve bytes", None], pa.string_view()),
        "l": [[1.5], [], None],
        "r": [{"d": Decimal("1.25"), "b": True}, None, {"d": None, "b": False}],
        "m": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int32())),
    }
)


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(data) + 1)
        edit = rng.choice(
            [bytes([rng.randrange(256)]), b"\0", b"\xff" * 4, b"\xff\xff\xff\x7f", b""]
        )
        data[at : at + (len(edit) or rng.choice([1, 8, 1000]))] = edit
    return bytes(data)


@pytest.fixture
def send(server):
    """Gives the status of a call, which must not blame the server."""
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:

        def send(method, *messages):
            call = channel.stream_stream(f"/{SERVICE}/{method}")
            try:
                list(call(iter(messages), timeout=30))
            except grpc.RpcError as error:
                assert error.code() not in SERVER_FAULTS, f"{error.details()}: {messages}"
                return error.code()
            return grpc.StatusCode.OK

        yield send


def test_tickets_and_handles(server, send):
    raw, rng = RawClient(server), random.Random(1)
    raw.query("CREATE TABLE t AS SELECT 1 AS n")
    handle = raw.prepare("SELECT * FROM t").prepared_statement_handle
    infos = [
        raw.plan("SELECT 1"),
        raw.info("CommandGetTables"),
        raw.client.get_flight_info(flight.FlightDescriptor.for_path("t")),
    ]
    codes = set()
    for _ in range(ROUNDS):
        ticket = mutated(rng, rng.choice(infos).endpoints[0].ticket.ticket)
        codes.add(send("DoGet", length_delimited(1, ticket)))
        query = command(
            "CommandPreparedStatementQuery", prepared_statement_handle=mutated(rng, handle)
        )
        codes.add(
            send(rng.choice(["GetFlightInfo", "PollFlightInfo", "GetSchema"]), query.serialize())
        )
        cancel = length_delimited(1, mutated(rng, infos[0].serialize()))
        close = mutated(
            rng,
            pack(
                "ActionClosePreparedStatementRequest", prepared_statement_handle=b"\x09" + bytes(8)
            ),
        )
        name, body = rng.choice([(b"CancelFlightInfo", cancel), (b"ClosePreparedStatement", close)])
        codes.add(send("DoAction", length_delimited(1, name) + length_delimited(2, body)))
    assert {grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND} <= codes
    assert raw.value("SELECT n FROM t") == 1


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
def test_uploads(db, send, codec):
    db.ingest("t", pa.table(DATA), "create")
    sink, rng = pa.BufferOutputStream(), random.Random(2)
    with pa.ipc.new_stream(
        sink, DATA.schema, options=pa.ipc.IpcWriteOptions(compression=codec)
    ) as writer:
        writer.write_batch(DATA)
    parts = [
        [message.metadata.to_pybytes(), (message.body or pa.py_buffer(b"")).to_pybytes()]
        for message in pa.ipc.MessageReader.open_stream(sink.getvalue())
    ]
    descriptor = length_delimited(1, flight.FlightDescriptor.for_path("t").serialize())

    def upload(parts):
        # The body is field 1000, whose tag takes two bytes.
        messages = [
            length_delimited(2, header) + b"\xc2\x3e" + length_delimited(1, body)[1:]
            for header, body in parts
        ]
        return send("DoPut", descriptor, *messages)

    assert upload(parts) == grpc.StatusCode.OK
    accepted = 2
    for _ in range(ROUNDS):
        changed = [list(part) for part in parts]
        part, side = rng.choice([(0, 0), (1, 0), (1, 1), (2, 0), (2, 0), (2, 1)])
        changed[part][side] = mutated(rng, changed[part][side])
        accepted += upload(changed) == grpc.StatusCode.OK
    assert 2 < accepted < ROUNDS
    assert 6 < db.query("SELECT * FROM t").num_rows <= 3 * accepted
