//! System tables: a table's metadata as rows, with Java's columns and spellings. Times are in UTC.

mod columns;
mod contents;
mod files;
mod global;
mod health;
mod metadata;
mod wanted;

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
pub use columns::Columns;
pub use global::{SYS_DATABASE, SYS_TABLES, read_sys_table, sys_table_schema};
use wanted::Wanted;

use crate::names::{did_you_mean, same_name};
use crate::read::RowFilter;
use crate::spec::Snapshot;
use crate::{Contents, Error, Result, Table, TableView};

/// What can follow the `$` in a table's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Suffix {
    /// The table's own rows with their kinds: see [`TableView::audit_log`].
    AuditLog,
    /// The same, with each value in an array.
    Binlog,
    ReadOptimized,
    Metadata(SystemTable),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SystemTable {
    AggregationFields,
    Branches,
    Buckets,
    Consumers,
    Files,
    Manifests,
    Options,
    Partitions,
    Schemas,
    Snapshots,
    Statistics,
    TableIndexes,
    Tags,
}

const SUFFIXES: [(&str, Suffix); 16] = [
    ("aggregation_fields", Suffix::Metadata(SystemTable::AggregationFields)),
    ("audit_log", Suffix::AuditLog),
    ("binlog", Suffix::Binlog),
    ("branches", Suffix::Metadata(SystemTable::Branches)),
    ("buckets", Suffix::Metadata(SystemTable::Buckets)),
    ("consumers", Suffix::Metadata(SystemTable::Consumers)),
    ("files", Suffix::Metadata(SystemTable::Files)),
    ("manifests", Suffix::Metadata(SystemTable::Manifests)),
    ("options", Suffix::Metadata(SystemTable::Options)),
    ("partitions", Suffix::Metadata(SystemTable::Partitions)),
    ("ro", Suffix::ReadOptimized),
    ("schemas", Suffix::Metadata(SystemTable::Schemas)),
    ("snapshots", Suffix::Metadata(SystemTable::Snapshots)),
    ("statistics", Suffix::Metadata(SystemTable::Statistics)),
    ("table_indexes", Suffix::Metadata(SystemTable::TableIndexes)),
    ("tags", Suffix::Metadata(SystemTable::Tags)),
];

impl Suffix {
    pub fn named(name: &str) -> Result<Self> {
        if let Some((_, suffix)) = SUFFIXES.iter().find(|(known, _)| same_name(known, name)) {
            return Ok(*suffix);
        }
        if same_name(name, "row_tracking") {
            return Err(Error::unsupported(format!("`${name}` is not supported")));
        }
        let hint = did_you_mean(name, Self::names());
        Err(Error::not_found(format!("there is no system table `${name}`.{hint}")))
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        SUFFIXES.into_iter().map(|(name, _)| name)
    }
}

impl SystemTable {
    /// Whether its rows are those of one version of the table, so that time travel applies to it.
    pub fn has_versions(self) -> bool {
        !matches!(self, Self::Branches | Self::Consumers | Self::Schemas | Self::Snapshots | Self::Tags)
    }

    /// Whether it shows only definitions, and so also serves a table whose data cannot be read.
    pub fn is_definition(self) -> bool {
        !self.has_versions() || matches!(self, Self::Options | Self::AggregationFields)
    }

    pub async fn schema(self, table: &Table) -> Result<SchemaRef> {
        Ok(self.rows(table, None, &Wanted::None).await?.schema())
    }

    /// `filters` spare reading files, and rows that fail them may remain.
    pub async fn read(self, view: &TableView, filters: &[Arc<dyn RowFilter>]) -> Result<RecordBatch> {
        let Contents::Snapshot(snapshot) = &view.contents else {
            return Err(Error::unsupported("an incremental read of a table's metadata is not supported"));
        };
        self.rows(&view.table, snapshot.as_deref(), &Wanted::Passing(filters)).await
    }

    async fn rows(self, table: &Table, snapshot: Option<&Snapshot>, wanted: &Wanted<'_>) -> Result<RecordBatch> {
        match self {
            Self::Snapshots => {
                let mut snapshots = Vec::new();
                for id in wanted.among::<_, Int64Array>(table.snapshot_ids()).await? {
                    snapshots.extend(table.snapshot(id).await?);
                }
                metadata::snapshots(&snapshots).finish()
            }
            Self::Schemas => {
                let mut schemas = Vec::new();
                for id in wanted.among::<_, Int64Array>(table.schema_ids()).await? {
                    schemas.push(table.schema_by_id(id).await?);
                }
                metadata::schemas(&schemas).finish()
            }
            Self::Tags => {
                let mut tags = Vec::new();
                for name in wanted.among::<_, StringArray>(table.tag_names()).await? {
                    tags.extend(table.tag(&name).await?);
                }
                metadata::tags(&tags).finish()
            }
            Self::Branches => {
                let mut branches = Vec::new();
                for name in wanted.among::<_, StringArray>(table.branch_names()).await? {
                    let dir = table.branch_dir(&name);
                    let created = match table.io().modified_millis(&dir).await? {
                        // An object store has no folders.
                        None => table.io().modified_millis(&format!("{dir}/schema/schema-0")).await?,
                        known => known,
                    };
                    branches.extend(created.map(|millis| (name, millis)));
                }
                metadata::branches(&branches)
            }
            Self::Consumers => {
                let mut consumers = Vec::new();
                for id in wanted.among::<_, StringArray>(table.consumer_ids()).await? {
                    consumers.extend(table.listed_consumer(&id).await?.map(|place| (id, place.next_snapshot)));
                }
                metadata::consumers(&consumers)
            }
            Self::Options => metadata::options(&table.schema().options),
            Self::AggregationFields => metadata::aggregation_fields(table.schema()),
            Self::Files => {
                files::files(&files::describe(table, wanted.files(self, table, snapshot).await?).await?).finish()
            }
            Self::Partitions => contents::totals(table, &wanted.files(self, table, snapshot).await?, false),
            Self::Buckets => contents::totals(table, &wanted.files(self, table, snapshot).await?, true),
            Self::Manifests => contents::manifests(table, snapshot).await,
            Self::TableIndexes => contents::indexes(table, snapshot).await,
            Self::Statistics => contents::statistics(table, snapshot).await,
        }
    }
}
