//! What differs in the Parquet files of Hive and Spark.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use parquet::basic::Type;
use parquet::file::metadata::FileMetaData;

use crate::format::Julian;

/// As a hint to the decoder, this changes only INT96 columns.
pub(super) fn in_microseconds(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, None) => DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::List(element) => DataType::List(in_microseconds(element)),
        DataType::Map(entry, sorted) => DataType::Map(in_microseconds(entry), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(in_microseconds).collect()),
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// Spark left the Julian calendar in 3.0, for INT96 in 3.1, and marks the files that go back to it.
pub(super) fn julian(file: &FileMetaData) -> Julian {
    let pair = |key: &str| file.key_value_metadata()?.iter().find(|pair| pair.key == key);
    let value = |key: &str| pair(key)?.value.as_deref();
    if pair("org.apache.spark.sql.parquet.row.metadata").is_some() {
        let version = value("org.apache.spark.version").unwrap_or_default();
        let dates = version < "3.0" || pair("org.apache.spark.legacyDateTime").is_some();
        let int96 = version < "3.1" || pair("org.apache.spark.legacyINT96").is_some();
        let has_int96 = file.schema_descr().columns().iter().any(|column| column.physical_type() == Type::INT96);
        return Julian { dates, timestamps: if has_int96 { int96 } else { dates } };
    }
    let is_hives = file.schema().name() == "hive_schema";
    Julian { dates: is_hives && value("writer.date.proleptic") != Some("true"), timestamps: is_hives }
}
