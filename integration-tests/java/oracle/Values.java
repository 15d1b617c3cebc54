import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.Decimal;
import org.apache.paimon.data.GenericArray;
import org.apache.paimon.data.GenericMap;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalArray;
import org.apache.paimon.data.InternalMap;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.Timestamp;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.types.ArrayType;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DecimalType;
import org.apache.paimon.types.IntType;
import org.apache.paimon.types.MapType;
import org.apache.paimon.types.MultisetType;
import org.apache.paimon.types.RowType;
import org.apache.paimon.utils.InternalRowUtils;

import java.math.BigDecimal;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Converts between JSON and Paimon's values. What JSON lacks comes in as text, and goes out as
 * {@code {"$kind": text}}, so that the other side needs no schema.
 */
final class Values {
    private static final long NANOS_PER_MILLI = 1_000_000;

    private Values() {}

    static Object fromJson(JsonNode json, DataType type) {
        if (json.isNull()) {
            return null;
        }
        String text = json.asText();
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> json.asBoolean();
            case TINYINT -> Byte.parseByte(text);
            case SMALLINT -> Short.parseShort(text);
            case INTEGER -> Integer.parseInt(text);
            case BIGINT -> Long.parseLong(text);
            case FLOAT -> Float.parseFloat(text);
            case DOUBLE -> Double.parseDouble(text);
            case CHAR, VARCHAR -> BinaryString.fromString(text);
            case BINARY, VARBINARY -> HexFormat.of().parseHex(text);
            case DECIMAL -> decimal(text, (DecimalType) type);
            case DATE -> (int) LocalDate.parse(text).toEpochDay();
            case TIME_WITHOUT_TIME_ZONE ->
                    (int) (LocalTime.parse(text).toNanoOfDay() / NANOS_PER_MILLI);
            case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    Timestamp.fromLocalDateTime(LocalDateTime.parse(text));
            case ARRAY -> array(json, ((ArrayType) type).getElementType());
            case MAP, MULTISET -> map(json, asMap(type));
            case ROW -> row(json, (RowType) type);
            default -> throw new IllegalArgumentException("unsupported type " + type);
        };
    }

    /** A row comes as a list by position or as an object by name. */
    static GenericRow row(JsonNode json, RowType type) {
        if (json.size() != type.getFieldCount()) {
            throw new IllegalArgumentException(json + " does not fit " + type);
        }
        GenericRow row = new GenericRow(type.getFieldCount());
        for (int i = 0; i < type.getFieldCount(); i++) {
            JsonNode field = json.isArray() ? json.get(i) : json.get(type.getFieldNames().get(i));
            row.setField(i, fromJson(field, type.getTypeAt(i)));
        }
        return row;
    }

    static Object toJson(Object value, DataType type) {
        if (value == null) {
            return null;
        }
        return switch (type.getTypeRoot()) {
            case BOOLEAN, TINYINT, SMALLINT, INTEGER, BIGINT -> value;
            case FLOAT, DOUBLE -> tag("float", ((Number) value).doubleValue());
            case CHAR, VARCHAR -> value.toString();
            case BINARY, VARBINARY -> tag("bytes", HexFormat.of().formatHex((byte[]) value));
            case DECIMAL -> tag("decimal", ((Decimal) value).toBigDecimal().toPlainString());
            case DATE -> tag("date", LocalDate.ofEpochDay((int) value));
            case TIME_WITHOUT_TIME_ZONE ->
                    tag("time", LocalTime.ofNanoOfDay((int) value * NANOS_PER_MILLI));
            case TIMESTAMP_WITHOUT_TIME_ZONE ->
                    tag("timestamp", ((Timestamp) value).toLocalDateTime());
            case TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    tag("timestamp", ((Timestamp) value).toLocalDateTime() + "+00:00");
            case ARRAY -> elements((InternalArray) value, ((ArrayType) type).getElementType());
            case MAP, MULTISET -> Map.of("$map", entries((InternalMap) value, asMap(type)));
            case ROW -> fields((InternalRow) value, (RowType) type);
            default -> throw new IllegalArgumentException("unsupported type " + type);
        };
    }

    static Map<String, Object> fields(InternalRow row, RowType type) {
        Map<String, Object> fields = new LinkedHashMap<>();
        for (int i = 0; i < type.getFieldCount(); i++) {
            DataType field = type.getTypeAt(i);
            fields.put(
                    type.getFieldNames().get(i),
                    toJson(InternalRowUtils.get(row, i, field), field));
        }
        return fields;
    }

    private static Decimal decimal(String text, DecimalType type) {
        Decimal value =
                Decimal.fromBigDecimal(new BigDecimal(text), type.getPrecision(), type.getScale());
        if (value == null) {
            throw new IllegalArgumentException(text + " does not fit " + type);
        }
        return value;
    }

    private static GenericArray array(JsonNode json, DataType element) {
        Object[] values = new Object[json.size()];
        Arrays.setAll(values, i -> fromJson(json.get(i), element));
        return new GenericArray(values);
    }

    private static GenericMap map(JsonNode pairs, MapType type) {
        Map<Object, Object> map = new LinkedHashMap<>();
        for (JsonNode pair : pairs) {
            map.put(
                    fromJson(pair.get(0), type.getKeyType()),
                    fromJson(pair.get(1), type.getValueType()));
        }
        return new GenericMap(map);
    }

    private static List<Object> elements(InternalArray array, DataType element) {
        List<Object> values = new ArrayList<>();
        for (int i = 0; i < array.size(); i++) {
            values.add(toJson(InternalRowUtils.get(array, i, element), element));
        }
        return values;
    }

    private static List<List<Object>> entries(InternalMap map, MapType type) {
        return List.of(
                elements(map.keyArray(), type.getKeyType()),
                elements(map.valueArray(), type.getValueType()));
    }

    /** A multiset is a map from element to count. */
    private static MapType asMap(DataType type) {
        return type instanceof MultisetType set
                ? new MapType(set.getElementType(), new IntType())
                : (MapType) type;
    }

    private static Map<String, String> tag(String kind, Object value) {
        return Map.of("$" + kind, value.toString());
    }
}
