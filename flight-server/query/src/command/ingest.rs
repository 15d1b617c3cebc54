//! Bulk ingest: Arrow batches into a table, as one commit.

use std::collections::BTreeMap;

use arrow::datatypes::Schema;
use paimon_storage::Table;
use paimon_storage::catalog::CreateMode;
use paimon_storage::write::{PartitionSpec, TableWriter, WriteMode};

use super::ddl::ingest_definition;
use super::target;
use crate::engine::kernels::cast::{CastMode, Caster};
use crate::engine::sink::Sink;
use crate::session::Role;
use crate::{BatchStream, Error, ErrorKind, Result, Session, TableName};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfMissing {
    Create,
    Fail,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Append,
    Replace,
}

pub struct Ingest {
    pub table: TableName,
    pub if_missing: IfMissing,
    pub if_exists: IfExists,
    /// Table properties of a table that the ingest creates, `primary-key` and `partition` among them.
    pub options: BTreeMap<String, String>,
}

/// An ingest that creates or replaces its table is DDL.
pub(crate) async fn role(session: &Session, ingest: &Ingest) -> Role {
    let creates = match (ingest.if_exists, ingest.if_missing) {
        (IfExists::Append | IfExists::Fail, IfMissing::Fail) => false,
        (IfExists::Append, IfMissing::Create) => {
            target::open(session, &ingest.table.parts(session)).await.is_err_and(|e| e.kind() == ErrorKind::NotFound)
        }
        _ => true,
    };
    if creates { Role::Commits } else { Role::Writes }
}

pub(crate) async fn execute(session: &Session, ingest: Ingest, schema: &Schema, batches: BatchStream) -> Result<u64> {
    let name = ingest.table.parts(session);
    let mode = match (ingest.if_exists, ingest.if_missing) {
        (IfExists::Fail, IfMissing::Fail) => {
            return Err(Error::invalid("An ingest cannot fail both if the table exists and if it does not"));
        }
        (IfExists::Fail, IfMissing::Create) => CreateMode::Create,
        (IfExists::Replace, IfMissing::Create) => CreateMode::OrReplace,
        (IfExists::Replace, IfMissing::Fail) => CreateMode::Replace,
        (IfExists::Append, if_missing) => match target::open(session, &name).await {
            Err(error) if error.kind() == ErrorKind::NotFound && if_missing == IfMissing::Create => CreateMode::Create,
            table => return append(session, &table?, schema, batches).await,
        },
    };
    let (catalog, name) = session.resolve_table(&name)?;
    let staged = catalog.stage_table(&name, ingest_definition(schema, ingest.options)?, mode).await?;
    let staged = staged.ok_or_else(|| Error::internal("The table was not staged"))?;
    let count = append(session, staged.table(), schema, batches).await?;
    staged.publish().await?;
    Ok(count)
}

async fn append(session: &Session, table: &Table, schema: &Schema, batches: BatchStream) -> Result<u64> {
    let caster = Caster { zone: session.time_zone(), mode: CastMode::Load };
    let sink =
        Sink::by_name(table, schema.fields().iter().map(|field| field.name()), PartitionSpec::default(), caster)?;
    sink.nested_by_name().write(TableWriter::new(table.clone(), WriteMode::Append).await?, batches).await
}
