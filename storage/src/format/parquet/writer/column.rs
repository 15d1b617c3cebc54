//! One top-level column of an open row group.

use std::io;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use arrow::datatypes::{DataType as ArrowType, Field, Float32Type, Float64Type, Schema};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Type as Physical;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};

use super::flat::FlatEncoder;
use super::schema::{FineTimestamps, message_type, stored_array};
use crate::Result;
use crate::io::OutputFile;
use crate::spec::DataField;

pub enum ColumnEncoder {
    Flat(Box<FlatEncoder>),
    General { stored: Field, leaves: Vec<(ArrowColumnWriter, ColumnDescPtr)>, has_nan: bool },
}

impl ColumnEncoder {
    pub fn for_fields(
        fields: &[DataField],
        schema: &SchemaDescriptor,
        properties: WriterProperties,
    ) -> Result<Vec<Self>> {
        let properties = Arc::new(properties);
        let mut descriptors = vec![Vec::new(); fields.len()];
        for (leaf, descriptor) in schema.columns().iter().enumerate() {
            descriptors[schema.get_column_root_idx(leaf)].push(descriptor.clone());
        }
        fields.iter().zip(descriptors).map(|(field, leaves)| Self::new(field, leaves, &properties)).collect()
    }

    fn new(field: &DataField, descriptors: Vec<ColumnDescPtr>, properties: &Arc<WriterProperties>) -> Result<Self> {
        let empty = stored_array(&new_empty_array(&field.data_type.to_arrow()), &field.data_type)?;
        if let [only] = &descriptors[..]
            && let Some(flat) = FlatEncoder::new(only, empty.data_type(), properties)
        {
            return Ok(Self::Flat(Box::new(flat)));
        }
        // The library makes encoders only for a file, so it gets one of its own, in which INT96 is plain bytes.
        let schema = message_type(std::slice::from_ref(field), FineTimestamps::Bytes)?;
        let file = SerializedFileWriter::new(io::sink(), schema, properties.clone())?;
        let stored = Field::new(&field.name, empty.data_type().clone(), field.data_type.nullable);
        let leaves = ArrowRowGroupWriterFactory::new(&file, Arc::new(Schema::new(vec![stored.clone()])));
        let leaves = leaves.create_column_writers(0)?.into_iter().zip(descriptors).collect();
        Ok(Self::General { stored, leaves, has_nan: false })
    }

    /// About how large the column would be if closed now.
    pub fn size(&self) -> usize {
        match self {
            Self::Flat(flat) => flat.size(),
            Self::General { leaves, .. } => leaves.iter().map(|(leaf, _)| leaf.get_estimated_total_bytes()).sum(),
        }
    }

    pub fn memory_size(&self) -> usize {
        match self {
            Self::Flat(flat) => flat.memory_size(),
            Self::General { leaves, .. } => leaves.iter().map(|(leaf, _)| leaf.memory_size()).sum(),
        }
    }

    pub fn encode(&mut self, array: &ArrayRef, field: &DataField) -> Result<()> {
        let array = stored_array(array, &field.data_type)?;
        match self {
            Self::Flat(flat) => flat.write(&array),
            Self::General { stored, leaves, has_nan } => {
                *has_nan |= match array.data_type() {
                    ArrowType::Float32 => array.as_primitive::<Float32Type>().values().iter().any(|v| v.is_nan()),
                    ArrowType::Float64 => array.as_primitive::<Float64Type>().values().iter().any(|v| v.is_nan()),
                    _ => false,
                };
                let values = compute_leaves(stored, &array)?;
                Ok(leaves.iter_mut().zip(&values).try_for_each(|((leaf, _), values)| leaf.write(values))?)
            }
        }
    }

    pub fn append_to(self, group: &mut SerializedRowGroupWriter<'_, OutputFile>) -> Result<()> {
        match self {
            Self::Flat(flat) => {
                let (bytes, closed) = flat.close()?;
                group.append_column(&bytes, closed)?;
            }
            Self::General { leaves, has_nan, .. } => {
                for (leaf, descriptor) in leaves {
                    let mut chunk = leaf.close()?;
                    // Bounds that leave out NaN would make readers skip it.
                    if has_nan || descriptor.physical_type() == Physical::INT96 {
                        relabel_without_statistics(&mut chunk, descriptor)?;
                    }
                    chunk.append_to_row_group(group)?;
                }
            }
        }
        Ok(())
    }
}

/// The library cannot encode INT96 from Arrow, but its pages are the same as those of 12 fixed bytes.
fn relabel_without_statistics(chunk: &mut ArrowColumnChunk, descriptor: ColumnDescPtr) -> Result<()> {
    let closed = chunk.close_mut();
    let encoded = &closed.metadata;
    closed.metadata = ColumnChunkMetaData::builder(descriptor)
        .set_compression_codec(encoded.compression_codec())
        .set_encodings_mask(*encoded.encodings_mask())
        .set_num_values(encoded.num_values())
        .set_total_compressed_size(encoded.compressed_size())
        .set_total_uncompressed_size(encoded.uncompressed_size())
        .set_data_page_offset(encoded.data_page_offset())
        .set_dictionary_page_offset(encoded.dictionary_page_offset())
        .build()?;
    closed.column_index = None;
    Ok(())
}
