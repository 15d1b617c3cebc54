import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;

/** Transactions are SQL statements here, because the driver keeps its own methods to itself. */
final class TransactionChecks {
    private TransactionChecks() {}

    static void statementsAndBatchesJoinBegin(Db db) throws SQLException {
        db.update("CREATE TABLE t (id INT)");
        try (Connection connection = DriverManager.getConnection(db.url());
                PreparedStatement insert =
                        db.connection().prepareStatement("INSERT INTO t VALUES (?)")) {
            Db other = new Db(connection, db.url());
            db.update("BEGIN");
            for (int id = 1; id <= 2; id++) {
                insert.setInt(1, id);
                insert.addBatch();
            }
            insert.executeBatch();
            db.update("SAVEPOINT s");
            db.update("DELETE FROM t");
            db.update("ROLLBACK TO s");
            Db.expectRows(db.query("SELECT id FROM t ORDER BY id"), "1", "2");
            Db.expectRows(other.query("SELECT id FROM t"));
            db.update("COMMIT");
            Db.expectRows(other.query("SELECT id FROM t ORDER BY id"), "1", "2");
        }
    }

    static void theDriversOwnMethodsSendNothing(Db db) throws SQLException {
        db.update("CREATE TABLE t (id INT)");
        db.connection().setAutoCommit(false);
        db.update("INSERT INTO t VALUES (1)");
        db.connection().rollback();
        db.update("BEGIN");
        db.update("INSERT INTO t VALUES (2)");
        db.connection().commit();
        db.update("ROLLBACK");
        Db.expectRows(db.query("SELECT id FROM t"), "1");
    }

    static void metadataAdvertisesTransactions(Db db) throws SQLException {
        DatabaseMetaData metadata = db.connection().getMetaData();
        Db.expect(metadata.supportsTransactions(), true);
        Db.expect(metadata.getDefaultTransactionIsolation(), Connection.TRANSACTION_READ_COMMITTED);
        Db.expect(metadata.dataDefinitionCausesTransactionCommit(), true);
        Db.expect(
                metadata.supportsTransactionIsolationLevel(Connection.TRANSACTION_REPEATABLE_READ),
                true);
        Db.expect(
                metadata.supportsTransactionIsolationLevel(Connection.TRANSACTION_SERIALIZABLE),
                false);
    }
}
