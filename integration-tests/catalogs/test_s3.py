"""S3: its settings, and a store that misbehaves."""

import itertools
import time

import numpy as np
import pyarrow as pa
import pytest
from werkzeug import Response

from harness import refused
from harness.hdfs import write_site
from harness.ports import free_port
from harness.s3 import ACCESS_KEY, SECRET_KEY
from harness.server import HOST


def failure(status, code, message=""):
    return Response(f"<Error><Code>{code}</Code><Message>{message}</Message></Error>", status)


def is_commit(request):
    return request.method == "PUT" and "/snapshot/snapshot-" in request.path


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("source", ["spark.hadoop", "core-site", "environment", "profile"])
def test_where_credentials_come_from(source, s3, bucket, connect_to, tmp_path, monkeypatch):
    hadoop = {
        "fs.s3a.endpoint": s3.endpoint,
        "fs.s3a.access.key": ACCESS_KEY,
        "fs.s3a.secret.key": SECRET_KEY,
    }
    options, flags = {"warehouse": f"s3a://{bucket}"}, []
    if source == "spark.hadoop":
        flags = [f"--conf=spark.hadoop.{key}={value}" for key, value in hadoop.items()]
    elif source == "core-site":
        write_site(tmp_path / "conf/core-site.xml", hadoop)
        options["hadoop-conf-dir"] = tmp_path / "conf"
    elif source == "environment":
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    else:
        (tmp_path / "keys").write_text(
            f"[default]\naws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}\n"
        )
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    # The variable also keeps a server that missed its settings away from the real S3.
    monkeypatch.setenv(
        "AWS_ENDPOINT_URL",
        s3.endpoint if source in ("environment", "profile") else f"http://{HOST}:{free_port()}",
    )

    def check(request, serve):
        return (
            serve()
            if ACCESS_KEY in request.headers.get("Authorization", "")
            else failure(403, "AccessDenied")
        )

    with s3.meddling(bucket, check):
        connect_to(options, *flags).run("CREATE TABLE t (n INT)")
    assert s3.keys(bucket, "default.db/t/") == ["default.db/t/schema/schema-0"]


def test_a_store_that_ignores_conditions_is_only_read(s3, bucket, s3_catalog, connect_to):
    connect_to(s3_catalog).run("CREATE TABLE t AS SELECT 1 AS n")
    before = s3.keys(bucket)

    def ignore(request, serve):
        request.environ.pop("HTTP_IF_NONE_MATCH", None)
        return serve()

    with s3.meddling(bucket, ignore):
        db = connect_to(s3_catalog)
        for statement in (
            "INSERT INTO t VALUES (2)",
            "CREATE TABLE u (n INT)",
            "ALTER TABLE t ADD COLUMN m INT",
            "DROP TABLE t",
        ):
            with refused("ignores conditional writes", "lock.enabled"):
                db.run(statement)
        assert db.rows("SELECT * FROM t") == [(1,)]
    eventually(lambda: s3.keys(bucket) == before)


def test_a_lock_that_only_java_can_take_stops_writes(s3_catalog, connect_to):
    connect_to(s3_catalog).run("CREATE TABLE t AS SELECT 1 AS n")
    db = connect_to({**s3_catalog, "lock.type": "jdbc"})
    with refused("lock.type", "jdbc"):
        db.run("INSERT INTO t VALUES (2)")
    assert db.rows("SELECT * FROM t") == [(1,)]


def test_every_answer_may_be_lost_once(s3, bucket, s3_catalog, connect_to):
    db, seen = connect_to(s3_catalog), set()
    db.run("CREATE TABLE t (n INT)")

    def lose_first(request, serve):
        response, name = serve(), (request.method, request.full_path)
        if name in seen:
            return response
        seen.add(name)
        return failure(503, "SlowDown")

    with s3.meddling(bucket, lose_first):
        db.run(
            "INSERT INTO t VALUES (1)",
            "ALTER TABLE t ADD COLUMN m INT",
            "CALL sys.create_tag('t', 'v1')",
        )
        assert db.rows("SELECT * FROM t") == [(1, None)]
    assert db.value("SELECT count(*) FROM `t$snapshots`") == 1


def test_a_commit_that_arrives_after_its_error_is_whole(s3, bucket, s3_catalog, connect_to):
    db, late = connect_to(s3_catalog), {}
    db.run("CREATE TABLE t (n INT)")

    def hold_back(request, serve):
        if not is_commit(request):
            return serve()
        late.update(Key=request.path.split("/", 2)[2], Body=request.get_data())
        return failure(504, "GatewayTimeout")

    with s3.meddling(bucket, hold_back), refused("may or may not", code="IO"):
        db.run("INSERT INTO t VALUES (1)")
    s3.client.put_object(Bucket=bucket, **late)
    assert connect_to(s3_catalog).rows("SELECT * FROM t") == [(1,)]


def test_failures_are_named_and_keep_secrets(s3, bucket, s3_catalog, connect_to, monkeypatch):
    monkeypatch.setenv("RUST_LOG", "debug")
    db = connect_to({**s3_catalog, "fs.timeout": "1 s"})
    db.run("CREATE TABLE t AS SELECT 1 AS n")

    def echo(request, serve):
        return failure(403, "SignatureDoesNotMatch", f"signed with {SECRET_KEY}")

    with s3.meddling(bucket, echo), refused("cannot", f"s3://{bucket}", code="UNAUTHORIZED"):
        db.run("SELECT * FROM t")
    with s3.meddling(bucket, echo), refused("signed with (hidden)"):
        db.run("SHOW DATABASES")
    with s3.watching(bucket, delay=5), refused(f"s3://{bucket}", "time", code="IO"):
        db.run("SELECT * FROM t")
    shown = [
        db.rows(sql) for sql in ("SET", "SELECT * FROM sys.catalog_options", "DESCRIBE EXTENDED t")
    ]
    assert SECRET_KEY not in f"{shown}{db.server.log()}"

    for change, words, code in [
        ({"s3.endpoint": f"http://{HOST}:{free_port()}"}, "refused", "IO"),
        ({"warehouse": "s3://absent/w"}, "NoSuchBucket", None),
        ({"s3.secret-key": ""}, "s3.secret-key", None),
        ({"warehouse": "ftp://files/w"}, "ftp://", None),
    ]:
        with refused(words, code=code):
            connect_to({**s3_catalog, **change}).run("SHOW TABLES")


def test_large_files_go_in_parts_and_failed_ones_leave_nothing(s3, bucket, s3_catalog, connect_to):
    db, parts = connect_to(s3_catalog), itertools.count()
    rows = pa.table({"b": [np.random.default_rng(n).bytes(1 << 20) for n in range(10)]})
    db.run("CREATE TABLE t (b BINARY) TBLPROPERTIES ('file.compression' = 'none')")
    before = s3.keys(bucket)

    def fail_second(request, serve):
        return (
            failure(400, "QuotaExceeded")
            if "partNumber" in request.args and next(parts)
            else serve()
        )

    with s3.meddling(bucket, fail_second), refused("QuotaExceeded", code="IO"):
        db.ingest("t", rows)
    eventually(
        lambda: (
            s3.keys(bucket) == before
            and "Uploads" not in s3.client.list_multipart_uploads(Bucket=bucket)
        )
    )
    db.ingest("t", rows)
    assert sorted(db.query("SELECT * FROM t")["b"].to_pylist()) == sorted(rows["b"].to_pylist())


def test_files_that_are_no_longer_needed_go(s3, bucket, s3_catalog, connect_to):
    db, table = connect_to(s3_catalog), "warehouse/default.db/t"
    db.run(
        "CREATE TABLE t AS SELECT 1 AS n",
        "CREATE OR REPLACE TABLE t AS SELECT 2 AS n",
        "INSERT OVERWRITE t VALUES (3)",
    )
    db.run("CALL sys.expire_snapshots('t', retain_max => 1, retain_min => 1)")
    eventually(lambda: len(s3.keys(bucket, f"{table}/bucket-0/")) == 1)
    db.run("DROP TABLE t")
    assert s3.keys(bucket) == ["warehouse/default.db/"]

    s3.client.put_object(Bucket=bucket, Key=f"{table}/notes.txt", Body=b"mine")
    with refused("holds files"):
        db.run("CREATE TABLE t (n INT)")
    assert s3.keys(bucket, table) == [f"{table}/notes.txt"]


def test_a_cut_or_missing_file_is_named(s3, bucket, s3_catalog, connect_to):
    db = connect_to(s3_catalog)
    db.run("CREATE TABLE t AS SELECT 1 AS n")
    [key] = s3.keys(bucket, "warehouse/default.db/t/bucket-0/")
    s3.client.put_object(Bucket=bucket, Key=key, Body=b"PAR1")
    with refused(key, "shorter", code="IO"):
        db.run("SELECT * FROM t")
    s3.client.delete_object(Bucket=bucket, Key=key)
    with refused(key, "missing", code="IO"):
        db.run("SELECT * FROM t")
