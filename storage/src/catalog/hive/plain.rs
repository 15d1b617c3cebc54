//! From the entry of a Hive or Spark table to its columns, format and folders.

use std::sync::Arc;

use arrow::array::StringArray;
use async_trait::async_trait;

use super::entry::{Entry, parse_columns};
use super::metastore::Metastore;
use super::metastore::fields::{Parameters, partition, serde, storage, table};
use super::partitions::values_in_name;
use super::thrift::Record;
use super::types::{hive_type, parse_spark_schema};
use crate::catalog::Identifier;
use crate::format::FileFormat;
use crate::io::{FileIo, resolve};
use crate::names::same_name;
use crate::plain::{Folder, Layout};
use crate::spec::{BinaryRow, DataField, DataType, Datum, Options, TableSchema, TypeKind, number_field};
use crate::{Error, Result, Storage, Table, evolve};

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const SPARK_KEY_COUNT: &str = "spark.sql.sources.schema.numPartCols";
const SPARK_SCHEMA: &str = "spark.sql.sources.schema";

#[derive(Debug)]
struct HiveLayout {
    metastore: Metastore,
    name: Identifier,
    location: String,
    format: FileFormat,
    /// Made by Spark's `USING`, and so with one format throughout and no folders below a partition's.
    is_sparks: bool,
    key_types: Vec<TypeKind>,
}

pub(super) fn table(storage: Arc<Storage>, io: FileIo, metastore: &Metastore, entry: &Entry) -> Result<Table> {
    open(storage, io, metastore, entry).map_err(|error| error.context(format!("table `{}`", entry.name())))
}

fn open(storage: Arc<Storage>, io: FileIo, metastore: &Metastore, entry: &Entry) -> Result<Table> {
    let (parameters, descriptor) = (entry.parameters(), entry.0.get(table::STORAGE));
    refuse_other_kinds(entry, &parameters)?;
    let provider = provider(&parameters);
    let format = match provider.as_deref() {
        None => format_of(&descriptor)?,
        Some("parquet" | "org.apache.spark.sql.parquet") => FileFormat::Parquet,
        Some("orc" | "org.apache.spark.sql.hive.orc") => FileFormat::Orc,
        Some(other) => return Err(other_format(other)),
    };
    let path = descriptor.get(storage::SERDE).get(serde::PARAMETERS).remove("path").filter(|_| provider.is_some());
    let location = resolve_location(path.or(descriptor.find(storage::LOCATION)), None)?;
    let schema = schema(entry, &parameters, format)?;
    let layout = HiveLayout {
        metastore: metastore.clone(),
        name: entry.name(),
        location: location.clone(),
        format,
        is_sparks: provider.is_some(),
        key_types: schema.types_of(&schema.partition_columns()?),
    };
    let table = Table::new(storage, io, &entry.name().to_string(), &location, schema.into());
    Ok(table.with_layout(Arc::new(layout)).with_external(entry.is_external()))
}

/// What followed `USING`, if Spark made the table that way.
fn provider(parameters: &Parameters) -> Option<String> {
    parameters.get("spark.sql.sources.provider").map(|name| name.to_ascii_lowercase()).filter(|name| name != "hive")
}

fn refuse_other_kinds(entry: &Entry, parameters: &Parameters) -> Result<()> {
    let is = |key: &str, value: &str| parameters.iter().any(|(k, v)| same_name(k, key) && same_name(v, value));
    if entry.is_paimon() {
        return Err(Error::unsupported("it is a Paimon table; read it through a catalog with 'metastore' = 'hive'"));
    }
    if entry.is_view() {
        return Err(Error::unsupported("reading a Hive view through this catalog is not supported"));
    }
    if is("transactional", "true") {
        return Err(Error::unsupported("transactional (ACID) Hive tables are not supported"));
    }
    let has_partitions = parameters.contains_key(SPARK_KEY_COUNT);
    if has_partitions && provider(parameters).is_some() && !is("spark.sql.partitionProvider", "catalog") {
        return Err(Error::unsupported(
            "a table whose partitions are not in the metastore is not supported; run MSCK REPAIR TABLE in Spark",
        ));
    }
    parameters
        .get("table_type")
        .or(parameters.get("storage_handler"))
        .map_or(Ok(()), |kind| if FileFormat::named(kind).is_ok() { Ok(()) } else { Err(other_format(kind)) })
}

/// Hudi and others use the serde of Parquet with an input format of their own, which picks among the files.
fn format_of(descriptor: &Record) -> Result<FileFormat> {
    let (input, library) = (descriptor.get(storage::INPUT_FORMAT), descriptor.get(storage::SERDE).get(serde::LIBRARY));
    let class = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
    match (class(&input).as_str(), class(&library).as_str()) {
        ("MapredParquetInputFormat" | "DeprecatedParquetInputFormat", "ParquetHiveSerDe") => Ok(FileFormat::Parquet),
        ("OrcInputFormat", "OrcSerde") => Ok(FileFormat::Orc),
        (input, library) => Err(other_format(&format!("{input} with {library}"))),
    }
}

fn other_format(name: &str) -> Error {
    Error::unsupported(format!("the format {name} is not supported; only plain Parquet and ORC tables are read"))
}

fn resolve_location(location: Option<String>, base: Option<&str>) -> Result<String> {
    let location = location.filter(|location| !location.is_empty());
    resolve(&location.ok_or_else(|| Error::corrupt("the metastore has no location for it"))?, base)
}

fn schema(entry: &Entry, parameters: &Parameters, format: FileFormat) -> Result<TableSchema> {
    let hive_keys = parse_columns(&entry.0.get(table::PARTITION_KEYS));
    let hive_columns = parse_columns(&entry.0.get(table::STORAGE).get(storage::COLUMNS));
    let hive_fields = hive_columns.and_then(|columns| Ok([columns, hive_keys?].concat()));
    let mut fields = match (spark_schema(parameters).map(|json| parse_spark_schema(&json)), hive_fields) {
        (None, hive) => hive?,
        (Some(spark), _) if provider(parameters).is_some() => spark?,
        // Hive may have altered the table since Spark made it.
        (Some(Ok(spark)), Ok(hive)) if are_alike(&spark, &hive) => spark,
        (Some(_), hive) => hive?,
    };
    let mut highest_field_id = -1;
    fields.iter_mut().for_each(|field| number_field(field, &mut highest_field_id));
    let key_count = match parameters.get(SPARK_KEY_COUNT) {
        Some(count) if provider(parameters).is_some() => count.parse().map_err(Error::corrupt)?,
        _ => entry.0.get(table::PARTITION_KEYS).len(),
    };
    let keys = fields.iter().skip(fields.len().saturating_sub(key_count));
    Ok(TableSchema {
        version: TableSchema::VERSION,
        id: 0,
        partition_keys: keys.map(|key| key.name.clone()).collect(),
        fields,
        highest_field_id,
        primary_keys: Vec::new(),
        options: Options([("file.format".to_owned(), format.extension().to_owned())].into()),
        comment: parameters.get("comment").cloned(),
        time_millis: i64::from(entry.0.get(table::CREATE_TIME)) * 1000,
    })
}

/// Spark cuts a long schema into parts.
fn spark_schema(parameters: &Parameters) -> Option<String> {
    let parts = (0..).map_while(|part| parameters.get(&format!("{SPARK_SCHEMA}.part.{part}")).map(String::as_str));
    parameters.get(SPARK_SCHEMA).cloned().or_else(|| Some(parts.collect::<String>()).filter(|json| !json.is_empty()))
}

fn are_alike(spark: &[DataField], hive: &[DataField]) -> bool {
    let text = |field: &DataField| format!("{} {}", field.name, hive_type(&field.data_type.kind));
    spark.len() == hive.len() && spark.iter().zip(hive).all(|(spark, hive)| same_name(&text(spark), &text(hive)))
}

impl HiveLayout {
    fn partition(&self, values: &[String]) -> Result<BinaryRow> {
        let value = |(text, kind): (&String, &TypeKind)| {
            if text == NULL_PARTITION {
                return Ok(Datum::Null);
            }
            let (text, to) = (Arc::new(StringArray::from(vec![text.as_str()])), DataType::nullable(kind.clone()));
            Datum::from_array(&evolve::convert(text, &DataType::nullable(TypeKind::STRING), &to)?, 0)
        };
        let row = match values.len() == self.key_types.len() {
            true => values.iter().zip(&self.key_types).map(value).collect::<Result<Vec<_>>>(),
            false => Err(Error::corrupt("it does not have a value for each key")),
        };
        let row = row.map_err(|error| error.context(format!("partition {values:?} of `{}`", self.name)))?;
        BinaryRow::encode(&row, &self.key_types)
    }

    fn folder(&self, record: &Record) -> Result<Folder> {
        let (values, descriptor) = (record.get(partition::VALUES), record.get(partition::STORAGE));
        let named = |error: Error| error.context(format!("partition {values:?} of `{}`", self.name));
        Ok(Folder {
            partition: self.partition(&values)?,
            location: resolve_location(descriptor.find(storage::LOCATION), Some(&self.location)).map_err(named)?,
            format: if self.is_sparks { self.format } else { format_of(&descriptor).map_err(named)? },
            is_recursive: !self.is_sparks,
        })
    }
}

#[async_trait]
impl Layout for HiveLayout {
    async fn folders(&self, wanted: &(dyn for<'a> Fn(&'a BinaryRow) -> bool + Sync)) -> Result<Vec<Folder>> {
        if self.key_types.is_empty() {
            let (partition, location) = (self.partition(&[])?, self.location.clone());
            return Ok(vec![Folder { partition, location, format: self.format, is_recursive: !self.is_sparks }]);
        }
        let mut names = Vec::new();
        for name in self.metastore.partition_names(&self.name).await? {
            if wanted(&self.partition(&values_in_name(&name))?) {
                names.push(name);
            }
        }
        self.metastore.partitions(&self.name, &names, |record| self.folder(&record)).await?.into_iter().collect()
    }
}
