import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.List;

/** Queries, updates, batches and sessions. */
final class StatementChecks {
    private static final String CREATE =
            "CREATE TABLE t (id INT, v STRING) TBLPROPERTIES ('primary-key' = 'id')";

    private StatementChecks() {}

    static void executeTellsQueriesFromUpdates(Db db) throws SQLException {
        try (Statement statement = db.connection().createStatement()) {
            Db.expect(statement.execute("CREATE TABLE log (line STRING)"), false);
            Db.expect(statement.execute("INSERT INTO log VALUES ('a'), ('b')"), false);
            Db.expect(statement.getUpdateCount(), 2);
            Db.expect(statement.execute("SELECT * FROM log ORDER BY line"), true);
            Db.expectRows(Db.rows(statement.getResultSet()), "a", "b");
            Db.expect(statement.execute("SHOW TABLES"), true);
        }
    }

    static void aPreparedWriteHappensOncePerExecution(Db db) throws SQLException {
        db.update("CREATE TABLE log (line STRING)");
        try (PreparedStatement insert =
                db.connection().prepareStatement("INSERT INTO log VALUES (?)")) {
            Db.expectRows(db.query("SELECT count(*) FROM log"), "0");
            insert.setString(1, "update");
            Db.expect(insert.executeUpdate(), 1);
            insert.setString(1, "execute");
            insert.execute();
        }
        Db.expectRows(db.query("SELECT * FROM log ORDER BY line"), "execute", "update");
    }

    static void aBatchIsOneCommit(Db db) throws SQLException {
        db.update(CREATE);
        try (PreparedStatement insert =
                db.connection().prepareStatement("INSERT INTO t VALUES (?, ?)")) {
            for (int i = 0; i < 10_000; i++) {
                insert.setInt(1, i % 9_000);
                insert.setString(2, "row " + i);
                insert.addBatch();
            }
            insert.executeBatch();
        }
        Db.expectRows(db.query("SELECT count(*) FROM t"), "9000");
        Db.expectRows(db.query("SELECT v FROM t WHERE id = 7"), "row 9007");
        Db.expectRows(db.query("SELECT count(*) FROM `t$snapshots`"), "1");
    }

    static void aBatchWithOneBadRowWritesNothing(Db db) throws SQLException {
        db.update("CREATE TABLE t (id INT, code VARCHAR(3))");
        try (PreparedStatement insert =
                db.connection().prepareStatement("INSERT INTO t VALUES (?, ?)")) {
            for (String code : new String[] {"a", "too long", "b"}) {
                insert.setInt(1, 1);
                insert.setString(2, code);
                insert.addBatch();
            }
            Db.expectError("code", insert::executeBatch);
        }
        Db.expectRows(db.query("SELECT count(*) FROM t"), "0");
    }

    static void aPreparedQuerySeesLaterCommits(Db db) throws SQLException {
        db.update(CREATE);
        try (PreparedStatement select =
                db.connection().prepareStatement("SELECT v FROM t WHERE id = ?")) {
            Db.expect(select.getMetaData().getColumnLabel(1), "v");
            select.setInt(1, 1);
            Db.expectRows(Db.rows(select.executeQuery()));
            db.update("INSERT INTO t VALUES (1, 'one'), (2, 'two')");
            Db.expectRows(Db.rows(select.executeQuery()), "one");
            select.setInt(1, 2);
            Db.expectRows(Db.rows(select.executeQuery()), "two");
        }
    }

    static void errorsNameTheirCauseAndLeaveTheConnectionUsable(Db db) throws SQLException {
        db.update(CREATE);
        Db.expectError("missing_table", () -> db.query("SELECT * FROM missing_table"));
        Db.expectError("selec", () -> db.query("SELEC 1"));
        Db.expectError("id", () -> db.update("INSERT INTO t VALUES (NULL, 'x')"));
        Db.expectError("zero", () -> db.query("SELECT 1 / (id - 50000) FROM range(100000)"));
        Db.expectRows(db.query("SELECT 1"), "1");
    }

    static void aLargeResultStreamsAndCanBeAbandoned(Db db) throws SQLException {
        try (Statement statement = db.connection().createStatement()) {
            try (ResultSet endless =
                    statement.executeQuery("SELECT id FROM range(1000000000000)")) {
                Db.expect(endless.next(), true);
            }
            long sum = 0;
            try (ResultSet result = statement.executeQuery("SELECT id FROM range(300000)")) {
                while (result.next()) {
                    sum += result.getLong(1);
                }
            }
            Db.expect(sum, 300_000L * 299_999 / 2);
        }
    }

    static void useLastsForItsOwnConnectionOnly(Db db) throws SQLException {
        db.update("CREATE DATABASE shop");
        db.update("CREATE TABLE shop.t AS SELECT 'shop' AS place");
        db.update("CREATE TABLE t AS SELECT 'default' AS place");
        db.update("USE shop");
        Db.expectRows(db.query("SELECT * FROM t"), "shop");
        Db.expectRows(placeWith(db, ""), "default");
        Db.expectRows(placeWith(db, "&schema=shop"), "shop");
        Db.expectRows(placeWith(db, "&database=shop"), "shop");
        Db.expectRows(placeWith(db, "&user=anyone&password=anything"), "default");
        Db.expectError("nowhere", () -> placeWith(db, "&schema=nowhere"));
    }

    static void theCatalogPropertyIsASessionOption(Db db) throws SQLException {
        Db.expectError("nowhere", () -> DriverManager.getConnection(db.url() + "&catalog=nowhere"));
        // Left open: given a catalog, 18.3 closes its channel twice and throws the second time.
        Connection other = DriverManager.getConnection(db.url() + "&catalog=paimon");
        Db.expectRows(new Db(other, db.url()).query("SELECT current_catalog()"), "paimon");
    }

    private static List<String> placeWith(Db db, String properties) throws SQLException {
        try (Connection other = DriverManager.getConnection(db.url() + properties)) {
            return new Db(other, db.url()).query("SELECT * FROM t");
        }
    }

    static void doubleQuotedNamesWorkAsToolsWriteThem(Db db) throws SQLException {
        db.update(CREATE);
        db.update("INSERT INTO t VALUES (1, 'one')");
        Db.expectRows(
                db.query("SELECT \"t\".\"v\" FROM \"paimon\".\"default\".\"t\" WHERE \"id\" = 1"),
                "one");
    }
}
