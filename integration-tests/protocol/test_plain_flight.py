"""Tables as flights, and the standard gRPC services."""

import json

import pyarrow as pa
import pytest
from pyarrow.flight import FlightDescriptor

from harness.flight import SERVICE, RawClient, grpcurl


@pytest.fixture
def odd_table(db):
    db.run("CREATE DATABASE shop", "CREATE TABLE shop.`order` AS SELECT 1 AS id, 'a' AS name")


def test_each_table_is_listed_with_a_ticket_that_any_server_redeems(
    raw, start_server, odd_table, numbers
):
    flights = list(raw.client.list_flights())
    assert [b".".join(info.descriptor.path) for info in flights] == [
        b"paimon.default.numbers",
        b"paimon.shop.order",
    ]
    other = RawClient(start_server())
    assert [client.fetch(info).num_rows for info in flights for client in (raw, other)] == [
        10_000,
        10_000,
        1,
        1,
    ]
    assert [info.schema.names for info in raw.client.list_flights(b"ord%")] == [["id", "name"]]


@pytest.mark.parametrize("path", [["order"], ["shop", "order"], ["paimon", "shop", "order"]])
def test_a_path_reads_and_appends(server, odd_table, path):
    raw = RawClient(server, [("database", "shop")])
    descriptor = FlightDescriptor.for_path(*path)
    assert raw.client.get_schema(descriptor, raw.options).schema.names == ["id", "name"]
    assert raw.put(descriptor, pa.table({"name": ["b"], "id": [2]})) == 1
    table = raw.fetch(raw.client.get_flight_info(descriptor, raw.options))
    assert table.sort_by("id").to_pydict() == {"id": [1, 2], "name": ["a", "b"]}


def test_a_path_is_a_name_and_never_sql_or_a_file_path(raw, odd_table):
    for name in ("missing", "shop.`order`", "../shop.db/order", "(SELECT 1)"):
        descriptor = FlightDescriptor.for_path(name)
        with pytest.raises((KeyError, pa.ArrowInvalid)):
            raw.client.get_flight_info(descriptor)
        with pytest.raises((KeyError, pa.ArrowInvalid)):
            raw.put(descriptor, pa.table({"id": [1]}))
    with pytest.raises(pa.ArrowInvalid, match="A path is"):
        raw.client.get_flight_info(FlightDescriptor.for_path("a", "b", "c", "d"))


def test_actions_are_listed(raw):
    names = {action.type for action in raw.client.list_actions()}
    assert {"CreatePreparedStatement", "CancelFlightInfo", "CloseSession"} <= names
    assert {"BeginTransaction", "EndTransaction", "BeginSavepoint", "EndSavepoint"} <= names


@pytest.mark.parametrize("service", ["", SERVICE])
def test_health(server, service):
    reply = grpcurl(server, "grpc.health.v1.Health/Check", data={"service": service})
    assert json.loads(reply) == {"status": "SERVING"}


def test_reflection(server):
    assert {SERVICE, "grpc.health.v1.Health"} <= set(grpcurl(server, "list").split())
    assert len(grpcurl(server, "list", SERVICE).split()) == 10
