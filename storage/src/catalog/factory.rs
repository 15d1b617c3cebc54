//! From a catalog's name and options to the catalog.

use std::sync::Arc;

use super::configured::Configured;
use super::hive::{self, HiveCatalog};
use super::rest::{self, RestCatalog};
use super::{Catalog, FileSystemCatalog, settings};
use crate::spec::Options;
use crate::{Error, Result, Storage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Metastore {
    FileSystem,
    Rest,
    Hive,
}

impl Metastore {
    fn of(options: &Options) -> Result<Self> {
        let named = options.0.iter().find(|(key, _)| key.eq_ignore_ascii_case("metastore"));
        match named.map_or("filesystem".into(), |(_, value)| value.trim().to_ascii_lowercase()).as_str() {
            "filesystem" => Ok(Self::FileSystem),
            "rest" => Ok(Self::Rest),
            "hive" => Ok(Self::Hive),
            other => Err(Error::unsupported(format!("the metastore '{other}' is not supported"))),
        }
    }

    /// The options that only this kind has. A final `*` stands for any text.
    fn own_options(self) -> &'static [&'static str] {
        match self {
            Self::FileSystem => &[],
            Self::Rest => rest::OPTIONS,
            Self::Hive => hive::OPTIONS,
        }
    }

    /// Finds what is wrong with the options without asking any service, so that it shows at start-up.
    fn check(self, storage: &Arc<Storage>, options: &Options) -> Result<()> {
        match self {
            Self::FileSystem => warehouse(options).map(drop),
            Self::Rest => rest::check(options),
            Self::Hive => HiveCatalog::new(storage.clone(), "", options).map(drop),
        }
    }

    pub async fn connect(self, storage: Arc<Storage>, name: &str, options: &Options) -> Result<Arc<dyn Catalog>> {
        Ok(match self {
            Self::FileSystem => {
                Arc::new(FileSystemCatalog::open_with(storage, name, warehouse(options)?, options).await?)
            }
            Self::Rest => Arc::new(RestCatalog::connect(storage, name, options).await?),
            Self::Hive => Arc::new(HiveCatalog::new(storage, name, options)?),
        })
    }
}

fn warehouse(options: &Options) -> Result<&str> {
    options.get("warehouse").filter(|path| !path.is_empty()).ok_or_else(|| Error::invalid("'warehouse' is not set"))
}

/// The catalog that `options` describe, by Paimon's names for them. Hadoop's settings start with `hadoop.`.
///
/// Only a folder on local disk is opened at once. Any other catalog connects when it is first used.
pub async fn open(storage: Arc<Storage>, name: &str, options: Options) -> Result<Arc<dyn Catalog>> {
    let in_catalog = |error: Error| error.context(format!("catalog `{name}`"));
    let metastore = Metastore::of(&options).map_err(in_catalog)?;
    let options = settings::checked(options, metastore.own_options()).map_err(in_catalog)?;
    metastore.check(&storage, &options).map_err(in_catalog)?;
    let is_local = |path: &str| path.starts_with("file:") || !path.contains("://");
    let at_once = metastore == Metastore::FileSystem && options.get("warehouse").is_some_and(is_local);
    let catalog = Configured::new(storage, name, metastore, options);
    if at_once {
        catalog.connected().await?;
    }
    Ok(Arc::new(catalog))
}
