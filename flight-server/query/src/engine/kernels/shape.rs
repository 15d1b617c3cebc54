//! Skewness and kurtosis, from central moments that merge without losing precision.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature, Volatility};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    kurtosis: bool,
    signature: Signature,
}

impl Shape {
    pub fn new(kurtosis: bool) -> Self {
        Self { kurtosis, signature: Signature::any(1, Volatility::Immutable) }
    }
}

impl AggregateUDFImpl for Shape {
    fn name(&self) -> &str {
        if self.kurtosis { "kurtosis" } else { "skewness" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok((0..5).map(|i| Arc::new(Field::new(format!("{}[m{i}]", args.name), DataType::Float64, true))).collect())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Moments { kurtosis: self.kurtosis, sums: [0.0; 5] }))
    }
}

#[derive(Debug)]
struct Moments {
    kurtosis: bool,
    /// The count, the mean, and the sums of the second to fourth powers of the distances from it.
    sums: [f64; 5],
}

impl Moments {
    fn add(&mut self, [nb, mean_b, b2, b3, b4]: [f64; 5]) {
        if nb == 0.0 {
            return;
        }
        let [na, mean_a, a2, a3, a4] = self.sums;
        let (n, delta) = (na + nb, mean_b - mean_a);
        let (d, cross) = (delta / n, delta * (delta / n) * na * nb);
        self.sums = [
            n,
            mean_a + d * nb,
            a2 + b2 + cross,
            a3 + b3 + cross * d * (na - nb) + 3.0 * d * (na * b2 - nb * a2),
            a4 + b4
                + cross * d * d * (na * na - na * nb + nb * nb)
                + 6.0 * d * d * (na * na * b2 + nb * nb * a2)
                + 4.0 * d * (na * b3 - nb * a3),
        ];
    }
}

impl Accumulator for Moments {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        values[0].as_primitive::<Float64Type>().iter().flatten().for_each(|x| self.add([1.0, x, 0.0, 0.0, 0.0]));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for row in 0..states[0].len() {
            self.add(std::array::from_fn(|i| states[i].as_primitive::<Float64Type>().value(row)));
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(self.sums.map(ScalarValue::from).into())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let [n, _, m2, m3, m4] = self.sums;
        let value = if self.kurtosis { n * m4 / (m2 * m2) - 3.0 } else { n.sqrt() * m3 / (m2 * m2 * m2).sqrt() };
        Ok(ScalarValue::Float64((m2 != 0.0).then_some(value)))
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}
