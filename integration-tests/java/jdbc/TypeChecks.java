import java.math.BigDecimal;
import java.sql.Date;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Timestamp;
import java.sql.Types;
import java.util.Collections;
import java.util.List;
import java.util.Map;

/** Every type as a parameter and as a result. */
final class TypeChecks {
    private record Sample(String type, Object value) {}

    private static final Timestamp MOMENT = Timestamp.valueOf("2024-02-29 23:59:58.123");
    private static final List<Sample> SAMPLES =
            List.of(
                    new Sample("BOOLEAN", true),
                    new Sample("TINYINT", Byte.MIN_VALUE),
                    new Sample("SMALLINT", Short.MAX_VALUE),
                    new Sample("INT", Integer.MIN_VALUE),
                    new Sample("BIGINT", Long.MAX_VALUE),
                    new Sample("FLOAT", 1.5f),
                    new Sample("DOUBLE", -1e300),
                    new Sample("DECIMAL(5,2)", new BigDecimal("-123.45")),
                    new Sample(
                            "DECIMAL(38,10)", new BigDecimal("1234567890123456789012.0123456789")),
                    new Sample("STRING", "it's a \\ \"test\" ? \uD83D\uDE00"),
                    new Sample("VARCHAR(5)", "short"),
                    new Sample("BINARY", new byte[] {0, -1, 39}),
                    new Sample("DATE", Date.valueOf("1969-12-31")),
                    new Sample("TIMESTAMP_NTZ", MOMENT),
                    new Sample("TIMESTAMP", MOMENT));

    private TypeChecks() {}

    static void everyTypeBindsInAnInsertAndInAFilter(Db db) throws SQLException {
        StringBuilder columns = new StringBuilder("id INT");
        for (int i = 0; i < SAMPLES.size(); i++) {
            columns.append(", c").append(i).append(' ').append(SAMPLES.get(i).type());
        }
        db.update("CREATE TABLE t (" + columns + ")");
        String marks = String.join(", ", Collections.nCopies(SAMPLES.size() + 1, "?"));
        try (PreparedStatement insert =
                db.connection().prepareStatement("INSERT INTO t VALUES (" + marks + ")")) {
            for (int id = 0; id < 2; id++) {
                insert.setInt(1, id);
                for (int i = 0; i < SAMPLES.size(); i++) {
                    insert.setObject(i + 2, id == 0 ? null : SAMPLES.get(i).value());
                }
                insert.addBatch();
            }
            insert.executeBatch();
        }
        for (int i = 0; i < SAMPLES.size(); i++) {
            Object value = SAMPLES.get(i).value();
            String sql = "SELECT c%d FROM t WHERE c%<d = ? OR id = 0 ORDER BY id".formatted(i);
            try (PreparedStatement select = db.connection().prepareStatement(sql)) {
                select.setObject(1, value);
                ResultSet result = select.executeQuery();
                Db.expect(result.next(), true);
                Db.expect(result.getString(1), null);
                Db.expect(result.next(), true);
                Db.expect(firstColumn(result, value), value);
            }
        }
    }

    /** The driver's getObject widens a float, and before 19.0 fails on a timestamp with a zone. */
    private static Object firstColumn(ResultSet result, Object like) throws SQLException {
        if (like instanceof Float) {
            return result.getFloat(1);
        }
        return like instanceof Timestamp ? result.getTimestamp(1) : result.getObject(1);
    }

    static void parametersCountInTextOrder(Db db) throws SQLException {
        db.update("CREATE TABLE t AS SELECT id, concat('v', id) AS v FROM range(10)");
        String sql =
                "SELECT id + ?, v FROM t WHERE id BETWEEN ? AND ? AND v NOT IN (?, ?) AND v LIKE ? ORDER BY id LIMIT ?";
        try (PreparedStatement select = db.connection().prepareStatement(sql)) {
            Db.expect(select.getParameterMetaData().getParameterCount(), 7);
            Db.expect(select.getParameterMetaData().getParameterType(2), Types.BIGINT);
            select.setLong(1, 100);
            select.setLong(2, 2);
            select.setLong(3, 8);
            select.setString(4, "v3");
            select.setString(5, "v4");
            select.setString(6, "v%");
            select.setLong(7, 3);
            Db.expectRows(Db.rows(select.executeQuery()), "102|v2", "105|v5", "106|v6");
        }
    }

    static void aCastChoosesTheTypeOfAParameter(Db db) throws SQLException {
        try (PreparedStatement select =
                db.connection().prepareStatement("SELECT ?, CAST(? AS INT), CAST(? AS DATE)")) {
            select.setString(1, "text");
            select.setInt(2, 7);
            select.setNull(3, Types.DATE);
            Db.expectRows(Db.rows(select.executeQuery()), "text|7|null");
        }
    }

    static void nestedValuesAndExpressionsAreReadable(Db db) throws SQLException {
        db.update(
                "CREATE TABLE t (xs ARRAY<INT>, m MAP<STRING, INT>, r STRUCT<a: INT, b: STRING>)");
        db.update(
                "INSERT INTO t VALUES (array(1, NULL), map('k', 2), named_struct('a', 3, 'b', 'x'))");
        String sql =
                "SELECT xs, m, r, CAST(r.a AS STRING), upper(r.b), NULL, 1.5, row_number() OVER (ORDER BY r.a) FROM t";
        try (Statement statement = db.connection().createStatement();
                ResultSet result = statement.executeQuery(sql)) {
            Db.expect(result.next(), true);
            Db.expect(result.getArray(1).getArray(), new Object[] {1, null});
            Db.expect(result.getObject(2).toString(), "{\"k\":2}");
            Db.expect(((Map<?, ?>) result.getObject(3)).get("a"), 3);
            Db.expect(result.getString(4), "3");
            Db.expect(result.getString(5), "X");
            Db.expect(result.getObject(6), null);
            Db.expect(result.getBigDecimal(7), new BigDecimal("1.5"));
            Db.expect(result.getInt(8), 1);
        }
    }
}
