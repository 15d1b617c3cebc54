import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** What a database browser asks. */
final class MetadataChecks {
    private MetadataChecks() {}

    private static DatabaseMetaData sampleCatalog(Db db) throws SQLException {
        db.update("CREATE DATABASE shop");
        db.update(
                "CREATE TABLE shop.orders (id BIGINT, day DATE, total DECIMAL(12,2) COMMENT 'gross',"
                        + " note VARCHAR(20), at TIMESTAMP_NTZ) PARTITIONED BY (day)"
                        + " TBLPROPERTIES ('primary-key' = 'day,id')");
        db.update("CREATE TABLE shop.order_log (line STRING)");
        db.update("CREATE TABLE other (x INT)");
        return db.connection().getMetaData();
    }

    static void everyMethodAnswers(Db db) throws Exception {
        DatabaseMetaData metadata = sampleCatalog(db);
        List<String> failures = new ArrayList<>();
        for (Method method : DatabaseMetaData.class.getDeclaredMethods()) {
            Object[] arguments = new Object[method.getParameterCount()];
            Arrays.setAll(arguments, i -> argument(method, i));
            try {
                if (method.invoke(metadata, arguments) instanceof ResultSet result) {
                    Db.rows(result);
                }
            } catch (InvocationTargetException e) {
                if (!missingFromDriver(e.getCause())) {
                    failures.add(method.getName() + ": " + e.getCause());
                }
            }
        }
        Db.expect(failures, List.of());
    }

    /** The driver throws these without asking the server. */
    private static boolean missingFromDriver(Throwable error) {
        return error instanceof UnsupportedOperationException
                || "todo: implement this method".equals(error.getMessage());
    }

    /** Strings come as catalog, schema and table, twice over for cross references. */
    private static Object argument(Method method, int position) {
        Class<?> type = method.getParameterTypes()[position];
        if (type == String.class) {
            return List.of("paimon", "shop", "orders").get(position % 3);
        }
        if (type == int.class) {
            boolean isolation = method.getName().contains("Isolation");
            return isolation ? Connection.TRANSACTION_READ_COMMITTED : ResultSet.TYPE_FORWARD_ONLY;
        }
        return type == boolean.class ? Boolean.TRUE : null;
    }

    static void serverDescribesItself(Db db) throws SQLException {
        DatabaseMetaData metadata = db.connection().getMetaData();
        Db.expect(metadata.getDatabaseProductName().toLowerCase().contains("paimon"), true);
        Db.expect(metadata.getIdentifierQuoteString(), "`");
        Db.expect(metadata.getSearchStringEscape(), "\\");
        Db.expect(metadata.isReadOnly(), false);
        Db.expect(metadata.supportsGroupBy(), true);
        Db.expect(metadata.supportsFullOuterJoins(), true);
        Db.expect(metadata.supportsBatchUpdates(), true);
        Db.expect(metadata.getStringFunctions().toUpperCase().contains("CONCAT"), true);
        Db.expect(
                metadata.supportsTransactions(),
                metadata.getDefaultTransactionIsolation() != Connection.TRANSACTION_NONE);
    }

    static void catalogsSchemasAndTables(Db db) throws SQLException {
        DatabaseMetaData metadata = sampleCatalog(db);
        Db.expectRows(Db.rows(metadata.getCatalogs()), "paimon");
        Db.expectRows(Db.rows(metadata.getSchemas("paimon", "sh%"), "TABLE_SCHEM"), "shop");
        Db.expect(Db.rows(metadata.getTableTypes()).contains("TABLE"), true);
        String[] tables = {"TABLE"};
        Db.expectRows(
                Db.rows(metadata.getTables(null, null, "%", tables), "TABLE_SCHEM", "TABLE_NAME"),
                "default|other",
                "shop|order_log",
                "shop|orders");
        Db.expectRows(
                Db.rows(metadata.getTables("paimon", "shop", "order\\_%", null), "TABLE_NAME"),
                "order_log");
        Db.expectRows(Db.rows(metadata.getTables("nowhere", null, null, null)));
    }

    static void columnsAndKeys(Db db) throws SQLException {
        DatabaseMetaData metadata = sampleCatalog(db);
        Db.expectRows(
                Db.rows(
                        metadata.getColumns("paimon", "shop", "orders", null),
                        "COLUMN_NAME",
                        "DATA_TYPE",
                        "IS_NULLABLE"),
                "id|" + Types.BIGINT + "|NO",
                "day|" + Types.DATE + "|NO",
                "total|" + Types.DECIMAL + "|YES",
                "note|" + Types.VARCHAR + "|YES",
                "at|" + Types.TIMESTAMP + "|YES");
        Db.expectRows(
                Db.rows(
                        metadata.getColumns("paimon", "shop", "orders", "total"),
                        "COLUMN_SIZE",
                        "DECIMAL_DIGITS"),
                "12|2");
        List<String> key =
                Db.rows(
                        metadata.getPrimaryKeys("paimon", "shop", "orders"),
                        "COLUMN_NAME",
                        "KEY_SEQ");
        Db.expectRows(key.stream().sorted().toList(), "day|1", "id|2");
        Db.expectRows(Db.rows(metadata.getPrimaryKeys("paimon", "shop", "order_log")));
        Db.expectRows(Db.rows(metadata.getImportedKeys("paimon", "shop", "orders")));
    }

    static void resultColumnsKeepTheirNamesAndSizes(Db db) throws SQLException {
        sampleCatalog(db);
        try (Statement statement = db.connection().createStatement();
                ResultSet empty =
                        statement.executeQuery("SELECT total, id AS `Order No` FROM shop.orders")) {
            ResultSetMetaData columns = empty.getMetaData();
            Db.expect(columns.getColumnLabel(1), "total");
            Db.expect(columns.getColumnLabel(2), "Order No");
            Db.expect(columns.getPrecision(1), 12);
            Db.expect(columns.getScale(1), 2);
            Db.expect(columns.getColumnTypeName(2), "BIGINT");
            Db.expect(empty.next(), false);
        }
    }
}
