"""Tags, by procedure and by ALTER TABLE."""

import json

from harness import refused

TAGS = "(SELECT tag_name, snapshot_id, time_retained FROM `t$tags`)"


def test_procedures(db, rows, java):
    assert db.query("CALL sys.create_tag('t', 'a', 1)").to_pylist() == [{"result": True}]
    db.run(
        "CALL sys.create_tag(table => 't', tag => 'b', time_retained => '2 h')",
        "CALL sys.create_tag('t', 'c')",
        "CALL sys.create_tag('t', 'd')",
        "CALL sys.replace_tag('t', 'a', 2, '1 d')",
        "CALL sys.rename_tag('t', 'b', 'renamed')",
        "CALL sys.delete_tag('t', 'c, d,absent')",
    )
    assert rows(TAGS) == [("a", 2, "PT24H"), ("renamed", 3, "PT2H")]
    assert sorted(java.read("t", options={"scan.tag-name": "a"})) == [(1, 2), (11, 0), (12, 0)]
    assert sorted(tag["time_retained"] for tag in java.records("t$tags")) == ["PT24H", "PT2H"]


def test_alter_table(db, rows):
    db.run(
        "ALTER TABLE t CREATE TAG `v1.0` AS OF VERSION 1 RETAIN 3 DAYS",
        "ALTER TABLE t CREATE TAG IF NOT EXISTS `v1.0`",
        "alter table t create or replace tag b retain 90 minutes",
        "ALTER TABLE t CREATE OR REPLACE TAG b AS OF VERSION 2",
        "ALTER TABLE t CREATE TAG c",
        "ALTER TABLE t REPLACE TAG c AS OF VERSION 1 RETAIN 1 HOURS",
        "ALTER TABLE t RENAME TAG c TO d",
        "ALTER TABLE t DELETE TAG IF EXISTS c",
    )
    assert rows(TAGS) == [("b", 2, None), ("d", 1, "PT1H"), ("v1.0", 1, "PT72H")]
    db.run("ALTER TABLE t DELETE TAG `b,d`")
    assert db.query("SHOW TAGS t").to_pylist() == [{"tag": "v1.0"}]


def test_a_tag_stands_in_for_its_expired_snapshot(db, rows, expire, warehouse):
    time = json.loads((warehouse / "default.db/t/snapshot/snapshot-1").read_text())["timeMillis"]
    db.run("CALL sys.create_tag('t', 'old', 1, '1 d')")
    expire(1)
    db.run("CALL sys.create_tag('t', 'copy', 1)")
    made = db.rows(f"CALL sys.create_tag_from_timestamp('t', 'at', {time})")
    assert made == [("at", 1, time, "null")]
    db.run(f"CALL sys.create_tag_from_timestamp('t', 'after', {time + 1})")
    assert rows(TAGS) == [
        ("after", 2, None),
        ("at", 1, None),
        ("copy", 1, None),
        ("old", 1, "PT24H"),
    ]


def test_refusals_change_nothing(db, rows):
    db.run("ALTER TABLE t CREATE TAG a AS OF VERSION 1", "ALTER TABLE t CREATE TAG b")
    for statement, words in {
        "ALTER TABLE t CREATE TAG a": "already has",
        "ALTER TABLE t RENAME TAG a TO b": "already has",
        "ALTER TABLE t RENAME TAG a TO `x/y`": "cannot name a tag",
        "ALTER TABLE t REPLACE TAG c": "no tag 'c'",
        "ALTER TABLE t REPLACE TAG a AS OF VERSION 9": "no version '9'",
        "ALTER TABLE t DELETE TAG `a,c`": "no tag 'c'",
        "ALTER TABLE t CREATE TAG c RETAIN 2 WEEKS": "DAYS, HOURS or MINUTES",
        "CALL sys.rename_tag('t', 'a')": "target_tag",
        "CALL sys.create_tag_from_timestamp('t', 'c', 99999999999999)": "or later",
    }.items():
        with refused(words):
            db.run(statement)
    assert rows(TAGS) == [("a", 1, None), ("b", 3, None)]
