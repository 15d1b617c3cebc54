//! What a name reads if it is no view: a table or a branch at some version, or a system table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use paimon_storage::history::branch_of_suffix;
use paimon_storage::inspect::{SYS_DATABASE, Suffix};
use paimon_storage::names::{did_you_mean, same_name};
use paimon_storage::spec::TypeKind;
use paimon_storage::{Contents, Table, TableView, features};

use super::information_schema::information_schema;
use super::options::{ReadOptions, Version};
use super::references::Reference;
use super::{Loader, Source, changes, derived, table_path};
use crate::engine::scan::MetadataTable;
use crate::{Error, ErrorKind, Result};

impl Loader<'_> {
    pub(super) async fn source(&mut self, reference: &Reference) -> Result<Source> {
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
        let suffixes = take_suffixes(&mut parts);
        let (mut name, mut table) = self.table(&parts).await?;
        let wants_history = suffixes.is_some() || clause.is_some() || !reference.options.is_empty();
        if table.layout().is_some() && wants_history {
            let name = table.name();
            return Err(Error::invalid(format!(
                "`{name}` is no Paimon table: it has no versions, options or system tables"
            )));
        }
        let mut suffixes = suffixes.iter().flat_map(|suffixes| suffixes.splitn(2, '$')).collect::<Vec<_>>();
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
    pub(super) async fn table(&self, parts: &[String]) -> Result<(Vec<String>, Table)> {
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
}

/// Cuts the name at its first `$` and gives what followed. In a path, only the last folder counts.
pub(super) fn take_suffixes(name: &mut [String]) -> Option<String> {
    let last = name.last_mut()?;
    let suffixes = last.rsplit('/').next()?.split_once('$')?.1.to_owned();
    last.truncate(last.len() - suffixes.len() - 1);
    Some(suffixes)
}

fn in_memory(name: Arc<[String]>, rows: RecordBatch) -> Result<Source> {
    Ok(Source {
        name,
        provider: Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?),
        char_lengths: Vec::new(),
    })
}
