//! System tables: a table's metadata as rows, with Java's columns and spellings. Times are in UTC.

mod columns;
mod files;
mod metadata;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::names::did_you_mean;
use crate::{Error, Result, TableView};

/// Its rows are the table's own, so the reader serves it: see [`TableView::audit_log`].
pub const AUDIT_LOG: &str = "audit_log";

/// Java's other system tables.
const UNSUPPORTED: [&str; 11] = [
    "aggregation_fields",
    "binlog",
    "branches",
    "buckets",
    "consumers",
    "manifests",
    "partitions",
    "ro",
    "row_tracking",
    "statistics",
    "table_indexes",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SystemTable {
    Snapshots,
    Schemas,
    Options,
    Files,
    Tags,
}

impl SystemTable {
    const ALL: [Self; 5] = [Self::Snapshots, Self::Schemas, Self::Options, Self::Files, Self::Tags];

    /// From what follows the `$` in a table's name.
    pub fn named(name: &str) -> Result<Self> {
        let lowered = name.to_ascii_lowercase();
        if let Some(table) = Self::ALL.into_iter().find(|table| table.name() == lowered) {
            return Ok(table);
        }
        if UNSUPPORTED.contains(&lowered.as_str()) || lowered.starts_with("branch_") {
            return Err(Error::unsupported(format!("`${name}` is not supported")));
        }
        let hint = did_you_mean(name, Self::names());
        Err(Error::not_found(format!("there is no system table `${name}`.{hint}")))
    }

    /// All that can follow the `$`.
    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::ALL.into_iter().map(Self::name).chain([AUDIT_LOG])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Snapshots => "snapshots",
            Self::Schemas => "schemas",
            Self::Options => "options",
            Self::Files => "files",
            Self::Tags => "tags",
        }
    }

    /// Whether its rows are those of one version of the table, so that time travel applies to it.
    pub fn has_versions(self) -> bool {
        matches!(self, Self::Files | Self::Options)
    }

    pub fn schema(self) -> SchemaRef {
        match self {
            Self::Snapshots => metadata::snapshots(&[]).schema(),
            Self::Schemas => metadata::schemas(&[]).schema(),
            Self::Options => metadata::options(&[]).schema(),
            Self::Files => files::files(&[]).schema(),
            Self::Tags => metadata::tags(&[]).schema(),
        }
    }

    pub async fn read(self, view: &TableView) -> Result<RecordBatch> {
        let table = &view.table;
        match self {
            Self::Snapshots => {
                let mut snapshots = Vec::new();
                for id in table.snapshot_ids().await? {
                    snapshots.extend(table.snapshot(id).await?);
                }
                metadata::snapshots(&snapshots).finish()
            }
            Self::Schemas => {
                let mut schemas = Vec::new();
                for id in table.schema_ids().await? {
                    schemas.push(table.schema_by_id(id).await?);
                }
                metadata::schemas(&schemas).finish()
            }
            Self::Options => metadata::options(&table.schema().options.0.iter().collect::<Vec<_>>()).finish(),
            Self::Files => files::files(&files::describe(view).await?).finish(),
            Self::Tags => {
                let mut tags = Vec::new();
                for name in table.tag_names().await? {
                    tags.extend(table.tag(&name).await?);
                }
                metadata::tags(&tags).finish()
            }
        }
    }
}
