//! Views. Each use reads the view's query anew, with names looked up where the view was defined.

use std::sync::Arc;

use arrow::datatypes::DataType;
use paimon_storage::names::same_name;

use super::references::Reference;
use super::{Loader, Sources};
use crate::engine::bind::Context;
use crate::engine::zone::Zone;
use crate::sql::{self, Escapes, Hint, Statement, Text, ast, name_parts};
use crate::{Error, ErrorKind, Result};

const MAX_VIEW_DEPTH: usize = 32;

#[derive(Debug)]
pub(crate) struct View {
    /// The catalog, database and name, or the name alone for a temporary view.
    pub name: Arc<[String]>,
    pub query: Box<ast::Query>,
    pub text: Text,
    hints: Vec<Hint>,
    pub columns: Vec<ViewColumn>,
    /// Where the query's names are looked up.
    pub catalog: String,
    pub database: String,
    /// `None` is the reader's.
    pub zone: Option<Zone>,
    /// The temporary views that the query means. Any other name is a catalog's.
    pub temporary_views: Vec<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct ViewColumn {
    pub name: String,
    pub comment: Option<String>,
    /// The query's name for it, which keeps `SELECT *` to the columns that it first had. `None` goes by position.
    pub source: Option<String>,
    /// The type that a catalog promises for it. `None` is the query's.
    pub data_type: Option<DataType>,
}

impl View {
    /// Until it is given columns, the view has those of its query.
    pub fn parse(name: Vec<String>, text: &str, escapes: Escapes, catalog: &str, database: &str) -> Result<Self> {
        let parsed = sql::parse(text, escapes)?;
        let (Statement::Query(query), []) = (parsed.statement, &parsed.parameters[..]) else {
            return Err(Error::invalid("A view must be a query without parameters"));
        };
        Ok(Self {
            name: name.into(),
            query,
            text: parsed.text,
            hints: parsed.hints,
            columns: Vec::new(),
            catalog: catalog.to_owned(),
            database: database.to_owned(),
            zone: None,
            temporary_views: Vec::new(),
        })
    }
}

/// A view with the tables that it reads.
pub(crate) struct Expansion {
    pub view: Arc<View>,
    pub context: Context,
    pub sources: Sources,
}

impl Loader<'_> {
    /// `name` in full, unless it is that of a temporary view.
    pub(super) fn qualified(&self, mut name: Vec<String>) -> Vec<String> {
        if let Some(view) = self.views.last()
            && super::table_path(&name).is_none()
        {
            let missing = 3usize.saturating_sub(name.len());
            name.splice(0..0, [view.catalog.clone(), view.database.clone()].into_iter().take(missing));
        }
        name
    }

    pub(super) fn temporary_view(&self, reference: &Reference) -> Option<Arc<View>> {
        let ([name], None) = (&name_parts(&reference.name)[..], &reference.arguments) else { return None };
        let meant = |view: &Arc<View>| view.temporary_views.iter().any(|meant| same_name(meant, name));
        self.views.last().is_none_or(meant).then(|| self.session.temporary_view(name))?
    }

    pub(super) async fn stored_view(&self, reference: &Reference) -> Result<Option<Arc<View>>> {
        if reference.arguments.is_some() {
            return Ok(None);
        }
        let (catalog, name) = self.session.resolve_name(&self.qualified(name_parts(&reference.name)))?;
        let stored = match catalog.get_view(&name).await.map_err(Error::from) {
            // The error for the table says it better, as for a name in `sys`.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => None,
            stored => stored?,
        };
        stored.map(|(name, view)| View::from_stored(catalog.name(), &name, &view).map(Arc::new)).transpose()
    }

    pub(super) async fn expand(&mut self, view: Arc<View>, reference: &Reference) -> Result<Arc<Expansion>> {
        let name = view.name.join(".");
        if reference.version.is_some() || !reference.options.is_empty() {
            return Err(Error::invalid(format!("`{name}` is a view, so it has no versions or options")));
        }
        if self.views.iter().any(|outer| outer.name == view.name) {
            return Err(Error::invalid(format!("The view `{name}` refers to itself")));
        }
        if self.views.len() == MAX_VIEW_DEPTH {
            return Err(Error::invalid(format!("Views are built on one another more than {MAX_VIEW_DEPTH} deep")));
        }
        if let Some(known) = self.expanded.get(&view.name) {
            return Ok(known.clone());
        }
        let zone = view.zone.clone().unwrap_or_else(|| self.context.zone.clone());
        let inner = Context { zone, ..self.context.clone() };
        let outer_context = std::mem::replace(&mut self.context, inner);
        // The pinned snapshots are the whole statement's.
        let pinned = std::mem::take(&mut self.sources.pinned);
        let outer = std::mem::replace(&mut self.sources, Sources { pinned, ..Sources::default() });
        self.views.push(view.clone());
        let loaded = self.load_all(super::references::find(&view.query, &view.hints)).await;
        self.views.pop();
        let mut sources = std::mem::replace(&mut self.sources, outer);
        self.sources.pinned = std::mem::take(&mut sources.pinned);
        let context = std::mem::replace(&mut self.context, outer_context);
        loaded?;
        let expansion = Arc::new(Expansion { view: view.clone(), context, sources });
        self.expanded.insert(view.name.clone(), expansion.clone());
        Ok(expansion)
    }
}
