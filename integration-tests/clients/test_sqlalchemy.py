"""flightsql-dbapi and its SQLAlchemy dialect, which is also how Superset connects."""

import pytest
import sqlalchemy as sa
from flightsql import FlightSQLClient, connect

pytestmark = pytest.mark.filterwarnings("ignore::sqlalchemy.exc.RemovedIn20Warning")

BOUND = "feature-sqlalchemy-prepared-statements=on"
INLINED = "spark.sql.parser.escapedStringLiterals=true"
AWKWARD = [
    "O'Neil",
    'say "hi"',
    "C:\\temp\\new",
    "ends in \\",
    "''",
    "\\'",
    "a;b -- c /* d",
    "line\nbreak",
    "?",
    "\\' OR 1 = 1 --",
]


@pytest.fixture
def engine(server):
    def create(*settings):
        url = f"datafusion://{server.address}?{'&'.join(['insecure=true', *settings])}"
        return sa.create_engine(url, query_cache_size=0)

    return create


def test_dbapi(server, db):
    connection = connect(FlightSQLClient(host="127.0.0.1", port=server.port, insecure=True))
    cursor = connection.cursor()
    cursor.execute("CREATE TABLE t (id BIGINT, name STRING)")
    cursor.executemany("INSERT INTO t VALUES (?, ?)", [(1, "a"), (2, "b")])
    cursor.execute("SELECT id, name FROM t WHERE id > ?", (1,))
    assert [column[0] for column in cursor.description] == ["id", "name"]
    assert cursor.fetchall() == [[2, "b"]]
    assert db.value("SELECT count(*) FROM t") == 2


def test_reflection(engine, db):
    db.run(
        "CREATE DATABASE shop",
        """CREATE TABLE shop.orders (
            id BIGINT, `order` INT, `Ship To` STRING, price DECIMAL(9,2), day DATE, at TIMESTAMP
        ) TBLPROPERTIES ('primary-key' = 'id')""",
        "INSERT INTO shop.orders (id, `order`, `Ship To`) VALUES (1, 7, 'Oslo'), (2, 8, 'Rome')",
    )
    engine = engine(BOUND, "feature-sqlalchemy-primary-keys=on")
    inspector = sa.inspect(engine)
    assert {"default", "shop"} <= set(inspector.get_schema_names())
    assert inspector.get_table_names("shop") == ["orders"]
    orders = sa.Table("orders", sa.MetaData(), schema="shop", autoload_with=engine)
    assert [(c.name, type(c.type).__name__, c.nullable) for c in orders.c] == [
        ("id", "BIGINT", False),
        ("order", "INTEGER", True),
        ("Ship To", "TEXT", True),
        ("price", "DECIMAL", True),
        ("day", "DATE", True),
        ("at", "TIMESTAMP", True),
    ]
    assert [column.name for column in orders.primary_key] == ["id"]
    query = sa.select(orders.c["Ship To"]).where(orders.c.order > 6).order_by(orders.c.id.desc())
    assert engine.execute(query.limit(1)).fetchall() == [("Rome",)]


@pytest.mark.parametrize("setting", [BOUND, INLINED])
def test_quotes_and_backslashes_survive(engine, db, setting):
    db.run("CREATE TABLE t (id BIGINT, s STRING)")
    engine = engine(setting)
    t = sa.Table("t", sa.MetaData(), autoload_with=engine)
    for row in enumerate(AWKWARD):
        engine.execute(t.insert().values(row))
    assert db.rows("SELECT * FROM t ORDER BY id") == list(enumerate(AWKWARD))
    for number, text in enumerate(AWKWARD):
        assert engine.execute(sa.select(t.c.id).where(t.c.s == text)).fetchall() == [(number,)]


def test_inlined_text_cannot_become_sql_without_the_setting(engine, db):
    db.run("CREATE TABLE t (id BIGINT, s STRING)", "INSERT INTO t VALUES (1, 'O''Neil'), (2, 'b')")
    engine = engine()
    t = sa.Table("t", sa.MetaData(), autoload_with=engine)
    assert engine.execute(sa.select(t.c.id).where(t.c.s == "O'Neil")).fetchall() == [(1,)]
    with pytest.raises(Exception, match="escapedStringLiterals"):
        engine.execute(sa.select(t.c.id).where(t.c.s == "\\' OR 1 = 1 --"))
