//! Finds and pins the tables that a query names, before it is bound.

mod arguments;
mod binlog;
mod changes;
pub(crate) mod derived;
mod information_schema;
pub(crate) mod options;
mod references;
mod stored;
mod table;
mod view;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use datafusion::catalog::TableProvider;
use futures::future::BoxFuture;
use paimon_storage::inspect::SYS_DATABASE;
use paimon_storage::names::same_name;
use paimon_storage::spec::Snapshot;
use paimon_storage::{Contents, Table, TableView, transaction};
pub(crate) use references::plain_arguments;
use references::{Reference, location};
pub(crate) use stored::is_reserved;
pub(crate) use view::{Expansion, View, ViewColumn};

use super::bind::{Context, Parameters};
use crate::sql::{Hint, Location, ast, name_parts};
use crate::{Error, ErrorKind, Privilege, Result, Session};

const OPENED_TOGETHER: usize = 32;
const INCREMENTAL_QUERY: &str = "paimon_incremental_query";
const INCREMENTAL_BY_TIME: &str = "paimon_incremental_between_timestamp";
const INCREMENTAL_TO_AUTO_TAG: &str = "paimon_incremental_to_auto_tag";

/// Whether the table function of this name reads a Paimon table.
pub(crate) fn reads_table(function: &str) -> bool {
    [INCREMENTAL_QUERY, INCREMENTAL_BY_TIME, INCREMENTAL_TO_AUTO_TAG, changes::CHANGES]
        .iter()
        .any(|known| same_name(function, known))
}

pub(crate) struct Source {
    /// The catalog, database and table.
    pub name: Arc<[String]>,
    pub provider: Arc<dyn TableProvider>,
    /// The length of each CHAR column.
    pub char_lengths: Vec<Option<u32>>,
}

/// What a name stands for.
pub(crate) enum Found {
    Table(Source),
    View(Arc<Expansion>),
}

#[derive(Default)]
pub(crate) struct Sources {
    /// By where the name stands. An error counts only if the name turns out not to be a CTE's.
    found: HashMap<Location, Result<Found>>,
    hinted: Vec<Location>,
    /// The latest state of each table, by its folder, so that all uses of a table see one snapshot.
    pinned: HashMap<String, TableView>,
    /// Whether a parameter chose a table or a version.
    pub parameterized: bool,
}

impl Sources {
    pub async fn load(
        session: &Session,
        context: &Context,
        query: &(impl ast::Visit + Sync),
        hints: &[Hint],
        parameters: Parameters<'_>,
    ) -> Result<Self> {
        let (started, mut loader) = (Instant::now(), Loader::new(session, context, parameters));
        loader.load_all(references::find(query, hints)).await?;
        if loader.align(None, started).await? {
            loader.load_all(references::find(query, hints)).await?;
        }
        Ok(loader.sources)
    }

    /// Like [`Self::load`], and pins the table that the statement changes as of the same moment.
    pub async fn load_beside(
        session: &Session,
        context: &Context,
        query: &(impl ast::Visit + Sync),
        hints: &[Hint],
        parameters: Parameters<'_>,
        target: Table,
    ) -> Result<(Self, TableView)> {
        let (started, mut loader) = (Instant::now(), Loader::new(session, context, parameters));
        loader.load_all(references::find(query, hints)).await?;
        let mut unread = match loader.sources.snapshot_read(&target) {
            Some(_) => None,
            None if loader.sources.pinned.is_empty() => Some(TableView::latest(target.clone()).await?),
            // The snapshot that came with the table is from before `started`.
            None => {
                let contents = Contents::Snapshot(target.latest_snapshot().await?);
                Some(TableView { table: target.clone(), contents, audit_log: false })
            }
        };
        if loader.align(unread.as_mut(), started).await? {
            loader.load_all(references::find(query, hints)).await?;
        }
        let contents = Contents::Snapshot(loader.sources.snapshot_read(&target).flatten());
        Ok((loader.sources, unread.unwrap_or(TableView { table: target, contents, audit_log: false })))
    }

    /// What reading `view` would read, whether or not it exists yet.
    pub async fn load_view(session: &Session, context: &Context, view: Arc<View>) -> Result<Arc<Expansion>> {
        let reference =
            Reference { name: ast::ObjectName(Vec::new()), arguments: None, version: None, options: Vec::new() };
        Loader::new(session, context, Parameters::Unknown).expand(view, &reference).await
    }

    pub fn reads_temporary_view(&self, name: &str) -> bool {
        self.found.values().any(|found| {
            matches!(found, Ok(Found::View(found)) if matches!(&found.view.name[..], [own] if same_name(own, name)))
        })
    }

    pub fn get(&self, name: &ast::ObjectName) -> Result<&Found> {
        let found =
            self.found.get(&location(name)).ok_or_else(|| Error::invalid(format!("{name} cannot be read here")))?;
        found.as_ref().map_err(Error::clone)
    }

    /// Each name that stands for something, by where it stands.
    pub fn iter(&self) -> impl Iterator<Item = (&Location, &Found)> {
        self.found.iter().filter_map(|(at, found)| Some((at, found.as_ref().ok()?)))
    }

    pub fn has_hint(&self, name: &ast::ObjectName) -> bool {
        self.hinted.contains(&location(name))
    }

    /// The latest snapshot of `table` as the query reads it, if it does.
    pub fn snapshot_read(&self, table: &Table) -> Option<Option<Arc<Snapshot>>> {
        match &self.pinned.get(table.metadata_dir())?.contents {
            Contents::Snapshot(snapshot) => Some(snapshot.clone()),
            _ => None,
        }
    }
}

impl FromIterator<(Location, Found)> for Sources {
    fn from_iter<I: IntoIterator<Item = (Location, Found)>>(found: I) -> Self {
        Self { found: found.into_iter().map(|(at, found)| (at, Ok(found))).collect(), ..Self::default() }
    }
}

struct Loader<'a> {
    session: Session,
    context: Context,
    parameters: Parameters<'a>,
    sources: Sources,
    /// The views that are being expanded. The innermost is last.
    views: Vec<Arc<View>>,
    expanded: HashMap<Arc<[String]>, Arc<Expansion>>,
    /// The tables of the query being loaded, if they were asked for together.
    opened: HashMap<Vec<String>, Result<(Vec<String>, Table)>>,
}

impl<'a> Loader<'a> {
    fn new(session: &Session, context: &Context, parameters: Parameters<'a>) -> Self {
        let (context, sources) = (context.clone(), Sources::default());
        let session = session.opening_with(Privilege::Read);
        Self {
            session,
            context,
            parameters,
            sources,
            views: Vec::new(),
            expanded: HashMap::new(),
            opened: HashMap::new(),
        }
    }

    /// Boxed, because a view's query is loaded in turn.
    fn load_all(&mut self, references: Result<Vec<Reference>>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let references = references?;
            let opened = self.open_together(&references).await;
            let outer = std::mem::replace(&mut self.opened, opened);
            for reference in references {
                if !reference.options.is_empty() {
                    self.sources.hinted.push(location(&reference.name));
                }
                if reference.arguments.is_none() || reads_table(&reference.name.to_string()) {
                    let found = self.find(&reference).await;
                    self.sources.found.insert(location(&reference.name), found);
                }
            }
            self.opened = outer;
            Ok(())
        })
    }

    /// So that a join of remote tables waits for one round trip, not one for each.
    async fn open_together(&self, references: &[Reference]) -> HashMap<Vec<String>, Result<(Vec<String>, Table)>> {
        if references.len() < 2 {
            return HashMap::new();
        }
        let is_table =
            |reference: &&Reference| reference.arguments.is_none() && self.temporary_view(reference).is_none();
        let is_plain = |part: &String| {
            !part.contains('$') && !same_name(part, SYS_DATABASE) && !same_name(part, "information_schema")
        };
        let names = references.iter().filter(is_table).map(|reference| self.qualified(name_parts(&reference.name)));
        let names: HashSet<Vec<String>> =
            names.filter(|parts| parts.iter().all(is_plain)).take(OPENED_TOGETHER).collect();
        let opens: Vec<_> = names.iter().map(|parts| self.table(parts)).collect();
        let tables = futures::future::join_all(opens).await;
        names.into_iter().zip(tables).collect()
    }

    /// Moves the pinned tables to where none has half of a transaction. If any moved, all must be loaded again.
    async fn align(&mut self, target: Option<&mut TableView>, started: Instant) -> Result<bool> {
        let views: Vec<_> = self.sources.pinned.values_mut().chain(target).collect();
        if matches!(self.parameters, Parameters::Unknown) || !transaction::align(views, started).await? {
            return Ok(false);
        }
        self.sources = Sources { pinned: std::mem::take(&mut self.sources.pinned), ..Sources::default() };
        self.expanded.clear();
        Ok(true)
    }

    async fn find(&mut self, reference: &Reference) -> Result<Found> {
        let view = match self.temporary_view(reference) {
            Some(view) => view,
            None => match self.source(reference).await {
                Err(error) if error.kind() == ErrorKind::NotFound => self.stored_view(reference).await?.ok_or(error)?,
                table => return table.map(Found::Table),
            },
        };
        self.expand(view, reference).await.map(Found::View)
    }
}

/// The folder in a name such as ``paimon.`path/to/table` ``.
pub(crate) fn table_path(name: &[String]) -> Option<&str> {
    match name {
        [format, path] if same_name(format, "paimon") && path.contains('/') => Some(path),
        _ => None,
    }
}
