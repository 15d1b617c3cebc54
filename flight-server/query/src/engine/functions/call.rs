//! A call being bound, and the ways to finish it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, Sort, WindowFunction};
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF, WindowFrame, WindowFunctionDefinition};
use parking_lot::Mutex;

use super::Kind;
use crate::engine::bind::{Binder, Typed, kernel, row_kernel};
use crate::engine::kernels::rows::{Nulls, Row, Value};
use crate::engine::kernels::sliding::Sliding;
use crate::engine::types;
use crate::sql::ast;
use crate::{Error, Result};

/// In a list of parameter types: the argument stays as it is.
pub(super) const ANY: DataType = DataType::Null;

#[derive(Default)]
pub(crate) struct Call {
    /// The first of the function's names.
    pub name: &'static str,
    pub arguments: Vec<Typed>,
    /// For each argument, the name of the column or field that it reads.
    pub labels: Vec<Option<String>>,
    /// They follow the arguments, and are bound once the types of their variables are known.
    pub lambdas: Vec<ast::LambdaFunction>,
    pub clauses: Clauses,
}

/// What surrounds the arguments of an aggregate or window function.
#[derive(Clone, Default)]
pub(crate) struct Clauses {
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub ignore_nulls: bool,
    /// The key of WITHIN GROUP, and whether it ascends.
    pub within_group: Option<(Typed, bool)>,
    pub window: Option<(Vec<Expr>, Vec<Sort>, WindowFrame)>,
}

impl Clauses {
    pub(super) fn aggregate(&self, function: Arc<AggregateUDF>, arguments: Vec<Expr>) -> Expr {
        if self.window.is_some() {
            return self.over(function, arguments);
        }
        let (filter, nulls) =
            (self.filter.clone().map(Box::new), self.ignore_nulls.then_some(NullTreatment::IgnoreNulls));
        let call = AggregateFunction::new_udf(function, arguments, self.distinct, filter, Vec::new(), nulls);
        Expr::AggregateFunction(call)
    }

    /// For an aggregate that cannot take a row out of its state exactly.
    pub(super) fn irreversible(&self, function: Arc<AggregateUDF>, arguments: Vec<Expr>, result: DataType) -> Typed {
        let slides = !self.distinct && self.window.as_ref().is_some_and(|window| !window.2.is_ever_expanding());
        let function =
            if slides { Arc::new(AggregateUDF::from(Sliding::new(function, result.clone()))) } else { function };
        Typed::new(self.aggregate(function, arguments), result)
    }

    pub(super) fn over(&self, function: impl Into<WindowFunctionDefinition>, arguments: Vec<Expr>) -> Expr {
        let mut call = WindowFunction::new(function, arguments);
        if let Some(window) = self.window.clone() {
            (call.params.partition_by, call.params.order_by, call.params.window_frame) = window;
        }
        call.params.distinct = self.distinct;
        call.params.filter = self.filter.clone().map(Box::new);
        call.params.null_treatment = self.ignore_nulls.then_some(NullTreatment::IgnoreNulls);
        call.into()
    }
}

impl Call {
    pub(super) fn check(&self, kind: Kind, parameters: &str) -> Result<()> {
        let Clauses { distinct, filter, ignore_nulls, within_group, window } = &self.clauses;
        if kind == Kind::Scalar && (*distinct || filter.is_some() || window.is_some()) {
            return Err(Error::invalid("It is no aggregate, so it takes no DISTINCT, FILTER or OVER"));
        }
        if kind == Kind::Window && (*distinct || filter.is_some() || window.is_none()) {
            return Err(Error::invalid("A window function needs OVER, and takes no DISTINCT or FILTER"));
        }
        if *ignore_nulls && !["first", "last", "lag", "lead", "nth_value"].contains(&self.name) {
            return Err(Error::invalid("It takes no IGNORE NULLS"));
        }
        if within_group.is_some() != ["percentile_cont", "percentile_disc"].contains(&self.name) {
            return Err(Error::invalid("WITHIN GROUP belongs to percentile_cont and percentile_disc, which need it"));
        }
        for (given, lambdas, what) in
            [(self.arguments.len(), false, "arguments"), (self.lambdas.len(), true, "lambdas")]
        {
            let all = || parameters.split(", ").filter(|name| !name.is_empty() && name.contains("->") == lambdas);
            let least = all().filter(|name| !name.starts_with(['[', '.'])).count();
            let most = (!all().any(|name| name == "...")).then(|| all().count());
            let expected = match most {
                _ if given >= least && most.is_none_or(|most| given <= most) => continue,
                None => format!("at least {least}"),
                Some(most) if most == least => least.to_string(),
                Some(most) => format!("{least} to {most}"),
            };
            return Err(Error::invalid(format!("Expected {expected} {what}, but found {given}")));
        }
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.arguments.len()
    }

    pub(super) fn type_of(&self, position: usize) -> DataType {
        self.arguments[position].data_type.clone()
    }

    pub(super) fn take<const N: usize>(&mut self) -> Result<[Typed; N]> {
        std::mem::take(&mut self.arguments).try_into().map_err(|_| Error::invalid(format!("Expected {N} arguments")))
    }

    pub(super) fn one(&mut self) -> Result<Typed> {
        self.take().map(|[only]| only)
    }

    pub(super) fn with(self, arguments: impl Into<Vec<Typed>>) -> Self {
        Self { arguments: arguments.into(), ..self }
    }

    /// Gives the argument at `position` this value, if the call ends just before it.
    pub(super) fn or(mut self, position: usize, default: impl Into<ScalarValue>) -> Self {
        if self.len() == position {
            self.arguments.push(Typed::literal(default));
        }
        self
    }

    pub(super) fn reversed(mut self) -> Self {
        self.arguments.reverse();
        self
    }

    /// Casts each argument to the type in its position. The last type is also that of any further arguments.
    pub(super) fn cast(mut self, binder: &mut Binder, types: &[DataType]) -> Result<Self> {
        let wanted = types.iter().chain(types.last().into_iter().cycle());
        let cast = |(value, to): (Typed, &DataType)| if *to == ANY { Ok(value) } else { binder.implicit(value, to) };
        self.arguments = self.arguments.into_iter().zip(wanted).map(cast).collect::<Result<_>>()?;
        Ok(self)
    }

    /// Computes each row by `body`, or gives NULL if an argument is NULL.
    pub(super) fn rows(
        self,
        binder: &mut Binder,
        types: &[DataType],
        result: DataType,
        body: impl for<'a> Fn(&Row<'a>) -> Result<Value<'a>> + Send + Sync + 'static,
    ) -> Result<Typed> {
        Ok(row_kernel(self.name, self.cast(binder, types)?.arguments, result, Nulls::GiveNull, Arc::new(body)))
    }

    /// Like [`Self::rows`], but `body` sees NULLs.
    pub(super) fn rows_with_nulls(
        self,
        binder: &mut Binder,
        types: &[DataType],
        result: DataType,
        body: impl for<'a> Fn(&Row<'a>) -> Result<Value<'a>> + Send + Sync + 'static,
    ) -> Result<Typed> {
        Ok(row_kernel(self.name, self.cast(binder, types)?.arguments, result, Nulls::ReachBody, Arc::new(body)))
    }

    /// Computes a batch at a time.
    pub(super) fn arrays(
        self,
        result: DataType,
        body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Typed> {
        Ok(kernel(self.name, self.arguments, result, body))
    }

    /// Leaves it to one of DataFusion's functions.
    pub(super) fn builtin(self, binder: &mut Binder, types: &[DataType], function: Arc<ScalarUDF>) -> Result<Typed> {
        let arguments = self.cast(binder, types)?.arguments;
        binder.builtin(function, arguments)
    }

    /// What the string at `position` compiles to, such as a pattern. A constant is compiled, and checked, now.
    pub(super) fn compiled<T>(&self, position: usize, compile: fn(&str) -> Result<T>) -> Result<Compiled<T>> {
        let text = self.arguments[position].as_literal().and_then(ScalarValue::try_as_str).flatten();
        Ok(Compiled {
            position,
            compile,
            constant: text.map(compile).transpose()?.map(Arc::new),
            recent: Mutex::default(),
        })
    }

    /// The element type of the array at `position`. A bare NULL becomes an array.
    pub(super) fn element(&mut self, position: usize) -> Result<DataType> {
        match &self.arguments[position].data_type {
            DataType::List(element) => Ok(element.data_type().clone()),
            DataType::Null => {
                self.arguments[position] = Typed::null(&types::list(DataType::Null))?;
                Ok(DataType::Null)
            }
            _ => Err(expected("an array", &self.arguments[position])),
        }
    }

    /// The key and value types of the map at `position`. A bare NULL becomes a map.
    pub(super) fn entry(&mut self, position: usize) -> Result<(DataType, DataType)> {
        let map = &mut self.arguments[position];
        if map.data_type.is_null() {
            *map = Typed::null(&types::map(DataType::Null, DataType::Null))?;
        }
        let (key, value) = types::map_parts(&map.data_type).ok_or_else(|| expected("a map", map))?;
        Ok((key.clone(), value.clone()))
    }

    /// Removes the last argument if it is at `position`, where it must be TRUE or FALSE.
    pub(super) fn flag(&mut self, position: usize) -> Result<Option<bool>> {
        match self.arguments.split_off(position.min(self.len())).first().map(Typed::as_literal) {
            None => Ok(None),
            Some(Some(ScalarValue::Boolean(Some(flag)))) => Ok(Some(*flag)),
            Some(_) => Err(Error::invalid(format!("Argument {} must be TRUE or FALSE", position + 1))),
        }
    }
}

pub(super) fn expected(what: &str, found: &Typed) -> Error {
    Error::invalid(format!("Expected {what}, but found {}", types::name(&found.data_type)))
}

pub(super) fn check_order(data_type: &DataType) -> Result<()> {
    if types::orderable(data_type) {
        return Ok(());
    }
    Err(Error::invalid(format!("Values of type {} have no order", types::name(data_type))))
}

pub(super) struct Compiled<T> {
    position: usize,
    compile: fn(&str) -> Result<T>,
    constant: Option<Arc<T>>,
    recent: Mutex<HashMap<String, Arc<T>>>,
}

impl<T> Compiled<T> {
    pub fn of(&self, row: &Row) -> Result<Cow<'_, Arc<T>>> {
        const MOST_RECENT: usize = 64;
        if let Some(constant) = &self.constant {
            return Ok(Cow::Borrowed(constant));
        }
        let text = row.text(self.position);
        if let Some(known) = self.recent.lock().get(text) {
            return Ok(Cow::Owned(known.clone()));
        }
        let compiled = Arc::new((self.compile)(text)?);
        let mut recent = self.recent.lock();
        if recent.len() == MOST_RECENT {
            recent.clear();
        }
        recent.insert(text.to_owned(), compiled.clone());
        Ok(Cow::Owned(compiled))
    }
}
