"""Branches: writing them, fast-forwarding to them, and falling back on them."""

import pytest

from harness import refused

FIRST = [(1, 1), (11, 0)]


@pytest.fixture
def dev(db, rows):
    db.run("CALL sys.create_tag('t', 'one', 1)", "CALL sys.create_branch('t', 'dev', 'one')")


def test_a_branch_is_a_table_of_its_own(db, rows, dev, java):
    main = rows("t")
    db.run(
        "ALTER TABLE `t$branch_dev` ADD COLUMN why STRING",
        "INSERT INTO `t$branch_dev` VALUES (1, 7, 'ours')",
        "CALL sys.compact('`t$branch_dev`')",
        "ALTER TABLE `t$branch_dev` CREATE TAG fixed",
    )
    java.write("t$branch_dev", [(2, 8, "theirs")])
    expected = [(1, 7, "ours"), (2, 8, "theirs"), (11, 0, None)]
    assert rows("`t$branch_dev`") == sorted(java.read("t$branch_dev")) == expected
    assert rows("`t$branch_dev` VERSION AS OF 'one'") == FIRST
    assert rows("(SELECT tag_name FROM `t$branch_dev$tags`)") == [("fixed",), ("one",)]
    assert rows("t") == rows("`t$branch_main`") == sorted(java.read("t")) == main
    assert rows("(SELECT id FROM t EXCEPT SELECT id FROM `t$branch_dev`)") == [(12,), (13,)]


def test_fast_forward(db, rows, dev, java):
    db.run(
        "ALTER TABLE t ADD COLUMN lost INT",
        "ALTER TABLE t ADD COLUMN lost_too INT",
        "ALTER TABLE t CREATE TAG later",
        "ALTER TABLE `t$branch_dev` ADD COLUMN why STRING",
        "INSERT INTO `t$branch_dev` VALUES (1, 7, 'fix')",
    )
    assert len(rows("t")) == 4
    db.run("CALL sys.fast_forward('t', 'dev')", "CALL sys.delete_branch('t', 'dev')")
    assert rows("t") == sorted(java.read("t")) == [(1, 7, "fix"), (11, 0, None)]
    assert (db.rows("SHOW TAGS t"), rows("`t$branches`")) == ([("one",)], [])
    java.write("t", [(2, 2, None)])
    assert rows("(SELECT snapshot_id FROM `t$snapshots`)") == [(1,), (2,), (3,)]


def test_fast_forward_to_a_branch_that_began_empty(db, rows, java):
    db.run("CALL sys.create_branch('t', 'new')")
    assert rows("`t$branch_new`") == []
    with refused("no snapshot"):
        db.run("CALL sys.fast_forward('t', 'new')")
    db.run("INSERT INTO `t$branch_new` VALUES (5, 5)", "CALL sys.fast_forward('t', 'new')")
    assert rows("t") == rows("t VERSION AS OF 1") == java.read("t") == [(5, 5)]


def test_refusals_change_nothing(db, rows, dev):
    for call, words in {
        "create_branch('t', 'dev')": "already has",
        "create_branch('t', 'main')": "cannot name a branch",
        "create_branch('t', '12')": "cannot name a branch",
        "create_branch('t', 'a/b')": "cannot name a branch",
        "create_branch('t', 'b', 'two')": "no tag 'two'",
        "delete_branch('t', 'dev,absent')": "no branch 'absent'",
        "delete_branch('t', 'main')": "main branch",
        "fast_forward('t', 'main')": "cannot be fast-forwarded",
    }.items():
        with refused(words):
            db.run(f"CALL sys.{call}")
    with refused(code="NOT_FOUND"):
        db.run("DROP TABLE `t$branch_dev`")
    assert rows("(SELECT branch_name FROM `t$branches`)") == [("dev",)]
    assert rows("`t$branch_dev`") == FIRST


def test_fallback_branch(db, java):
    db.run(
        "CREATE TABLE p (day INT, v STRING) PARTITIONED BY (day)",
        "CALL sys.create_branch('p', 'stream')",
        "INSERT INTO `p$branch_stream` VALUES (1, 'rough'), (2, 'rough')",
        "ALTER TABLE p SET TBLPROPERTIES ('scan.fallback-branch' = 'stream')",
    )
    assert db.value("SELECT count(*) FROM p") == 2
    db.run("INSERT INTO p VALUES (1, 'exact')", "INSERT INTO `p$branch_stream` VALUES (3, 'rough')")
    expected = [(1, "exact"), (2, "rough"), (3, "rough")]
    assert sorted(db.rows("SELECT * FROM p")) == sorted(java.read("p")) == expected
    assert db.rows("SELECT day FROM p WHERE v = 'rough' ORDER BY day") == [(2,), (3,)]
    assert sorted(db.rows("SELECT * FROM p VERSION AS OF 1")) == expected[:2]
    with refused("scan.fallback-branch"):
        db.run("CALL sys.delete_branch('p', 'stream')")
    db.run("ALTER TABLE p ADD COLUMN extra INT")
    with refused("different columns"):
        db.rows("SELECT * FROM p")
