//! Deciding from manifests alone which manifests, partitions, buckets and files a predicate can match.

use itertools::Itertools;

use super::Predicate;
use crate::Result;
use crate::format::ColumnStats;
use crate::spec::{
    BinaryRow, BucketMode, DataField, DataFileMeta, Datum, ManifestEntry, ManifestMeta, SimpleStats, TableSchema,
    TypeKind, bucket_of,
};

/// A filter that lists more bucket keys than this probably reaches every bucket.
const MAX_BUCKET_KEYS: usize = 1024;

pub(super) struct Pruner<'a> {
    predicate: &'a Predicate,
    fields: &'a [DataField],
    /// View columns, in the order of the partition row and of the key row.
    partition_columns: Vec<usize>,
    key_columns: Vec<usize>,
    bucket_hashes: Option<Vec<i32>>,
}

impl<'a> Pruner<'a> {
    pub fn new(schema: &TableSchema, fields: &'a [DataField], predicate: &'a Predicate) -> Result<Self> {
        let offset = fields.len() - schema.fields.len();
        let in_view = |columns: Vec<usize>| columns.into_iter().map(|column| column + offset).collect::<Vec<_>>();
        let hashed = matches!(schema.bucket_mode()?, BucketMode::Fixed(_))
            && schema.options.get("bucket-function.type").is_none_or(|name| name.eq_ignore_ascii_case("default"));
        let bucket_key = if hashed { schema.bucket_key_columns()? } else { Vec::new() };
        Ok(Self {
            predicate,
            fields,
            partition_columns: in_view(schema.partition_columns()?),
            key_columns: in_view(schema.key_columns()?),
            bucket_hashes: bucket_hashes(predicate, &schema.types_of(&bucket_key), &in_view(bucket_key)),
        })
    }

    pub fn keeps_manifest(&self, manifest: &ManifestMeta) -> bool {
        let entries = manifest.added_files + manifest.deleted_files;
        self.keeps_stats(&self.partition_columns, &manifest.partition_stats, entries)
    }

    pub fn keeps_partition(&self, partition: &BinaryRow) -> bool {
        self.predicate.may_match(&|column| self.partition_value(partition, column))
    }

    pub fn keeps_bucket(&self, entry: &ManifestEntry) -> bool {
        let holds = |&hash: &i32| entry.total_buckets <= 0 || bucket_of(hash, entry.total_buckets) == entry.bucket;
        self.bucket_hashes.as_ref().is_none_or(|hashes| hashes.iter().any(holds))
    }

    /// Whether the file can hold any version of a matching key.
    pub fn keeps_keys(&self, file: &DataFileMeta) -> bool {
        // No key is NULL, so statistics that say otherwise were never counted.
        file.key_stats.null_counts.contains(&Some(file.row_count))
            || self.keeps_stats(&self.key_columns, &file.key_stats, file.row_count)
    }

    /// Whether the file can hold a matching row. `written` is the file's schema.
    pub fn keeps_values(&self, entry: &ManifestEntry, written: &TableSchema) -> bool {
        self.predicate.may_match(&|column| {
            let field = &self.fields[column];
            if field.id == DataField::ROW_KIND_ID || self.partition_columns.contains(&column) {
                return self.partition_value(&entry.partition, column);
            }
            value_stats(&entry.file, written, field)
        })
    }

    fn partition_value(&self, partition: &BinaryRow, column: usize) -> Option<ColumnStats> {
        let position = self.partition_columns.iter().position(|&candidate| candidate == column)?;
        partition.get(position, &self.fields[column].data_type.kind).ok().map(ColumnStats::of_value)
    }

    fn keeps_stats(&self, columns: &[usize], stats: &SimpleStats, rows: i64) -> bool {
        self.predicate.may_match(&|column| {
            let position = columns.iter().position(|&candidate| candidate == column)?;
            Some(decode(stats, position, &self.fields[column].data_type.kind, rows))
        })
    }
}

/// What the manifest says about a column of a file. `written` is the file's schema.
pub(crate) fn value_stats(file: &DataFileMeta, written: &TableSchema, field: &DataField) -> Option<ColumnStats> {
    let Some((position, stored)) = written.fields.iter().find_position(|stored| stored.id == field.id) else {
        return Some(ColumnStats::of_value(Datum::Null));
    };
    let position = match &file.value_stats_columns {
        Some(names) => names.iter().position(|name| *name == stored.name)?,
        None => position,
    };
    let kind = &stored.data_type.kind;
    let stats =
        keeps_order(kind, &field.data_type.kind).then(|| decode(&file.value_stats, position, kind, file.row_count));
    // Java calls every column all NULL when it writes ORC without a row index.
    stats.filter(|stats| !(stats.all_null && written.options.is("orc.row.index.stride", "0")))
}

/// Whether bounds of values written as one type still hold once they are read as the other.
pub(crate) fn keeps_order(written: &TypeKind, read: &TypeKind) -> bool {
    let integers = [TypeKind::TinyInt, TypeKind::SmallInt, TypeKind::Int, TypeKind::BigInt];
    let width = |kind| integers.iter().position(|integer| integer == kind);
    written == read || width(written).zip(width(read)).is_some_and(|(from, to)| from <= to)
}

/// Writers leave NaN out of float bounds or let it poison them, and it is the largest value.
pub(crate) fn distrust_floats(mut stats: ColumnStats) -> ColumnStats {
    if matches!(stats.max, Some(Datum::Float(_))) {
        stats.max = None;
    }
    stats.min = stats.min.filter(|min| !matches!(min, Datum::Float(value) if value.is_nan()));
    stats
}

fn decode(stats: &SimpleStats, position: usize, kind: &TypeKind, rows: i64) -> ColumnStats {
    let bound = |row: &BinaryRow| row.get(position, kind).ok().filter(|bound| !bound.is_null());
    let nulls = stats.null_counts.get(position).copied().flatten();
    // The null counts of nested columns are those of their leaves, in some formats.
    let nulls = nulls.filter(|_| !kind.is_nested());
    distrust_floats(ColumnStats {
        min: bound(&stats.min),
        max: bound(&stats.max),
        no_nulls: nulls == Some(0),
        all_null: nulls == Some(rows),
    })
}

fn bucket_hashes(predicate: &Predicate, types: &[TypeKind], columns: &[usize]) -> Option<Vec<i32>> {
    let points: Vec<Vec<Datum>> = columns.iter().map(|&column| predicate.points(column)).collect::<Option<_>>()?;
    let keys = points.iter().fold(1usize, |keys, points| keys.saturating_mul(points.len()));
    // Equal floats can differ in their bytes, and so in their hashes.
    let ambiguous = |point: &Datum| matches!(point, Datum::Float(value) if *value == 0.0 || value.is_nan());
    if columns.is_empty() || keys > MAX_BUCKET_KEYS || points.iter().flatten().any(ambiguous) {
        return None;
    }
    let hash = |key: Vec<Datum>| BinaryRow::encode(&key, types).ok().map(|row| row.hash_code());
    points.into_iter().multi_cartesian_product().map(hash).collect()
}
