//! Sorts the settings of a `spark-sql` command line into catalogs, session defaults, and those for Spark alone.

use std::collections::BTreeMap;

use paimon_storage::names::same_name;
use paimon_storage::spec::Options;

use super::settings::Settings;
use crate::{ErrorKind, Result};

const BUILT_IN_CATALOG: &str = "paimon";
const CATALOG_PREFIX: &str = "spark.sql.catalog.";
const DEFAULT_CATALOG_KEY: &str = "spark.sql.defaultCatalog";
const HADOOP_PREFIX: &str = "spark.hadoop.";

pub(super) struct Conf {
    /// Each catalog's name and options, with `hadoop` among them.
    pub catalogs: Vec<(String, Options)>,
    /// The settings for Hadoop, from which `spark_catalog` takes its metastore.
    pub hadoop: Options,
    pub defaults: Settings,
}

impl Conf {
    /// `warehouse` is for the built-in catalog, unless `conf` says where that is.
    pub fn read(conf: &BTreeMap<String, String>, warehouse: &str) -> Result<Self> {
        let mut catalogs = vec![(BUILT_IN_CATALOG.to_owned(), Options::default())];
        let (mut defaults, mut hadoop) = (Settings::new(BUILT_IN_CATALOG), Options::default());
        let (mut skipped, mut foreign) = (Vec::new(), Vec::new());
        // The keys are sorted, so a catalog's class comes before its options.
        for (key, value) in conf {
            if let Some(rest) = after(key, CATALOG_PREFIX) {
                let (name, option) = rest.split_once('.').unwrap_or((rest, ""));
                if option.is_empty() && !value.starts_with("org.apache.paimon.") {
                    foreign.push(name);
                }
                if foreign.contains(&name) {
                    skipped.push(key.as_str());
                    continue;
                }
                let position = catalogs.iter().position(|(other, _)| same_name(other, name)).unwrap_or_else(|| {
                    catalogs.push((name.to_owned(), Options::default()));
                    catalogs.len() - 1
                });
                if value.ends_with(".SparkGenericCatalog") && option.is_empty() {
                    // It takes the place of Spark's own catalog, and so has its metastore and warehouse.
                    let warehouse = conf.get("spark.sql.warehouse.dir").map_or(warehouse, String::as_str);
                    let options = [("metastore", "hive"), ("warehouse", warehouse)];
                    catalogs[position].1.0.extend(options.map(|(key, value)| (key.to_owned(), value.to_owned())));
                }
                if !option.is_empty() {
                    catalogs[position].1.0.insert(option.to_owned(), value.clone());
                }
            } else if let Some(rest) = after(key, HADOOP_PREFIX) {
                hadoop.0.insert(format!("hadoop.{rest}"), value.clone());
            } else if key.eq_ignore_ascii_case(DEFAULT_CATALOG_KEY) {
                defaults.catalog.clone_from(value);
            } else if !set_default(&mut defaults, key, value)? {
                skipped.push(key.as_str());
            }
        }
        if !skipped.is_empty() {
            tracing::warn!("Skipped the Spark settings that do not apply here: {}", skipped.join(", "));
        }
        let built_in = &mut catalogs[0].1;
        if built_in.get("metastore").is_none() || built_in.is("metastore", "filesystem") {
            built_in.0.entry("warehouse".to_owned()).or_insert_with(|| warehouse.to_owned());
        }
        for (_, options) in &mut catalogs {
            for (key, value) in &hadoop.0 {
                options.0.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
        catalogs.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(Self { catalogs, hadoop, defaults })
    }
}

/// Whether only the server's own configuration can set this key.
pub(super) fn is_static(key: &str) -> bool {
    after(key, CATALOG_PREFIX).or(after(key, HADOOP_PREFIX)).is_some() || key.eq_ignore_ascii_case(DEFAULT_CATALOG_KEY)
}

fn after<'a>(key: &'a str, prefix: &str) -> Option<&'a str> {
    key.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// Keeps a setting only if it has an effect. Any other may hold a secret, which sessions must never see.
fn set_default(defaults: &mut Settings, key: &str, value: &str) -> Result<bool> {
    if after(key, "spark.paimon.").is_some() {
        return defaults.set(key, value).map(|()| true);
    }
    if after(key, "spark.sql.").is_none() {
        return Ok(false);
    }
    let mut changed = defaults.clone();
    match changed.set(key, value) {
        Err(error) if error.kind() == ErrorKind::Unimplemented => return Ok(false),
        outcome => outcome?,
    }
    let has_effect = defaults.get(key).is_some();
    if has_effect {
        *defaults = changed;
    }
    Ok(has_effect)
}
