//! INSERT INTO and INSERT OVERWRITE.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use futures::{StreamExt, stream};
use paimon_storage::Table;
use paimon_storage::write::{PartitionSpec, TableWriter, WriteMode};

use super::parameters::{Bound, Inferred, inferred};
use super::query::{self, Started};
use super::{partition, target};
use crate::engine::bind::{Binder, Parameters, Typed, is_default, plain_values};
use crate::engine::kernels::cast::{CastMode, Caster};
use crate::engine::sink::{Sink, check_assignable, in_column};
use crate::engine::source::Sources;
use crate::sql::{Insert, Parsed, ast};
use crate::{Error, Result, Session};

pub(super) async fn describe(session: &Session, parsed: &Parsed, insert: &Insert) -> Result<Inferred> {
    let table = target::open(session, &insert.table).await?;
    let fixed = partition::resolve(session, &table, &insert.partition)?;
    if let Some(values) = direct_values(parsed, insert) {
        let (context, sources) = (session.context(), Sources::default());
        let mut binder = Binder::new(&context, &sources, Parameters::Unknown);
        values_batch(&mut binder, values, &sink(session, insert, &table, fixed, None)?)?;
        return Ok(inferred(&binder, parsed));
    }
    let (schema, mut types) = query::describe(session, parsed, &insert.query).await?;
    let sink = sink(session, insert, &table, fixed, Some(&schema))?;
    let fields = sink.fields(schema.fields().len())?;
    // In `INSERT INTO t SELECT ?, ?`, only the table can say what the parameters are.
    if let Some(select) = insert.query.body.as_select().filter(|select| select.projection.len() == fields.len()) {
        for (item, field) in select.projection.iter().zip(fields) {
            if let ast::SelectItem::UnnamedExpr(ast::Expr::Value(value))
            | ast::SelectItem::ExprWithAlias { expr: ast::Expr::Value(value), .. } = item
                && let ast::Value::Placeholder(id) = &value.value
                && let Some(inferred) = types.get_mut(crate::engine::bind::parameter_index(id)?)
            {
                *inferred = Some(field.data_type.to_arrow());
            }
        }
    }
    Ok(types)
}

pub(super) async fn execute(session: &Session, parsed: &Parsed, insert: &Insert, bound: &Bound) -> Result<u64> {
    // No rows of parameters mean no execution, so not even an OVERWRITE changes anything.
    if bound.row_count() == 0 {
        return Ok(0);
    }
    target::rerun_on_conflict(session, &insert.table, |table| attempt(session, parsed, insert, bound, table)).await
}

async fn attempt(session: &Session, parsed: &Parsed, insert: &Insert, bound: &Bound, table: Table) -> Result<u64> {
    let fixed = partition::resolve(session, &table, &insert.partition)?;
    let names_all = fixed.0.len() == table.schema().partition_keys.len();
    let mode = match insert.overwrite {
        false => WriteMode::Append,
        true if session.overwrites_dynamically() && !names_all => WriteMode::OverwriteWritten,
        true => WriteMode::Overwrite(fixed.clone()),
    };
    let mut writer = TableWriter::new(table.clone(), mode).await?;
    if let Some(values) = direct_values(parsed, insert) {
        let (context, sources, sink) =
            (session.context(), Sources::default(), sink(session, insert, &table, fixed, None)?);
        let batch = |rows| values_batch(&mut Binder::new(&context, &sources, Parameters::Columns(rows)), values, &sink);
        let batches: Vec<_> = bound.0.iter().map(batch).collect();
        return sink.write(writer, stream::iter(batches).boxed()).await;
    }
    let Started { rows, sources, distributed } = query::execute(session, parsed, &insert.query, bound.clone()).await?;
    let sink = sink(session, insert, &table, fixed, Some(&rows.schema))?;
    sink.check(&rows.schema)?;
    if let Some(snapshot) = sources.snapshot_read(&table) {
        writer.depend_on(snapshot);
    }
    if let Some(query) = distributed
        && query.write(&sink, &mut writer).await?
    {
        return Ok(writer.commit().await?);
    }
    sink.write(writer, rows.stream).await
}

/// VALUES that go straight to their columns, so that each value is cast once and all bound rows at once.
fn direct_values<'a>(parsed: &Parsed, insert: &'a Insert) -> Option<&'a ast::Values> {
    plain_values(&insert.query).filter(|_| !insert.by_name && parsed.hints.is_empty())
}

fn sink(
    session: &Session,
    insert: &Insert,
    table: &Table,
    fixed: PartitionSpec,
    query: Option<&Schema>,
) -> Result<Sink> {
    let caster = Caster { zone: session.time_zone(), mode: CastMode::Strict };
    match query.filter(|_| insert.by_name) {
        Some(query) => Sink::by_name(table, query.fields().iter().map(|field| field.name()), fixed, caster)
            .map(Sink::nested_by_name),
        None if insert.columns.is_empty() => Ok(Sink::by_position(table, fixed, caster)),
        None => Sink::by_name(table, insert.columns.iter(), fixed, caster),
    }
}

fn values_batch(binder: &mut Binder, values: &ast::Values, sink: &Sink) -> Result<RecordBatch> {
    // The sink replaces NULL by the column's default.
    let columns =
        binder.cells(
            values,
            |binder, cell| if is_default(cell) { Typed::null(&DataType::Null) } else { binder.expression(cell) },
        )?;
    let fields = sink.fields(columns.len())?;
    let mut named = Vec::new();
    for (cells, field) in columns.into_iter().zip(fields) {
        cells.iter().try_for_each(|cell| check_assignable(&cell.data_type, field))?;
        named.push((&field.name, binder.column(cells, &field.data_type.to_arrow()).map_err(in_column(field))?));
    }
    RecordBatch::try_from_iter(named).map_err(Error::from)
}
