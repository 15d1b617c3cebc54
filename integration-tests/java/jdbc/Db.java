import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.StringJoiner;

/** A connection to a new warehouse, with the assertions that the checks share. */
record Db(Connection connection, String url) {
    interface Action {
        void run() throws SQLException;
    }

    int update(String sql) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            return statement.executeUpdate(sql);
        }
    }

    List<String> query(String sql) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            return rows(statement.executeQuery(sql));
        }
    }

    /** Each row as the named columns, or else all of them, joined by {@code |}. */
    static List<String> rows(ResultSet result, String... columns) throws SQLException {
        try (result) {
            List<String> rows = new ArrayList<>();
            int count = columns.length > 0 ? columns.length : result.getMetaData().getColumnCount();
            while (result.next()) {
                StringJoiner row = new StringJoiner("|");
                for (int i = 0; i < count; i++) {
                    row.add(
                            result.getString(
                                    columns.length > 0 ? result.findColumn(columns[i]) : i + 1));
                }
                rows.add(row.toString());
            }
            return rows;
        }
    }

    static void expect(Object actual, Object expected) {
        if (!Objects.deepEquals(actual, expected)) {
            throw new AssertionError("expected " + expected + " but got " + actual);
        }
    }

    static void expectRows(List<String> actual, String... expected) {
        expect(actual, List.of(expected));
    }

    static void expectError(String word, Action action) {
        try {
            action.run();
        } catch (SQLException | RuntimeException e) {
            // The driver lets some of Flight's unchecked exceptions through.
            if (!e.toString().toLowerCase(Locale.ROOT).contains(word)) {
                throw new AssertionError("the error does not mention " + word, e);
            }
            return;
        }
        throw new AssertionError("expected an error that mentions " + word);
    }
}
