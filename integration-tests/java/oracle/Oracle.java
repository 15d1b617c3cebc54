import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.Table;
import org.apache.paimon.types.DataField;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Java Paimon behind a pipe: one JSON request per line in, one JSON reply per line out. It keeps to
 * the API that releases 0.8 to 2.1 share, and is compiled against each.
 */
public final class Oracle {
    private static final ObjectMapper JSON = new ObjectMapper();

    private final List<PendingCommit> pending = new ArrayList<>();

    private Oracle() {}

    public static void main(String[] args) throws IOException {
        PrintStream replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err); // Libraries that print must not corrupt the replies.
        BufferedReader requests =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        Oracle oracle = new Oracle();
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            Map<String, Object> reply = new HashMap<>();
            try {
                reply.put("result", oracle.handle(JSON.readTree(line)));
            } catch (Exception | LinkageError e) {
                StringWriter trace = new StringWriter();
                e.printStackTrace(new PrintWriter(trace));
                reply.put("error", trace.toString());
            }
            replies.println(JSON.writeValueAsString(reply));
        }
        System.exit(0);
    }

    private Object handle(JsonNode request) throws Exception {
        String op = request.get("op").asText();
        if (op.equals("commit")) {
            pending.set(request.get("handle").asInt(), null).commit();
            return null;
        }
        Options options = Options.fromMap(textMap(request.get("catalog")));
        options.set("cache-enabled", "false");
        Catalog catalog = CatalogFactory.createCatalog(CatalogContext.create(options));
        Identifier name = Identifier.fromString(request.get("table").asText());
        switch (op) {
            case "create" -> create(catalog, name, request);
            case "alter" -> catalog.alterTable(name, Changes.parse(request.get("changes")), false);
            case "drop" -> catalog.dropTable(name, false);
            default -> {
                Table table = catalog.getTable(name).copy(textMap(request.path("options")));
                return onTable(op, table, request);
            }
        }
        return null;
    }

    private Object onTable(String op, Table table, JsonNode request) throws Exception {
        switch (op) {
            case "read":
                return Reads.rows(table, request);
            case "schema":
                return JSON.readTree(((FileStoreTable) table).schema().toString());
            case "tag":
                table.createTag(request.get("name").asText(), request.get("snapshot").asLong());
                return null;
            case "write":
                pending.add(PendingCommit.write((FileStoreTable) table, request));
                return pending.size() - 1;
            case "compact":
                pending.add(PendingCommit.compact((FileStoreTable) table));
                return pending.size() - 1;
            default:
                throw new IllegalArgumentException("unknown operation " + op);
        }
    }

    private static void create(Catalog catalog, Identifier name, JsonNode request)
            throws Exception {
        Schema.Builder schema =
                Schema.newBuilder()
                        .primaryKey(texts(request.get("primary_key")))
                        .partitionKeys(texts(request.get("partition_by")))
                        .options(textMap(request.get("options")));
        for (DataField field : Types.fields(request.get("columns").asText())) {
            schema.column(field.name(), field.type());
        }
        catalog.createDatabase(name.getDatabaseName(), true);
        catalog.createTable(name, schema.build(), false);
    }

    static List<String> texts(JsonNode array) {
        List<String> texts = new ArrayList<>();
        array.forEach(item -> texts.add(item.asText()));
        return texts;
    }

    static Map<String, String> textMap(JsonNode object) {
        Map<String, String> map = new HashMap<>();
        object.fieldNames().forEachRemaining(key -> map.put(key, object.get(key).asText()));
        return map;
    }
}
