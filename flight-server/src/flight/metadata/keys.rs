//! Primary and foreign keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Builder, RecordBatch, StringBuilder};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use paimon_flight_proto::handles::TablePath;
use paimon_query::TableDescription;

use crate::error::Result;

/// The last two columns are in the order of Arrow's own libraries, which is the reverse of the specification's.
pub fn primary_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("catalog_name", DataType::Utf8, true),
        Field::new("db_schema_name", DataType::Utf8, true),
        Field::new("table_name", DataType::Utf8, false),
        Field::new("column_name", DataType::Utf8, false),
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("key_name", DataType::Utf8, true),
    ]))
}

pub fn foreign_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("pk_catalog_name", DataType::Utf8, true),
        Field::new("pk_db_schema_name", DataType::Utf8, true),
        Field::new("pk_table_name", DataType::Utf8, false),
        Field::new("pk_column_name", DataType::Utf8, false),
        Field::new("fk_catalog_name", DataType::Utf8, true),
        Field::new("fk_db_schema_name", DataType::Utf8, true),
        Field::new("fk_table_name", DataType::Utf8, false),
        Field::new("fk_column_name", DataType::Utf8, false),
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("fk_key_name", DataType::Utf8, true),
        Field::new("pk_key_name", DataType::Utf8, true),
        Field::new("update_rule", DataType::UInt8, false),
        Field::new("delete_rule", DataType::UInt8, false),
    ]))
}

pub fn primary(tables: &[(TablePath, Option<TableDescription>)]) -> Result<RecordBatch> {
    let mut names: [StringBuilder; 4] = Default::default();
    let (mut sequence, mut key_name) = (Int32Builder::new(), StringBuilder::new());
    for (path, description) in tables {
        for (position, column) in (1..).zip(description.iter().flat_map(|table| &table.primary_keys)) {
            for (builder, name) in names.iter_mut().zip([&path.catalog, &path.database, &path.table, column]) {
                builder.append_value(name);
            }
            sequence.append_value(position);
            // Paimon's keys have no name, but tools group the columns of a key by it.
            key_name.append_value(format!("{}_pk", path.table));
        }
    }
    let mut columns: Vec<_> = names.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef).collect();
    columns.extend([Arc::new(sequence.finish()) as ArrayRef, Arc::new(key_name.finish())]);
    Ok(RecordBatch::try_new(primary_schema(), columns)?)
}
