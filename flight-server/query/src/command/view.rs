//! CREATE VIEW and DROP VIEW.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use paimon_storage::catalog::CreateMode;
use paimon_storage::names::did_you_mean;

use crate::engine::bind::Binder;
use crate::engine::bind::Parameters::Unknown;
use crate::engine::source::{Sources, View, ViewColumn};
use crate::sql::CreateView;
use crate::{Error, ErrorKind, Result, Session};

pub(super) async fn create(session: &Session, create: &CreateView) -> Result<()> {
    if !create.temporary {
        let (catalog, _) = session.resolve_name(&create.name)?;
        let refusal = Error::unsupported(format!("CREATE VIEW in the catalog `{}`", catalog.name()));
        return Err(Error::new(refusal.kind(), format!("{refusal}. Use CREATE TEMPORARY VIEW")));
    }
    let [name] = &create.name[..] else {
        return Err(Error::invalid("A temporary view is in no database, so its name has one part"));
    };
    if !create.properties.is_empty() {
        return Err(Error::invalid("A temporary view has no TBLPROPERTIES"));
    }
    match (session.temporary_view(name), create.mode) {
        (Some(_), CreateMode::IfNotExists) => Ok(()),
        (Some(_), CreateMode::Create) => {
            Err(Error::new(ErrorKind::AlreadyExists, format!("The temporary view `{name}` already exists")))
        }
        _ => session.put_temporary_view(checked(session, create, create.name.clone()).await?.0, create.text.len()),
    }
}

/// The view that a statement defines under `name`, and the types of its columns, once its query is known to be valid.
async fn checked(session: &Session, create: &CreateView, name: Vec<String>) -> Result<(View, SchemaRef)> {
    let context = session.context();
    let parse = || {
        let mut view = View::parse(name.clone(), &create.text, session.escapes(), &context.catalog, &context.database)?;
        if create.temporary {
            (view.zone, view.temporary_views) = (Some(context.zone.clone()), session.temporary_view_names());
        }
        Ok::<_, Error>(view)
    };
    let expansion = Sources::load_view(session, &context, Arc::new(parse()?)).await?;
    let schema = Binder::new(&expansion.context, &expansion.sources, Unknown).query(&expansion.view.query)?.schema();
    let (given, width) = (create.columns.len(), schema.fields().len());
    if given != 0 && given != width {
        return Err(Error::invalid(format!("The view names {given} columns, and its query has {width}")));
    }
    let columns = schema.fields().iter().enumerate().map(|(position, field)| {
        let (name, comment) = create.columns.get(position).cloned().unwrap_or((field.name().clone(), None));
        ViewColumn { name, comment, source: Some(field.name().clone()) }
    });
    let mut view = parse()?;
    view.columns = columns.collect();
    view.temporary_views.retain(|name| expansion.sources.reads_temporary_view(name));
    match view.columns.iter().duplicates_by(|column| column.name.to_lowercase()).next() {
        Some(twice) => Err(Error::invalid(format!("The view has two columns named `{}`", twice.name))),
        None => Ok((view, schema)),
    }
}

pub(super) async fn drop(session: &Session, name: &[String], if_exists: bool) -> Result<()> {
    if session.drop_temporary_view(name) {
        return Ok(());
    }
    let (catalog, table) = session.resolve_name(name)?;
    if catalog.resolve_table(&table).await.is_ok() {
        return Err(Error::invalid(format!("`{table}` is a table. Use DROP TABLE")));
    }
    if if_exists {
        return Ok(());
    }
    let hint = did_you_mean(&table.table, session.temporary_view_names().iter().map(String::as_str));
    Err(Error::not_found(format!("The view `{}` does not exist.{hint}", name.join("."))))
}
