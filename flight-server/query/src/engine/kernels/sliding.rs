//! An aggregate over a frame whose start moves. DataFusion subtracts the rows that leave, so one huge float or one NaN
//! spoils every later frame, and some aggregates cannot subtract at all. This only ever merges.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use datafusion::physical_expr::PhysicalExpr;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sliding {
    inner: Arc<AggregateUDF>,
    name: String,
    result: DataType,
    signature: Signature,
}

impl Sliding {
    /// The arguments must already have the types that `inner` takes.
    pub fn new(inner: Arc<AggregateUDF>, result: DataType) -> Self {
        let name = format!("sliding_{}", inner.name());
        Self { inner, name, result, signature: Signature::variadic_any(Volatility::Immutable) }
    }
}

impl AggregateUDFImpl for Sliding {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let maker = Maker {
            inner: self.inner.clone(),
            return_field: args.return_field.clone(),
            schema: args.schema.clone(),
            exprs: args.exprs.to_vec(),
            expr_fields: args.expr_fields.to_vec(),
        };
        Ok(Box::new(Queue { newer_total: maker.make()?, maker, older: Vec::new(), newer: VecDeque::new() }))
    }
}

/// Makes empty accumulators of the inner aggregate.
#[derive(Debug)]
struct Maker {
    inner: Arc<AggregateUDF>,
    return_field: FieldRef,
    schema: Schema,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    expr_fields: Vec<FieldRef>,
}

impl Maker {
    fn make(&self) -> Result<Box<dyn Accumulator>> {
        self.inner.accumulator(AccumulatorArgs {
            return_field: self.return_field.clone(),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.inner.name(),
            is_distinct: false,
            exprs: &self.exprs,
            expr_fields: &self.expr_fields,
        })
    }
}

/// A queue as two stacks, so each row is added twice, however long the frame is.
#[derive(Debug)]
struct Queue {
    maker: Maker,
    /// For each older row, the state of it and the older rows after it. The oldest is last.
    older: Vec<Vec<ScalarValue>>,
    newer: VecDeque<Vec<ArrayRef>>,
    newer_total: Box<dyn Accumulator>,
}

impl Queue {
    fn age(&mut self) -> Result<()> {
        let mut total = self.maker.make()?;
        while let Some(batch) = self.newer.pop_back() {
            for row in (0..batch[0].len()).rev() {
                total.update_batch(&batch.iter().map(|column| column.slice(row, 1)).collect::<Vec<_>>())?;
                self.older.push(total.state()?);
            }
        }
        self.newer_total = self.maker.make()?;
        Ok(())
    }

    fn total(&mut self) -> Result<Box<dyn Accumulator>> {
        let mut total = self.maker.make()?;
        for state in self.older.last().into_iter().chain([&self.newer_total.state()?]) {
            total.merge_batch(&state.iter().map(ScalarValue::to_array).collect::<Result<Vec<_>>>()?)?;
        }
        Ok(total)
    }
}

impl Accumulator for Queue {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.newer.push_back(values.to_vec());
        self.newer_total.update_batch(values)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..values[0].len() {
            if self.older.is_empty() {
                self.age()?;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.total()?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.total()?.state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        Err(crate::Error::internal("The frames of a window cannot be merged").into())
    }

    fn size(&self) -> usize {
        size_of_val(self) + (self.older.len() + self.newer.len()) * 4 * size_of::<ScalarValue>()
    }
}
