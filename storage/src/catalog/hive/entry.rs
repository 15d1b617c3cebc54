//! The metastore's records of databases, tables and views, as Java Paimon writes and reads them.
//!
//! A table's entry is a pointer with a copy of the schema for Hive's sake. The schema files decide.

use super::metastore::fields::{Parameters, column, database, serde, storage, table};
use super::thrift::Record;
use super::types::{hive_type, parse_hive_type};
use crate::Result;
use crate::catalog::{Database, Identifier, View};
use crate::io::to_uri;
use crate::names::same_name;
use crate::spec::{DataField, DataType, TableSchema, TypeKind, number_field};

const INPUT_FORMAT: &str = "org.apache.paimon.hive.mapred.PaimonInputFormat";
const OUTPUT_FORMAT: &str = "org.apache.paimon.hive.mapred.PaimonOutputFormat";
/// From when Paimon was Flink Table Store.
const FIRST_INPUT_FORMAT: &str = "org.apache.flink.table.store.mapred.TableStoreInputFormat";
const SERDE: &str = "org.apache.paimon.hive.PaimonSerDe";
const STORAGE_HANDLER: &str = "org.apache.paimon.hive.PaimonStorageHandler";
const EXTERNAL_TABLE: &str = "EXTERNAL_TABLE";
const VIEW: &str = "VIRTUAL_VIEW";
const COMMENT: &str = "comment";
pub(super) const LOCATION_PARAMETER: &str = "paimon_location";
/// Hive 4 calls every table external that is not transactional, and marks with these the ones that were not.
const RELABELLED: [&str; 2] = ["TRANSLATED_TO_EXTERNAL", "external.table.purge"];
/// These say what and where a table is, and whether DROP deletes it, so no option may set them.
const RESERVED: [&str; 6] =
    ["EXTERNAL", RELABELLED[0], RELABELLED[1], LOCATION_PARAMETER, "table_type", "storage_handler"];

/// The catalog's options that shape entries.
#[derive(Debug, Clone, Copy)]
pub(super) struct Style {
    /// Keeps locations from a metastore that cannot reach their store.
    pub location_in_properties: bool,
    pub sync_all_properties: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry(pub Record);

impl Entry {
    fn new(name: &Identifier, owner: &str, kind: &str, parameters: Parameters) -> Self {
        Self(
            Record::default()
                .with(table::OWNER, owner)
                .with(table::CREATE_TIME, now_seconds())
                .with(table::ACCESS_TIME, now_seconds())
                .with(table::RETENTION, i32::MAX)
                .with(table::PARTITION_KEYS, [])
                .with(table::PARAMETERS, parameters)
                .with(table::TYPE, kind),
        )
        .renamed(name)
    }

    /// It still needs [`Self::describing`] and [`Self::located`].
    pub fn of_table(name: &Identifier, owner: &str, is_external: bool) -> Self {
        let marks = [("table_type", "PAIMON"), ("storage_handler", STORAGE_HANDLER)].into_iter();
        let marks = marks.chain(is_external.then_some(("EXTERNAL", "TRUE")));
        let parameters = marks.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        Self::new(name, owner, if is_external { EXTERNAL_TABLE } else { "MANAGED_TABLE" }, parameters)
    }

    pub fn of_view(name: &Identifier, owner: &str, view: &View) -> Self {
        let mut parameters = view.options.clone();
        parameters.retain(|key, _| !is_reserved(key));
        parameters.extend(view.comment.clone().map(|comment| (COMMENT.to_owned(), comment)));
        let descriptor = descriptor(
            Record::default().with(storage::BUCKETS, -1),
            "org.apache.hadoop.mapred.SequenceFileInputFormat",
            "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
            "org.apache.hadoop.hive.serde2.MetadataTypedColumnsetSerDe",
        );
        Self(
            Self::new(name, owner, VIEW, parameters)
                .0
                .with(table::RETENTION, 0)
                .with(table::STORAGE, descriptor.with(storage::COLUMNS, columns(&view.fields)))
                .with(table::ORIGINAL_QUERY, view.spark_sql())
                .with(table::EXPANDED_QUERY, view.spark_sql()),
        )
    }

    pub fn name(&self) -> Identifier {
        Identifier::new(self.0.get(table::DATABASE), self.0.get(table::NAME))
    }

    pub fn renamed(self, name: &Identifier) -> Self {
        Self(self.0.with(table::DATABASE, &name.database).with(table::NAME, &name.table))
    }

    /// With what the metastore chose for `old`: its kind of table, and the folder if we name none.
    pub fn in_place_of(self, old: &Self) -> Self {
        let (mut parameters, descriptor) = (self.parameters(), self.0.get(table::STORAGE));
        let marks =
            old.parameters().into_iter().filter(|(key, _)| key == "EXTERNAL" || RELABELLED.contains(&key.as_str()));
        parameters.extend(marks);
        let location = descriptor.find(storage::LOCATION).or(old.0.get(table::STORAGE).find(storage::LOCATION));
        Self(
            self.0
                .with(table::TYPE, old.0.get(table::TYPE))
                .with(table::PARAMETERS, parameters)
                .with(table::STORAGE, descriptor.with_optional(storage::LOCATION, location)),
        )
    }

    /// Without the id that Hive 4 gave it, with which it cannot be created again.
    pub fn unsaved(self) -> Self {
        Self(self.0.with_optional(table::ID, None))
    }

    pub fn parameters(&self) -> Parameters {
        self.0.get(table::PARAMETERS)
    }

    pub fn is_paimon(&self) -> bool {
        [INPUT_FORMAT, FIRST_INPUT_FORMAT].contains(&self.0.get(table::STORAGE).get(storage::INPUT_FORMAT).as_str())
    }

    pub fn is_view(&self) -> bool {
        self.0.get(table::TYPE) == VIEW
    }

    /// Whether the files outlive the entry.
    pub fn is_external(&self) -> bool {
        let parameters = self.parameters();
        let is_set = |key: &&str| parameters.get(*key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        self.0.get(table::TYPE) == EXTERNAL_TABLE && !RELABELLED.iter().all(is_set)
    }

    /// Whether the metastore keeps a list of the table's partitions.
    pub fn is_partitioned(&self) -> bool {
        !self.0.get(table::PARTITION_KEYS).is_empty()
    }

    pub fn location(&self) -> Option<String> {
        self.parameters().remove(LOCATION_PARAMETER).or_else(|| self.0.get(table::STORAGE).find(storage::LOCATION))
    }

    pub fn located(self, dir: &str, style: Style) -> Self {
        let (mut parameters, descriptor) = (self.parameters(), self.0.get(table::STORAGE));
        if style.location_in_properties || parameters.contains_key(LOCATION_PARAMETER) {
            parameters.insert(LOCATION_PARAMETER.to_owned(), to_uri(dir));
            return Self(self.0.with(table::PARAMETERS, parameters));
        }
        Self(self.0.with(table::STORAGE, descriptor.with(storage::LOCATION, to_uri(dir))))
    }

    /// With the columns and options of `schema`, and without those that only the `outdated` schemas have.
    pub fn describing(self, schema: &TableSchema, outdated: &[TableSchema], style: Style) -> Self {
        let mut parameters = self.parameters();
        for key in outdated.iter().flat_map(|schema| parameters_of(schema, style).into_keys()) {
            parameters.remove(&key);
        }
        parameters.extend(parameters_of(schema, style));

        let listed =
            if schema.options.is("metastore.partitioned-table", "true") { &schema.partition_keys[..] } else { &[] };
        let mut keys = columns(listed.iter().filter_map(|key| schema.fields.iter().find(|field| field.name == *key)));
        if let Some(name) = schema.options.get("metastore.tag-to-partition").filter(|_| keys.is_empty()) {
            keys = columns([&DataField::new(0, name, DataType::nullable(TypeKind::STRING))]);
        }
        let values = columns(schema.fields.iter().filter(|field| !listed.contains(&field.name)));
        let descriptor = descriptor(self.0.get(table::STORAGE), INPUT_FORMAT, OUTPUT_FORMAT, SERDE);
        Self(
            self.0
                .with(table::PARAMETERS, parameters)
                .with(table::PARTITION_KEYS, keys)
                .with(table::STORAGE, descriptor.with(storage::COLUMNS, values)),
        )
    }

    pub fn says_the_same_as(&self, other: &Self) -> bool {
        let content = |entry: &Self| {
            let descriptor = entry.0.get(table::STORAGE);
            (entry.parameters(), descriptor.get(storage::COLUMNS), entry.0.get(table::PARTITION_KEYS))
        };
        content(self) == content(other)
    }

    pub fn to_view(&self) -> Result<View> {
        let columns = [self.0.get(table::STORAGE).get(storage::COLUMNS), self.0.get(table::PARTITION_KEYS)].concat();
        let (mut fields, mut options, mut highest_id) = (parse_columns(&columns)?, self.parameters(), -1);
        fields.iter_mut().for_each(|field| number_field(field, &mut highest_id));
        let (query, comment) = (self.0.get(table::EXPANDED_QUERY), options.remove(COMMENT));
        Ok(View { fields, query, comment, options, ..View::default() })
    }
}

pub(super) fn now_seconds() -> i32 {
    chrono::Utc::now().timestamp() as i32
}

fn is_reserved(key: &str) -> bool {
    RESERVED.iter().any(|reserved| same_name(reserved, key))
}

fn descriptor(descriptor: Record, input: &str, output: &str, library: &str) -> Record {
    let (compressed, buckets) = (descriptor.get(storage::COMPRESSED), descriptor.get(storage::BUCKETS));
    let serde = descriptor.get(storage::SERDE).with(serde::LIBRARY, library).with(serde::PARAMETERS, Parameters::new());
    descriptor
        .with(storage::INPUT_FORMAT, input)
        .with(storage::OUTPUT_FORMAT, output)
        .with(storage::COMPRESSED, compressed)
        .with(storage::BUCKETS, buckets)
        .with(storage::SERDE, serde)
}

fn parameters_of(schema: &TableSchema, style: Style) -> Parameters {
    let mut parameters = Parameters::new();
    for (key, value) in &schema.options.0 {
        let always = ["partition.expiration-time", "data-file.path-directory"].contains(&key.as_str());
        let key = if style.sync_all_properties || always { Some(key.as_str()) } else { key.strip_prefix("hive.") };
        parameters.extend(key.filter(|key| !is_reserved(key)).map(|key| (key.to_owned(), value.clone())));
    }
    if style.sync_all_properties {
        let bucket_key = schema.bucket_key_columns().unwrap_or_default();
        let bucket_key = bucket_key.into_iter().map(|column| schema.fields[column].name.clone()).collect();
        let keys =
            [("primary-key", &schema.primary_keys), ("partition", &schema.partition_keys), ("bucket-key", &bucket_key)];
        let keys = keys.into_iter().filter(|(_, names)| !names.is_empty());
        parameters.extend(keys.map(|(key, names)| (key.to_owned(), names.join(","))));
    }
    parameters.extend(schema.comment.clone().map(|comment| (COMMENT.to_owned(), comment)));
    parameters
}

fn columns<'a>(fields: impl IntoIterator<Item = &'a DataField>) -> Vec<Record> {
    let column = |field: &DataField| {
        Record::default()
            .with(column::NAME, field.name.to_lowercase())
            .with(column::TYPE, hive_type(&field.data_type.kind))
            .with_optional(column::COMMENT, field.description.clone())
    };
    fields.into_iter().map(column).collect()
}

pub(super) fn parse_columns(columns: &[Record]) -> Result<Vec<DataField>> {
    let field = |column: &Record| {
        let name = column.get(column::NAME);
        let data_type =
            parse_hive_type(&column.get(column::TYPE)).map_err(|error| error.context(format!("column `{name}`")))?;
        Ok(DataField { description: column.find(column::COMMENT), ..DataField::new(0, name, data_type) })
    };
    columns.iter().map(field).collect()
}

pub(super) fn database(record: &Record) -> Database {
    let mut properties = record.get(database::PARAMETERS);
    let location = properties.remove(LOCATION_PARAMETER).unwrap_or_else(|| record.get(database::LOCATION));
    for (key, field) in [(COMMENT, database::DESCRIPTION), ("owner", database::OWNER)] {
        properties.extend(record.find(field).map(|value| (key.to_owned(), value)));
    }
    Database { name: record.get(database::NAME), location, properties }
}

/// `record` with these properties in place of its own. Its location stays.
pub(super) fn with_properties(record: Record, mut properties: Parameters) -> Record {
    properties.remove(LOCATION_PARAMETER);
    properties.extend(record.get(database::PARAMETERS).remove_entry(LOCATION_PARAMETER));
    record
        .with_optional(database::DESCRIPTION, properties.remove(COMMENT))
        .with_optional(database::OWNER, properties.remove("owner"))
        .with(database::PARAMETERS, properties)
}

pub(super) fn new_database(name: &str, dir: &str, style: Style) -> Record {
    let record = Record::default().with(database::NAME, name);
    match style.location_in_properties {
        true => record.with(database::PARAMETERS, [(LOCATION_PARAMETER.to_owned(), to_uri(dir))]),
        false => record.with(database::LOCATION, to_uri(dir)),
    }
}
