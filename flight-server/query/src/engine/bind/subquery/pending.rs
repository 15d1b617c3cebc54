//! The call that stands for a subquery until it becomes a join.

use std::hash::{Hash, Hasher};

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::Arguments;
use crate::Error;
use crate::engine::bind::Binder;

#[derive(Debug)]
pub(super) struct Pending {
    /// Unique in the statement.
    name: String,
    pub plan: LogicalPlan,
    /// The type of the plan's one value. `None` asks whether it has any row.
    pub value: Option<DataType>,
    /// The outer reference that each argument is for.
    references: Vec<Column>,
    signature: Signature,
}

impl Pending {
    pub fn of(node: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = node else { return None };
        Some((call.func.inner().downcast_ref::<Self>()?, &call.args))
    }

    pub fn arguments(&self, values: &[Expr]) -> Arguments {
        self.references.iter().cloned().zip(values.iter().cloned()).collect()
    }
}

impl Binder<'_> {
    pub(super) fn pending(&mut self, plan: LogicalPlan, value: Option<DataType>, arguments: Arguments) -> Expr {
        let (references, values): (_, Vec<_>) = arguments.into_iter().unzip();
        let signature = Signature::any(values.len(), Volatility::Stable);
        ScalarUDF::new_from_impl(Pending { name: self.unique_name("subquery"), plan, value, references, signature })
            .call(values)
    }
}

impl ScalarUDFImpl for Pending {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(self.value.clone().unwrap_or(DataType::Boolean))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        Err(Error::unsupported("A subquery in this place").into())
    }
}

impl PartialEq for Pending {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Pending {}

impl Hash for Pending {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
