import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.node.TextNode;
import org.apache.paimon.types.ArrayType;
import org.apache.paimon.types.DataField;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypeJsonParser;
import org.apache.paimon.types.MapType;
import org.apache.paimon.types.MultisetType;
import org.apache.paimon.types.RowType;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** Parses Paimon's type names. Paimon's own parser takes nested types only as JSON. */
final class Types {
    private Types() {}

    /** Parses {@code a INT, b ARRAY<STRING>}. The schema builder assigns the real field ids. */
    static List<DataField> fields(String text) {
        List<DataField> fields = new ArrayList<>();
        for (String column : split(text)) {
            String[] nameAndType = column.split("\\s+", 2);
            fields.add(new DataField(fields.size(), nameAndType[0], parse(nameAndType[1])));
        }
        return fields;
    }

    static DataType parse(String text) {
        int open = text.indexOf('<');
        if (open < 0) {
            return DataTypeJsonParser.parseDataType(new TextNode(text));
        }
        int close = text.lastIndexOf('>');
        String inner = text.substring(open + 1, close);
        boolean nullable = !text.substring(close + 1).trim().equalsIgnoreCase("NOT NULL");
        return switch (text.substring(0, open).toUpperCase(Locale.ROOT)) {
            case "ARRAY" -> new ArrayType(nullable, parse(inner));
            case "MULTISET" -> new MultisetType(nullable, parse(inner));
            case "MAP" ->
                    new MapType(nullable, parse(split(inner).get(0)), parse(split(inner).get(1)));
            case "ROW" -> new RowType(nullable, fields(inner));
            default -> throw new IllegalArgumentException("unknown type " + text);
        };
    }

    /** Splits at the commas that are outside all brackets. */
    private static List<String> split(String text) {
        List<String> parts = new ArrayList<>();
        int depth = 0;
        int start = 0;
        for (int i = 0; i < text.length(); i++) {
            char c = text.charAt(i);
            if (c == '<' || c == '(') {
                depth++;
            } else if (c == '>' || c == ')') {
                depth--;
            } else if (c == ',' && depth == 0) {
                parts.add(text.substring(start, i).trim());
                start = i + 1;
            }
        }
        parts.add(text.substring(start).trim());
        return parts;
    }
}
