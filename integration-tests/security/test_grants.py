"""Grants on every route to a table."""

import pyarrow as pa
import pytest
from pyarrow import flight

from harness import refused
from harness.flight import RawClient

ROW = pa.table({"id": pa.array([9], pa.int32()), "v": ["z"]})
READS = [
    "SELECT * FROM {t}",
    "SELECT (SELECT max(id) FROM {t})",
    "WITH x AS (SELECT * FROM {t}) SELECT * FROM x",
    "SELECT * FROM {t} VERSION AS OF 1",
    "SELECT * FROM {t}$snapshots",
    "SELECT * FROM {t}$audit_log",
    "SELECT * FROM {t}$branch_b",
    "SELECT * FROM paimon_incremental_query('{t}', 0, 1)",
    "SELECT * FROM paimon_changes('{t}')",
    "EXPLAIN SELECT * FROM {t}",
    "DESCRIBE {t}",
    "DESCRIBE QUERY SELECT * FROM {t}",
    "SHOW CREATE TABLE {t}",
    "SHOW TAGS {t}",
    "SHOW TBLPROPERTIES {t}",
    "CREATE OR REPLACE TEMPORARY VIEW v AS SELECT * FROM {t}",
]
WRITES = [
    "INSERT INTO {t} VALUES (2, 'b')",
    "INSERT INTO {t}$branch_b VALUES (2, 'b')",
    "INSERT OVERWRITE {t} VALUES (2, 'b')",
    "UPDATE {t} SET v = 'c'",
    "MERGE INTO {t} t USING (SELECT 2 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE",
    "DELETE FROM {t}",
    "TRUNCATE TABLE {t}",
]
ADMINISTRATION = [
    "ALTER TABLE {t} SET TBLPROPERTIES ('snapshot.num-retained.min' = '5')",
    "ALTER TABLE {t} CREATE TAG x",
    "CALL sys.compact('{t}')",
    "CALL sys.create_tag('{t}', 'y')",
    "CALL sys.expire_snapshots('{t}', retain_max => 10)",
    "CALL sys.remove_orphan_files('{t}')",
    "CALL sys.rollback('{t}', '1')",
    "CREATE OR REPLACE TABLE {t} AS SELECT 1 AS id",
    "DROP TABLE {t}",
]


@pytest.fixture(autouse=True)
def tables(db):
    db.run("CREATE DATABASE sales", "CREATE DATABASE hr")
    for name in ["sales.orders", "sales.margins", "hr.salaries"]:
        db.run(
            f"CREATE TABLE {name} (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '1')",
            f"INSERT INTO {name} VALUES (1, 'a')",
            f"CALL sys.create_branch('{name}', 'b')",
        )


def denied(client, statements, table, privilege="grant"):
    for sql in statements:
        with refused(privilege, code="UNAUTHORIZED"):
            client.run(sql.format(t=table))


def allowed(client, statements, table):
    client.run(*(sql.format(t=table) for sql in statements))


def files(warehouse):
    return sorted(warehouse.rglob("*"))


def test_each_privilege_includes_the_lower_and_no_more(user, warehouse):
    reader, writer, admin = (
        user(name, f"--{name}", "PAIMON.Sales.orders") for name in ["read", "write", "admin"]
    )
    before = files(warehouse)
    denied(reader, WRITES + ADMINISTRATION, "sales.orders")
    denied(writer, ADMINISTRATION, "sales.orders", "no admin grant")
    for table in ["sales.margins", "hr.salaries", "hr.absent"]:
        denied(admin, READS + WRITES + ADMINISTRATION, table)
    assert files(warehouse) == before
    allowed(reader, READS, "sales.orders")
    allowed(writer, READS + WRITES, "sales.orders")
    allowed(admin, ADMINISTRATION, "sales.orders")


def test_a_write_cannot_read_what_its_user_cannot(user, warehouse):
    ann = user("ann", "--admin", "paimon.default", "--read", "paimon.sales")
    ann.run("CREATE TABLE mine LIKE sales.orders", "INSERT INTO mine SELECT * FROM sales.orders")
    statements = [
        "INSERT INTO mine SELECT * FROM {t}",
        "CREATE TABLE copy AS SELECT * FROM {t}",
        "CREATE TABLE copy LIKE {t}",
        "DELETE FROM mine WHERE id IN (SELECT id FROM {t})",
        "MERGE INTO mine USING {t} s ON mine.id = s.id WHEN MATCHED THEN DELETE",
        "ALTER TABLE {t} RENAME TO default.taken",
        "ALTER TABLE mine RENAME TO sales.planted",
        "CALL sys.remove_orphan_files('sales.*')",
        "CREATE TABLE sales.new (id INT)",
        "CREATE DATABASE new",
        "DROP DATABASE sales CASCADE",
        "ALTER DATABASE sales SET DBPROPERTIES ('a' = 'b')",
    ]
    denied(ann, statements, "hr.salaries")
    folder = warehouse / "hr.db/salaries"
    for sql in [
        f"SELECT * FROM paimon.`{folder}`",
        "SELECT * FROM paimon.`hr.db/salaries`",
        "SELECT * FROM sales.`../hr.db/salaries`",
        f"CREATE TABLE alias LOCATION '{folder}'",
        f"CREATE TABLE alias (id INT) TBLPROPERTIES ('path' = '{folder}')",
    ]:
        with refused():
            ann.run(sql)
    assert ann.rows("SHOW TABLES") == [("default", "mine", False)]


def test_listings_show_only_what_is_granted(server, users, user):
    ann = user("ann", "--read", "paimon.sales.orders", "--read", "paimon.sales.margin")
    assert ann.rows("SHOW DATABASES") == [("sales",)]
    assert [row[1] for row in ann.rows("SHOW TABLES IN sales")] == ["orders"]
    for source in [
        "information_schema.tables",
        "information_schema.columns",
        "sys.all_table_options",
        "sys.table_health",
    ]:
        assert ann.rows(f"SELECT DISTINCT table_name FROM {source}") == [("orders",)]
    denied(ann, ["SHOW TABLES IN hr", "USE hr", "DESCRIBE DATABASE hr"], "")
    with pytest.raises(Exception, match="does not exist") as error:
        ann.run("SELECT * FROM sales.margin")
    assert "margins" not in str(error.value)

    raw = RawClient(server, [("authorization", f"Bearer {users.do('token', 'ann')}")])
    assert raw.metadata("CommandGetDbSchemas")["db_schema_name"].to_pylist() == ["sales"]
    assert raw.metadata("CommandGetTables", include_schema=True)["table_name"].to_pylist() == [
        "orders"
    ]
    assert raw.metadata("CommandGetPrimaryKeys", db_schema="hr", table="salaries").num_rows == 0
    assert [info.descriptor.path[2] for info in raw.client.list_flights(options=raw.options)] == [
        b"orders"
    ]
    assert user("nobody").rows("SHOW CATALOGS") == []


def test_ingest_and_plain_flight_are_checked(server, users, user, db):
    ann = user("ann", "--read", "paimon.sales.orders", "--write", "paimon.default")
    ann.ingest("mine", ROW, "create")
    ann.ingest("mine", ROW)
    with refused("admin", code="UNAUTHORIZED"):
        ann.ingest("mine", ROW, "replace")
    raw, root = (
        RawClient(server, [("authorization", f"Bearer {users.do('token', name)}")])
        for name in ["ann", "root"]
    )
    orders, salaries = (
        flight.FlightDescriptor.for_path(*path)
        for path in [("sales", "orders"), ("hr", "salaries")]
    )
    for call in [
        lambda: raw.put(orders, ROW),
        lambda: raw.client.get_schema(salaries, raw.options),
        lambda: raw.fetch(root.client.get_flight_info(salaries, root.options)),
    ]:
        with pytest.raises((flight.FlightUnauthorizedError, OSError), match="unauthorized.*grant"):
            call()
    assert raw.open(raw.client.get_flight_info(orders, raw.options)).read_all().num_rows == 1


def test_a_withdrawn_grant_reaches_open_sessions_views_and_prepared_statements(users, user):
    ann = user("ann", "--read", "paimon.hr")
    ann.run("CREATE TEMPORARY VIEW v AS SELECT * FROM hr.salaries")
    with ann.connection.cursor() as cursor:
        cursor.execute("SELECT * FROM hr.salaries")
        users.path.write_text(users.path.read_text().replace("paimon.hr", "paimon.sales"))
        with refused("no read grant"):
            cursor.execute("SELECT * FROM hr.salaries")
    denied(ann, ["SELECT * FROM v"], "")
    assert ann.value("SELECT count(*) FROM sales.orders") == 1


@pytest.mark.parametrize(
    ("withdrawn", "consumer", "reason"),
    [
        (("paimon.hr", "paimon.sales"), "", "no read grant"),
        (("write =", "read ="), ", consumer => 'c'", "no write grant"),
        (("users.ann", "users.bob"), "", "was withdrawn"),
    ],
)
def test_a_follower_ends_with_its_grant_or_login(server, users, db, withdrawn, consumer, reason):
    token = users.token("ann", "--write", "paimon.hr")
    raw = RawClient(server, [("authorization", f"Bearer {token}")])
    feed = f"SELECT id FROM paimon_changes('hr.salaries', follow => true{consumer})"
    ids = (row for chunk in raw.open(raw.plan(feed)) for row in chunk.data["id"].to_pylist())
    assert next(ids) == 1
    users.token("other")
    db.run("INSERT INTO hr.salaries VALUES (2, 'b')")
    assert next(ids) == 2
    users.path.write_text(users.path.read_text().replace(*withdrawn))
    db.run("INSERT INTO hr.salaries VALUES (3, 'c')")
    with pytest.raises((flight.FlightError, OSError), match=reason):
        next(ids)


def test_a_read_only_server_changes_nothing(start_server, warehouse):
    server, before = start_server("--read-only"), files(warehouse)
    with server.connect() as db:
        allowed(db, READS, "sales.orders")
        more = ["CREATE TABLE new (id INT)", "CREATE DATABASE new", "DROP DATABASE hr CASCADE"]
        denied(db, WRITES + ADMINISTRATION + more, "sales.orders", "read-only")
        with refused("read-only"):
            db.ingest("new", ROW, "create")
    assert RawClient(server).metadata("CommandGetSqlInfo", info=[3])["value"].to_pylist() == [True]
    assert files(warehouse) == before


def test_users_see_and_kill_only_their_own_queries(server, users, user, db):
    raw = RawClient(server, [("authorization", f"Bearer {users.token('ann')}")])
    info = raw.plan("SELECT 'private'")
    bob = user("bob", "--admin", "paimon")
    mentions = "SELECT query_id FROM sys.queries WHERE user_name = 'ann'"
    query = db.value(mentions)
    assert bob.rows(mentions) == []
    assert bob.rows("SELECT DISTINCT user_name FROM sys.sessions") == [("bob",)]
    with refused("no query", code="NOT_FOUND"):
        bob.run(f"KILL QUERY '{query}'")
    db.run(f"KILL QUERY '{query}'")
    with pytest.raises(flight.FlightCancelledError, match="killed by `root`"):
        list(raw.open(info))
