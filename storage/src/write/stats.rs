//! The statistics that manifests hold for a data file, taken from its rows whatever the file format.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, downcast_primitive_array};
use arrow::compute;
use arrow::datatypes::DataType as ArrowType;

use crate::bounds::{shorten, text_bounds, widen};
use crate::spec::{BinaryRow, DataFileMeta, Datum, SimpleStats, TableSchema, TypeKind};
use crate::{Error, Result};

const DEFAULT_MODE: Mode = Mode::Truncate(16);
const KEY_MODE: Mode = Mode::Truncate(128);

/// A value of `metadata.stats-mode`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mode {
    None,
    Counts,
    /// Bounds, with strings cut to this many characters.
    Truncate(usize),
}

impl Mode {
    fn parse(text: &str) -> Result<Self> {
        let length = |mode: &str| mode.strip_prefix("truncate(")?.strip_suffix(')')?.parse().ok();
        match text.trim().to_ascii_lowercase().as_str() {
            "none" => Ok(Self::None),
            "counts" => Ok(Self::Counts),
            "full" => Ok(Self::Truncate(usize::MAX)),
            mode if let Some(length @ 1..) = length(mode) => Ok(Self::Truncate(length)),
            _ => Err(Error::invalid(format!("stats mode '{text}' is not none, counts, truncate(N) or full"))),
        }
    }
}

#[derive(Debug)]
pub(crate) struct StatsLayout {
    /// Positions in the table's fields, with what is kept of each.
    keys: Vec<(usize, Mode)>,
    values: Vec<(usize, Mode)>,
    /// The names of `values`, if some columns are left out.
    value_names: Option<Vec<String>>,
    types: Vec<TypeKind>,
    needs_bounds: Vec<bool>,
}

impl StatsLayout {
    pub fn new(schema: &TableSchema, mode: Option<&str>) -> Result<Self> {
        let options = &schema.options;
        let mode = mode.map_or(Ok(DEFAULT_MODE), Mode::parse)?;
        let first = options.parse::<i64>("metadata.stats-keep-first-n-columns")?;
        let first = first.and_then(|count| usize::try_from(count).ok()).unwrap_or(usize::MAX);
        let dense = options.parse("metadata.stats-dense-store")?.unwrap_or(true);
        let mut values = Vec::new();
        for (column, field) in schema.fields.iter().enumerate() {
            let own = options.get(&format!("fields.{}.stats-mode", field.name));
            let mode = own.map_or(Ok(if column < first { mode } else { Mode::None }), Mode::parse)?;
            if mode != Mode::None || !dense {
                values.push((column, mode));
            }
        }
        let keys: Vec<_> = schema.key_columns()?.into_iter().map(|column| (column, KEY_MODE)).collect();
        let mut needs_bounds = vec![false; schema.fields.len()];
        for (column, mode) in keys.iter().chain(&values) {
            needs_bounds[*column] |= matches!(mode, Mode::Truncate(_));
        }
        let names = || values.iter().map(|&(column, _)| schema.fields[column].name.clone()).collect();
        let value_names = (values.len() < schema.fields.len()).then(names);
        let types = schema.fields.iter().map(|field| field.data_type.kind.clone()).collect();
        Ok(Self { keys, values, value_names, types, needs_bounds })
    }
}

/// What was seen of each of the table's columns in one file.
pub(super) struct FileStats(Vec<Seen>);

#[derive(Clone, Default)]
struct Seen {
    bounds: Option<(Datum, Datum)>,
    nulls: i64,
}

impl FileStats {
    pub fn new(layout: &StatsLayout) -> Self {
        Self(vec![Seen::default(); layout.types.len()])
    }

    /// `rows` start with the table's columns.
    pub fn add(&mut self, layout: &StatsLayout, rows: &RecordBatch) -> Result<()> {
        for ((seen, array), &needs_bounds) in self.0.iter_mut().zip(rows.columns()).zip(&layout.needs_bounds) {
            seen.nulls += array.null_count() as i64;
            if needs_bounds {
                seen.bounds = widen(seen.bounds.take(), bounds(array)?);
            }
        }
        Ok(())
    }

    pub fn describe(&self, layout: &StatsLayout, file: &mut DataFileMeta) -> Result<()> {
        file.key_stats = self.encode(layout, &layout.keys)?;
        file.value_stats = self.encode(layout, &layout.values)?;
        file.value_stats_columns = layout.value_names.clone();
        Ok(())
    }

    fn encode(&self, layout: &StatsLayout, columns: &[(usize, Mode)]) -> Result<SimpleStats> {
        let types: Vec<_> = columns.iter().map(|&(column, _)| layout.types[column].clone()).collect();
        let stored = |&(column, mode): &(usize, Mode)| match (&self.0[column].bounds, mode) {
            (Some(bounds), Mode::Truncate(length)) => stored_bounds(bounds, length),
            _ => None,
        };
        let (min, max): (Vec<_>, Vec<_>) =
            columns.iter().map(|column| stored(column).unwrap_or((Datum::Null, Datum::Null))).unzip();
        let null_counts = columns.iter().map(|&(column, mode)| (mode != Mode::None).then_some(self.0[column].nulls));
        let (min, max) = (BinaryRow::encode(&min, &types)?, BinaryRow::encode(&max, &types)?);
        Ok(SimpleStats { min, max, null_counts: null_counts.collect() })
    }
}

/// Java keeps no bounds for binary and nested values.
fn bounds(array: &ArrayRef) -> Result<Option<(Datum, Datum)>> {
    let bounds = match array.data_type() {
        ArrowType::Boolean => {
            let flags = array.as_boolean();
            compute::min_boolean(flags).map(Datum::Boolean).zip(compute::max_boolean(flags).map(Datum::Boolean))
        }
        ArrowType::Utf8 => text_bounds(array.as_string()),
        kind if kind.is_primitive() => downcast_primitive_array!(
            array => primitive_bounds(array)?,
            _ => None
        ),
        _ => None,
    };
    // Arrow sorts a NaN whose sign bit is set first. Moved to the top, it stays there as bounds are combined.
    Ok(bounds.map(|(min, max)| match min {
        Datum::Float(nan) if nan.is_nan() => (max, min),
        _ => (min, max),
    }))
}

fn primitive_bounds<T: arrow::datatypes::ArrowNumericType>(
    array: &arrow::array::PrimitiveArray<T>,
) -> Result<Option<(Datum, Datum)>> {
    let Some((min, max)) = compute::min(array).zip(compute::max(array)) else { return Ok(None) };
    let both = arrow::array::PrimitiveArray::<T>::from_iter_values([min, max]);
    Ok(Some((Datum::from_array(&both, 0)?, Datum::from_array(&both, 1)?)))
}

fn stored_bounds(bounds: &(Datum, Datum), length: usize) -> Option<(Datum, Datum)> {
    match bounds {
        (Datum::Float(_), Datum::Float(max)) if max.is_nan() => None,
        // Java tells the two zeros apart, so a bound at zero must cover both.
        &(Datum::Float(min), Datum::Float(max)) => {
            Some((Datum::Float(if min == 0.0 { -0.0 } else { min }), Datum::Float(if max == 0.0 { 0.0 } else { max })))
        }
        (Datum::Bytes(min), Datum::Bytes(max)) => {
            shorten(min, max, length).map(|(min, max)| (Datum::Bytes(min), Datum::Bytes(max)))
        }
        _ => Some(bounds.clone()),
    }
}
