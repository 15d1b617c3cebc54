//! Manifest records to and from Avro. Writing follows the `.avsc` files beside this one, field by field.

use super::avro::ManifestRecord;
use super::{DataFileMeta, DeletionVectorMeta, FileKind, IndexManifestEntry, ManifestEntry, ManifestMeta, SimpleStats};
use crate::avro::{Decoder, Encoder, Shape};
use crate::spec::BinaryRow;
use crate::{Error, Result};

const MANIFEST_VERSION: i32 = 2;
const INDEX_MANIFEST_VERSION: i32 = 1;

fn required<T>(value: Result<Option<T>>) -> Result<T> {
    value?.ok_or_else(|| Error::corrupt("a required field is NULL"))
}

fn check_version(input: &mut Decoder, shape: &Shape, known: i32) -> Result<()> {
    match required(input.int(shape))? {
        version if version == known => Ok(()),
        version => Err(Error::unsupported(format!("manifest _VERSION {version} is not supported"))),
    }
}

fn file_kind(input: &mut Decoder, shape: &Shape) -> Result<FileKind> {
    match required(input.int(shape))? {
        0 => Ok(FileKind::Add),
        1 => Ok(FileKind::Delete),
        other => Err(Error::corrupt(format!("an entry has the unknown kind {other}"))),
    }
}

fn row(input: &mut Decoder, shape: &Shape) -> Result<BinaryRow> {
    required(input.bytes(shape)).map(BinaryRow::from_serialized)
}

fn strings(input: &mut Decoder, shape: &Shape) -> Result<Option<Vec<String>>> {
    input.array(shape, |input, shape| required(input.string(shape)))
}

fn decode_stats(input: &mut Decoder, shape: &Shape) -> Result<SimpleStats> {
    input.record(shape, |stats: &mut SimpleStats, name, input, shape| {
        match name {
            "_MIN_VALUES" => stats.min = row(input, shape)?,
            "_MAX_VALUES" => stats.max = row(input, shape)?,
            "_NULL_COUNTS" => stats.null_counts = input.array(shape, Decoder::long)?.unwrap_or_default(),
            _ => input.skip(shape)?,
        }
        Ok(())
    })
}

fn encode_stats(output: &mut Encoder, stats: &SimpleStats) {
    output.bytes(stats.min.serialized());
    output.bytes(stats.max.serialized());
    output.optional(Some(&stats.null_counts), |output, counts| {
        output.array(counts, |output, &count| output.optional(count, Encoder::long));
    });
}

impl ManifestRecord for ManifestMeta {
    const SCHEMA: &'static str = include_str!("manifest_list.avsc");

    fn decode(input: &mut Decoder, shape: &Shape) -> Result<Self> {
        input.record(shape, |meta: &mut Self, name, input, shape| {
            match name {
                "_VERSION" => check_version(input, shape, MANIFEST_VERSION)?,
                "_FILE_NAME" => meta.file_name = required(input.string(shape))?,
                "_FILE_SIZE" => meta.file_size = required(input.long(shape))?,
                "_NUM_ADDED_FILES" => meta.added_files = required(input.long(shape))?,
                "_NUM_DELETED_FILES" => meta.deleted_files = required(input.long(shape))?,
                "_PARTITION_STATS" => meta.partition_stats = decode_stats(input, shape)?,
                "_SCHEMA_ID" => meta.schema_id = required(input.long(shape))?,
                "_MIN_BUCKET" => meta.min_bucket = input.int(shape)?,
                "_MAX_BUCKET" => meta.max_bucket = input.int(shape)?,
                "_MIN_LEVEL" => meta.min_level = input.int(shape)?,
                "_MAX_LEVEL" => meta.max_level = input.int(shape)?,
                _ => input.skip(shape)?,
            }
            Ok(())
        })
    }

    fn encode(&self, output: &mut Encoder) {
        output.long(MANIFEST_VERSION);
        output.bytes(&self.file_name);
        output.long(self.file_size);
        output.long(self.added_files);
        output.long(self.deleted_files);
        encode_stats(output, &self.partition_stats);
        output.long(self.schema_id);
        for bound in [self.min_bucket, self.max_bucket, self.min_level, self.max_level] {
            output.optional(bound, Encoder::long);
        }
    }
}

impl ManifestRecord for ManifestEntry {
    const SCHEMA: &'static str = include_str!("manifest.avsc");

    fn decode(input: &mut Decoder, shape: &Shape) -> Result<Self> {
        input.record(shape, |entry: &mut Self, name, input, shape| {
            match name {
                "_VERSION" => check_version(input, shape, MANIFEST_VERSION)?,
                "_KIND" => entry.kind = file_kind(input, shape)?,
                "_PARTITION" => entry.partition = row(input, shape)?,
                "_BUCKET" => entry.bucket = required(input.int(shape))?,
                "_TOTAL_BUCKETS" => entry.total_buckets = required(input.int(shape))?,
                "_FILE" => entry.file = decode_file(input, shape)?,
                _ => input.skip(shape)?,
            }
            Ok(())
        })
    }

    fn encode(&self, output: &mut Encoder) {
        output.long(MANIFEST_VERSION);
        output.long(self.kind as i32);
        output.bytes(self.partition.serialized());
        output.long(self.bucket);
        output.long(self.total_buckets);
        encode_file(output, &self.file);
    }
}

fn decode_file(input: &mut Decoder, shape: &Shape) -> Result<DataFileMeta> {
    input.record(shape, |file: &mut DataFileMeta, name, input, shape| {
        match name {
            "_FILE_NAME" => file.file_name = required(input.string(shape))?,
            "_FILE_SIZE" => file.file_size = required(input.long(shape))?,
            "_ROW_COUNT" => file.row_count = required(input.long(shape))?,
            "_MIN_KEY" => file.min_key = row(input, shape)?,
            "_MAX_KEY" => file.max_key = row(input, shape)?,
            "_KEY_STATS" => file.key_stats = decode_stats(input, shape)?,
            "_VALUE_STATS" => file.value_stats = decode_stats(input, shape)?,
            "_MIN_SEQUENCE_NUMBER" => file.min_sequence_number = required(input.long(shape))?,
            "_MAX_SEQUENCE_NUMBER" => file.max_sequence_number = required(input.long(shape))?,
            "_SCHEMA_ID" => file.schema_id = required(input.long(shape))?,
            "_LEVEL" => file.level = required(input.int(shape))?,
            "_EXTRA_FILES" => file.extra_files = strings(input, shape)?.unwrap_or_default(),
            "_CREATION_TIME" => file.creation_time_millis = input.long(shape)?,
            "_DELETE_ROW_COUNT" => file.delete_row_count = input.long(shape)?,
            "_EMBEDDED_FILE_INDEX" => file.embedded_index = input.bytes(shape)?,
            "_FILE_SOURCE" => file.file_source = input.int(shape)?,
            "_VALUE_STATS_COLS" => file.value_stats_columns = strings(input, shape)?,
            "_EXTERNAL_PATH" => file.external_path = input.string(shape)?,
            "_WRITE_COLS" => {
                if strings(input, shape)?.is_some() {
                    return Err(Error::unsupported("files of data evolution (_WRITE_COLS) are not supported"));
                }
            }
            _ => input.skip(shape)?,
        }
        Ok(())
    })
}

fn encode_file(output: &mut Encoder, file: &DataFileMeta) {
    output.bytes(&file.file_name);
    output.long(file.file_size);
    output.long(file.row_count);
    output.bytes(file.min_key.serialized());
    output.bytes(file.max_key.serialized());
    encode_stats(output, &file.key_stats);
    encode_stats(output, &file.value_stats);
    output.long(file.min_sequence_number);
    output.long(file.max_sequence_number);
    output.long(file.schema_id);
    output.long(file.level);
    output.array(&file.extra_files, Encoder::bytes);
    output.optional(file.creation_time_millis, Encoder::long);
    output.optional(file.delete_row_count, Encoder::long);
    output.optional(file.embedded_index.as_ref(), Encoder::bytes);
    output.optional(file.file_source, Encoder::long);
    output.optional(file.value_stats_columns.as_ref(), |output, names| output.array(names, Encoder::bytes));
    output.optional(file.external_path.as_ref(), Encoder::bytes);
}

impl ManifestRecord for IndexManifestEntry {
    const SCHEMA: &'static str = include_str!("index_manifest.avsc");

    fn decode(input: &mut Decoder, shape: &Shape) -> Result<Self> {
        input.record(shape, |entry: &mut Self, name, input, shape| {
            match name {
                "_VERSION" => check_version(input, shape, INDEX_MANIFEST_VERSION)?,
                "_KIND" => entry.kind = file_kind(input, shape)?,
                "_PARTITION" => entry.partition = row(input, shape)?,
                "_BUCKET" => entry.bucket = required(input.int(shape))?,
                "_INDEX_TYPE" => entry.index_type = required(input.string(shape))?,
                "_FILE_NAME" => entry.file_name = required(input.string(shape))?,
                "_FILE_SIZE" => entry.file_size = required(input.long(shape))?,
                "_ROW_COUNT" => entry.row_count = required(input.long(shape))?,
                "_DELETIONS_VECTORS_RANGES" => entry.deletion_vectors = input.array(shape, decode_vector)?,
                _ => input.skip(shape)?,
            }
            Ok(())
        })
    }

    fn encode(&self, output: &mut Encoder) {
        output.long(INDEX_MANIFEST_VERSION);
        output.long(self.kind as i32);
        output.bytes(self.partition.serialized());
        output.long(self.bucket);
        output.bytes(&self.index_type);
        output.bytes(&self.file_name);
        output.long(self.file_size);
        output.long(self.row_count);
        output.optional(self.deletion_vectors.as_ref(), |output, vectors| {
            output.array(vectors, |output, vector| output.optional(Some(vector), encode_vector));
        });
    }
}

fn decode_vector(input: &mut Decoder, shape: &Shape) -> Result<DeletionVectorMeta> {
    input.record(shape, |vector: &mut DeletionVectorMeta, name, input, shape| {
        match name {
            "f0" => vector.data_file = required(input.string(shape))?,
            "f1" => vector.offset = required(input.int(shape))?,
            "f2" => vector.length = required(input.int(shape))?,
            "_CARDINALITY" => vector.cardinality = input.long(shape)?,
            _ => input.skip(shape)?,
        }
        Ok(())
    })
}

fn encode_vector(output: &mut Encoder, vector: &DeletionVectorMeta) {
    output.bytes(&vector.data_file);
    output.long(vector.offset);
    output.long(vector.length);
    output.optional(vector.cardinality, Encoder::long);
}
