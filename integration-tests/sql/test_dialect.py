"""Quoting, settings, limits, and the statements that are refused."""

from harness import refused


def test_double_quotes_are_all_names_or_all_strings(db):
    db.run("CREATE TABLE t AS SELECT 'x' AS name")
    assert db.rows('SELECT "name" FROM "default"."t" WHERE "name" = \'x\'') == [("x",)]
    assert db.rows('SELECT "name" AS "n" FROM t') == [("x",)]
    assert db.rows('SELECT "text", trim("a" FROM "aba") FROM t WHERE name = "x"') == [("text", "b")]
    with refused("ambiguous", "`name`"):
        db.run('SELECT "name" FROM t')


def test_inlined_text_cannot_become_sql(db):
    text = "\\' OR 1 = 1 -- "
    inlined = "SELECT count(*) FROM range(3) WHERE 'a' = '" + text.replace("'", "''") + "'"
    with refused("ambiguous", "escapedStringLiterals"):
        db.run(inlined)
    db.run("SET spark.sql.parser.escapedStringLiterals = true")
    assert db.value(inlined) == 0
    assert db.value(r"SELECT 'C:\new\'") == "C:\\new\\"


def test_text_as_editors_save_it(db):
    assert db.value("\ufeff-- note\r\nselect /* a /* nested */ comment */\t1\r\n;;\r\n") == 1
    with refused("one statement"):
        db.run("SELECT 1; SELECT 2")
    with refused("Did you mean `SELECT`", code="INVALID_ARGUMENT"):
        db.run("SELEC 1")


def test_what_is_not_implemented_is_refused_by_name(db):
    db.run("CREATE TABLE t (id INT, xs ARRAY<INT>)")
    for statement, name in [
        ("UPDATE t SET id = 1 FROM t u", "MERGE"),
        ("COPY t TO 'out.csv'", "COPY"),
        ("INSERT OVERWRITE DIRECTORY 'out' SELECT 1", "DIRECTORY"),
        ("SELECT * FROM t TABLESAMPLE (1 PERCENT)", "TABLESAMPLE"),
        ("SELECT DISTINCT ON (id) id FROM t", "DISTINCT ON"),
        ("SELECT (SELECT id FROM t QUALIFY id > 1)", "QUALIFY"),
        ("WITH RECURSIVE r AS (SELECT 1) SELECT * FROM r", "RECURSIVE"),
        ("WITH r AS (SELECT rand() AS x) SELECT * FROM r a, r b", "random"),
        ("SELECT * FROM t FOR UPDATE", "FOR"),
        ("CALL sys.migrate_table(table => 't')", "migrate_table"),
        ("SET spark.sql.ansi.enabled = false", "ansi"),
        ("SET `spark.paimon.merge-engine` = first-row", "merge-engine"),
    ]:
        with refused(name, code="NOT_IMPLEMENTED"):
            db.run(statement)
    with refused("STORED AS"):
        db.run("CREATE EXTERNAL TABLE e STORED AS CSV LOCATION 'in.csv'")


def test_a_setting_is_never_pasted_into_a_statement(db):
    assert db.value("SELECT '${day}'") == "${day}"
    db.run("SET day = 2024-01-01")
    with refused("${day}", code="NOT_IMPLEMENTED"):
        db.run("SELECT '${day}'")


def test_settings_are_checked_shown_and_reset(db):
    key = "spark.sql.session.timeZone"
    db.run(f"set {key.lower()}=Asia/Tokyo;")
    assert db.rows(f"SET {key}") == [(key, "Asia/Tokyo")]
    with refused("Asia/Tokyo"):
        db.run("SET TIME ZONE 'Asia/Tokio'")
    with refused("Did you mean", "partitionOverwriteMode"):
        db.run("SET spark.sql.source.partitionOverwriteMode = dynamic")
    db.run("RESET")
    assert db.rows("SET") == []
    assert db.value("SELECT current_timezone()") == "UTC"


def test_large_statements_run_and_excessive_ones_are_refused(db):
    terms = " OR ".join(f"id = {n}" for n in range(2000))
    assert db.value(f"SELECT count(*) FROM range(5) WHERE {terms}") == 5
    assert db.value("SELECT " + "(" * 60 + "1" + ")" * 60) == 1
    doubling = "".join(f", c{n + 1} AS (SELECT x.a FROM c{n} x, c{n} y)" for n in range(40))
    for statement, cause in [
        ("SELECT " + "(" * 10_000 + "1" + ")" * 10_000, "nested"),
        ("SELECT " + "+".join(["1"] * 100_000), "operators"),
        ("SELECT " + "NOT " * 100_000 + "true", "operators"),
        ("SELECT " + "nullif(" * 60 + "rand()" + ", 1)" * 60, "complex"),
        (f"WITH c0 AS (SELECT 1 AS a){doubling} SELECT * FROM c40", "subqueries"),
        ("SELECT " + "(SELECT " * 60 + "1" + ")" * 60, "10 deep"),
        ("SELECT " + "exists(SELECT " * 60 + "1" + ")" * 60, "10 deep"),
        ("SELECT * FROM " + "((SELECT * FROM " * 40, "nested"),
        ("SELECT $70000", "65535"),
    ]:
        with refused(cause, code="INVALID_ARGUMENT"):
            db.run(statement)
