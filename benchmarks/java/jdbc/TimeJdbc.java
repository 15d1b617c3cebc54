import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;

/**
 * Times the stock JDBC driver, and prints the seconds and the row count of each repeat.
 *
 * <pre>
 * TimeJdbc HOST:PORT REPEATS batch ROWS
 * TimeJdbc HOST:PORT REPEATS export QUERY
 * </pre>
 */
public final class TimeJdbc {
    private TimeJdbc() {}

    public static void main(String[] args) throws SQLException {
        String url = "jdbc:arrow-flight-sql://" + args[0] + "?useEncryption=false";
        try (Connection connection = DriverManager.getConnection(url)) {
            for (int repeat = 0; repeat < Integer.parseInt(args[1]); repeat++) {
                long start = System.nanoTime();
                long rows =
                        args[2].equals("batch")
                                ? batch(connection, Integer.parseInt(args[3]), repeat)
                                : export(connection, args[3]);
                System.out.println((System.nanoTime() - start) / 1e9 + " " + rows);
            }
        }
    }

    private static long batch(Connection connection, int rows, int repeat) throws SQLException {
        try (PreparedStatement insert =
                connection.prepareStatement("INSERT INTO batch VALUES (?, ?, ?)")) {
            for (int i = 0; i < rows; i++) {
                insert.setLong(1, (long) repeat * rows + i);
                insert.setString(2, "name " + i);
                insert.setDouble(3, i / 4.0);
                insert.addBatch();
            }
            insert.executeBatch();
            return rows;
        }
    }

    /** Reads every value with the getter of its type, as an export tool does. */
    private static long export(Connection connection, String query) throws SQLException {
        try (Statement statement = connection.createStatement();
                ResultSet result = statement.executeQuery(query)) {
            int[] types = new int[result.getMetaData().getColumnCount()];
            for (int i = 0; i < types.length; i++) {
                types[i] = result.getMetaData().getColumnType(i + 1);
            }
            long rows = 0;
            while (result.next()) {
                for (int column = 1; column <= types.length; column++) {
                    switch (types[column - 1]) {
                        case Types.BIGINT, Types.INTEGER -> result.getLong(column);
                        case Types.DECIMAL -> result.getBigDecimal(column);
                        case Types.DATE -> result.getDate(column);
                        default -> result.getString(column);
                    }
                }
                rows++;
            }
            return rows;
        }
    }
}
