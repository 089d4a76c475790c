import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Types;
import java.util.ArrayList;
import java.util.List;

/** Batches, fetching in parts, calls and metadata, through the JDBC driver. */
final class JdbcTest {
    public static void main(String[] arguments) throws SQLException {
        try (Connection db = DriverManager.getConnection(arguments[0], "postgres", "");
                var statement = db.createStatement()) {
            db.setAutoCommit(false);
            statement.execute("CREATE TABLE parts (id int PRIMARY KEY, whole int REFERENCES parts)");
            try (var insert = db.prepareStatement("INSERT INTO parts VALUES (?, 1)")) {
                for (int id = 1; id <= 20; id++) {
                    insert.setInt(1, id);
                    insert.addBatch();
                }
                insert.executeBatch();
            }
            statement.setFetchSize(2);
            expect(statement.executeQuery("SELECT id FROM parts WHERE id > 17 ORDER BY id"), "id", "18", "19", "20");

            statement.execute("CREATE FUNCTION twice(n int) RETURNS int RETURN 2 * n");
            try (var call = db.prepareCall("{? = call twice(?)}")) {
                call.registerOutParameter(1, Types.INTEGER);
                call.setInt(2, 21);
                call.execute();
                same(call.getInt(1), 42);
            }
            var metadata = db.getMetaData();
            expect(metadata.getColumns(null, "public", "parts", "%"), "COLUMN_NAME", "id", "whole");
            expect(metadata.getImportedKeys(null, "public", "parts"), "FK_NAME", "parts_whole_fkey");
            expect(metadata.getIndexInfo(null, "public", "parts", true, false), "INDEX_NAME", "parts_pkey");
        }
    }

    private static void expect(ResultSet rows, String column, String... wanted) throws SQLException {
        var values = new ArrayList<String>();
        while (rows.next()) {
            values.add(rows.getString(column));
        }
        same(values, List.of(wanted));
    }

    private static void same(Object actual, Object wanted) {
        if (!actual.equals(wanted)) {
            throw new AssertionError(actual + " is not " + wanted);
        }
    }
}
