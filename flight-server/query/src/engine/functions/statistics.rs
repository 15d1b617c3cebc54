//! Aggregates that describe a distribution.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType::{self, Float64};
use arrow::datatypes::{Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::{correlation, covariance, regr, stddev, variance};
use datafusion::logical_expr::AggregateUDF;
use itertools::Itertools;

use super::aggregate::{all_present, collect, count, input, mean};
use super::call::{check_order, expected};
use super::{Call, Function, interval};
use crate::engine::bind::{Binder, Typed, kernel};
use crate::engine::kernels::cast::CastMode;
use crate::engine::kernels::collection::{field, lists};
use crate::engine::kernels::interval::Span;
use crate::engine::kernels::items::{Items, Picks};
use crate::engine::kernels::shape::Shape;
use crate::engine::types;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("stddev stddev_samp std", "number", |b, c| of_doubles(b, c, stddev::stddev_udaf())),
    Function("stddev_pop", "number", |b, c| of_doubles(b, c, stddev::stddev_pop_udaf())),
    Function("variance var_samp", "number", |b, c| of_doubles(b, c, variance::var_samp_udaf())),
    Function("var_pop", "number", |b, c| of_doubles(b, c, variance::var_pop_udaf())),
    Function("skewness", "number", |b, c| of_doubles(b, c, Arc::new(Shape::new(false).into()))),
    Function("kurtosis", "number", |b, c| of_doubles(b, c, Arc::new(Shape::new(true).into()))),
    Function("corr", "y, x", |b, c| of_doubles(b, c, correlation::corr_udaf())),
    Function("covar_samp", "y, x", |b, c| of_doubles(b, c, covariance::covar_samp_udaf())),
    Function("covar_pop", "y, x", |b, c| of_doubles(b, c, covariance::covar_pop_udaf())),
    Function("regr_slope", "y, x", |b, c| of_doubles(b, c, regr::regr_slope_udaf())),
    Function("regr_intercept", "y, x", |b, c| of_doubles(b, c, regr::regr_intercept_udaf())),
    Function("regr_r2", "y, x", |b, c| of_doubles(b, c, regr::regr_r2_udaf())),
    Function("regr_sxx", "y, x", |b, c| of_doubles(b, c, regr::regr_sxx_udaf())),
    Function("regr_syy", "y, x", |b, c| of_doubles(b, c, regr::regr_syy_udaf())),
    Function("regr_sxy", "y, x", |b, c| of_doubles(b, c, regr::regr_sxy_udaf())),
    Function("regr_count", "y, x", |b, c| Ok(count(all_present(b, c.arguments, c.clauses.distinct)?, &c.clauses))),
    Function("regr_avgx", "y, x", paired_mean),
    Function("regr_avgy", "y, x", |b, c| paired_mean(b, c.reversed())),
    Function("median", "number", |b, c| percentile(b, c.or(1, 0.5), Method::Between, true)),
    Function("percentile", "number, fractions, [frequency]", |b, c| percentile(b, c, Method::Between, true)),
    Function("percentile_cont", "fraction", |b, c| within_group(b, c, Method::Between)),
    Function("percentile_disc", "fraction", |b, c| within_group(b, c, Method::Discrete)),
    Function("percentile_approx approx_percentile", "value, fractions, [accuracy]", nearest_rank),
    Function("mode", "value", mode),
];

fn of_doubles(binder: &mut Binder, call: Call, function: Arc<AggregateUDF>) -> Result<Typed> {
    let Call { arguments, clauses, .. } = call.cast(binder, &[Float64])?;
    // DataFusion's would ignore it.
    if clauses.distinct && !function.name().starts_with("var") {
        return Err(Error::unsupported("DISTINCT in this function"));
    }
    let arguments = arguments.into_iter().map(|value| input(value, &clauses)).collect();
    Ok(clauses.irreversible(function, arguments, Float64))
}

/// The mean of the second argument where the first is not NULL.
fn paired_mean(binder: &mut Binder, mut call: Call) -> Result<Typed> {
    let [other, value] = call.take()?;
    let paired = binder.case(vec![(Typed::boolean(other.expr.is_not_null()), value)], None)?;
    mean(binder, paired, &call.clauses, CastMode::Strict)
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Method {
    /// Interpolates.
    Between,
    Discrete,
}

/// The constant fractions of a percentile, and whether they came as an array.
#[derive(Debug)]
struct Fractions(Vec<f64>, bool);

impl Fractions {
    fn new(binder: &mut Binder, given: Typed) -> Result<Self> {
        let is_array = matches!(given.data_type, DataType::List(_));
        let wanted = if is_array { types::list(Float64) } else { Float64 };
        let values: ArrayRef = match binder.implicit(given, &wanted)?.constant("The fraction")? {
            ScalarValue::List(list) => list.value(0),
            single => single.to_array()?,
        };
        let valid = |fraction: Option<f64>| fraction.filter(|fraction| (0.0..=1.0).contains(fraction));
        let all: Option<Vec<f64>> = values.as_primitive::<Float64Type>().iter().map(valid).collect();
        Ok(Self(all.ok_or_else(|| Error::invalid("A fraction must be from 0 to 1"))?, is_array))
    }

    fn result(&self, element: DataType) -> DataType {
        if self.1 { types::list(element) } else { element }
    }

    /// `values` has one for each fraction of each row. A row without values gives NULL.
    fn shape(&self, values: ArrayRef, rows: usize) -> Result<ArrayRef> {
        if !self.1 {
            return Ok(values);
        }
        let valid = (0..rows).map(|row| !self.0.is_empty() && values.is_valid(row * self.0.len())).collect();
        lists(OffsetBuffer::from_repeated_length(self.0.len(), rows), values, Some(valid))
    }
}

fn within_group(binder: &mut Binder, mut call: Call, method: Method) -> Result<Typed> {
    let (value, ascending) = call.clauses.within_group.take().ok_or_else(|| Error::invalid("It needs WITHIN GROUP"))?;
    call.arguments.insert(0, value);
    percentile(binder, call, method, ascending)
}

fn percentile(binder: &mut Binder, mut call: Call, method: Method, ascending: bool) -> Result<Typed> {
    let frequency =
        call.arguments.split_off(2).pop().map(|count| binder.implicit(count, &DataType::Int64)).transpose()?;
    let [value, fractions] = call.take()?;
    let (fractions, original) = (Fractions::new(binder, fractions)?, value.clone());
    let value = binder.implicit(interval::count(value), &Float64)?;
    let weighted = frequency.is_some();
    let value =
        if let Some(frequency) = frequency { all_present(binder, vec![value, frequency], true)? } else { value };
    let (name, result) = (format!("percentile_{method:?}_{ascending}_{fractions:?}"), fractions.result(Float64));
    let found = kernel(name, [collect(value, &call.clauses)], result, move |a| {
        let (values, counts) = if weighted { (field(&a[0], 0)?, Some(field(&a[0], 1)?)) } else { (a[0].clone(), None) };
        let mut found = Vec::new();
        for row in 0..values.len() {
            let own = |arrays: &ArrayRef| arrays.as_list::<i32>().value(row);
            let mut sorted: Vec<(f64, i64)> =
                own(&values).as_primitive::<Float64Type>().values().iter().map(|&x| (x, 1)).collect();
            for (pair, count) in
                counts.iter().flat_map(|counts| own(counts).as_primitive::<Int64Type>().values().to_vec()).enumerate()
            {
                sorted[pair].1 = count;
            }
            if sorted.iter().any(|pair| pair.1 < 0) {
                return Err(Error::invalid("A frequency cannot be negative"));
            }
            sorted.retain(|pair| pair.1 > 0 && values.is_valid(row));
            sorted.sort_unstable_by(|a, b| if ascending { a.0.total_cmp(&b.0) } else { b.0.total_cmp(&a.0) });
            (1..sorted.len()).for_each(|i| sorted[i].1 = sorted[i].1.saturating_add(sorted[i - 1].1));
            found.extend(fractions.0.iter().map(|&fraction| quantile(&sorted, fraction, method)));
        }
        fractions.shape(Arc::new(Float64Array::from(found)), values.len())
    });
    match Span::widest(&original.data_type) {
        Some(_) if found.data_type == Float64 => interval::of_count(binder, found, &original).map(interval::widest),
        Some(_) => Err(Error::unsupported("An array of percentiles of intervals")),
        None => Ok(found),
    }
}

/// `sorted` holds each value with the number of rows up to and including it.
fn quantile(sorted: &[(f64, i64)], fraction: f64, method: Method) -> Option<f64> {
    let position = (sorted.last()?.1 - 1) as f64 * fraction;
    let at = |rank: f64| sorted.get(sorted.partition_point(|pair| pair.1 <= rank as i64)).map(|pair| pair.0);
    if method == Method::Discrete {
        return at((sorted.last()?.1 as f64 * fraction).ceil() - 1.0);
    }
    let (lower, higher) = (at(position.floor())?, at(position.ceil())?);
    if lower == higher {
        return Some(lower);
    }
    Some((position.ceil() - position) * lower + (position - position.floor()) * higher)
}

/// The smallest value that at least the fraction of all values do not exceed. It is exact, whatever the accuracy.
fn nearest_rank(binder: &mut Binder, mut call: Call) -> Result<Typed> {
    call.arguments.truncate(2);
    let [value, fractions] = call.take()?;
    let value = if value.data_type.is_temporal() {
        value
    } else {
        binder.numeric(value.clone()).map_err(|_| expected("a number or a time", &value))?
    };
    let (fractions, span) = (Fractions::new(binder, fractions)?, value.span);
    let (name, result) = (format!("nearest_rank_{fractions:?}"), fractions.result(value.data_type.clone()));
    let found = kernel(name, [collect(value, &call.clauses)], result, move |a| {
        let items = Items::new(a, 1)?;
        let (key, mut picks) = (items.keys()?, Picks::new());
        for row in 0..items.rows() {
            let mut own: Vec<usize> = items.of(0, row).filter(|_| !items.lacks([0], row)).collect();
            for fraction in &fractions.0 {
                let rank = ((fraction * own.len() as f64).ceil() as usize).saturating_sub(1);
                picks.push((rank < own.len()).then(|| *own.select_nth_unstable_by_key(rank, |&item| key(item)).1));
            }
        }
        fractions.shape(items.take(&picks)?, items.rows())
    });
    Ok(Typed { span: span.filter(|_| !found.data_type.is_nested()), ..found })
}

/// Of values that are equally frequent, the smallest.
fn mode(_: &mut Binder, mut call: Call) -> Result<Typed> {
    let value = call.one()?;
    let (data_type, span) = (value.data_type.clone(), value.span);
    check_order(&data_type)?;
    let found = kernel("mode", [collect(value, &call.clauses)], data_type, |a| {
        let items = Items::new(a, 1)?;
        let key = items.keys()?;
        let most_frequent = |row| {
            let sorted = items.of(0, row).filter(|_| !items.lacks([0], row)).sorted_unstable_by_key(|&item| key(item));
            let runs = sorted.dedup_by_with_count(|&a, &b| key(a) == key(b));
            runs.min_by_key(|(count, _)| std::cmp::Reverse(*count)).map(|(_, item)| item)
        };
        items.take(&(0..items.rows()).map(most_frequent).collect::<Picks>())
    });
    Ok(Typed { span, ..found })
}
