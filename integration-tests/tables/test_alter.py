"""ALTER TABLE."""

from harness import refused


def test_java_reads_and_continues_an_altered_table(db, java):
    db.run(
        "CREATE TABLE t (id INT, gone INT, n INT, r STRUCT<a: INT, b: STRING>, "
        "xs ARRAY<STRUCT<c: INT>>) "
        "TBLPROPERTIES ('primary-key' = 'id', 'bucket' = '2', 'bucket-key' = 'ID')",
        "INSERT INTO t VALUES (1, 2, 3, struct(4, 'x'), array(struct(5)))",
        "ALTER TABLE t DROP COLUMN gone",
        "ALTER TABLE t ADD COLUMNS gone STRING AFTER ID, r.z DATE FIRST, xs.element.d INT",
        "ALTER TABLE t RENAME COLUMN id TO key",
        "ALTER TABLE t RENAME COLUMN R.b TO text",
        "ALTER TABLE t ALTER COLUMN r.a TYPE BIGINT",
        "ALTER TABLE t ALTER COLUMN r.a AFTER text",
        "ALTER TABLE t CHANGE n n DOUBLE COMMENT 'wider'",
    )
    first = (1, None, 3.0, {"z": None, "text": "x", "a": 4}, [{"c": 5, "d": None}])
    assert java.read("t") == [first]
    assert java.schema("t")["options"]["bucket-key"] == "key"
    second = (2, "new", 0.5, {"z": None, "text": "y", "a": 2**40}, [])
    java.write("t", [second])
    assert db.rows("SELECT * FROM t ORDER BY key") == [first, second]


def test_a_refused_change_names_its_cause_and_changes_nothing(db, warehouse):
    db.run(
        "CREATE TABLE t (k INT, big BIGINT, s STRING, d DECIMAL(6,2), r STRUCT<a: INT>, "
        "m MAP<INT, INT>, p INT) PARTITIONED BY (p) "
        "TBLPROPERTIES ('bucket' = '2', 'bucket-key' = 'k', 'my.note' = 'x')",
        "INSERT INTO t (k, p) VALUES (1, 1)",
    )
    faults = {
        "ALTER COLUMN big TYPE INT": "cannot hold",
        "ALTER COLUMN s TYPE VARCHAR(5)": "cannot hold",
        "ALTER COLUMN s TYPE INT": "cannot hold",
        "ALTER COLUMN d TYPE DECIMAL(6,3)": "cannot hold",
        "ALTER COLUMN r TYPE STRUCT<a: BIGINT>": "one field at a time",
        "ALTER COLUMN m.key TYPE BIGINT": "value",
        "ALTER COLUMN k TYPE BIGINT": "bucket key",
        "ALTER COLUMN s SET NOT NULL": "NULL",
        "ALTER COLUMN s AFTER s": "itself",
        "DROP COLUMNS (s, k)": "bucket key",
        "DROP COLUMN r.a": "only",
        "RENAME COLUMN p TO q": "partition",
        "RENAME COLUMN s TO _KEY_s": "reserved",
        "ADD COLUMNS (x INT, X INT)": "exists",
        "ADD COLUMN x INT DEFAULT 1": "DEFAULT",
        "SET TBLPROPERTIES ('partition.legacy-name' = 'false')": "partition.legacy-name",
        "SET TBLPROPERTIES ('scan.tag-name' = 'old')": "scan.tag-name",
        "UNSET TBLPROPERTIES ('bucket')": "bucket",
        "UNSET TBLPROPERTIES ('my.noet')": "my.note",
        "SET LOCATION '/tmp/x'": "SET LOCATION",
    }
    for change, words in faults.items():
        with refused(words):
            db.run(f"ALTER TABLE t {change}")
    assert [path.name for path in (warehouse / "default.db/t/schema").iterdir()] == ["schema-0"]


def test_layout_options_can_change_until_the_first_write(db):
    db.run(
        "CREATE TABLE t (a INT, b INT) TBLPROPERTIES ('fields.b.stats-mode' = 'none')",
        "ALTER TABLE t SET TBLPROPERTIES ('bucket' = ' 2', 'bucket-key' = 'A, b', comment = 'hi')",
        "ALTER TABLE t RENAME COLUMN b TO c",
    )
    assert dict(db.rows("SELECT * FROM `t$options`")) == {
        "bucket": "2",
        "bucket-key": "a,c",
        "fields.c.stats-mode": "none",
    }


def test_a_default_applies_to_new_rows_only(db):
    db.run("CREATE TABLE t (id INT, n INT)")
    for row, change in enumerate(["SET DEFAULT 7", "DROP DEFAULT", "SET DEFAULT -1"]):
        db.run(f"ALTER TABLE t ALTER COLUMN n {change}", f"INSERT INTO t (id) VALUES ({row})")
    assert db.rows("SELECT n FROM t ORDER BY id") == [(7,), (None,), (-1,)]


def test_drop_partition_is_all_or_nothing(db):
    db.run(
        "CREATE TABLE t (id INT, d DATE, s STRING) PARTITIONED BY (d, s)",
        "INSERT INTO t VALUES (1, DATE '2024-01-01', 'a/b'), (2, DATE '2024-01-01', NULL), "
        "(3, DATE '2024-01-02', 'c')",
    )
    both = "PARTITION (S = 'a/b', d = '2024-01-01'), PARTITION (d = DATE '2024-01-03', s = 'c')"
    with refused("d=2024-01-03/s=c", code="NOT_FOUND"):
        db.run(f"ALTER TABLE t DROP {both}")
    with refused("each of d, s"):
        db.run("ALTER TABLE t DROP PARTITION (d = '2024-01-01')")
    assert db.rows("SHOW PARTITIONS t PARTITION (d = '2024-01-01')") == [
        ("d=2024-01-01/s=a%2Fb",),
        ("d=2024-01-01/s=null",),
    ]
    db.run(f"ALTER TABLE t DROP IF EXISTS {both}")
    db.run("ALTER TABLE t DROP PARTITION (d = '2024-01-01', s = NULL)")
    assert db.rows("SELECT id FROM t") == [(3,)]
