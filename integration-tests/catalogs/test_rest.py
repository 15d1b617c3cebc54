"""Paimon's REST catalog, with Java's server. A proxy in between watches and disturbs the calls."""

import re
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import JavaPaimon, refused
from harness.rest import TOKEN, Call, RestProxy
from harness.server import catalog_flags

KEYED = "CREATE TABLE t (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '2')"


@pytest.fixture
def proxy(rest):
    proxy = RestProxy(rest)
    yield proxy
    proxy.close()


@pytest.fixture
def database(rest):
    name = f"d{uuid.uuid4().hex[:10]}"
    assert rest.send(Call("POST", "/v1/paimon/databases", {"name": name, "options": {}}))[0] == 200
    return name


@pytest.fixture
def start(start_server, proxy, database):
    def start(**options):
        options = proxy.options | {"defaultDatabase": database} | options
        return start_server(*catalog_flags("r", options), "--conf", "spark.sql.defaultCatalog=r")

    return start


@pytest.fixture
def server(start):
    return start()


def commits(proxy):
    return [call for call in proxy.calls if call.path.endswith("/commit")]


def test_java_and_we_take_turns(db, java, rest, proxy, database):
    java, table = JavaPaimon(java.jvm, rest.folder, rest.options), f"{database}.t"
    java.create(
        table, "id INT NOT NULL, p STRING NOT NULL, v INT", ["id", "p"], ["p"], {"bucket": 1}
    )
    java.write(table, [(1, "a/b", 1), (2, "c", 2)])
    db.run("INSERT INTO t VALUES (3, 'a/b', 3), (4, 'a/b', 4)")
    [statistics] = commits(proxy)[0].body["statistics"]
    assert (statistics["spec"], statistics["recordCount"]) == ({"p": "a/b"}, 2)
    db.run("UPDATE t SET v = 0 WHERE id = 1", "ALTER TABLE t DROP PARTITION (p = 'c')")
    java.compact(table)
    java.alter(table, ("add", "w", "STRING"))
    expected = [(1, "a/b", 0, None), (3, "a/b", 3, None), (4, "a/b", 4, None)]
    assert sorted(db.rows("SELECT * FROM t")) == sorted(java.read(table)) == expected
    db.run("CREATE TABLE ours AS SELECT id, array(v) AS vs FROM t WHERE id = 3")
    assert java.read(f"{database}.ours") == [(3, [3])]


def test_racing_commits_all_count(start, java_release, rest, database):
    servers = [start(), start()]
    java = JavaPaimon(java_release("1.2.0").jvm, rest.folder, rest.options)
    with servers[0].connect() as db:
        db.run("CREATE TABLE t (n INT)", "CREATE TABLE counter AS SELECT 0 AS n")

        def ours(writer):
            with servers[writer % 2].connect() as db:
                for n in range(4):
                    db.run(
                        f"INSERT INTO t VALUES ({writer * 4 + n})", "UPDATE counter SET n = n + 1"
                    )

        with ThreadPoolExecutor(4) as pool:
            done = pool.map(ours, range(4))
            for n in range(16, 20):
                java.write(f"{database}.t", [(n,)])
            list(done)
        rows = [(n,) for n in range(20)]
        assert sorted(db.rows("SELECT * FROM t")) == sorted(java.read(f"{database}.t")) == rows
        assert db.value("SELECT n FROM counter") == 16


@pytest.mark.parametrize("fault", ["answer lost", "request lost", "error after", "sent twice"])
def test_a_commit_in_doubt_counts_once(db, rest, proxy, fault):
    db.run("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")

    def disturb(call):
        if not call.path.endswith("/commit"):
            return rest.send(call)
        proxy.handle = rest.send
        if fault != "request lost":
            rest.send(call)
        if fault == "sent twice":
            return rest.send(call)
        return (500, {"message": "oops"}) if fault == "error after" else None

    proxy.handle = disturb
    db.run("INSERT INTO t VALUES (2)")
    assert proxy.handle == rest.send
    assert sorted(db.rows("SELECT * FROM t")) == [(1,), (2,)]


def test_a_commit_that_stays_in_doubt_says_so_and_keeps_its_files(db, rest, proxy):
    db.run("CREATE TABLE t (n INT)")
    proxy.handle = lambda call: None if call.path.endswith("/commit") else rest.send(call)
    with refused("may or may not", code="IO"):
        db.run("INSERT INTO t VALUES (1)")
    assert db.rows("SELECT * FROM t") == []
    assert rest.send(commits(proxy)[0]) == (200, {"success": True})
    assert db.rows("SELECT * FROM t") == [(1,)]


def test_the_server_says_which_snapshot_is_the_latest(db, rest, proxy, database):
    db.run("CREATE TABLE t AS SELECT 1 AS n")
    first = rest.send(Call("GET", f"/v1/paimon/databases/{database}/tables/t/snapshot"))
    db.run("INSERT INTO t VALUES (2)")
    proxy.handle = lambda call: first if call.path.endswith("/snapshot") else rest.send(call)
    assert db.rows("SELECT * FROM t") == [(1,)]


def test_history_changes_through_the_server(db, proxy):
    db.run(KEYED, "INSERT INTO t VALUES (1, 'a')", "CALL sys.create_tag('t', 'one')")
    db.run("INSERT INTO t VALUES (2, 'b')", "INSERT INTO t VALUES (3, 'c')")
    proxy.calls.clear()
    db.run("CALL sys.rollback('t', '2')")
    assert db.value("SELECT count(*) FROM t") == 2
    db.run("CALL sys.rollback('t', 'one')", "CALL sys.create_branch('t', 'dev', 'one')")
    db.run("INSERT INTO `t$branch_dev` VALUES (4, 'd')")
    assert db.rows("SELECT branch_name FROM `t$branches`") == [("dev",)]
    assert db.rows("SELECT id FROM t") == [(1,)]
    db.run("CALL sys.fast_forward('t', 'dev')", "CALL sys.delete_branch('t', 'dev')")
    assert db.rows("SELECT id FROM t ORDER BY id") == [(1,), (4,)]
    assert [call.path.split("/tables/")[1] for call in proxy.calls if call.method != "GET"] == [
        "t/rollback",
        "t/rollback",
        "t/branches",
        "t%24branch_dev/commit",
        "t/branches/dev/forward",
        "t/branches/dev",
    ]


def test_alter_gives_the_schema_that_a_filesystem_catalog_gives(db, database):
    changes = [
        "ADD COLUMNS (a INT COMMENT 'new' AFTER ID, b DATE FIRST, S.z INT)",
        "RENAME COLUMN V TO w",
        "RENAME COLUMN s.X TO y",
        "ALTER COLUMN A TYPE BIGINT",
        "ALTER COLUMN XS.Element TYPE BIGINT",
        "ALTER COLUMN W DROP NOT NULL",
        "ALTER COLUMN w COMMENT 'said'",
        "ALTER COLUMN a SET DEFAULT 7",
        "ALTER COLUMN B AFTER W",
        "DROP COLUMNS IF EXISTS (Gone, never)",
        "SET TBLPROPERTIES ('k' = 'v', 'comment' = 'about')",
        "UNSET TBLPROPERTIES ('old')",
    ]
    made = []
    for table in [f"r.{database}.t", "paimon.default.t"]:
        columns = "id INT, v STRING NOT NULL, s STRUCT<x: INT>, xs ARRAY<INT>, gone INT"
        db.run(f"CREATE TABLE {table} ({columns}) TBLPROPERTIES ('old' = '1')")
        db.run(f"INSERT INTO {table} VALUES (1, 'a', named_struct('x', 2), array(3), 4)")
        db.run(*(f"ALTER TABLE {table} {change}" for change in changes))
        statement = db.value(f"SHOW CREATE TABLE {table}").split("(", 1)[1]
        made.append((statement, db.rows(f"SELECT * FROM {table}")))
    assert made[0] == made[1]


def test_names_ignore_case_and_stay_text(db, database):
    db.run("CREATE TABLE `A b+c%20?#é` AS SELECT 1 AS n")
    assert db.rows(f"SELECT * FROM {database.upper()}.`a B+C%20?#É`") == [(1,)]
    assert [row[1] for row in db.rows("SHOW TABLES")] == ["A b+c%20?#é"]
    with refused("already exists", code="ALREADY_EXISTS"):
        db.run("CREATE TABLE `a b+c%20?#é` (n INT)")
    for name in ["..", "x/../y"]:
        with refused("does not exist", code="NOT_FOUND"):
            db.run(f"DROP TABLE `{name}`")
    assert db.rows(f"SHOW DATABASES LIKE '{database}'") == [(database,)]


def test_create_as_replaces_and_leaves_nothing_when_it_fails(db):
    db.run(
        "CREATE TABLE t AS SELECT 1 AS n", "CREATE OR REPLACE TABLE t AS SELECT n + 1 AS m FROM t"
    )
    for target in ["TABLE u", "OR REPLACE TABLE t"]:
        with refused("zero"):
            db.run(f"CREATE {target} AS SELECT 1 DIV (m - 2) AS q FROM t")
    assert [row[1] for row in db.rows("SHOW TABLES")] == ["t"]
    assert db.rows("SELECT m FROM t") == [(2,)]


def test_a_failed_create_as_spares_a_table_that_took_its_name(db, server, rest, proxy):
    def replace_first(call):
        if call.path.endswith("/commit"):
            proxy.handle = rest.send
            with server.connect() as other:
                other.run("DROP TABLE t", "CREATE TABLE t (theirs INT)")
        return rest.send(call)

    proxy.handle = replace_first
    with refused("does not exist", code="NOT_FOUND"):
        db.run("CREATE TABLE t AS SELECT 1 AS ours")
    assert db.rows("SHOW COLUMNS IN t") == [("theirs",)]


def test_listings_follow_pages(db, rest, proxy):
    db.run(*(f"CREATE TABLE t{n} (n INT)" for n in range(5)))
    proxy.handle = lambda call: rest.send(
        Call(call.method, re.sub(r"maxResults=\d+", "maxResults=2", call.path))
    )
    assert [row[1] for row in db.rows("SHOW TABLES")] == [f"t{n}" for n in range(5)]
    assert sum("pageToken" in call.path for call in proxy.calls) == 2
    proxy.handle = lambda call: (200, {"databases": ["a"], "nextPageToken": "again"})
    with refused("pages never end", code="IO"):
        db.run("SHOW DATABASES")


def test_the_servers_configuration_applies(start, rest, proxy):
    config = {
        "defaults": {"prefix": "paimon", "header.A": "theirs", "table-default.k": "v"},
        "overrides": {"header.B": "theirs", "fs.oss.accessKeySecret": "hunter2"},
    }
    proxy.handle = lambda call: (200, config) if "/config" in call.path else rest.send(call)
    with start(**{"header.A": "ours", "header.B": "ours"}).connect() as db:
        db.run("CREATE TABLE t (n INT)")
        assert (proxy.calls[-1].headers["a"], proxy.calls[-1].headers["b"]) == ("ours", "theirs")
        assert db.rows("SHOW TBLPROPERTIES t ('k')") == [("k", "v")]
        assert (
            dict(db.rows("SELECT * FROM sys.catalog_options"))["fs.oss.accessKeySecret"] == "******"
        )


def test_refusals_keep_their_meaning_and_hide_the_token(start, rest, proxy):
    with start(token="wrong").connect() as db, refused("'token'", code="UNAUTHORIZED"):
        db.run("SHOW TABLES")
    server = start()
    with server.connect() as db:
        proxy.handle = lambda call: (503, None)
        with refused("`r`", "503", code="IO"):
            db.run("SHOW TABLES")
        proxy.handle = rest.send
        db.run("CREATE TABLE t (n INT)")
        denial = (403, {"message": f"{TOKEN} may not write"})
        proxy.handle = lambda call: denial if call.method == "POST" else rest.send(call)
        with refused("****** may not write", code="UNAUTHORIZED"):
            db.run("INSERT INTO t VALUES (1)")
    assert TOKEN not in server.log()


@pytest.mark.parametrize("option", [("query-auth.enabled", "true"), ("type", "format-table")])
def test_what_the_server_asks_for_and_we_lack_is_refused(db, rest, proxy, option):
    db.run("CREATE TABLE t AS SELECT 1 AS n")

    def add_option(call):
        status, body = rest.send(call)
        if call.path.endswith("/tables/t"):
            body["schema"]["options"].update([option])
        return status, body

    proxy.handle = add_option
    for name in ["t", "`t$files`", "`t$branch_main`"]:
        with refused(option[0], code="NOT_IMPLEMENTED"):
            db.run(f"SELECT * FROM {name}")


def test_data_tokens_reach_the_store_and_are_renewed(start, rest, proxy, s3, database):
    bucket, issued, used = s3.new_bucket(), [], set()
    lifetime = {"millis": 1000}

    def on_s3(call):
        if call.path.endswith("/token"):
            issued.append(f"key{len(issued)}")
            token = s3.options | {"s3.access-key": issued[-1]}
            return 200, {
                "token": token,
                "expiresAtMillis": int(time.time() * 1000) + lifetime["millis"],
            }
        status, body = rest.send(call)
        if call.path.endswith("/tables/t"):
            body["path"] = f"s3://{bucket}/t"
        return status, body

    def note_key(request, serve):
        used.add(re.search(r"Credential=(\w+)", request.headers["Authorization"])[1])
        return serve()

    proxy.handle = on_s3
    options = {"data-token.enabled": "true", "s3.endpoint": s3.endpoint}
    with start(**options).connect() as db:
        db.run("CREATE TABLE t (n INT)")
        schema = (rest.folder / f"{database}.db/t/schema/schema-0").read_bytes()
        s3.client.put_object(Bucket=bucket, Key="t/schema/schema-0", Body=schema)
        s3.meddlers[bucket] = note_key
        db.run("INSERT INTO t VALUES (1)")
        lifetime["millis"] = 7_200_000
        time.sleep(1)
        assert db.rows("SELECT * FROM t") == [(1,)]
        count = len(issued)
        used.clear()
        db.run("INSERT INTO t VALUES (2)")
        assert count == len(issued) > 1 and used == {issued[-1]}
    assert sum("/bucket-0/" in key for key in s3.keys(bucket)) == 2


def test_the_names_of_ctes_cost_no_request(db, proxy):
    db.run("CREATE TABLE t AS SELECT 1 AS n", "CREATE TABLE u AS SELECT 10 AS n")
    proxy.calls.clear()
    ctes = "a AS (SELECT n FROM u), t AS (SELECT n + 1 AS n FROM t), u AS (SELECT * FROM T)"
    assert db.rows(f"WITH {ctes} SELECT a.n, (SELECT max(n) FROM u) FROM a") == [(10, 2)]
    assert all(re.search(r"/tables/[tu](/snapshot)?$", call.path) for call in proxy.calls)


def test_purging_deletes_branches_through_the_server(db, proxy):
    db.run(KEYED, "INSERT INTO t VALUES (1, 'a')", "CALL sys.create_branch('t', 'dev')")
    db.run("CALL sys.purge_files('t')")
    assert db.rows("SELECT * FROM t") == db.rows("SELECT * FROM `t$branches`") == []
    assert [call.path[-13:] for call in proxy.calls if call.method == "DELETE"] == ["/branches/dev"]


def test_listings_include_a_catalog_again_once_it_is_back(db, rest, proxy, database):
    def databases():
        objects = db.connection.adbc_get_objects(depth="db_schemas").read_all().to_pylist()
        return {s["db_schema_name"] for c in objects for s in c["catalog_db_schemas"] or []}

    proxy.handle = lambda call: (500, None)
    assert databases() == {"default"}
    proxy.handle = rest.send
    deadline = time.monotonic() + 60
    while database not in databases():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_writes_and_upkeep_of_every_kind_go_through_the_server(db, java_release, rest, database):
    java = JavaPaimon(java_release("1.2.0").jvm, rest.folder, rest.options)
    db.run(KEYED, "INSERT INTO t VALUES (1, 'a'), (2, 'b')", "TRUNCATE TABLE t")
    db.run("INSERT OVERWRITE t VALUES (3, 'c'), (4, 'd')", "DELETE FROM t WHERE id = 4")
    db.run(
        "ANALYZE TABLE t COMPUTE STATISTICS",
        "CALL sys.compact('t')",
        "CALL sys.compact_manifest('t')",
        "CALL sys.expire_snapshots('t', retain_max => 1, retain_min => 1)",
        "CALL sys.remove_orphan_files('t')",
    )
    java.write(f"{database}.t", [(5, "e")])
    expected = [(3, "c"), (5, "e")]
    assert sorted(db.rows("SELECT * FROM t")) == sorted(java.read(f"{database}.t")) == expected
