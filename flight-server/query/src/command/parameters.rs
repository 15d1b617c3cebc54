//! The values bound to a statement's parameters, and the types declared for them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};

use crate::engine::bind::{Binder, Parameters};
use crate::engine::kernels::cast::{CastMode, Caster};
use crate::engine::types;
use crate::engine::zone::Zone;
use crate::sql::Parsed;
use crate::{Error, Result};

/// The type that a statement implies for each parameter.
pub(super) type Inferred = Vec<Option<DataType>>;

pub(super) fn inferred(binder: &Binder, parsed: &Parsed) -> Inferred {
    (0..parsed.parameters.len()).map(|index| binder.parameter_type(index).cloned()).collect()
}

/// JDBC converts values to the declared type itself. It has no wildcard type, and always sends milliseconds.
pub(super) fn schema(names: &[String], inferred: &[Option<DataType>]) -> SchemaRef {
    let field = |(index, name): (usize, &String)| {
        let data_type = match inferred.get(index).cloned().flatten() {
            None | Some(DataType::Null) => DataType::Utf8,
            Some(DataType::Timestamp(_, zone)) => DataType::Timestamp(TimeUnit::Millisecond, zone),
            Some(other) => other,
        };
        Field::new(name, data_type, true)
    };
    Arc::new(Schema::new(names.iter().enumerate().map(field).collect::<Vec<_>>()))
}

/// Rows of values in canonical types. A statement without parameters has one row without columns.
#[derive(Clone)]
pub(super) struct Bound(pub Vec<RecordBatch>);

impl Bound {
    pub fn new(parsed: &Parsed, batches: &[RecordBatch]) -> Result<Self> {
        let expected = parsed.parameters.len();
        let given = batches.iter().map(RecordBatch::num_columns).find(|given| *given != expected);
        if let Some(given) = given.or((batches.is_empty() && expected > 0).then_some(0)) {
            return Err(Error::invalid(format!(
                "The statement has {expected} parameters, but {given} values were bound"
            )));
        }
        if expected == 0 {
            let options = RecordBatchOptions::new().with_row_count(Some(1));
            return Ok(Self(vec![RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?]));
        }
        let mut rows = Vec::new();
        for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
            // Each value of a union has a type of its own, so such rows are bound one at a time.
            if batch.columns().iter().any(|column| column.as_union_opt().is_some()) {
                for row in 0..batch.num_rows() {
                    let value = |column: &ArrayRef| {
                        column.as_union_opt().map_or_else(|| column.slice(row, 1), |union| union.value(row))
                    };
                    rows.push(canonical(batch.columns().iter().map(value))?);
                }
            } else {
                rows.push(canonical(batch.columns().iter().cloned())?);
            }
        }
        Ok(Self(rows))
    }

    pub fn row_count(&self) -> usize {
        self.0.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn rows(&self) -> impl Iterator<Item = Parameters<'_>> + Send {
        let rows: Vec<_> =
            self.0.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| Parameters::Row(batch, row))).collect();
        rows.into_iter()
    }

    /// For a statement that cannot be repeated.
    pub fn only_row(&self, statement: &str) -> Result<Parameters<'_>> {
        match self.0.first() {
            Some(batch) if self.row_count() == 1 => Ok(Parameters::Row(batch, 0)),
            _ => Err(Error::invalid(format!("{statement} takes one row of parameters, not {}", self.row_count()))),
        }
    }
}

fn canonical(columns: impl Iterator<Item = ArrayRef>) -> Result<RecordBatch> {
    let caster = Caster { zone: Zone::utc(), mode: CastMode::Strict };
    let named = columns.enumerate().map(|(index, column)| {
        let name = format!("${}", index + 1);
        let column = types::canonical(column.data_type()).and_then(|data_type| caster.cast(&column, &data_type));
        Ok((name.clone(), column.map_err(|error| error.context(format!("Parameter {name}")))?, true))
    });
    Ok(RecordBatch::try_from_iter_with_nullable(named.collect::<Result<Vec<_>>>()?)?)
}
