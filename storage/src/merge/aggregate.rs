//! The functions of `fields.<name>.aggregate-function`, and those that the engines use in their place.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, DynComparator, StringArray, UInt32Array, make_comparator};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, take};
use roaring::RoaringBitmap;

use super::fold::ColumnFold;
use super::{collections, numbers};
use crate::names::did_you_mean;
use crate::spec::{DataField, Options, TypeKind};
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Function {
    /// The same in every version.
    Key,
    /// The sequence of a group, which retractions advance too.
    GroupSequence,
    /// A plain member of a sequence group.
    Overwrite,
    Last,
    LastNonNull,
    First,
    FirstNonNull,
    Min,
    Max,
    Sum,
    Product,
    ListAgg {
        delimiter: String,
    },
    Collect {
        distinct: bool,
    },
    MergeMap,
    /// With the positions of the nested key's fields.
    NestedUpdate {
        key: Vec<usize>,
    },
    Bitmap32,
}

const NAMES: &str = "sum product min max last_value last_non_null_value first_value first_non_null_value listagg \
                     bool_and bool_or collect merge_map nested_update rbm32";

impl Function {
    pub fn named(name: &str, field: &DataField, options: &Options) -> Result<Self> {
        use TypeKind as T;
        let (name, kind) = (name.trim().to_ascii_lowercase(), &field.data_type.kind);
        let option = |option: &str| format!("fields.{}.{option}", field.name);
        let numeric =
            matches!(kind, T::TinyInt | T::SmallInt | T::Int | T::BigInt | T::Float | T::Double | T::Decimal { .. });
        Ok(match (name.as_str(), kind) {
            ("last_value", _) => Self::Last,
            ("last_non_null_value", _) => Self::LastNonNull,
            ("first_value", _) => Self::First,
            ("first_non_null_value" | "first_not_null_value", _) => Self::FirstNonNull,
            ("bool_and", T::Boolean) => Self::Min,
            ("bool_or", T::Boolean) => Self::Max,
            ("min", _) if !kind.is_nested() => Self::Min,
            ("max", _) if !kind.is_nested() => Self::Max,
            ("sum", _) if numeric => Self::Sum,
            ("product", _) if numeric => Self::Product,
            ("listagg", T::VarChar(_)) => {
                Self::ListAgg { delimiter: options.get(&option("list-agg-delimiter")).unwrap_or(",").to_owned() }
            }
            ("collect", T::Array(_)) => Self::Collect { distinct: options.is(&option("distinct"), "true") },
            ("merge_map", T::Map(..)) => Self::MergeMap,
            ("nested_update", T::Array(element)) if let T::Row(fields) = &element.kind => {
                let position = |name: &str| {
                    let unknown =
                        || Error::invalid(format!("'{}' names the unknown field `{name}`", option("nested-key")));
                    fields.iter().position(|field| field.name == name).ok_or_else(unknown)
                };
                Self::NestedUpdate {
                    key: options.list(&option("nested-key")).into_iter().map(position).collect::<Result<_>>()?,
                }
            }
            ("rbm32", T::VarBinary(_)) => Self::Bitmap32,
            // No Rust library writes the bytes that Java's do, and the last are those of later releases.
            ("rbm64" | "hll_sketch" | "theta_sketch" | "nested_partial_update" | "merge_map_with_keytime", _) => {
                return Err(Error::unsupported(format!("the aggregate function '{name}' is not supported")));
            }
            _ if NAMES.split_whitespace().any(|known| known == name) => {
                let column = &field.name;
                return Err(Error::invalid(format!(
                    "the aggregate function '{name}' does not suit column `{column}` of type {kind}"
                )));
            }
            _ => {
                let hint = did_you_mean(&name, NAMES.split_whitespace());
                return Err(Error::invalid(format!("there is no aggregate function '{name}'.{hint}")));
            }
        })
    }

    pub fn is_aggregate(&self) -> bool {
        !matches!(self, Self::Key | Self::GroupSequence | Self::Overwrite)
    }

    pub fn fold(&self, fold: &ColumnFold, values: &ArrayRef) -> Result<ArrayRef> {
        match self {
            Self::Key => Ok(take(values, &UInt32Array::from_iter_values(fold.latest()), None)?),
            Self::Sum | Self::Product => numbers::fold(fold, values),
            Self::Collect { .. } | Self::MergeMap | Self::NestedUpdate { .. } => collections::fold(fold, values),
            Self::ListAgg { delimiter } => {
                let joined = fold.run(ListAgg { values: values.as_string(), delimiter })?;
                Ok(Arc::new(joined.into_iter().collect::<StringArray>()))
            }
            Self::Bitmap32 => {
                Ok(Arc::new(fold.run(Bitmap32(values.as_binary()))?.into_iter().collect::<BinaryArray>()))
            }
            _ => {
                let ordered = matches!(self, Self::Min | Self::Max);
                let compare = ordered.then(|| make_comparator(values, values, SortOptions::default())).transpose()?;
                let picked = fold.run(Pick { function: self, nulls: values.nulls(), compare, started: false })?;
                Ok(take(values, &UInt32Array::from(picked), None)?)
            }
        }
    }
}

/// A function over the versions of one column. `None` is NULL.
pub(super) trait Aggregate {
    type Value;

    fn value(&self, version: usize) -> Result<Option<Self::Value>>;

    fn combine(&mut self, earlier: Self::Value, later: Self::Value) -> Result<Option<Self::Value>>;

    fn add(&mut self, earlier: Option<Self::Value>, later: Option<Self::Value>) -> Result<Option<Self::Value>> {
        match (earlier, later) {
            (Some(earlier), Some(later)) => self.combine(earlier, later),
            (earlier, later) => Ok(earlier.or(later)),
        }
    }

    fn retract(&mut self, _state: Option<Self::Value>, _value: Option<Self::Value>) -> Result<Option<Self::Value>> {
        Err(cannot_retract())
    }

    /// Called before each key.
    fn reset(&mut self) {}
}

fn cannot_retract() -> Error {
    Error::invalid(
        "its aggregate function cannot retract; set 'fields.<column>.ignore-retract' to 'true' to skip retractions",
    )
}

/// The functions whose result is one of their inputs. They work on version numbers, and so on any type.
struct Pick<'a> {
    function: &'a Function,
    nulls: Option<&'a NullBuffer>,
    compare: Option<DynComparator>,
    started: bool,
}

impl Aggregate for Pick<'_> {
    type Value = u32;

    fn value(&self, version: usize) -> Result<Option<u32>> {
        Ok(self.nulls.is_none_or(|nulls| nulls.is_valid(version)).then_some(version as u32))
    }

    fn combine(&mut self, earlier: u32, later: u32) -> Result<Option<u32>> {
        let Some(compare) = &self.compare else { return Ok(Some(later)) };
        let rises = compare(earlier as usize, later as usize).is_lt();
        Ok(Some(if rises == matches!(self.function, Function::Max) { later } else { earlier }))
    }

    fn add(&mut self, earlier: Option<u32>, later: Option<u32>) -> Result<Option<u32>> {
        Ok(match (self.function, earlier, later) {
            (Function::Last | Function::Overwrite | Function::GroupSequence, ..) => later,
            (Function::First | Function::FirstNonNull, ..) if self.started => earlier,
            (Function::FirstNonNull, _, None) => earlier,
            (Function::First | Function::FirstNonNull, ..) => {
                self.started = true;
                later
            }
            (_, Some(earlier), Some(later)) => self.combine(earlier, later)?,
            _ => earlier.or(later),
        })
    }

    fn retract(&mut self, state: Option<u32>, value: Option<u32>) -> Result<Option<u32>> {
        match self.function {
            Function::GroupSequence => Ok(value),
            Function::Last | Function::Overwrite => Ok(None),
            Function::LastNonNull => Ok(state.filter(|_| value.is_none())),
            _ => Err(cannot_retract()),
        }
    }

    fn reset(&mut self) {
        self.started = false;
    }
}

struct ListAgg<'a> {
    values: &'a StringArray,
    delimiter: &'a str,
}

impl<'a> Aggregate for ListAgg<'a> {
    type Value = Cow<'a, str>;

    fn value(&self, version: usize) -> Result<Option<Self::Value>> {
        Ok(self.values.is_valid(version).then(|| self.values.value(version).into()))
    }

    fn combine(&mut self, earlier: Self::Value, later: Self::Value) -> Result<Option<Self::Value>> {
        Ok(Some((earlier.into_owned() + self.delimiter + &later).into()))
    }
}

struct Bitmap32<'a>(&'a BinaryArray);

impl<'a> Aggregate for Bitmap32<'a> {
    type Value = Cow<'a, [u8]>;

    fn value(&self, version: usize) -> Result<Option<Self::Value>> {
        Ok(self.0.is_valid(version).then(|| self.0.value(version).into()))
    }

    fn combine(&mut self, earlier: Self::Value, later: Self::Value) -> Result<Option<Self::Value>> {
        let decode = |bytes: &[u8]| {
            RoaringBitmap::deserialize_from(bytes).map_err(|_| Error::invalid("a value is not a Roaring bitmap"))
        };
        let mut union = decode(&earlier)? | decode(&later)?;
        union.optimize();
        let mut bytes = Vec::with_capacity(union.serialized_size());
        union.serialize_into(&mut bytes)?;
        Ok(Some(bytes.into()))
    }
}
