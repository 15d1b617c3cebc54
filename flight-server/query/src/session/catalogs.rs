//! The server's catalogs, and the questions that go to all of them, which one that is down must not hold up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use paimon_storage::Table;
use paimon_storage::catalog::Catalog;
use paimon_storage::names::{did_you_mean, same_name};

use crate::{Error, Result};

/// How long a listing of several catalogs waits for one of them.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Catalogs(Vec<Arc<Entry>>);

struct Entry {
    catalog: Arc<dyn Catalog>,
    /// Whether its last listing failed or is overdue.
    down: AtomicBool,
    /// Whether a listing is finding out if it is back.
    probing: AtomicBool,
}

impl Catalogs {
    pub fn new(catalogs: Vec<Arc<dyn Catalog>>) -> Self {
        let entry = |catalog| Arc::new(Entry { catalog, down: false.into(), probing: false.into() });
        Self(catalogs.into_iter().map(entry).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|entry| entry.catalog.name())
    }

    pub fn all(&self) -> Vec<Arc<dyn Catalog>> {
        self.0.iter().map(|entry| entry.catalog.clone()).collect()
    }

    pub fn find(&self, name: &str) -> Result<Arc<dyn Catalog>> {
        let found = self.0.iter().find(|entry| same_name(entry.catalog.name(), name));
        found.map(|entry| entry.catalog.clone()).ok_or_else(|| {
            Error::not_found(format!("Catalog `{name}` does not exist.{}", did_you_mean(name, self.names())))
        })
    }

    /// Each catalog that answers, with its databases.
    pub async fn databases(&self) -> Result<Vec<(String, Vec<String>)>> {
        if let [only] = &self.0[..] {
            return Ok(vec![(only.catalog.name().to_owned(), only.catalog.list_databases().await?)]);
        }
        let listings = futures::future::join_all(self.0.iter().map(Entry::databases_if_up)).await;
        Ok(self.names().zip(listings).filter_map(|(name, databases)| Some((name.to_owned(), databases?))).collect())
    }

    /// Only a folder inside a warehouse can be named, so that SQL cannot read the server's other files.
    pub async fn table_at(
        &self,
        current: &str,
        path: &str,
        guarded: impl Fn(Arc<dyn Catalog>) -> Arc<dyn Catalog>,
    ) -> Result<Table> {
        let mut failure = None;
        // A relative path starts in the current catalog's warehouse.
        if !path.starts_with('/')
            && !path.contains(":/")
            && let Some(table) = guarded(self.find(current)?).table_at(path).await?
        {
            return Ok(table);
        }
        let catalogs: Vec<_> = self.0.iter().map(|entry| guarded(entry.catalog.clone())).collect();
        let mut answers: FuturesUnordered<_> = catalogs.iter().map(|catalog| catalog.table_at(path)).collect();
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(Some(table)) => return Ok(table),
                Ok(None) => {}
                Err(error) if error.kind() == paimon_storage::ErrorKind::Io => failure = Some(error.into()),
                Err(error) => return Err(error.into()),
            }
        }
        let outside =
            || Error::invalid(format!("The path {path} is not inside the warehouse of any catalog that you may read"));
        Err(failure.unwrap_or_else(outside))
    }
}

impl Entry {
    async fn databases_if_up(self: &Arc<Self>) -> Option<Vec<String>> {
        let was_down = self.down.load(Ordering::Relaxed);
        if was_down && self.probing.swap(true, Ordering::Relaxed) {
            return None;
        }
        // In a task of its own, so that a late answer still marks the catalog as up.
        let listing = tokio::spawn(self.clone().list());
        if was_down {
            return None;
        }
        let answer = tokio::time::timeout(PATIENCE, listing).await;
        if answer.is_err() {
            tracing::warn!(catalog = self.catalog.name(), "Listings leave out a catalog until it answers");
            self.down.store(true, Ordering::Relaxed);
        }
        answer.ok()?.ok()?
    }

    async fn list(self: Arc<Self>) -> Option<Vec<String>> {
        let databases = self.catalog.list_databases().await;
        let was_down = self.down.swap(databases.is_err(), Ordering::Relaxed);
        self.probing.store(false, Ordering::Relaxed);
        if let (Err(error), false) = (&databases, was_down) {
            tracing::warn!(catalog = self.catalog.name(), %error, "Listings leave out a catalog until it answers");
        }
        databases.ok()
    }
}
