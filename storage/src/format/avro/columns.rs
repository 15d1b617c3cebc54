//! Collecting Avro's rows into Arrow columns.

use std::mem::{replace, take};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int64Array, NullBufferBuilder,
    StringArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    Date32Type, Int8Type, Int16Type, Int32Type, Time32MillisecondType, TimestampMicrosecondType,
    TimestampMillisecondType, TimestampNanosecondType,
};
use serde_json::Value;

use crate::avro::{Decoder, Shape, damaged};
use crate::evolve::conform;
use crate::format::nested;
use crate::spec::{DataField, DataType, TypeKind};
use crate::{Error, Result};

/// The values of one Avro schema, gathered as an array of one Paimon type.
pub(super) struct Column {
    data_type: DataType,
    /// Which branch is NULL, if the schema is a union.
    null_branch: Option<i64>,
    nulls: NullBufferBuilder,
    values: Values,
}

enum Values {
    Booleans(Vec<bool>),
    /// With the schema's logical type.
    Longs(Vec<i64>, String),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    Decimals(Vec<i128>),
    Bytes {
        offsets: Vec<i32>,
        data: Vec<u8>,
    },
    Collection {
        offsets: Vec<i32>,
        items: Vec<Column>,
    },
    /// `steps` follow the file's fields, and `columns` the wanted ones.
    Record {
        steps: Vec<Step>,
        columns: Vec<Column>,
    },
}

enum Step {
    Read(usize),
    Skip(Shape),
}

impl Column {
    pub fn new(schema: &Value, data_type: &DataType) -> Result<Self> {
        use TypeKind::*;
        let (null_branch, schema) = match schema.as_array().map(Vec::as_slice) {
            Some([null, schema]) if null == "null" => (Some(0), schema),
            Some([schema, null]) if null == "null" => (Some(1), schema),
            _ => (None, schema),
        };
        let kind = &data_type.kind;
        let collection = |schemas: &[&Value]| {
            let items = schemas.iter().zip(nested::item_types(kind)).map(|(schema, item)| Self::new(schema, &item));
            items.collect::<Result<_>>().map(|items| Values::Collection { offsets: vec![0], items })
        };
        let values = match (schema.as_str().or(schema["type"].as_str()).unwrap_or_default(), kind) {
            ("boolean", Boolean) => Values::Booleans(Vec::new()),
            ("int", TinyInt | SmallInt | Int | Date | Time(_)) | ("long", BigInt | Timestamp(_) | TimestampLtz(_)) => {
                Values::Longs(Vec::new(), schema["logicalType"].as_str().unwrap_or_default().to_owned())
            }
            ("float", Float) => Values::Floats(Vec::new()),
            ("double", Double) => Values::Doubles(Vec::new()),
            ("bytes", Decimal { scale, .. }) if schema["scale"].as_u64().unwrap_or(0) == u64::from(*scale) => {
                Values::Decimals(Vec::new())
            }
            ("string" | "bytes", Char(_) | VarChar(_) | Binary(_) | VarBinary(_)) => {
                Values::Bytes { offsets: vec![0], data: Vec::new() }
            }
            ("array", Array(_)) => collection(&[&schema["items"]])?,
            ("array", Multiset(_) | Map(..)) => {
                let entry = &schema["items"]["fields"];
                collection(&[&entry[0]["type"], &entry[1]["type"]])?
            }
            ("map", Multiset(_) | Map(..)) => collection(&[&"string".into(), &schema["values"]])?,
            ("record", Row(fields)) => Self::record(schema["fields"].as_array().ok_or_else(damaged)?, fields)?,
            (found, _) => return Err(Error::corrupt(format!("a column of {kind} is stored as Avro's '{found}'"))),
        };
        Ok(Self { data_type: data_type.clone(), null_branch, nulls: NullBufferBuilder::new(0), values })
    }

    fn record(stored: &[Value], wanted: &[DataField]) -> Result<Values> {
        let mut steps: Vec<_> =
            stored.iter().map(|f| Shape::parse(&f["type"]).map(Step::Skip)).collect::<Result<_>>()?;
        let mut columns = Vec::new();
        for field in wanted {
            let at = stored.iter().position(|stored| stored["name"] == field.name);
            let at = at.ok_or_else(|| Error::corrupt(format!("it has no column '{}'", field.name)))?;
            steps[at] = Step::Read(columns.len());
            columns.push(Self::new(&stored[at]["type"], &field.data_type)?);
        }
        Ok(Values::Record { steps, columns })
    }

    pub fn append(&mut self, input: &mut Decoder) -> Result<()> {
        if let Some(null_branch) = self.null_branch {
            match input.raw_long()? {
                branch if branch == null_branch => {
                    self.append_null();
                    return Ok(());
                }
                0 | 1 => {}
                _ => return Err(damaged()),
            }
        }
        self.nulls.append_non_null();
        match &mut self.values {
            Values::Booleans(values) => values.push(input.fixed()? != [0]),
            Values::Longs(values, _) => values.push(input.raw_long()?),
            Values::Floats(values) => values.push(f32::from_le_bytes(input.fixed()?)),
            Values::Doubles(values) => values.push(f64::from_le_bytes(input.fixed()?)),
            Values::Decimals(values) => match input.raw_slice()? {
                [first, rest @ ..] if rest.len() < 16 => {
                    values.push(rest.iter().fold((*first as i8).into(), |value, &byte| value << 8 | i128::from(byte)));
                }
                _ => return Err(damaged()),
            },
            Values::Bytes { offsets, data } => {
                data.extend_from_slice(input.raw_slice()?);
                offsets.push(data.len().try_into().map_err(|_| damaged())?);
            }
            Values::Collection { offsets, items } => {
                input.blocks(|input| items.iter_mut().try_for_each(|item| item.append(input)))?;
                offsets.push(items[0].nulls.len().try_into().map_err(|_| damaged())?);
            }
            Values::Record { steps, columns } => {
                for step in steps {
                    match step {
                        Step::Read(column) => columns[*column].append(input)?,
                        Step::Skip(shape) => input.skip(shape)?,
                    }
                }
            }
        }
        Ok(())
    }

    fn append_null(&mut self) {
        self.nulls.append_null();
        match &mut self.values {
            Values::Booleans(values) => values.push(false),
            Values::Longs(values, _) => values.push(0),
            Values::Floats(values) => values.push(0.0),
            Values::Doubles(values) => values.push(0.0),
            Values::Decimals(values) => values.push(0),
            Values::Bytes { offsets, .. } | Values::Collection { offsets, .. } => {
                offsets.push(offsets[offsets.len() - 1])
            }
            Values::Record { columns, .. } => columns.iter_mut().for_each(Self::append_null),
        }
    }

    /// Hands over what was appended, and starts afresh.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let (rows, nulls, target) = (self.nulls.len(), self.nulls.finish(), self.data_type.to_arrow());
        let restart = |offsets: &mut Vec<i32>| OffsetBuffer::new(replace(offsets, vec![0]).into());
        let finish_all = |columns: &mut [Self]| columns.iter_mut().map(Self::finish).collect::<Result<Vec<_>>>();
        Ok(match &mut self.values {
            Values::Booleans(values) => Arc::new(BooleanArray::new(take(values).into(), nulls)),
            Values::Longs(values, logical) => from_longs(take(values), nulls, logical, &self.data_type)?,
            Values::Floats(values) => Arc::new(Float32Array::new(take(values).into(), nulls)),
            Values::Doubles(values) => Arc::new(Float64Array::new(take(values).into(), nulls)),
            Values::Decimals(values) => {
                Arc::new(Decimal128Array::new(take(values).into(), nulls).with_data_type(target))
            }
            Values::Bytes { offsets, data } if target.is_string() => {
                Arc::new(StringArray::try_new(restart(offsets), take(data).into(), nulls)?)
            }
            Values::Bytes { offsets, data } => {
                Arc::new(BinaryArray::try_new(restart(offsets), take(data).into(), nulls)?)
            }
            Values::Collection { offsets, items } => {
                nested::collection(&target, restart(offsets), finish_all(items)?, nulls)?
            }
            Values::Record { columns, .. } => Arc::new(nested::row(&target, rows, finish_all(columns)?, nulls)?),
        })
    }
}

fn from_longs(values: Vec<i64>, nulls: Option<NullBuffer>, logical: &str, data_type: &DataType) -> Result<ArrayRef> {
    let longs = Int64Array::new(values.into(), nulls);
    let array: ArrayRef = match (&data_type.kind, logical.trim_start_matches("local-")) {
        (TypeKind::TinyInt, _) => Arc::new(longs.unary::<_, Int8Type>(|value| value as i8)),
        (TypeKind::SmallInt, _) => Arc::new(longs.unary::<_, Int16Type>(|value| value as i16)),
        (TypeKind::Int, _) => Arc::new(longs.unary::<_, Int32Type>(|value| value as i32)),
        (TypeKind::Date, _) => Arc::new(longs.unary::<_, Date32Type>(|value| value as i32)),
        (TypeKind::Time(_), _) => Arc::new(longs.unary::<_, Time32MillisecondType>(|value| value as i32)),
        (_, "timestamp-millis") => Arc::new(longs.reinterpret_cast::<TimestampMillisecondType>()),
        (_, "timestamp-micros") => Arc::new(longs.reinterpret_cast::<TimestampMicrosecondType>()),
        (_, "timestamp-nanos") => Arc::new(longs.reinterpret_cast::<TimestampNanosecondType>()),
        _ => Arc::new(longs),
    };
    conform(array, data_type)
}
