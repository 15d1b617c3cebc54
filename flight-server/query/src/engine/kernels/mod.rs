//! Array computations with Spark's semantics, for the places where Arrow's or DataFusion's differ.

pub(crate) mod arithmetic;
pub(crate) mod cast;
pub(crate) mod collection;
pub(crate) mod moment;
pub(crate) mod sum;

use std::fmt;
use std::hash::{Hash, Hasher};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};

use crate::Result;

type Body = Box<dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync>;

/// A function whose argument types are already settled, as DataFusion calls it.
pub(crate) struct Kernel {
    /// With `result`, tells kernels apart: it must spell out whatever else `body` captures.
    name: String,
    result: DataType,
    signature: Signature,
    body: Body,
}

impl Kernel {
    pub fn new(name: String, result: DataType, body: Body) -> Self {
        Self { name, result, signature: Signature::variadic_any(Volatility::Immutable), body }
    }

    pub fn call_on_scalars<'a>(&self, arguments: impl Iterator<Item = &'a ScalarValue>) -> Result<ScalarValue> {
        let arrays = arguments.map(ScalarValue::to_array).collect::<Result<Vec<_>, _>>()?;
        Ok(ScalarValue::try_from_array(&(self.body)(&arrays)?, 0)?)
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

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        let scalars = call.args.iter().filter_map(|argument| match argument {
            ColumnarValue::Scalar(scalar) => Some(scalar),
            ColumnarValue::Array(_) => None,
        });
        if scalars.clone().count() == call.args.len() {
            return Ok(ColumnarValue::Scalar(self.call_on_scalars(scalars)?));
        }
        Ok(ColumnarValue::Array((self.body)(&ColumnarValue::values_to_arrays(&call.args)?)?))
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
