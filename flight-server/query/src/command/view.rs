//! CREATE VIEW and DROP VIEW.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use paimon_storage::catalog::{self, CreateMode};
use paimon_storage::names::did_you_mean;

use super::ddl::ingest_definition;
use crate::engine::bind::Binder;
use crate::engine::bind::Parameters::Unknown;
use crate::engine::source::{Sources, View, ViewColumn, is_reserved};
use crate::sql::CreateView;
use crate::{Error, ErrorKind, Result, Session};

pub(super) async fn create(session: &Session, create: &CreateView) -> Result<()> {
    if !create.temporary {
        return store(session, create).await;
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

async fn store(session: &Session, create: &CreateView) -> Result<()> {
    if let Some((key, _)) = create.properties.iter().find(|(key, _)| is_reserved(key)) {
        return Err(Error::invalid(format!("The property '{key}' is reserved, like all that start with 'view.'")));
    }
    let (catalog, mut name) = session.resolve_name(&create.name)?;
    // With the name as it is stored, a view that would read itself is found out.
    match catalog.get_view(&name).await? {
        Some(_) if create.mode == CreateMode::IfNotExists => return Ok(()),
        Some((stored, _)) => name = stored,
        None => {}
    }
    let full_name = vec![catalog.name().to_owned(), name.database.clone(), name.table.clone()];
    let (view, schema) = checked(session, create, full_name).await?;
    if let Some(temporary) = view.temporary_views.first() {
        return Err(Error::invalid(format!("A stored view cannot read the temporary view `{temporary}`")));
    }
    let mut fields = ingest_definition(&schema, [])?.fields;
    for (field, column) in fields.iter_mut().zip(&view.columns) {
        (field.name, field.description) = (column.name.clone(), column.comment.clone());
        field.data_type.nullable = true;
    }
    let mut stored = catalog::View::in_spark_sql(fields, &create.text);
    stored.comment.clone_from(&create.comment);
    stored.options = view.stored_properties(session.escapes());
    stored.options.extend(create.properties.iter().cloned());
    Ok(catalog.create_view(&name, &stored, create.mode).await?)
}

/// The view that a statement defines under `name`, and the types of its columns, once its query is known to be valid.
async fn checked(session: &Session, create: &CreateView, name: Vec<String>) -> Result<(View, SchemaRef)> {
    let context = session.context();
    let parse = || {
        let mut view = View::parse(name.clone(), &create.text, session.escapes(), &context.catalog, &context.database)?;
        view.zone = create.temporary.then(|| context.zone.clone());
        view.temporary_views = session.temporary_view_names();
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
        ViewColumn { name, comment, source: Some(field.name().clone()), data_type: None }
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
    match catalog.drop_view(&table).await {
        Err(error) if error.kind() == paimon_storage::ErrorKind::NotFound => {}
        outcome => return Ok(outcome?),
    }
    if catalog.resolve_table(&table).await.is_ok() {
        return Err(Error::invalid(format!("`{table}` is a table. Use DROP TABLE")));
    }
    if if_exists {
        return Ok(());
    }
    let views =
        [session.temporary_view_names(), catalog.list_views(&table.database).await.unwrap_or_default()].concat();
    let hint = did_you_mean(&table.table, views.iter().map(String::as_str));
    Err(Error::not_found(format!("The view `{}` does not exist.{hint}", name.join("."))))
}
