//! Generators, which make rows of the elements of an array: in a SELECT list, in LATERAL VIEW, or as a table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use arrow::datatypes::DataType;
use datafusion::common::{Column, NullHandling, ScalarValue, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;

use super::aggregate::check_row_wise;
use super::select::Items;
use super::{Binder, Relation, Scope, Typed, excerpt, extend, kernel};
use crate::engine::kernels::collection::lists;
use crate::engine::{functions, types};
use crate::sql::{ast, name_parts};
use crate::{Error, Result};

const GENERATORS: [&str; 8] =
    ["explode", "explode_outer", "inline", "inline_outer", "json_tuple", "posexplode", "posexplode_outer", "stack"];
const MAX_STACKED_ROWS: i32 = 10_000;

pub(super) struct Generator {
    pub array: Expr,
    /// Whether a row without elements is kept, with NULLs.
    outer: bool,
    element: Column,
    position: Option<Column>,
    /// What it gives, computed from the element and its position.
    pub columns: Items,
}

/// The generator's own name, if `name` is one.
pub(super) fn generator_name(name: &ast::ObjectName) -> Option<&'static str> {
    let name = name_parts(name).join(".");
    GENERATORS.into_iter().find(|known| known.eq_ignore_ascii_case(&name))
}

/// The arguments of a call that has nothing else.
pub(super) fn call_arguments(call: &ast::Function) -> Result<&[ast::FunctionArg]> {
    match &call.args {
        ast::FunctionArguments::List(list)
            if list.duplicate_treatment.is_none() && call.over.is_none() && call.filter.is_none() =>
        {
            Ok(&list.args)
        }
        _ => Err(Error::invalid(format!("{} takes no DISTINCT, FILTER or OVER", call.name))),
    }
}

impl Generator {
    /// Gives the columns these names, if there are any.
    pub fn named(mut self, names: &[ast::Ident]) -> Result<Self> {
        let (given, width) = (names.len(), self.columns.len());
        if given != 0 && given != width {
            return Err(Error::invalid(format!("The alias names {given} columns, and the generator has {width}")));
        }
        self.columns.iter_mut().zip(names).for_each(|((old, _), new)| old.clone_from(&new.value));
        Ok(self)
    }
}

impl Binder<'_> {
    pub(super) fn arguments_of(&mut self, arguments: &[ast::FunctionArg]) -> Result<Vec<Typed>> {
        let bind = |argument: &ast::FunctionArg| match argument {
            ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(value)) => self.expression(value),
            other => Err(Error::unsupported(format!("The argument {}", excerpt(other)))),
        };
        arguments.iter().map(bind).collect()
    }

    pub(super) fn generator(&mut self, name: &str, arguments: &[ast::FunctionArg]) -> Result<Generator> {
        let (kind, outer) = name.strip_suffix("_outer").map_or((name, false), |kind| (kind, true));
        let arguments = self.arguments_of(arguments)?;
        let generator = match kind {
            "stack" => self.stack(arguments),
            "json_tuple" => self.json_tuple(arguments),
            _ => match arguments.into_iter().exactly_one() {
                Ok(value) => self.explode(value, kind),
                Err(_) => Err(Error::invalid("Expected one argument")),
            },
        };
        Ok(Generator { outer, ..generator.map_err(|error| error.context(format!("In the call of {name}")))? })
    }

    fn explode(&mut self, mut value: Typed, kind: &str) -> Result<Generator> {
        let mut spreads = kind == "inline";
        if let (DataType::Map(entries, _), false) = (&value.data_type, spreads) {
            let data_type = types::list(entries.data_type().clone());
            value = kernel("entries", [value], data_type, |arrays| {
                let maps = arrays[0].as_map();
                lists(maps.offsets().clone(), Arc::new(maps.entries().clone()), maps.nulls().cloned())
            });
            spreads = true;
        }
        let wrong = |wanted| Error::invalid(format!("Expected {wanted}, but found {}", types::name(&value.data_type)));
        let DataType::List(item) = &value.data_type else { return Err(wrong("an array or a map")) };
        let name = Column::new_unqualified(self.unique_name("element"));
        let element = Typed::new(Expr::Column(name.clone()), item.data_type().clone());
        let position = (kind == "posexplode").then(|| Column::new_unqualified(self.unique_name("position")));
        let mut columns: Items = position
            .iter()
            .map(|name| ("pos".into(), Typed::new(Expr::Column(name.clone()), DataType::Int32)))
            .collect();
        match item.data_type() {
            _ if !spreads => columns.push(("col".into(), element)),
            DataType::Struct(fields) => {
                for field in fields {
                    columns.push((field.name().clone(), self.field(element.clone(), field.name())?));
                }
            }
            _ => return Err(wrong("an array of structs")),
        }
        Ok(Generator { array: value.expr, outer: false, element: name, position, columns })
    }

    /// `stack(n, values)` deals the values out to `n` rows.
    fn stack(&mut self, arguments: Vec<Typed>) -> Result<Generator> {
        let mut arguments = arguments.into_iter();
        let count = arguments.next().and_then(|count| count.into_constant().ok());
        let (Some(ScalarValue::Int32(Some(count @ 1..=MAX_STACKED_ROWS))), 1..) = (count, arguments.len()) else {
            return Err(Error::invalid(format!("Expected a constant from 1 to {MAX_STACKED_ROWS}, and then values")));
        };
        let width = arguments.len().div_ceil(count as usize);
        let mut values = arguments.chain(std::iter::repeat(Typed::null(&DataType::Null)?));
        let rows = (0..count).map(|_| values.by_ref().take(width).collect()).collect();
        self.rows_of((0..width).map(|column| format!("col{column}")).collect(), rows)
    }

    /// Makes these rows of each row. Every column takes the common type of its values.
    pub(super) fn rows_of(&mut self, names: Vec<String>, rows: Vec<Vec<Typed>>) -> Result<Generator> {
        let mut structs = vec![Items::new(); rows.len()];
        for position in 0..names.len() {
            let (values, _) = self.unify(rows.iter().map(|row| row[position].clone()).collect())?;
            structs.iter_mut().zip(values).for_each(|(fields, value)| fields.push((position.to_string(), value)));
        }
        let array = functions::call(self, "array", structs.into_iter().map(functions::make_struct).try_collect()?)?;
        let mut generator = self.explode(array, "inline")?;
        generator.columns.iter_mut().zip(names).for_each(|((old, _), new)| *old = new);
        Ok(generator)
    }

    fn json_tuple(&mut self, arguments: Vec<Typed>) -> Result<Generator> {
        let mut texts: Vec<_> = arguments.into_iter().map(|text| self.implicit(text, &DataType::Utf8)).try_collect()?;
        if texts.len() < 2 {
            return Err(Error::invalid("Expected a JSON text and at least one key"));
        }
        let json = texts.remove(0);
        let mut fields = Vec::new();
        for key in texts {
            let json = self.copy(&json)?;
            fields.push(functions::json_field(self, json, key)?);
        }
        self.rows_of((0..fields.len()).map(|column| format!("c{column}")).collect(), vec![fields])
    }

    /// A row for each element, in which the generator's columns can be computed.
    pub(super) fn generate(&mut self, input: LogicalPlan, generator: &mut Generator) -> Result<LogicalPlan> {
        check_row_wise(&generator.array, "the arguments of a generator")?;
        let input = self.lift(input, [&mut generator.array])?;
        let mut plan = extend(input, vec![generator.array.clone().alias(&generator.element.name)])?;
        if let Some(position) = &generator.position {
            let array = Typed::new(Expr::Column(generator.element.clone()), DataType::Null);
            let numbers = kernel("positions", [array], types::list(DataType::Int32), |arrays| positions(&arrays[0]));
            plan = extend(plan, vec![numbers.expr.alias(&position.name)])?;
        }
        let nulls = if generator.outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
        let columns = [&generator.element].into_iter().chain(&generator.position).cloned().collect();
        let options = UnnestOptions::new().with_null_handling(nulls);
        Ok(LogicalPlanBuilder::from(plan).unnest_columns_with_options(columns, options)?.build()?)
    }

    /// `input` with a row for each element, and the generator's columns after its own.
    pub(super) fn with_generated(&mut self, mut input: Relation, mut generator: Generator) -> Result<Relation> {
        let plan = self.generate(input.plan, &mut generator)?;
        let (columns, values): (Vec<_>, _) =
            generator.columns.into_iter().map(|(name, value)| self.define(&name, value)).unzip();
        input.columns.extend(columns);
        Ok(Relation { plan: extend(plan, values)?, columns: input.columns })
    }

    pub(super) fn lateral_view(&mut self, input: Relation, view: &ast::LateralView) -> Result<Relation> {
        self.count_relation()?;
        let call = if let ast::Expr::Function(call) = &view.lateral_view { Some(call) } else { None };
        let Some((call, name)) = call.and_then(|call| Some((call, generator_name(&call.name)?))) else {
            return Err(Error::invalid(format!("LATERAL VIEW needs one of {}", GENERATORS.join(", "))));
        };
        let scope = Scope::of(input.columns.clone());
        let mut generator = self.in_scope(scope, |binder| binder.generator(name, call_arguments(call)?))?;
        generator.outer |= view.outer;
        let width = input.columns.len();
        let mut relation = self.with_generated(input, generator.named(&view.lateral_col_alias)?)?;
        let qualifier: Arc<[String]> = name_parts(&view.lateral_view_name).into();
        relation.columns[width..].iter_mut().for_each(|column| column.qualifier = qualifier.clone());
        Ok(relation)
    }
}

/// For each array, one of the numbers of its elements.
fn positions(arrays: &ArrayRef) -> Result<ArrayRef> {
    let arrays = arrays.as_list::<i32>();
    let lengths = || arrays.value_offsets().windows(2).map(|ends| ends[1] - ends[0]);
    let numbers = Int32Array::from(lengths().flat_map(|length| 0..length).collect::<Vec<_>>());
    let offsets = arrow::buffer::OffsetBuffer::from_lengths(lengths().map(|length| length as usize));
    lists(offsets, Arc::new(numbers), arrays.nulls().cloned())
}
