import org.apache.paimon.data.InternalRow;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.RowType;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** Reads as an engine does: filters prune partitions, buckets and files, then rows. */
final class Reads {
    private Reads() {}

    static List<Map<String, Object>> rows(Table table, JsonNode request) throws IOException {
        RowType type = table.rowType();
        List<Predicate> filters = new ArrayList<>();
        request.get("where").forEach(condition -> filters.add(predicate(condition, type)));
        ReadBuilder read = table.newReadBuilder().withFilter(filters);
        List<Map<String, Object>> rows = new ArrayList<>();
        try (RecordReader<InternalRow> reader =
                read.newRead().createReader(read.newScan().plan())) {
            reader.forEachRemaining(
                    row -> {
                        if (filters.stream().allMatch(filter -> filter.test(row))) {
                            rows.add(Values.fields(row, type));
                        }
                    });
        }
        return rows;
    }

    /** A condition is {@code [column, operator, value]}. */
    private static Predicate predicate(JsonNode condition, RowType type) {
        PredicateBuilder builder = new PredicateBuilder(type);
        int column = type.getFieldIndex(condition.get(0).asText());
        Object value = Values.fromJson(condition.get(2), type.getTypeAt(column));
        return switch (condition.get(1).asText()) {
            case "=" -> value == null ? builder.isNull(column) : builder.equal(column, value);
            case "!=" ->
                    value == null ? builder.isNotNull(column) : builder.notEqual(column, value);
            case "<" -> builder.lessThan(column, value);
            case "<=" -> builder.lessOrEqual(column, value);
            case ">" -> builder.greaterThan(column, value);
            case ">=" -> builder.greaterOrEqual(column, value);
            default -> throw new IllegalArgumentException("unknown operator in " + condition);
        };
    }
}
