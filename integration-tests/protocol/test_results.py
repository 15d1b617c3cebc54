"""What a result looks like on the wire."""

import base64
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyarrow import flight

from harness import refused
from harness.flight import SERVICE, RawClient, command, grpcurl, read_schema


def column_metadata(field):
    return {
        k.decode().removeprefix("ARROW:FLIGHT:SQL:"): v.decode() for k, v in field.metadata.items()
    }


def test_info_echoes_the_descriptor_and_has_one_endpoint_without_a_location(raw):
    info = raw.plan("SELECT 1")
    assert info.descriptor == command("CommandStatementQuery", query="SELECT 1")
    assert [endpoint.locations for endpoint in info.endpoints] == [[]]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*), max(n), sum(n), array_agg(n) FROM numbers",
        "SELECT a.n, b.n AS m FROM numbers a LEFT JOIN numbers b ON a.n = b.n + 5",
        "SELECT n % 2 AS k, count(*) FROM numbers GROUP BY n % 2",
        "SELECT 1 AS x UNION ALL SELECT NULL",
        "SELECT array(1, NULL), map('a', NULL), named_struct('a', array('x'))",
        "SELECT n FROM numbers WHERE n < 0",
        "SHOW TABLES",
    ],
)
def test_every_call_gives_the_same_schema(raw, db, numbers, sql):
    schema = raw.query(sql).schema
    assert raw.client.get_schema(command("CommandStatementQuery", query=sql)).schema == schema
    assert read_schema(raw.prepare(sql).dataset_schema) == schema
    assert db.query(sql).schema == schema


def test_only_types_that_every_driver_reads_are_sent(db):
    db.run(
        "CREATE TABLE t (s STRING, p STRING, d DECIMAL(4, 1), wall TIMESTAMP_NTZ, at TIMESTAMP)"
        " PARTITIONED BY (p)",
        "INSERT INTO t VALUES ('a', 'b', 1.5, '2024-01-01 10:00:00', '2024-01-01 10:00:00')",
        "SET spark.sql.session.timeZone = Asia/Shanghai",
    )
    result = db.query(
        "SELECT *, d::STRING AS text, substring(s, 1) AS part,"
        " row_number() OVER (ORDER BY s) AS r FROM t"
    )
    assert [str(data_type) for data_type in result.schema.types] == [
        *["string", "string", "decimal128(4, 1)", "timestamp[us]", "timestamp[us, tz=UTC]"],
        *["string", "string", "int32"],
    ]


def test_null_elements_arrive_and_a_null_map_key_is_refused(db):
    assert db.value("SELECT array(1, NULL)") == [1, None]
    with refused("key", code="INVALID_ARGUMENT"):
        db.query("SELECT map(CAST(NULL AS INT), 1)")


def test_columns_keep_their_sql_names(db, numbers):
    result = db.query("SELECT n AS `My Name`, numbers.n, n + 1 AS Next FROM numbers LIMIT 1")
    assert result.column_names == ["My Name", "n", "Next"]


def test_columns_carry_their_sql_type_but_no_remarks(raw, db):
    db.run("CREATE TABLE t (price DECIMAL(9, 2) COMMENT 'in euros', name STRING)")
    price, name = raw.query("SELECT * FROM t").schema
    assert column_metadata(price) == {"TYPE_NAME": "DECIMAL", "PRECISION": "9", "SCALE": "2"}
    assert column_metadata(name) == {"TYPE_NAME": "VARCHAR"}


@pytest.mark.parametrize("column", ["s", "array(s)", "named_struct('s', s)"])
def test_uneven_wide_rows_are_split_below_the_default_message_limit(server, db, column):
    values = ["x"] * 3000 + [str(digit) * 1_500_000 for digit in range(6)] + ["y"] * 3000
    db.ingest("wide", pa.table({"id": range(len(values)), "s": values}), "create")
    limit = {"adbc.flight.sql.client_option.with_max_msg_size": str(4 << 20)}
    with server.connect(**limit) as limited:
        received = [value for (value,) in limited.rows(f"SELECT {column} FROM wide ORDER BY id")]
    wrap = {"s": lambda s: s, "array(s)": lambda s: [s]}.get(column, lambda s: {"s": s})
    assert received == [wrap(value) for value in values]


def test_a_row_above_the_message_limit_is_sent_alone(db):
    assert len(db.value("SELECT repeat('ab', 3000000)")) == 6_000_000


def test_a_large_result_arrives_intact(db):
    generator = random.Random(7)
    ids = range(300_000)
    data = pa.table(
        {
            "id": ids,
            "text": [None if i % 11 == 0 else "x" * generator.randrange(40) for i in ids],
            "flag": [i % 3 == 0 for i in ids],
        }
    )
    db.ingest("t", data.to_reader(max_chunksize=50_000), "create")
    assert db.query("SELECT * FROM t").sort_by("id").equals(data)


@pytest.mark.parametrize("codec", ["lz4", "ZSTD"])
def test_results_are_compressed_only_on_request(server, raw, numbers, codec):
    sql = "SELECT n, repeat('paimon', 10) AS s FROM numbers ORDER BY n"
    header = ("paimon-flight-compression", codec)

    def body_bytes(headers):
        ticket = {"ticket": raw.plan(sql).endpoints[0].ticket.ticket}
        output = grpcurl(server, f"{SERVICE}/DoGet", data=ticket, headers=headers)
        replies = json.loads("[" + output.replace("}\n{", "},{") + "]")
        return sum(len(base64.b64decode(reply.get("dataBody", ""))) for reply in replies)

    assert body_bytes([]) > 600_000 > 4 * body_bytes([header])
    with server.connect(**{f"adbc.flight.sql.rpc.call_header.{header[0]}": codec}) as compressed:
        assert compressed.query(sql).equals(raw.query(sql))


def test_an_unknown_compression_is_refused(server):
    with pytest.raises(pa.ArrowInvalid, match="lz4, zstd or none"):
        RawClient(server, [("paimon-flight-compression", "gzip")]).query("SELECT 1")


def test_a_syntax_error_blames_the_request(db):
    with refused("SELEC", code="INVALID_ARGUMENT"):
        db.query("SELEC 1")


def test_a_long_error_is_shortened_and_keeps_its_cause(raw):
    with pytest.raises(pa.ArrowInvalid, match="does not exist") as caught:
        raw.query(f"SELECT `{'ü' * 20_000}`")
    assert len(str(caught.value).encode()) < 3000


def test_an_error_after_the_first_rows_is_not_a_short_result(raw, numbers):
    sql = "SELECT 1 / (a.n + b.n - 9999 - 49) FROM numbers a, numbers b WHERE b.n < 50"
    with pytest.raises(pa.ArrowInvalid, match="(?i)division by zero"):
        raw.query(sql)


def test_running_out_of_memory_is_an_error(start_server, numbers):
    client = RawClient(start_server("--memory-limit", "4mb"))
    sql = "SELECT size(collect_list(a.n + b.n)) FROM numbers a, numbers b"
    with pytest.raises((pa.ArrowException, flight.FlightError), match="(?i)memory|allocat"):
        client.query(sql)
    assert client.value("SELECT 1") == 1


def test_a_ticket_is_used_once_and_only_at_its_own_server(raw, start_server):
    info = raw.plan("SELECT 1")
    with pytest.raises(KeyError, match="another server"):
        RawClient(start_server()).fetch(info)
    assert raw.fetch(info).num_rows == 1
    with pytest.raises(KeyError, match="already fetched"):
        raw.fetch(info)


@pytest.mark.parametrize("content", [b"", b"SELECT 1", b"\xff" * 40])
def test_malformed_tickets_and_commands_are_refused(raw, content):
    with pytest.raises(pa.ArrowInvalid, match="ticket"):
        raw.client.do_get(flight.Ticket(content)).read_all()
    with pytest.raises(pa.ArrowInvalid, match="Flight SQL command"):
        raw.client.get_flight_info(flight.FlightDescriptor.for_command(content))


def test_many_clients_at_once_each_get_their_own_answers(server, numbers):
    def ask(client):
        with server.connect() as db:
            sql = "SELECT count(*) FROM numbers WHERE n < ?"
            return [db.value(sql, [client * 10 + turn]) for turn in range(3)]

    with ThreadPoolExecutor(64) as pool:
        answers = list(pool.map(ask, range(64)))
    assert answers == [[client * 10 + turn for turn in range(3)] for client in range(64)]
