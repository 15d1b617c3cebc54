//! A decimal sum that remembers overflow. DataFusion's wraps around.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, i256};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature, Volatility};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

/// The total after an overflow. It exceeds every precision, so the check of the final result refuses it.
const OVERFLOWED: i128 = i128::MAX;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct CheckedSum {
    result: DataType,
    signature: Signature,
}

impl CheckedSum {
    /// `result` is a decimal of the argument's scale.
    pub fn new(result: DataType) -> Self {
        Self { result, signature: Signature::any(1, Volatility::Immutable) }
    }
}

fn add(total: i128, value: i128) -> i128 {
    let (sum, overflowed) = total.overflowing_add(value);
    if overflowed || total == OVERFLOWED || value == OVERFLOWED { OVERFLOWED } else { sum }
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        "checked_sum"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(format!("{}[sum]", args.name), self.result.clone(), true))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total { result: self.result.clone(), sum: i256::ZERO, values: 0, overflowed: false }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        let step = |total: &mut i128, value: i128| *total = add(*total, value);
        Ok(Box::new(PrimitiveGroupsAccumulator::<Decimal128Type, _>::new(&self.result, step)))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

#[derive(Debug)]
struct Total {
    result: DataType,
    sum: i256,
    values: usize,
    overflowed: bool,
}

impl Total {
    fn batch_sum(&mut self, array: &ArrayRef) -> i256 {
        let decimals = array.as_primitive::<Decimal128Type>();
        let sum = match decimals.null_count() {
            0 => decimals.values().iter().copied().fold(0, add),
            _ => decimals.iter().flatten().fold(0, add),
        };
        self.overflowed |= sum == OVERFLOWED;
        i256::from_i128(sum)
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let sum = self.batch_sum(&values[0]);
        self.sum = self.sum.wrapping_add(sum);
        self.values += values[0].len() - values[0].null_count();
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let sum = self.batch_sum(&values[0]);
        self.sum = self.sum.wrapping_sub(sum);
        self.values -= values[0].len() - values[0].null_count();
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = self.sum.to_i128().filter(|_| !self.overflowed).unwrap_or(OVERFLOWED);
        ScalarValue::new_primitive::<Decimal128Type>((self.values > 0).then_some(sum), &self.result)
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}
