//! `ANALYZE TABLE`: one scan that counts the rows and sums up the chosen columns as Spark does.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::kernels::length::length;
use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::datasource::provider_as_source;
use datafusion::functions::unicode::expr_fn::character_length;
use datafusion::functions_aggregate::expr_fn::{approx_distinct, count, max, min, sum};
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlanBuilder, Volatility, cast, create_udf, lit};
use futures::TryStreamExt;
use indexmap::IndexMap;
use itertools::Itertools;
use paimon_storage::maintain::ColumnSummary;
use paimon_storage::spec::{DataField, Datum, find_field};
use paimon_storage::{Contents, TableView, features};

use crate::command::target;
use crate::engine::scan::PaimonTable;
use crate::{Error, Result, Session};

/// `columns` is `None` for all.
pub(super) async fn execute(session: &Session, name: &[String], columns: Option<&[String]>) -> Result<()> {
    let table = target::open(session, name).await?;
    features::check_write(table.schema())?;
    let all = &table.schema().fields;
    let chosen: Vec<usize> = match columns {
        Some(names) => names.iter().map(|name| find_field(all, name)).try_collect()?,
        None => (0..all.len()).collect(),
    };
    let fields: Vec<&DataField> = chosen.into_iter().unique().map(|column| &all[column]).collect();
    if let Some(nested) = fields.iter().find(|field| field.data_type.kind.is_nested()) {
        return Err(Error::invalid(format!(
            "Column `{}` is an array, map or struct, and has no statistics: list the others after FOR COLUMNS",
            nested.name
        )));
    }
    let view = TableView::latest(table.clone()).await?;
    let Contents::Snapshot(Some(snapshot)) = view.contents.clone() else { return Ok(()) };

    let measures = [count(lit(1))].into_iter().chain(fields.iter().flat_map(|field| measures(field)));
    let measures: Vec<Expr> = measures.enumerate().map(|(n, measure)| measure.alias(n.to_string())).collect();
    let scan = LogicalPlanBuilder::scan("analyzed", provider_as_source(Arc::new(PaimonTable::new(view))), None)?;
    let plan = session.executor().plan(&scan.aggregate(Vec::<Expr>::new(), measures)?.build()?).await?;
    let result = session.executor().run(plan.clone(), plan.schema());
    session.report(&result.progress);
    let totals: Vec<RecordBatch> = result.stream.try_collect().await?;
    let (rows, measured) = (totals.iter().find(|batch| batch.num_rows() > 0))
        .and_then(|totals| totals.columns().split_first())
        .ok_or_else(|| Error::internal("An aggregate gave no row"))?;
    let rows = number(rows)?.unwrap_or(0);
    let mut summaries = IndexMap::new();
    for (field, measured) in fields.iter().zip(measured.as_chunks().0) {
        summaries.insert(field.name.clone(), summary(field, rows, measured)?);
    }
    Ok(table.commit_statistics(&snapshot, rows, summaries).await?)
}

/// The counts of values and of distinct ones, and then their bounds or else the sum and maximum of their lengths.
fn measures(field: &DataField) -> [Expr; 4] {
    let (value, data_type) = (Expr::Column(Column::new_unqualified(&field.name)), field.data_type.to_arrow());
    // The sketch takes no floats.
    let hashed = if data_type.is_floating() { cast(value.clone(), DataType::Utf8) } else { value.clone() };
    let lengths = |length: Expr| [sum(cast(length.clone(), DataType::Int64)), max(length)];
    let [third, fourth] = match data_type {
        DataType::Utf8 => lengths(character_length(value.clone())),
        DataType::Binary => {
            let bytes = |values: &[ColumnarValue]| Ok(length(&ColumnarValue::values_to_arrays(values)?[0])?.into());
            let bytes = create_udf("length", vec![data_type], DataType::Int32, Volatility::Immutable, Arc::new(bytes));
            lengths(bytes.call(vec![value.clone()]))
        }
        _ => [min(value.clone()), max(value.clone())],
    };
    [count(value), approx_distinct(hashed), third, fourth]
}

fn summary(field: &DataField, rows: u64, [values, distinct, third, fourth]: &[ArrayRef; 4]) -> Result<ColumnSummary> {
    let values = number(values)?.unwrap_or(0);
    let counts = ColumnSummary {
        col_id: field.id,
        distinct_count: Some(number(distinct)?.unwrap_or(0).min(values)),
        null_count: Some(rows - values),
        ..ColumnSummary::default()
    };
    // The sizes that Spark gives each type.
    let width = match field.data_type.to_arrow() {
        text @ (DataType::Utf8 | DataType::Binary) => {
            let assumed = if text == DataType::Utf8 { 20 } else { 100 };
            let average = number(third)?.map_or(assumed, |total| total.div_ceil(values.max(1)));
            return Ok(ColumnSummary { avg_len: Some(average), max_len: number(fourth)?.or(Some(assumed)), ..counts });
        }
        DataType::Decimal128(..=18, _) => 8,
        other => other.primitive_width().unwrap_or(1) as u64,
    };
    let bound = |array: &ArrayRef| ColumnSummary::spell_bound(&Datum::from_array(array, 0)?, &field.data_type.kind);
    Ok(ColumnSummary { min: bound(third)?, max: bound(fourth)?, avg_len: Some(width), max_len: Some(width), ..counts })
}

fn number(array: &ArrayRef) -> Result<Option<u64>> {
    let numbers = Int64Array::from(arrow::compute::cast(array, &DataType::Int64)?.to_data());
    Ok(numbers.iter().next().flatten().map(i64::unsigned_abs))
}
