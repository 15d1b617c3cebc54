//! Writing one bucket's rows to files of the target size. It blocks its thread.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int8Array, Int64Array, RecordBatch};
use arrow::datatypes::Int8Type;
use tokio_util::sync::CancellationToken;

use super::layout::{FileRole, Layout};
use super::new_files::NewFiles;
use super::rows::{Buffer, RowId, consecutive};
use super::sort::{Sorted, sort};
use super::stats::FileStats;
use super::validate::validate_column;
use crate::format::FileWriter;
use crate::merge::{MergeEngine, Merged, Versions};
use crate::spec::{BinaryRow, BucketMode, DataFileMeta, Datum, RowKind};
use crate::transaction::FILE_NAME_MARK;
use crate::{Error, Result};

/// Rows are gathered in pieces that stay in the processor's cache until they are encoded.
const PIECE_BYTES: u64 = 4 << 20;
/// A stretch of this many rows that are already together is written without being copied.
const SLICE_ROWS: usize = 1024;

/// What the buckets of one write share.
#[derive(Debug)]
pub(super) struct Shared {
    pub layout: Arc<Layout>,
    pub files: NewFiles,
    pub cancelled: CancellationToken,
}

pub(super) struct BucketWriter {
    pub layout: Arc<Layout>,
    dir: String,
    next_sequence: i64,
    open: Option<OpenFile>,
    /// In order of their sequence numbers.
    pub finished: Vec<DataFileMeta>,
    /// Gets every row, before any are merged.
    pub changelog: Option<Box<BucketWriter>>,
}

struct OpenFile {
    writer: Box<dyn FileWriter>,
    meta: DataFileMeta,
    stats: FileStats,
    last_key: Vec<Datum>,
    retractions: i64,
}

impl BucketWriter {
    pub fn new(layout: Arc<Layout>, dir: String, next_sequence: i64) -> Self {
        Self { layout, dir, next_sequence, open: None, finished: Vec::new(), changelog: None }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn memory_size(&self) -> usize {
        self.open.as_ref().map_or(0, |file| file.writer.memory_size())
    }

    pub fn write(&mut self, shared: &Shared, buffer: &Buffer, rows: Vec<RowId>) -> Result<()> {
        let layout = &*shared.layout;
        if !layout.is_keyed() || layout.buckets == BucketMode::Postponed {
            return self.copy(shared, buffer, &rows);
        }
        let sorted = sort(layout, buffer, &rows)?;
        // A file is one sorted run. It goes on only if the input does.
        if let (Some(file), Some(first)) = (&self.open, sorted.rows.first())
            && key_of(layout, &buffer.batches()[first.batch as usize], first.row as usize)? <= file.last_key
        {
            self.close(shared)?;
        }
        if let Some(changelog) = &mut self.changelog {
            changelog.next_sequence = self.next_sequence;
            changelog.copy(shared, buffer, &sorted.rows)?;
            changelog.close(shared)?;
        }
        if sorted.offsets.len() > sorted.rows.len() {
            self.copy(shared, buffer, &sorted.rows)
        } else if layout.rules.folds() {
            self.fold(shared, buffer, &sorted)
        } else {
            // Retractions that would not count were dropped or refused on their way in.
            let first_wins = layout.rules.engine == MergeEngine::FirstRow;
            let winners = sorted.offsets.windows(2).map(|key| if first_wins { key[0] } else { key[1] - 1 });
            self.copy(shared, buffer, &winners.map(|row| sorted.rows[row as usize]).collect::<Vec<_>>())
        }
    }

    fn copy(&mut self, shared: &Shared, buffer: &Buffer, mut rows: &[RowId]) -> Result<()> {
        while !rows.is_empty() {
            let piece = next_piece(&rows[..rows.len().min(self.piece_rows(buffer))]);
            rows = &rows[piece.len()..];
            let columns = self.gather(shared, buffer, piece)?;
            self.append(shared, &RecordBatch::try_new(self.layout.row_schema.clone(), columns)?, None)?;
        }
        Ok(())
    }

    fn fold(&mut self, shared: &Shared, buffer: &Buffer, sorted: &Sorted) -> Result<()> {
        let mut rest = sorted.offsets.as_slice();
        while let [start, ends @ ..] = rest
            && !ends.is_empty()
        {
            let keys = ends.partition_point(|end| (end - start) as usize <= self.piece_rows(buffer)).max(1);
            let mut columns = self.gather(shared, buffer, &sorted.rows[*start as usize..rest[keys] as usize])?;
            let kinds =
                columns.pop().map(|kinds| kinds.as_primitive::<Int8Type>().values().to_vec()).unwrap_or_default();
            let offsets = rest[..=keys].iter().map(|offset| offset - start).collect();
            let Merged { mut columns, kinds, .. } = self.layout.rules.merge(&Versions { columns, kinds, offsets })?;
            // An aggregate can outgrow its column, and a retraction can empty it.
            for (column, field) in columns.iter_mut().zip(&self.layout.table.schema().fields) {
                *column = validate_column(column, field)?;
            }
            columns.push(Arc::new(Int8Array::from(kinds)));
            self.append(shared, &RecordBatch::try_new(self.layout.row_schema.clone(), columns)?, None)?;
            rest = &rest[keys..];
        }
        Ok(())
    }

    fn piece_rows(&self, buffer: &Buffer) -> usize {
        let row_bytes = buffer.bytes() / buffer.rows().max(1) + 1;
        (PIECE_BYTES.min(self.layout.target_file_bytes) as usize / row_bytes).max(1)
    }

    fn gather(&self, shared: &Shared, buffer: &Buffer, rows: &[RowId]) -> Result<Vec<ArrayRef>> {
        if shared.cancelled.is_cancelled() {
            return Err(Error::internal("the write was abandoned"));
        }
        buffer.gather(&(0..self.layout.row_schema.fields().len()).collect::<Vec<_>>(), rows)
    }

    /// Adds rows as they are, under these sequence numbers or else the next ones.
    pub fn append(&mut self, shared: &Shared, rows: &RecordBatch, sequence: Option<Int64Array>) -> Result<()> {
        let (layout, count) = (&*self.layout, rows.num_rows() as i64);
        let file = match &mut self.open {
            Some(file) => file,
            none => none.insert(OpenFile::create(layout, &self.dir, rows)?),
        };
        let next = self.next_sequence..self.next_sequence + count;
        let (lowest, highest) = match &sequence {
            Some(numbers) => {
                numbers.values().iter().fold((i64::MAX, i64::MIN), |(low, high), &n| (low.min(n), high.max(n)))
            }
            None => (next.start, next.end - 1),
        };
        self.next_sequence = next.end;
        file.meta.min_sequence_number = file.meta.min_sequence_number.min(lowest);
        file.meta.max_sequence_number = file.meta.max_sequence_number.max(highest);
        file.meta.row_count += count;
        file.stats.add(&layout.stats, rows)?;
        match rows.columns().split_last() {
            Some((kinds, values)) if layout.is_keyed() => {
                let stored = kinds.as_primitive::<Int8Type>().values();
                file.retractions += stored.iter().filter(|&&kind| RowKind::is_retraction(kind)).count() as i64;
                file.last_key = key_of(layout, rows, rows.num_rows() - 1)?;
                let sequence: ArrayRef = Arc::new(sequence.unwrap_or_else(|| Int64Array::from_iter_values(next)));
                let columns = [&layout.key.of(rows), &[sequence, kinds.clone()][..], values].concat();
                file.writer.write(&RecordBatch::try_new(layout.file_schema.clone(), columns)?)?;
            }
            _ => file.writer.write(rows)?,
        }
        if file.writer.size() >= layout.target_file_bytes { self.close(shared) } else { Ok(()) }
    }

    pub fn close(&mut self, shared: &Shared) -> Result<()> {
        let Some(OpenFile { writer, mut meta, stats, last_key, retractions }) = self.open.take() else { return Ok(()) };
        let output = writer.close()?;
        meta.file_size = output.written() as i64;
        meta.max_key = BinaryRow::encode(&last_key, &self.layout.key.types)?;
        meta.delete_row_count = Some(retractions);
        meta.creation_time_millis = Some(chrono::Utc::now().timestamp_millis());
        stats.describe(&self.layout.stats, &mut meta)?;
        wait(shared.files.add(format!("{}/{}", self.dir, meta.file_name), output))?;
        self.finished.push(meta);
        Ok(())
    }
}

impl OpenFile {
    fn create(layout: &Layout, dir: &str, first_rows: &RecordBatch) -> Result<Self> {
        let schema = layout.table.schema();
        let meta = DataFileMeta {
            file_name: file_name(layout)?,
            min_key: BinaryRow::encode(&key_of(layout, first_rows, 0)?, &layout.key.types)?,
            min_sequence_number: i64::MAX,
            max_sequence_number: i64::MIN,
            level: layout.level,
            schema_id: schema.id,
            file_source: Some(i32::from(layout.role == FileRole::Compacted)),
            ..DataFileMeta::default()
        };
        let output = wait(layout.table.io().create(&format!("{dir}/{}", meta.file_name)))?;
        let writer = layout.format.create(output, &layout.file_fields, &layout.compression, &schema.options)?;
        Ok(Self { writer, meta, stats: FileStats::new(&layout.stats), last_key: Vec::new(), retractions: 0 })
    }
}

/// Unlike the runtime's own `block_on`, this also works inside a task, where the store must not need that thread.
fn wait<T>(work: impl Future<Output = T>) -> T {
    futures::executor::block_on(tokio::task::unconstrained(work))
}

/// Stops short of gathering rows that could be sliced.
fn next_piece(rows: &[RowId]) -> &[RowId] {
    let first = consecutive(rows);
    if first >= SLICE_ROWS || consecutive(&rows[first..]) >= SLICE_ROWS { &rows[..first] } else { rows }
}

fn file_name(layout: &Layout) -> Result<String> {
    let options = &layout.table.schema().options;
    let prefix = match layout.role {
        FileRole::Changelog => options.get("changelog-file.prefix").unwrap_or("changelog-"),
        FileRole::Written | FileRole::Compacted => options.get("data-file.prefix").unwrap_or("data-"),
    };
    let with_codec = options.parse("file.suffix.include.compression")? == Some(true);
    let codec = if with_codec { format!(".{}", layout.compression.trim()) } else { String::new() };
    // Java replays the postponed files of one writer number in order, so all of ours have the same.
    let writer = if layout.buckets == BucketMode::Postponed { "-u-flight-s-0-w-" } else { "" };
    let dash = if layout.shows_at_once { FILE_NAME_MARK } else { "-" };
    let name = format!("{prefix}{writer}{}{dash}0{codec}.{}", uuid::Uuid::new_v4(), layout.format.extension());
    if name.contains('/') {
        return Err(Error::invalid("the options for file prefixes and compression cannot contain '/'"));
    }
    Ok(name)
}

fn key_of(layout: &Layout, rows: &RecordBatch, row: usize) -> Result<Vec<Datum>> {
    layout.key.positions.iter().map(|&column| Datum::from_array(rows.column(column), row)).collect()
}
