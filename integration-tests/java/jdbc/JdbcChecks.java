import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;

/**
 * Runs checks of the stock JDBC driver, all in one JVM. Each input line is {@code Class.method
 * URL}. Each output line is {@code ok}, or a stack trace with form feeds for its line ends.
 */
public final class JdbcChecks {
    private JdbcChecks() {}

    public static void main(String[] args) throws IOException {
        BufferedReader input =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] words = line.split("[. ]", 3);
            try (Connection connection = DriverManager.getConnection(words[2])) {
                Class.forName(words[0])
                        .getDeclaredMethod(words[1], Db.class)
                        .invoke(null, new Db(connection, words[2]));
            } catch (ReflectiveOperationException | SQLException e) {
                StringWriter trace = new StringWriter();
                e.printStackTrace(new PrintWriter(trace));
                System.out.println(trace.toString().replaceAll("\\R", "\f"));
                continue;
            }
            System.out.println("ok");
        }
        System.exit(0);
    }
}
