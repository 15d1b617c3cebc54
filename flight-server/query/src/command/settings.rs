//! USE, SET and RESET.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use crate::session::TIME_ZONE;
use crate::sql::SessionChange;
use crate::{Result, Session};

pub(super) async fn change(session: &Session, change: &SessionChange) -> Result<()> {
    match change {
        // As in Spark, a catalog hides a database of the same name.
        SessionChange::Use(name) => match &name[..] {
            [catalog] if session.catalog(catalog).is_ok() => session.use_catalog(catalog),
            _ => session.use_name(name).await,
        },
        SessionChange::UseCatalog(catalog) => session.use_catalog(catalog),
        SessionChange::Set { key, value } => session.set(key, value),
        SessionChange::SetTimeZone(Some(zone)) => session.set(TIME_ZONE, zone),
        SessionChange::SetTimeZone(None) => session.reset(TIME_ZONE),
        SessionChange::Reset(Some(key)) => session.reset(key),
        SessionChange::Reset(None) => session.settings().keys().try_for_each(|key| session.reset(key)),
    }
}

pub(super) fn schema() -> SchemaRef {
    Arc::new(Schema::new(["key", "value"].map(|name| Field::new(name, DataType::Utf8, true)).to_vec()))
}

pub(super) fn show(session: &Session, key: Option<&str>) -> Result<RecordBatch> {
    let (keys, values): (Vec<String>, Vec<String>) = match key {
        Some(key) => (vec![key.to_owned()], vec![session.setting(key).unwrap_or_else(|| "<undefined>".into())]),
        None => session.settings().into_iter().unzip(),
    };
    Ok(RecordBatch::try_new(schema(), vec![Arc::new(StringArray::from(keys)), Arc::new(StringArray::from(values))])?)
}
