//! The flags that configure catalogs and the query engine.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use java_properties::PropertiesIter;
use paimon_query::EngineConfig;
use paimon_storage::StorageConfig;

use super::memory;
use crate::Fatal;
use crate::limits::parse_size;

#[derive(Args)]
#[group(id = EngineArgs::GROUP)]
pub struct EngineArgs {
    /// A Spark setting, such as spark.sql.catalog.NAME.warehouse=DIR; overrides the properties file
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    conf: Vec<(String, String)>,
    /// Spark settings in the format of spark-defaults.conf
    #[arg(long, value_name = "FILE")]
    properties_file: Option<PathBuf>,
    /// A folder outside the warehouses under which an admin may put tables
    #[arg(long, value_name = "LOCATION")]
    allowed_location: Vec<String>,
    /// Memory for queries, writes and the cache together [default: 90% of a container's, or half the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,
    /// Memory for manifests, footers, survivor bitmaps and decoded columns [default: 25% of the limit]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    cache_size: Option<usize>,
    /// Memory for rows that writers have not yet put in files [default: 15% of the limit]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    write_buffer_size: Option<usize>,
    /// A local folder in which to keep what is read from remote stores [default: none]
    #[arg(long, value_name = "DIR")]
    disk_cache: Option<PathBuf>,
    /// The most that the disk cache holds [default: 10gb]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    disk_cache_size: Option<usize>,
}

impl EngineArgs {
    pub const GROUP: &str = "engine";

    pub fn config(self, warehouse: &str) -> Result<EngineConfig, Fatal> {
        let mut conf = match &self.properties_file {
            Some(path) => read_properties(path).map_err(|error| format!("Cannot read {}: {error}", path.display()))?,
            None => BTreeMap::new(),
        };
        conf.extend(self.conf);
        if self.disk_cache_size.is_some() && self.disk_cache.is_none() {
            return Err("--disk-cache-size needs --disk-cache".into());
        }
        let shares = memory::divide(self.memory_limit, self.cache_size, self.write_buffer_size)?;
        let storage = StorageConfig {
            cache_bytes: shares.cache as u64,
            write_buffer_bytes: shares.writes as u64,
            allowed_locations: self.allowed_location,
            disk_cache: self.disk_cache,
            disk_cache_bytes: self
                .disk_cache_size
                .map_or(StorageConfig::default().disk_cache_bytes, |bytes| bytes as u64),
            ..Default::default()
        };
        Ok(EngineConfig {
            warehouse: warehouse.to_owned(),
            conf,
            query_memory: shares.queries,
            storage,
            ..Default::default()
        })
    }
}

fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().to_owned(), value.trim().to_owned())),
        _ => Err("expected KEY=VALUE"),
    }
}

/// Reads a Java properties file as Spark does: as UTF-8, and without the spaces that trail a value.
fn read_properties(path: &Path) -> Result<BTreeMap<String, String>, Fatal> {
    let mut settings = BTreeMap::new();
    PropertiesIter::new_with_encoding(fs::read_to_string(path)?.as_bytes(), encoding_rs::UTF_8).read_into(
        |key, value| {
            settings.insert(key, value.trim().to_owned());
        },
    )?;
    Ok(settings)
}
