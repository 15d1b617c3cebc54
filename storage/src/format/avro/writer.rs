//! Writing Avro data files.

use std::cell::Cell;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, Time32MillisecondType, TimestampMicrosecondType,
};

use super::schema::{file_schema, is_native_key};
use crate::avro::{BlockWriter, Codec, Encoder};
use crate::format::nested::item_types;
use crate::format::{FileWriter, zstd_level};
use crate::io::OutputFile;
use crate::spec::{DataField, DataType, Options, TypeKind};
use crate::{Error, Result};

pub fn codec(compression: &str, options: &Options) -> Result<Codec> {
    Codec::named(options.get("avro.codec").unwrap_or(compression))
}

pub fn create(
    file: OutputFile,
    fields: &[DataField],
    compression: &str,
    options: &Options,
) -> Result<Box<dyn FileWriter>> {
    let codec = codec(compression, options)?;
    let blocks = BlockWriter::new(file, &file_schema(fields)?.to_string(), codec, zstd_level(options)?)?;
    Ok(Box::new(AvroWriter { blocks, fields: fields.to_vec() }))
}

struct AvroWriter {
    blocks: BlockWriter<OutputFile>,
    fields: Vec<DataField>,
}

impl FileWriter for AvroWriter {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let stray_null = Cell::new(false);
        let columns = batch.columns().iter().zip(&self.fields);
        let columns: Vec<_> = columns.map(|(array, field)| encoder(array, &field.data_type, &stray_null)).collect();
        for row in 0..batch.num_rows() {
            self.blocks.append(|output| columns.iter().for_each(|encode| encode(row, output)))?;
        }
        if stray_null.get() { Err(Error::invalid("a NOT NULL column of an Avro file was given NULL")) } else { Ok(()) }
    }

    fn size(&self) -> u64 {
        self.blocks.output().written()
    }

    fn memory_size(&self) -> usize {
        self.blocks.buffered_bytes()
    }

    fn close(self: Box<Self>) -> Result<OutputFile> {
        self.blocks.finish()
    }
}

/// Writes the value at a row of one array.
type Encode<'a> = Box<dyn Fn(usize, &mut Encoder) + 'a>;

/// `stray_null` is set on meeting a NULL that the schema has no way to express.
fn encoder<'a>(array: &'a dyn Array, data_type: &DataType, stray_null: &'a Cell<bool>) -> Encode<'a> {
    let value = value_encoder(array, &data_type.kind, stray_null);
    match (data_type.nullable, array.nulls()) {
        (true, nulls) => Box::new(move |row, output| {
            output.optional(nulls.is_none_or(|nulls| nulls.is_valid(row)).then_some(row), |output, row| {
                value(row, output)
            });
        }),
        (false, Some(nulls)) => {
            Box::new(move |row, output| if nulls.is_valid(row) { value(row, output) } else { stray_null.set(true) })
        }
        (false, None) => value,
    }
}

fn value_encoder<'a>(array: &'a dyn Array, kind: &TypeKind, stray_null: &'a Cell<bool>) -> Encode<'a> {
    use TypeKind::*;
    match kind {
        Boolean => {
            let values = array.as_boolean();
            Box::new(|row, output| output.0.push(values.value(row).into()))
        }
        TinyInt => primitive::<Int8Type>(array, Encoder::long),
        SmallInt => primitive::<Int16Type>(array, Encoder::long),
        Int => primitive::<Int32Type>(array, Encoder::long),
        BigInt => primitive::<Int64Type>(array, Encoder::long),
        Date => primitive::<Date32Type>(array, Encoder::long),
        Time(_) => primitive::<Time32MillisecondType>(array, Encoder::long),
        Timestamp(..=3) | TimestampLtz(..=3) => {
            primitive::<TimestampMicrosecondType>(array, |output, micros| output.long(micros.div_euclid(1000)))
        }
        Timestamp(_) | TimestampLtz(_) => primitive::<TimestampMicrosecondType>(array, Encoder::long),
        Float => primitive::<Float32Type>(array, |output, value| output.0.extend(value.to_le_bytes())),
        Double => primitive::<Float64Type>(array, |output, value| output.0.extend(value.to_le_bytes())),
        Decimal { .. } => primitive::<Decimal128Type>(array, |output, value| {
            let sign_bits = (value ^ value >> 127).leading_zeros() as usize;
            output.bytes(&value.to_be_bytes()[(sign_bits - 1) / 8..]);
        }),
        Char(_) | VarChar(_) => {
            let values = array.as_string::<i32>();
            Box::new(|row, output| output.bytes(values.value(row)))
        }
        Binary(_) | VarBinary(_) => {
            let values = array.as_binary::<i32>();
            Box::new(|row, output| output.bytes(values.value(row)))
        }
        TypeKind::Array(element) => {
            let list = array.as_list::<i32>();
            collection(list.offsets(), vec![encoder(list.values(), element, stray_null)])
        }
        Multiset(_) | Map(..) => {
            let (map, mut types) = (array.as_map(), item_types(kind));
            types[0].nullable &= !is_native_key(&types[0]);
            let items = map.entries().columns().iter().zip(&types);
            collection(map.offsets(), items.map(|(array, item)| encoder(array, item, stray_null)).collect())
        }
        Row(fields) => {
            let columns = array.as_struct().columns().iter().zip(fields);
            let columns: Vec<_> = columns.map(|(array, field)| encoder(array, &field.data_type, stray_null)).collect();
            Box::new(move |row, output| columns.iter().for_each(|encode| encode(row, output)))
        }
    }
}

fn primitive<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(&mut Encoder, T::Native) + 'a,
) -> Encode<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, output| write(output, values[row]))
}

fn collection<'a>(offsets: &'a [i32], parts: Vec<Encode<'a>>) -> Encode<'a> {
    Box::new(move |row, output| {
        let items = offsets[row] as usize..offsets[row + 1] as usize;
        output.array(items, |output, item| parts.iter().for_each(|encode| encode(item, output)));
    })
}
