"""No name or option leads out of its folder."""

import pytest

from harness import refused

UP = "../../../../.."


@pytest.mark.parametrize(
    "option",
    [
        "path",
        "data-file.path-directory",
        "data-file.prefix",
        "changelog-file.prefix",
        "partition.default-name",
        "data-file.external-paths",
    ],
)
def test_options_that_name_files(db, option):
    db.run("CREATE TABLE t (id INT)")
    for sql in ["CREATE TABLE u (id INT) TBLPROPERTIES", "ALTER TABLE t SET TBLPROPERTIES"]:
        with refused(option):
            db.run(f"{sql} ('{option}' = '{UP}/x')")


def test_names_and_partition_values(db, warehouse, tmp_path):
    db.run(
        "CREATE TABLE other AS SELECT 1 AS n",
        f"CREATE TABLE t (id INT, `{UP}/c` STRING) PARTITIONED BY (`{UP}/c`)",
    )
    db.run("CALL sys.create_branch('t', 'b')")
    table = warehouse / "default.db/t"

    def outside():
        return {path for path in tmp_path.rglob("*") if table not in path.parents}

    before = outside()
    db.run(f"INSERT INTO t VALUES (1, '{UP}/v'), (2, '..')", "CALL sys.create_tag('t', 'a')")
    for sql in [
        f"CREATE TABLE `{UP}/x` (id INT)",
        f"CREATE DATABASE `{UP}/x`",
        f"ALTER TABLE t RENAME TO `{UP}/x`",
        "DROP TABLE `..`",
        "DROP DATABASE `../warehouse/default` CASCADE",
        f"CREATE DATABASE d LOCATION '{tmp_path}/x'",
        f"CREATE TABLE u (id INT) LOCATION '{tmp_path}/x'",
        f"SELECT * FROM paimon.`{warehouse}/..`",
        f"CALL sys.create_tag('t', '{UP}/x')",
        f"CALL sys.rename_tag('t', 'a', '{UP}/x')",
        f"CALL sys.create_branch('t', '{UP}/x')",
        f"CALL sys.reset_consumer('t', '{UP}/x', 1)",
        "CALL sys.delete_branch('t', 'b/../../../other')",
        "SELECT * FROM `t$branch_b/../../../other`",
        f"SELECT * FROM paimon_changes('t', consumer => '{UP}/x')",
    ]:
        with refused():
            db.run(sql)
    db.run(f"CALL sys.mark_partition_done('t', '`{UP}/c`={UP}')")
    assert outside() == before
    assert db.rows("SELECT * FROM t ORDER BY id") == [(1, f"{UP}/v"), (2, "..")]
