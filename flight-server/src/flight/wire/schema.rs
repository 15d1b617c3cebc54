//! Schemas as clients see them, with the column metadata of Flight SQL.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::{IpcMessage, SchemaAsIpc};
use bytes::Bytes;
use paimon_flight_proto::handles::TablePath;
use paimon_query::TableDescription;

use crate::error::Result;

/// The form that a schema has in FlightInfo, in GetSchema and in GetTables.
pub fn serialize_schema(schema: &Schema) -> Result<Bytes> {
    Ok(IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()))?.0)
}

/// Describes the type of each column of a result, or of each parameter.
pub fn described(schema: &Schema) -> SchemaRef {
    let describe = |field: &FieldRef| Field::clone(field).with_metadata(type_metadata(field.data_type()));
    Arc::new(Schema::new(schema.fields().iter().map(describe).collect::<Fields>()))
}

/// The columns of a query on the table, with what only a table knows: NOT NULL, lengths and comments.
pub fn table_schema(path: &TablePath, table: &TableDescription) -> Schema {
    let columns = table.schema.fields().iter().zip(&table.type_names).zip(&table.column_comments);
    let fields = columns.map(|((field, declared_type), comment)| {
        let data_type = field.data_type();
        let mut metadata = type_metadata(data_type);
        let mut put = |name: &str, value: &str| metadata.insert(key(name), value.to_owned());
        put("CATALOG_NAME", &path.catalog);
        put("SCHEMA_NAME", &path.database);
        put("TABLE_NAME", &path.table);
        put("IS_AUTO_INCREMENT", "0");
        put("IS_CASE_SENSITIVE", if *data_type == DataType::Utf8 { "1" } else { "0" });
        put("IS_READ_ONLY", "0");
        put("IS_SEARCHABLE", "1");
        if let (DataType::Utf8 | DataType::Binary, Some((name, length))) = (data_type, declared_type.split_once('(')) {
            put("TYPE_NAME", name);
            put("PRECISION", length.trim_end_matches(')'));
        }
        // Only here: in a result, JDBC would show the remarks in place of the column's name.
        if let Some(comment) = comment {
            put("REMARKS", comment);
        }
        Field::clone(field).with_metadata(metadata)
    });
    Schema::new(fields.collect::<Fields>())
}

/// ODBC needs a type name on every column, and JDBC takes precision and scale from nowhere else.
fn type_metadata(data_type: &DataType) -> HashMap<String, String> {
    use DataType as T;
    let fraction = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    // For temporal types, precision is the length of the value as text.
    let temporal = |whole: i32, digits: i32| Some((whole + digits + digits.min(1), digits));
    let (name, size) = match data_type {
        T::Boolean => ("BOOLEAN", Some((1, 0))),
        T::Int8 => ("TINYINT", Some((3, 0))),
        T::Int16 => ("SMALLINT", Some((5, 0))),
        T::Int32 => ("INTEGER", Some((10, 0))),
        T::Int64 => ("BIGINT", Some((19, 0))),
        T::Float32 => ("FLOAT", Some((7, 0))),
        T::Float64 => ("DOUBLE", Some((15, 0))),
        T::Decimal128(precision, scale) => ("DECIMAL", Some((i32::from(*precision), i32::from(*scale)))),
        T::Utf8 => ("VARCHAR", None),
        T::Binary => ("BINARY", None),
        T::Date32 => ("DATE", Some((10, 0))),
        T::Time32(unit) | T::Time64(unit) => ("TIME", temporal(8, fraction(unit))),
        T::Timestamp(unit, Some(_)) => ("TIMESTAMP", temporal(19, fraction(unit))),
        T::Timestamp(unit, None) => ("TIMESTAMP_NTZ", temporal(19, fraction(unit))),
        T::Interval(_) | T::Duration(_) => ("INTERVAL", None),
        T::List(_) => ("ARRAY", None),
        T::Map(..) => ("MAP", None),
        T::Struct(_) => ("STRUCT", None),
        T::Null => ("VOID", None),
        _ => ("OTHER", None),
    };
    let mut metadata = HashMap::from([(key("TYPE_NAME"), name.to_owned())]);
    if let Some((precision, scale)) = size {
        metadata.extend([(key("PRECISION"), precision.to_string()), (key("SCALE"), scale.to_string())]);
    }
    metadata
}

fn key(name: &str) -> String {
    ["ARROW:FLIGHT:SQL:", name].concat()
}
