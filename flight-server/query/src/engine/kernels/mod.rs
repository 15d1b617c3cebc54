//! Array computations with Spark's semantics, for the places where Arrow's or DataFusion's differ.

pub(crate) mod arithmetic;
pub(crate) mod cast;
pub(crate) mod collection;
pub(crate) mod hash;
pub(crate) mod interval;
pub(crate) mod items;
pub(crate) mod json;
pub(crate) mod moment;
pub(crate) mod number;
pub(crate) mod regex;
pub(crate) mod rows;
pub(crate) mod shape;
pub(crate) mod sliding;
pub(crate) mod sum;
pub(crate) mod time_pattern;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};

use self::rows::{Nulls, RowBody};
use crate::{Error, ErrorKind, Result};

/// What a function builds is outside the memory pool, so one batch's result is bounded.
const MAX_BATCH_BYTES: usize = 256 << 20;

/// Refuses a result of this size, before it is allocated.
pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BATCH_BYTES {
        return Err(Error::invalid(format!("The values of one batch would exceed {} MiB", MAX_BATCH_BYTES >> 20)));
    }
    Ok(())
}

pub(crate) type ArrayBody = dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync;

/// The values that give a result: from the first, up to but without the second.
pub(crate) type Preimage = dyn Fn(&ScalarValue) -> Option<(ScalarValue, ScalarValue)> + Send + Sync;

#[derive(Clone)]
pub(crate) enum Body {
    /// Takes arrays of one length.
    Arrays(Arc<ArrayBody>),
    Rows(Arc<RowBody>, Nulls),
}

/// A function whose argument types are already settled, as DataFusion calls it.
#[derive(Clone)]
pub(crate) struct Kernel {
    /// With `result`, tells kernels apart: it must spell out whatever else `body` captures.
    name: String,
    result: DataType,
    signature: Signature,
    body: Body,
    /// Whether a row that fails becomes NULL.
    lenient: bool,
    preimage: Option<Arc<Preimage>>,
}

impl Kernel {
    pub fn new(name: String, result: DataType, body: Body) -> Self {
        Self {
            name,
            result,
            signature: Signature::variadic_any(Volatility::Immutable),
            body,
            lenient: false,
            preimage: None,
        }
    }

    /// The `try_` form of this kernel.
    pub fn lenient(&self) -> Self {
        Self { name: format!("try_{}", self.name), lenient: true, ..self.clone() }
    }

    pub fn with_preimage(&self, preimage: Arc<Preimage>) -> Self {
        Self { preimage: Some(preimage), ..self.clone() }
    }

    pub fn call_on_scalars<'a>(&self, arguments: impl Iterator<Item = &'a ScalarValue>) -> Result<ScalarValue> {
        let arrays = arguments.map(ScalarValue::to_array).collect::<Result<Vec<_>, _>>()?;
        Ok(ScalarValue::try_from_array(&self.run(&arrays, 1)?, 0)?)
    }

    fn run(&self, arrays: &[ArrayRef], length: usize) -> Result<ArrayRef> {
        let body = match &self.body {
            Body::Rows(body, nulls) => {
                return rows::run(body.as_ref(), *nulls, self.lenient, arrays, length, &self.result);
            }
            Body::Arrays(body) => body,
        };
        match body(arrays) {
            // Halving finds the rows that fail, and leaves the others vectorised.
            Err(error) if self.lenient && error.kind() == ErrorKind::InvalidArgument => {
                if length == 1 {
                    return Ok(new_null_array(&self.result, 1));
                }
                let part = |start, length| {
                    self.run(&arrays.iter().map(|array| array.slice(start, length)).collect::<Vec<_>>(), length)
                };
                let (first, second) = (part(0, length / 2)?, part(length / 2, length - length / 2)?);
                Ok(arrow::compute::concat(&[first.as_ref(), second.as_ref()])?)
            }
            other => other,
        }
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(self.result.clone())
    }

    fn preimage(
        &self,
        arguments: &[Expr],
        result: &Expr,
        _: &SimplifyContext,
    ) -> datafusion::common::Result<PreimageResult> {
        let range = self.preimage.as_ref().zip(result.as_literal()).and_then(|(preimage, result)| preimage(result));
        Ok(match (arguments.first(), range) {
            (Some(column @ Expr::Column(_)), Some((from, to))) => {
                PreimageResult::Range { expr: column.clone(), interval: Box::new(Interval::try_new(from, to)?) }
            }
            _ => PreimageResult::None,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.result)));
        }
        let scalars = call.args.iter().filter_map(|argument| match argument {
            ColumnarValue::Scalar(scalar) => Some(scalar),
            ColumnarValue::Array(_) => None,
        });
        if scalars.clone().count() == call.args.len() {
            return Ok(ColumnarValue::Scalar(self.call_on_scalars(scalars)?));
        }
        let arrays: Vec<ArrayRef> = match self.body {
            Body::Arrays(_) => ColumnarValue::values_to_arrays(&call.args)?,
            // A constant stays one value.
            Body::Rows(..) => call.args.iter().map(|argument| argument.to_array(1)).collect::<Result<_, _>>()?,
        };
        let length = arrays.iter().map(|array| array.len()).max().unwrap_or(0);
        Ok(ColumnarValue::Array(self.run(&arrays, length)?))
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.result == other.result
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
