import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/**
 * Creates a table, upserts and queries it through JDBC.
 *
 * <pre>
 * mvn dependency:copy -Dartifact=org.apache.arrow:flight-sql-jdbc-driver:18.3.0 -DoutputDirectory=.
 * java --add-opens=java.base/java.nio=ALL-UNNAMED -cp flight-sql-jdbc-driver-18.3.0.jar Example.java [HOST:PORT]
 * </pre>
 */
public final class Example {
    private record Stock(long id, String item, long quantity) {}

    private Example() {}

    public static void main(String[] args) throws SQLException {
        String address = args.length > 0 ? args[0] : "127.0.0.1:32010";
        String url = "jdbc:arrow-flight-sql://" + address + "?useEncryption=false";
        try (Connection db = DriverManager.getConnection(url)) {
            try (Statement create = db.createStatement()) {
                create.executeUpdate("""
                        CREATE TABLE IF NOT EXISTS stock (id BIGINT, item STRING, quantity BIGINT)
                        TBLPROPERTIES ('primary-key' = 'id')""");
            }
            upsert(db, new Stock(1, "bolt", 40), new Stock(2, "nut", 5), new Stock(3, "washer", 0));
            // A row with an existing key replaces the old one.
            upsert(db, new Stock(2, "nut", 75));

            try (PreparedStatement query =
                    db.prepareStatement("SELECT item, quantity FROM stock WHERE quantity > ? ORDER BY id")) {
                query.setLong(1, 0);
                try (ResultSet rows = query.executeQuery()) {
                    while (rows.next()) {
                        System.out.println(rows.getString("item") + " " + rows.getLong("quantity"));
                    }
                }
            }
        }
    }

    /** A batch is one commit. */
    private static void upsert(Connection db, Stock... rows) throws SQLException {
        try (PreparedStatement insert = db.prepareStatement("INSERT INTO stock VALUES (?, ?, ?)")) {
            for (Stock row : rows) {
                insert.setLong(1, row.id());
                insert.setString(2, row.item());
                insert.setLong(3, row.quantity());
                insert.addBatch();
            }
            insert.executeBatch();
        }
    }
}
