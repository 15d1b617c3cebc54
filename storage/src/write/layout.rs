//! What a table's schema and options say about how its rows are written.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int8Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;

use super::kinds;
use super::stats::StatsLayout;
use super::validate::{validate_column, validate_key};
use crate::format::FileFormat;
use crate::merge::MergeRules;
use crate::spec::{BucketMode, DataField, RowKind, TableSchema, TypeKind, arrow_schema};
use crate::{Error, Result, Table, features};

/// Some of the table's columns.
#[derive(Debug)]
pub(crate) struct Columns {
    pub positions: Vec<usize>,
    pub types: Vec<TypeKind>,
}

impl Columns {
    pub fn of(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        self.positions.iter().map(|&column| batch.column(column).clone()).collect()
    }
}

/// What files are written for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileRole {
    Written,
    Compacted,
    Changelog,
}

#[derive(Debug)]
pub(crate) struct Layout {
    pub table: Table,
    pub role: FileRole,
    pub level: i32,
    pub buckets: BucketMode,
    pub partition: Columns,
    /// Empty for an append table.
    pub key: Columns,
    /// What is hashed to find a row's bucket.
    pub bucket_key: Columns,
    pub rules: MergeRules,
    /// For `'changelog-producer' = 'input'`.
    pub input_changelog: Option<Arc<Layout>>,
    /// Buffered rows: the table's columns and then, under a primary key, the row kind.
    pub row_schema: SchemaRef,
    pub file_fields: Vec<DataField>,
    pub file_schema: SchemaRef,
    pub format: FileFormat,
    pub compression: String,
    pub target_file_bytes: u64,
    pub stats: StatsLayout,
    /// Whether the files are marked to be read at level 0, where others wait for a lookup compaction.
    pub shows_at_once: bool,
    _running: Arc<crate::maintain::RunningWrite>,
}

pub(crate) fn target_file_bytes(schema: &TableSchema) -> Result<u64> {
    Ok(schema.options.size("target-file-size")?.unwrap_or(if schema.has_primary_key() { 128 << 20 } else { 256 << 20 }))
}

impl Layout {
    pub fn new(table: Table) -> Result<Arc<Self>> {
        Self::of(table, FileRole::Written, 0)
    }

    /// For files that take the place of others. If they were hidden, rows that were there before would vanish.
    pub fn replacing(table: Table) -> Result<Arc<Self>> {
        let mut layout = Self::build(table, FileRole::Written, 0)?;
        let compacts = !layout.table.schema().options.is("write-only", "true");
        layout.shows_at_once |= compacts && layout.rules.hides_level_zero();
        Ok(Arc::new(layout))
    }

    pub fn of(table: Table, role: FileRole, level: i32) -> Result<Arc<Self>> {
        Self::build(table, role, level).map(Arc::new)
    }

    fn build(table: Table, role: FileRole, level: i32) -> Result<Self> {
        let (table, schema) = (table.anchored(), table.schema().clone());
        features::check_write(&schema)?;
        let options = &schema.options;
        let columns = |positions: Vec<usize>| Columns { types: schema.types_of(&positions), positions };
        let setting = |key: &str, of_changelog| {
            let of_changelog = options.get(of_changelog).filter(|_| role == FileRole::Changelog);
            let of_level = options.per_level(&format!("{key}.per.level"))?.into_iter().find(|own| own.0 == level);
            Ok::<_, Error>(of_changelog.or(of_level.map(|(_, value)| value)).or(options.get(key)))
        };
        let buckets = schema.bucket_mode()?;
        let bucket_key = match buckets {
            BucketMode::Fixed(_) => schema.bucket_key_columns()?,
            BucketMode::Dynamic => schema.key_columns()?,
            BucketMode::Unaware | BucketMode::CrossPartition | BucketMode::Postponed => Vec::new(),
        };
        let keyed = schema.has_primary_key();
        let kind = keyed.then(DataField::value_kind);
        let file_fields = schema.file_fields()?;
        // Postponed rows are logged when they get their bucket.
        let logs_input = keyed
            && role == FileRole::Written
            && buckets != BucketMode::Postponed
            && options.is("changelog-producer", "input");
        let rules = MergeRules::new(&schema)?;
        Ok(Self {
            shows_at_once: rules.hides_level_zero() && table.scope().is_some(),
            _running: table.storage().pins.start_write(&table),
            role,
            level,
            buckets,
            partition: columns(schema.partition_columns()?),
            key: columns(schema.key_columns()?),
            bucket_key: columns(bucket_key),
            rules,
            input_changelog: logs_input.then(|| Self::of(table.clone(), FileRole::Changelog, 0)).transpose()?,
            row_schema: arrow_schema(schema.fields.iter().chain(&kind)),
            file_schema: arrow_schema(&file_fields),
            file_fields,
            format: FileFormat::named(setting("file.format", "changelog-file.format")?.unwrap_or("parquet"))?,
            compression: setting("file.compression", "changelog-file.compression")?.unwrap_or("zstd").to_owned(),
            target_file_bytes: target_file_bytes(&schema)?,
            stats: StatsLayout::new(&schema, setting("metadata.stats-mode", "changelog-file.stats-mode")?)?,
            table,
        })
    }

    pub fn is_keyed(&self) -> bool {
        self.table.schema().has_primary_key()
    }

    /// Checks incoming rows, and gives them the shape of [`Self::row_schema`]. `kinds` override `rowkind.field`.
    pub fn admit(&self, batch: &RecordBatch, kinds: Option<&[RowKind]>) -> Result<RecordBatch> {
        let (schema, name, rows) = (self.table.schema(), self.table.name(), batch.num_rows());
        if batch.num_columns() != schema.fields.len() {
            let (wanted, given) = (schema.fields.len(), batch.num_columns());
            return Err(Error::invalid(format!("table {name} has {wanted} columns, but the rows have {given}")));
        }
        let columns = batch.columns().iter().zip(&schema.fields).map(|(array, field)| validate_column(array, field));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        for key in schema.positions(&schema.primary_keys)? {
            validate_key(&columns[key], &schema.fields[key])?;
        }
        let spelled = if kinds.is_none() { kinds::from_column(schema, &columns)? } else { None };
        let Some(kinds) = kinds.or(spelled.as_deref()) else {
            columns.extend(self.is_keyed().then(|| Arc::new(Int8Array::from_value(RowKind::Insert as i8, rows)) as _));
            return Ok(RecordBatch::try_new(self.row_schema.clone(), columns)?);
        };
        if kinds.len() != rows {
            return Err(Error::invalid(format!("{} row kinds for {rows} rows", kinds.len())));
        }
        let mut is_kept = [true; 4];
        for kind in [RowKind::UpdateBefore, RowKind::Delete] {
            if let Some(row) = kinds.iter().position(|&other| other == kind) {
                is_kept[kind as usize] = kinds::is_kept(schema, &self.rules, kind, &columns, row)?;
            }
        }
        let stored = kinds.iter().map(|&kind| kind as i8);
        columns.extend(self.is_keyed().then(|| Arc::new(Int8Array::from_iter_values(stored)) as _));
        let kept: BooleanArray = kinds.iter().map(|&kind| is_kept[kind as usize]).collect::<Vec<_>>().into();
        Ok(filter_record_batch(&RecordBatch::try_new(self.row_schema.clone(), columns)?, &kept)?)
    }
}
