"""CALL sys.compact and sys.rescale."""

import time

import pytest

from harness import refused

KEYED = "'primary-key' = 'id', 'bucket' = '1', 'write-only' = 'true'"


def create(db, options=KEYED, columns="id BIGINT, v STRING"):
    db.run(f"CREATE TABLE t ({columns}) TBLPROPERTIES ({options})")


def paths(db):
    return {path for (path,) in db.rows("SELECT file_path FROM `t$files`")}


@pytest.fixture
def partitioned(db):
    db.run(
        "CREATE TABLE t (id INT, day DATE, shop STRING) PARTITIONED BY (day, shop) TBLPROPERTIES"
        " ('primary-key' = 'day,shop,id', 'bucket' = '1', 'write-only' = 'true')",
        "INSERT INTO t VALUES (1, '2024-01-01', 'a'), (2, '2024-01-01', 'b;c=d,e'),"
        " (3, '2024-01-02', 'a')",
    )


@pytest.mark.parametrize(
    ("arguments", "compacted"),
    [
        ("partitions => 'day=2024-01-01'", [1, 2]),
        ('partitions => \'DAY = "2024-01-01", shop=a; day=date"2024-01-02";\'', [1, 3]),
        ("partitions => 'shop=\"b;c=d,e\"'", [2]),
        ("partitions => 'shop=none'", []),
        ("where => 'dayofmonth(day) > 1 OR shop LIKE \"b%\"'", [2, 3]),
        ("partition_idle_time => '1 h'", []),
        ("partition_idle_time => '0 s', partitions => ''", [1, 2, 3]),
        ("compact_strategy => 'MINOR'", []),
    ],
)
@pytest.mark.usefixtures("partitioned")
def test_choosing_partitions(db, paimon, arguments, compacted):
    db.run(f"CALL sys.compact(table => 't', {arguments})")
    assert sorted(row[0] for row in paimon.read("t$ro")) == compacted


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        ("where => 'id = 1'", "partition columns"),
        ("where => 'shop = \"a\") OR (true'", "not an expression"),
        ("where => 'shop IN (SELECT shop FROM t)'", "partition columns"),
        ("where => 'true', partitions => 'shop=a'", "not both"),
        ("partitions => 'id=1'", "not a partition column"),
        ("partitions => 'shop'", "column=value"),
        ("partitions => 'day=soon'", "soon"),
        ("compact_strategy => 'major'", "major"),
        ("options => 'merge-engine=first-row'", "merge-engine"),
        ("options => 'target-file-size=big'", "big"),
        ("options => 'num-levels=1'", "num-levels"),
        ("order_by => 'id'", "order_strategy"),
        ("order_strategy => 'order', order_by => 'id'", "primary key"),
    ],
)
@pytest.mark.usefixtures("partitioned")
def test_bad_arguments_change_nothing(db, arguments, word):
    with refused(word, code="INVALID_ARGUMENT"):
        db.run(f"CALL sys.compact(table => 't', {arguments})")
    assert db.value("SELECT count(*) FROM `t$snapshots`") == 1


def test_large_files_change_level_without_a_rewrite(db, paimon):
    create(db, f"{KEYED}, 'target-file-size' = '20 kb'")
    db.run("INSERT INTO t SELECT id, md5(CAST(id AS STRING)) FROM range(10000)")
    before = paths(db)
    db.run("INSERT INTO t VALUES (5000, 'new')", "CALL sys.compact('t')")
    assert 1 <= len(before - paths(db)) <= 2 < len(before)
    assert db.rows("SELECT DISTINCT level FROM `t$files`") == [(5,)]
    db.run("CALL sys.compact('t')")
    assert db.value("SELECT count(*) FROM `t$snapshots`") == 3
    paimon.write("t", [(1, "java")])
    paimon.compact("t")
    assert sorted(paimon.read("t")) == db.rows("SELECT * FROM t ORDER BY id")
    assert paimon.lookup("t", id=5000) == [(5000, "new")]


def test_each_level_has_its_format(db, paimon):
    create(db, f"{KEYED}, 'num-levels' = '3', 'file.format.per.level' = '0:avro,2:orc'")
    db.run(
        "INSERT INTO t VALUES (1, 'a')", "CALL sys.compact('t')", "INSERT INTO t VALUES (2, 'b')"
    )
    assert db.rows("SELECT level, file_format FROM `t$files` ORDER BY 1") == [
        (0, "avro"),
        (2, "orc"),
    ]
    assert sorted(paimon.read("t")) == [(1, "a"), (2, "b")]


def test_rows_expire_by_their_own_time(db):
    expiry = "'record-level.expire-time' = '1 d', 'record-level.time-field' = 'at'"
    create(db, f"{KEYED}, {expiry}", "id INT, at BIGINT")
    now = int(time.time())
    rows = f"(1, {now}), (2, {now - 90000}), (3, {now}000), (4, {now - 90000}000), (5, NULL)"
    db.run(f"INSERT INTO t VALUES {rows}", "CALL sys.compact('t')")
    assert db.rows("SELECT id FROM t ORDER BY id") == [(1,), (3,), (5,)]


def test_more_runs_than_fit_in_memory_are_merged_in_steps(db, paimon):
    sums = "'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum'"
    create(db, f"{KEYED}, {sums}, 'target-file-size' = '1 b'", "id BIGINT, n INT")
    for _ in range(3):
        db.run("INSERT INTO t SELECT id, 1 FROM range(700)")
    db.run("CALL sys.compact('t', options => 'target-file-size=1mb')")
    assert db.value("SELECT count(*) FROM `t$snapshots` WHERE commit_kind = 'COMPACT'") == 2
    assert sorted(paimon.read("t")) == [(key, 3) for key in range(700)]


@pytest.mark.parametrize(
    ("strategy", "most_files"), [("order", (3, 99)), ("zorder", (12, 12)), ("hilbert", (12, 12))]
)
def test_a_sort_order_lets_queries_skip_files(db, paimon, strategy, most_files):
    create(db, "'write-only' = 'true'", "x BIGINT, y STRING")
    db.run(
        "INSERT INTO t SELECT id * 7919 % 200,"
        " lpad(CAST(id % 199 AS STRING), 3, '0') FROM range(39800)"
    )
    before = db.rows("SELECT * FROM t ORDER BY x, y")
    order = f"order_strategy => '{strategy}', order_by => 'x, Y'"
    db.run(f"CALL sys.compact('t', {order}, options => 'target-file-size=5kb')")
    assert sorted(paimon.read("t")) == before
    files = paimon.records("t$files")
    assert len(files) > 20
    for column, value, most in zip("xy", (77, 120), most_files, strict=True):

        def bound(file, side, column=column):
            return int(file[side].split(f"{column}=")[1].split(",")[0].strip("}"))

        hits = [bound(f, "min_value_stats") <= value <= bound(f, "max_value_stats") for f in files]
        assert sum(hits) <= most


def test_a_sort_keeps_to_its_partitions(db, paimon):
    db.run(
        "CREATE TABLE t (n INT, p STRING) PARTITIONED BY (p)",
        "INSERT INTO t VALUES (2, 'a'), (1, 'a'), (2, NULL), (1, NULL), (2, 'b'), (1, 'b')",
        "CALL sys.compact('t', partitions => 'p=a;p=null',"
        " order_strategy => 'order', order_by => 'n')",
    )
    rows = paimon.read("t")
    orders = {part: [n for n, p in rows if p == part] for part in ("a", None, "b")}
    assert orders == {"a": [1, 2], None: [1, 2], "b": [2, 1]}


@pytest.mark.parametrize(
    "extra", ["'force-lookup' = 'false'", "'deletion-vectors.enabled' = 'true'"]
)
def test_rescaling_puts_keys_where_java_expects_them(db, java, extra):
    create(db, f"{KEYED}, {extra}")
    db.run(
        "INSERT INTO t SELECT id, 'old' FROM range(40)", "CALL sys.rescale('t', bucket_num => 3)"
    )
    db.run("INSERT INTO t VALUES (7, 'new')", "CALL sys.compact('t')")
    assert db.rows("SELECT DISTINCT bucket FROM `t$files` ORDER BY 1") == [(0,), (1,), (2,)]
    for key in range(40):
        assert java.lookup("t", id=key) == [(key, "new" if key == 7 else "old")]


@pytest.mark.usefixtures("partitioned")
def test_rescaling_one_partition_at_a_time(db):
    with refused("first set 'bucket'"):
        db.run("CALL sys.rescale('t', 2, 'day=2024-01-02')")
    db.run("ALTER TABLE t SET TBLPROPERTIES ('bucket' = '2')")
    db.run("CALL sys.rescale('t', partition => 'day=2024-01-02')")
    db.run("INSERT INTO t VALUES (4, '2024-01-02', 'a')")
    with refused("sys.rescale"):
        db.run("INSERT INTO t VALUES (5, '2024-01-01', 'a')")
    assert db.value("SELECT count(*) FROM t") == 4


def test_postponed_rows_get_real_buckets(db, paimon):
    options = {"bucket": -2, "postpone.default-bucket-num": 2}
    paimon.create("t", "id INT, v STRING", primary_key=["id"], options=options)
    paimon.write("t", [(key, "a") for key in range(20)] + [(1, "b")])
    paimon.write("t", [(2, "c"), (3, "")], ["+U", "-D"])
    assert db.rows("SELECT * FROM t") == []
    expected = {**dict.fromkeys(range(20), "a"), 1: "b", 2: "c"}
    del expected[3]
    for call, buckets in [("compact('t')", 2), ("rescale('t', 3)", 3), ("compact('t')", 3)]:
        db.run(f"CALL sys.{call}")
        assert sorted(paimon.read("t")) == sorted(expected.items())
        assert db.rows("SELECT DISTINCT bucket FROM `t$files` ORDER BY 1") == [
            (b,) for b in range(buckets)
        ]
        expected[4] = call
        db.rows("INSERT INTO t VALUES (4, ?)", [call])
