//! Tables and files in a form that one process can hand to another with the same catalogs. It holds no credential.

mod splits;

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
pub use splits::PortableSplits;

use crate::catalog::{Catalog, Identifier, is_store_option};
use crate::spec::{ManifestEntry, TableSchema, decode_manifest, encode_manifest};
use crate::{Error, ErrorKind, Result, Table};

/// Bytes that take little room in JSON.
#[derive(Debug, Clone, Default)]
pub struct Blob(pub Bytes);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
        Ok(Self(bytes.into()))
    }
}

/// Manifest entries, as a manifest holds them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entries(Blob);

impl Entries {
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a ManifestEntry>) -> Result<Self> {
        Ok(Self(Blob(encode_manifest(entries, "zstd")?)))
    }

    pub fn decode(&self) -> Result<Vec<ManifestEntry>> {
        decode_manifest(self.0.0.clone())
    }
}

/// Under which name a table was opened.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub catalog: String,
    pub name: Identifier,
}

/// A branch of a table under one schema.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PortableTable {
    origin: Origin,
    /// The branch's folder, from the table's.
    branch_dir: String,
    schema: Arc<TableSchema>,
}

impl Table {
    /// `None` unless it is a Paimon table that a catalog knows by name.
    pub fn portable(&self) -> Option<PortableTable> {
        let origin = self.origin().filter(|_| self.layout().is_none())?.clone();
        let branch_dir = self.metadata_dir().strip_prefix(self.location())?.to_owned();
        let mut schema = TableSchema::clone(self.schema());
        schema.options.0.retain(|key, _| !is_store_option(key));
        Some(PortableTable { origin, branch_dir, schema: Arc::new(schema) })
    }
}

impl PortableTable {
    pub fn catalog(&self) -> &str {
        &self.origin.catalog
    }

    /// The same for all schemas and branches of the table, which share their data files.
    pub fn key(&self) -> (&str, &str, &str) {
        let Identifier { database, table } = &self.origin.name;
        (self.catalog(), database, table.split('$').next().unwrap_or(table))
    }

    /// Opens it with the credentials of `catalog`, where it must be the very same table.
    pub async fn open(&self, catalog: &dyn Catalog) -> Result<Table> {
        let named = catalog.get_table(&self.origin.name).await?;
        let table = named.with_metadata_dir(&format!("{}{}", named.location(), self.branch_dir));
        let stored = table.io().try_read(&table.schema_path(self.schema.id)).await?;
        let stored = stored.map(|json| TableSchema::from_json(&json)).transpose()?;
        if stored.is_none_or(|stored| stored.time_millis != self.schema.time_millis) {
            let message = format!("`{}` is another table than the one that the statement began with", table.name());
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        Ok(table.with_schema(self.schema.clone()))
    }
}
