//! GetFlightInfo and GetSchema.
//!
//! A write takes effect here, once, because drivers send writes by the query path and may never fetch the result.
//! A read is only planned here, and runs when its ticket is redeemed.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::{FlightDescriptor, FlightInfo};
use futures::{StreamExt, TryStreamExt, stream};
use paimon_flight_proto::handles::ticket::Source;
use paimon_flight_proto::{FOLLOW_MARKER, UPDATE_MARKER};
use paimon_query::{Outcome, Prepared, Rows, StatementKind, Watcher};

use super::request::{Request, Statement};
use super::results::{self, PendingResult};
use super::{Service, tables, wire};
use crate::error::Result;
use crate::session::Caller;

impl Service {
    /// With `polled`, the statement reports its progress there, and a read also runs as far as its first batch.
    pub(super) async fn flight_info(
        &self,
        caller: &Caller,
        descriptor: FlightDescriptor,
        polled: Option<&Watcher>,
    ) -> Result<FlightInfo> {
        let info = match Request::decode(&descriptor)? {
            Request::Query(statement) => {
                let bound = match &statement {
                    Statement::Prepared(id) => self.prepared.get(caller, *id)?.bound(),
                    Statement::Text(..) => Arc::default(),
                };
                match self.execute(caller, statement, &bound.batches, polled.cloned()).await? {
                    Outcome::Rows(rows) => self.offer_rows(caller, rows, polled).await?,
                    Outcome::Count(count) => offer_count(count)?,
                }
            }
            Request::Metadata(metadata) => {
                results::info(metadata.schema()?.as_ref(), Source::Metadata(descriptor.cmd.to_vec()))?
            }
            Request::Table(name) => tables::flight_info(caller.session().await?, name).await?,
            other => return Err(other.misdirected()),
        };
        Ok(info.with_descriptor(descriptor))
    }

    pub(super) async fn schema(&self, caller: &Caller, descriptor: &FlightDescriptor) -> Result<SchemaRef> {
        match Request::decode(descriptor)? {
            Request::Query(statement) | Request::Update(statement) => {
                Ok(dataset_schema(self.resolve(caller, statement).await?.as_ref()))
            }
            Request::Metadata(metadata) => metadata.schema(),
            Request::Table(name) => Ok(wire::described(&caller.session().await?.describe_table(&name).await?.schema)),
            other => Err(other.misdirected()),
        }
    }

    pub(super) async fn execute(
        &self,
        caller: &Caller,
        statement: Statement,
        parameters: &[RecordBatch],
        watcher: Option<Watcher>,
    ) -> Result<Outcome> {
        let transaction = match &statement {
            Statement::Text(_, id) => id.map(|id| self.transaction(caller, id)).transpose()?,
            Statement::Prepared(id) => {
                self.transaction_of_prepared(caller, self.prepared.get(caller, *id)?.transaction)?
            }
        };
        let prepared = match statement {
            Statement::Text(sql, _) => Arc::new(caller.session().await?.prepare_to_run(&sql).await?),
            prepared => self.resolve(caller, prepared).await?,
        };
        let kind = prepared.kind();
        if kind == StatementKind::SessionChange || kind == StatementKind::Begin && transaction.is_none() {
            caller.require_lasting_session()?;
        }
        Ok(caller.session().await?.execute(&prepared, parameters, watcher, transaction).await?)
    }

    async fn resolve(&self, caller: &Caller, statement: Statement) -> Result<Arc<Prepared>> {
        Ok(match statement {
            Statement::Text(sql, _) => Arc::new(caller.session().await?.prepare(&sql).await?),
            Statement::Prepared(id) => self.prepared.get(caller, id)?.statement.clone(),
        })
    }

    async fn offer_rows(&self, caller: &Caller, mut rows: Rows, polled: Option<&Watcher>) -> Result<FlightInfo> {
        let is_endless = rows.progress.is_endless();
        if let Some(progress) = polled.filter(|_| !is_endless) {
            progress.get_or_init(|| rows.progress.clone());
            rows.stream = match rows.stream.try_next().await? {
                Some(first) => stream::iter([Ok(first)]).chain(rows.stream).boxed(),
                None => stream::empty().boxed(),
            };
        }
        rows.schema = wire::described(&rows.schema);
        let schema = rows.schema.clone();
        let id = self.results.add(caller.user(), PendingResult::new(rows))?;
        let info = results::info(&schema, Source::Result(id.into()))?;
        Ok(if is_endless { info.with_app_metadata(FOLLOW_MARKER) } else { info })
    }
}

/// The columns that a statement returns. JDBC takes a statement with none for an update.
pub fn dataset_schema(prepared: &Prepared) -> SchemaRef {
    prepared.result_schema().map_or_else(|| Arc::new(Schema::empty()), |schema| wire::described(schema))
}

fn offer_count(count: u64) -> Result<FlightInfo> {
    let info = results::info(&results::count_schema(), Source::Count(count))?;
    // ADBC reports `total_records` as the number of rows affected.
    Ok(info.with_total_records(results::signed(count)).with_app_metadata(UPDATE_MARKER))
}
