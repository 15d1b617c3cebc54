import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.types.DataType;

import java.util.ArrayList;
import java.util.List;

/** Parses schema changes, each {@code [kind, column or option, argument]}. */
final class Changes {
    private Changes() {}

    static List<SchemaChange> parse(JsonNode changes) throws ReflectiveOperationException {
        List<SchemaChange> parsed = new ArrayList<>();
        for (JsonNode change : changes) {
            parsed.add(
                    change(
                            change.get(0).asText(),
                            change.get(1).asText(),
                            change.path(2).asText()));
        }
        return parsed;
    }

    private static SchemaChange change(String kind, String name, String argument)
            throws ReflectiveOperationException {
        if (name.contains(".") && !kind.endsWith("set")) {
            return nested(kind, name.split("\\."), argument);
        }
        return switch (kind) {
            case "set" -> SchemaChange.setOption(name, argument);
            case "unset" -> SchemaChange.removeOption(name);
            case "add" -> SchemaChange.addColumn(name, Types.parse(argument));
            case "rename" -> SchemaChange.renameColumn(name, argument);
            case "drop" -> SchemaChange.dropColumn(name);
            case "type" -> SchemaChange.updateColumnType(name, Types.parse(argument));
            case "nullable" -> SchemaChange.updateColumnNullability(name, true);
            case "first" -> SchemaChange.updateColumnPosition(SchemaChange.Move.first(name));
            case "after" ->
                    SchemaChange.updateColumnPosition(SchemaChange.Move.after(name, argument));
            default -> throw new IllegalArgumentException("unknown change " + kind);
        };
    }

    /** By reflection, because releases before 1.0 cannot change nested fields. */
    private static SchemaChange nested(String kind, String[] path, String argument)
            throws ReflectiveOperationException {
        Class<?> factory = SchemaChange.class;
        Object change =
                switch (kind) {
                    case "add" ->
                            factory.getMethod(
                                            "addColumn",
                                            String[].class,
                                            DataType.class,
                                            String.class,
                                            SchemaChange.Move.class)
                                    .invoke(null, path, Types.parse(argument), null, null);
                    case "rename" ->
                            factory.getMethod("renameColumn", String[].class, String.class)
                                    .invoke(null, path, argument);
                    case "drop" ->
                            factory.getMethod("dropColumn", String[].class)
                                    .invoke(null, (Object) path);
                    case "type" ->
                            factory.getMethod(
                                            "updateColumnType",
                                            String[].class,
                                            DataType.class,
                                            boolean.class)
                                    .invoke(null, path, Types.parse(argument), false);
                    default -> throw new IllegalArgumentException("unknown nested change " + kind);
                };
        return (SchemaChange) change;
    }
}
