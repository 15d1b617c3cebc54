//! SELECT and EXPLAIN.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::metrics::MetricType;
use futures::{StreamExt, TryStreamExt, stream};

use super::parameters::{Bound, Inferred, inferred};
use crate::engine::bind::{Binder, Parameters};
use crate::engine::executor::conform;
use crate::engine::feed::Delivery;
use crate::engine::source::Sources;
use crate::engine::types;
use crate::sql::{Parsed, Statement, ast};
use crate::{Result, Rows, Session, cluster};

pub(super) async fn describe(session: &Session, parsed: &Parsed, query: &ast::Query) -> Result<(SchemaRef, Inferred)> {
    let context = session.context();
    let sources = Sources::load(session, &context, query, &parsed.hints, Parameters::Unknown).await?;
    let mut binder = Binder::new(&context, &sources, Parameters::Unknown);
    Ok((binder.query(query)?.schema(), inferred(&binder, parsed)))
}

pub(super) struct Started {
    pub rows: Rows,
    pub sources: Arc<Sources>,
    /// Set if `rows` come from the workers, which can also write them.
    pub distributed: Option<cluster::Query>,
}

/// The results for all rows of parameters, one after another and from the same snapshots.
pub(super) async fn execute(session: &Session, parsed: &Parsed, query: &ast::Query, bound: Bound) -> Result<Started> {
    let Some(batch) = bound.0.first() else {
        let rows = Rows::from_batch(RecordBatch::new_empty(describe(session, parsed, query).await?.0));
        return Ok(Started { rows, sources: Arc::default(), distributed: None });
    };
    let (context, first) = (session.context(), Parameters::Row(batch, 0));
    let sources = Arc::new(Sources::load(session, &context, query, &parsed.hints, first).await?);
    let relation = Binder::new(&context, &sources, first).query(query)?;
    if !matches!(parsed.statement, Statement::Query(_)) {
        Delivery::of(&relation.plan)?.refuse_following("A statement that writes")?;
    }
    let (executor, mut distributed) = (session.executor(), None);
    let mut rows = match session.cluster().filter(|_| bound.row_count() == 1) {
        Some(cluster) => {
            let planned = executor.prepare(relation.plan.clone(), relation.schema()).await?;
            distributed = cluster.query(&planned, || cluster::Statement::new(parsed, &context, &sources, batch))?;
            distributed.clone().map_or_else(|| executor.start(planned), |query| Ok(query.rows()))?
        }
        None => executor.rows(relation).await?,
    };
    session.report(&rows.progress);
    if bound.row_count() == 1 {
        return Ok(Started { rows, sources, distributed });
    }
    if rows.progress.is_endless() {
        bound.only_row("A query that follows a feed")?;
    }
    if sources.parameterized {
        bound.only_row("A query whose table version is a parameter")?;
    }
    let shared = Arc::new((session.fork(), context, sources.clone(), query.clone()));
    let later: Vec<_> =
        bound.0.iter().flat_map(|batch| (0..batch.num_rows()).map(|row| (batch.clone(), row))).skip(1).collect();
    let results = stream::iter(later).then(move |(batch, row)| {
        let shared = shared.clone();
        async move {
            let (session, context, sources, query) = shared.as_ref();
            let relation = Binder::new(context, sources, Parameters::Row(&batch, row)).query(query)?;
            session.executor().rows(relation).await.map(|rows| rows.stream)
        }
    });
    let schema = rows.schema.clone();
    rows.stream = rows.stream.chain(results.try_flatten().map(move |batch| conform(&batch?, &schema))).boxed();
    Ok(Started { rows, sources, distributed })
}

pub(super) fn columns_schema() -> SchemaRef {
    let fields = ["col_name", "data_type", "comment"].map(|name| Field::new(name, DataType::Utf8, name == "comment"));
    Arc::new(Schema::new(fields.to_vec()))
}

/// DESCRIBE QUERY.
pub(super) async fn columns(session: &Session, parsed: &Parsed, query: &ast::Query) -> Result<Rows> {
    let (schema, _) = describe(session, parsed, query).await?;
    let names = StringArray::from_iter_values(schema.fields().iter().map(|field| field.name()));
    let types = StringArray::from_iter_values(schema.fields().iter().map(|field| types::name(field.data_type())));
    let comments = StringArray::new_null(schema.fields().len());
    let batch = RecordBatch::try_new(columns_schema(), vec![Arc::new(names), Arc::new(types), Arc::new(comments)])?;
    Ok(Rows::from_batch(batch))
}

pub(super) fn plan_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("plan", DataType::Utf8, true)]))
}

/// With `analyze`, the query runs when the result is read, and the plan shows what each step did.
pub(super) async fn explain(
    session: &Session,
    parsed: &Parsed,
    query: &ast::Query,
    bound: &Bound,
    analyze: bool,
) -> Result<Rows> {
    let (context, parameters) = (session.context(), bound.only_row("EXPLAIN")?);
    let sources = Sources::load(session, &context, query, &parsed.hints, parameters).await?;
    let relation = Binder::new(&context, &sources, parameters).query(query)?;
    if analyze {
        Delivery::of(&relation.plan)?.refuse_following("EXPLAIN ANALYZE")?;
    }
    let planned = session.executor().prepare(relation.plan.clone(), relation.schema()).await?;
    let distributed = match (session.cluster(), parameters) {
        (Some(cluster), Parameters::Row(row, _)) => {
            cluster.query(&planned, || cluster::Statement::new(parsed, &context, &sources, row))?
        }
        _ => None,
    };
    let plan = planned.physical;
    let Rows { stream: mut batches, progress, .. } = session.executor().run(plan.clone(), planned.schema);
    let local = async move {
        while analyze && batches.try_next().await?.is_some() {}
        let display = match analyze {
            true => DisplayableExecutionPlan::with_metrics(plan.as_ref()).set_metric_types(vec![MetricType::Summary]),
            false => DisplayableExecutionPlan::new(plan.as_ref()),
        };
        Result::<_>::Ok(display.indent(false).to_string())
    };
    let text = async move {
        let stages = match distributed {
            Some(query) => query.explain(analyze).await?,
            None => None,
        };
        let text = StringArray::from(vec![if let Some(stages) = stages { stages } else { local.await? }]);
        Ok(RecordBatch::try_new(plan_schema(), vec![Arc::new(text)])?)
    };
    Ok(Rows { schema: plan_schema(), stream: stream::once(text).boxed(), progress })
}
