//! Finds and pins the tables that a query names, before it is bound.

mod binlog;
mod changes;
pub(crate) mod derived;
mod information_schema;
pub(crate) mod options;
mod references;
mod stored;
mod view;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use futures::future::BoxFuture;
use information_schema::information_schema;
use options::{ReadOptions, Version};
use paimon_storage::history::branch_of_suffix;
use paimon_storage::inspect::{SYS_DATABASE, Suffix};
use paimon_storage::names::{did_you_mean, same_name};
use paimon_storage::spec::{Snapshot, TypeKind};
use paimon_storage::{Contents, Table, TableView, features, transaction};
pub(crate) use references::plain_arguments;
use references::{Reference, location};
pub(crate) use stored::is_reserved;
pub(crate) use view::{Expansion, View, ViewColumn};

use super::bind::{Binder, Context, Parameters};
use super::scan::MetadataTable;
use super::types;
use crate::sql::{Hint, Location, ast, name_parts, parse_name};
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

    async fn source(&mut self, reference: &Reference) -> Result<Source> {
        if let Some(arguments) = &reference.arguments
            && same_name(&reference.name.to_string(), changes::CHANGES)
        {
            return self.changes(reference, &arguments.args).await;
        }
        let (parts, clause) = self.name_and_version(reference)?;
        let mut parts = self.qualified(parts);
        if let [.., database, table] = &parts[..]
            && same_name(database, "information_schema")
        {
            let catalog = if parts.len() > 2 { &parts[0] } else { &self.context.catalog };
            if clause.is_some() || !reference.options.is_empty() {
                return Err(Error::invalid("information_schema has no versions or options"));
            }
            let missing = || Error::not_found(format!("information_schema has no table `{table}`"));
            let described = self.session.catalog(catalog)?;
            let rows = information_schema(&*described, table).await?.ok_or_else(missing)?;
            return in_memory(vec![catalog.clone(), database.clone(), table.clone()].into(), rows);
        }
        if let [qualifier @ .., table] = &parts[..]
            && qualifier.last().is_some_and(|database| same_name(database, SYS_DATABASE))
        {
            if clause.is_some() || !reference.options.is_empty() {
                return Err(Error::invalid("The tables of `sys` have no versions or options"));
            }
            let (catalog, database) = self.session.resolve_database(qualifier)?;
            let name = vec![catalog.name().to_owned(), database, table.clone()].into();
            if let Some(rows) = self.session.activity_table(table) {
                return in_memory(name, rows?);
            }
            let provider = Arc::new(MetadataTable::of_catalog(catalog, table).await?);
            return Ok(Source { name, provider, char_lengths: Vec::new() });
        }
        let written = parts.last().cloned().unwrap_or_default();
        let suffixes = written.rsplit('/').next().and_then(|last| last.split_once('$')).map(|(_, suffixes)| suffixes);
        if let Some((last, suffixes)) = parts.last_mut().zip(suffixes) {
            last.truncate(last.len() - suffixes.len() - 1);
        }
        let (mut name, mut table) = self.table(&parts).await?;
        let wants_history = suffixes.is_some() || clause.is_some() || !reference.options.is_empty();
        if table.layout().is_some() && wants_history {
            let name = table.name();
            return Err(Error::invalid(format!(
                "`{name}` is no Paimon table: it has no versions, options or system tables"
            )));
        }
        let mut suffixes = suffixes.into_iter().flat_map(|suffixes| suffixes.splitn(2, '$')).collect::<Vec<_>>();
        if let Some(branch) = suffixes.first().and_then(|first| branch_of_suffix(first)) {
            table = table.branch(branch).await?;
            suffixes.remove(0);
        }
        let suffix = (!suffixes.is_empty()).then(|| Suffix::named(&suffixes.join("$"))).transpose()?;
        let system = if let Some(Suffix::Metadata(system)) = suffix { Some(system) } else { None };
        let mut options = ReadOptions::new(self.session.table_options(&name), &reference.options)?;
        if suffix == Some(Suffix::ReadOptimized) && table.schema().has_primary_key() {
            options.prefer_differences();
        }
        name[2] = written.clone();
        if system.is_none_or(|system| !system.is_definition()) {
            features::check_read(table.schema())?;
        }
        let version = match system {
            Some(system) if !system.has_versions() && (clause.is_some() || !reference.options.is_empty()) => {
                return Err(Error::invalid(format!("`${}` has no versions or options", suffixes[0])));
            }
            Some(system) if !system.has_versions() => None,
            _ if table.layout().is_some() => None,
            _ => options.version(clause, &self.context.zone)?,
        };
        let (travels, time) = (version.is_some(), if let Some(Version::At(at)) = version { Some(at) } else { None });
        let mut view = match version {
            Some(version) => version.view(&table, &options).await?,
            // The system tables describe files that are committed.
            None if system.is_some() && self.session.is_in_transaction() => TableView::latest(table.clone()).await?,
            None => self.latest(table.clone()).await?,
        };
        if let Some(system) = system {
            let provider = Arc::new(MetadataTable::new(system, view).await?);
            return Ok(Source { name: name.into(), provider, char_lengths: Vec::new() });
        }
        view.audit_log = matches!(suffix, Some(Suffix::AuditLog | Suffix::Binlog));
        let fallback = match (table.fallback_branch(), &view.contents) {
            (Some(branch), Contents::Snapshot(snapshot)) => {
                let committed = snapshot.as_ref().filter(|_| travels).map(|snapshot| snapshot.time_millis);
                Some(view.fallback(branch, time.or(committed)).await?)
            }
            _ => None,
        };
        let char_length = |kind: &TypeKind| match kind {
            TypeKind::Char(length) if suffix != Some(Suffix::Binlog) => Some(*length),
            _ => None,
        };
        let char_lengths = view.fields().iter().map(|field| char_length(&field.data_type.kind)).collect();
        Ok(Source { name: name.into(), provider: derived::provider(view, fallback, suffix).await?, char_lengths })
    }

    async fn latest(&mut self, table: Table) -> Result<TableView> {
        // Plain tables have no snapshot to share, and two of them may have one folder.
        if table.layout().is_some() {
            return Ok(TableView::latest(table).await?);
        }
        if let Some(view) = self.sources.pinned.get(table.metadata_dir()) {
            return Ok(view.clone());
        }
        let view = TableView::latest(self.session.to_read(table)).await?;
        self.sources.pinned.insert(view.table.metadata_dir().to_owned(), view.clone());
        Ok(view)
    }

    /// The table, with its catalog, database and name.
    async fn table(&self, parts: &[String]) -> Result<(Vec<String>, Table)> {
        if let Some(opened) = self.opened.get(parts) {
            return opened.clone();
        }
        if let Some(path) = table_path(parts) {
            return Ok((vec![parts[0].clone(), String::new(), path.to_owned()], self.session.table_at(path).await?));
        }
        let (catalog, name) = self.session.resolve_table(parts)?;
        match catalog.read_table(&name).await.map_err(Error::from) {
            Ok(table) => Ok((vec![catalog.name().to_owned(), name.database, name.table], table)),
            // Perhaps the `$` of a system table was mistyped.
            Err(error) if error.kind() == ErrorKind::NotFound && !error.to_string().contains("Did you mean") => {
                let tables = catalog.list_tables(&name.database).await.unwrap_or_default();
                let prefixes =
                    tables.iter().filter(|table| name.table.to_lowercase().starts_with(&table.to_lowercase()));
                let names: Vec<_> =
                    prefixes.flat_map(|table| Suffix::names().map(move |s| format!("{table}${s}"))).collect();
                let hint = did_you_mean(&name.table, names.iter().map(String::as_str));
                Err(Error::not_found(format!("{error}{hint}")))
            }
            Err(error) => Err(error),
        }
    }

    fn name_and_version(&mut self, reference: &Reference) -> Result<(Vec<String>, Option<Version>)> {
        if let Some(arguments) = &reference.arguments {
            let to_auto_tag = same_name(&reference.name.to_string(), INCREMENTAL_TO_AUTO_TAG);
            let (table, start, end) = match (&plain_arguments(arguments)?[..], to_auto_tag, &reference.version) {
                (&[table, start, end], false, None) => (table, Some(start), end),
                (&[table, tag], true, None) => (table, None, tag),
                _ => {
                    let bounds = if to_auto_tag { "tag" } else { "start, end" };
                    return Err(Error::invalid(format!("Expected {}('table', {bounds})", reference.name)));
                }
            };
            let table = self.text(table)?.ok_or_else(|| Error::invalid("The table's name cannot be a parameter"))?;
            let Some(start) = start else { return Ok((parse_name(&table)?, self.text(end)?.map(Version::ToAutoTag))) };
            let bounds = self.text(start)?.zip(self.text(end)?);
            let version =
                bounds.map(|(start, end)| match same_name(&reference.name.to_string(), INCREMENTAL_BY_TIME) {
                    true => {
                        Version::parse("incremental-between-timestamp", &format!("{start},{end}"), &self.context.zone)
                    }
                    false => Ok(Version::Between(start, end)),
                });
            return Ok((parse_name(&table)?, version.transpose()?));
        }
        let version = match &reference.version {
            None => None,
            Some(ast::TableVersion::VersionAsOf(ast::Expr::Value(ast::ValueWithSpan {
                value: ast::Value::Number(text, _),
                ..
            }))) => Some(Version::Named(text.clone())),
            Some(ast::TableVersion::VersionAsOf(version)) => self.text(version)?.map(Version::Named),
            Some(ast::TableVersion::TimestampAsOf(time)) => match self.constant(time, &types::timestamp())? {
                Some(ScalarValue::TimestampMicrosecond(Some(micros), _)) => Some(Version::At(micros.div_euclid(1000))),
                _ => None,
            },
            Some(other) => return Err(Error::unsupported(other)),
        };
        Ok((name_parts(&reference.name), version))
    }

    fn text(&mut self, expression: &ast::Expr) -> Result<Option<String>> {
        Ok(self.constant(expression, &DataType::Utf8)?.map(|value| value.to_string()))
    }

    /// `None` if it depends on a parameter that has no value yet.
    fn constant(&mut self, expression: &ast::Expr, to: &DataType) -> Result<Option<ScalarValue>> {
        let parameterized = references::has_parameter(expression);
        self.sources.parameterized |= parameterized;
        if parameterized && matches!(self.parameters, Parameters::Unknown) {
            return Ok(None);
        }
        let value = Binder::new(&self.context, &Sources::default(), self.parameters).constant(expression, to)?;
        if value.is_null() {
            return Err(Error::invalid("The version of a table, or an argument of a table function, cannot be NULL"));
        }
        Ok(Some(value))
    }
}

/// The folder in a name such as ``paimon.`path/to/table` ``.
pub(crate) fn table_path(name: &[String]) -> Option<&str> {
    match name {
        [format, path] if same_name(format, "paimon") && path.contains('/') => Some(path),
        _ => None,
    }
}

fn in_memory(name: Arc<[String]>, rows: RecordBatch) -> Result<Source> {
    Ok(Source {
        name,
        provider: Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?),
        char_lengths: Vec::new(),
    })
}
