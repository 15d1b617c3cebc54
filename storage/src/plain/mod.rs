//! Tables that are only folders of Parquet or ORC files, as Hive and Spark keep them.
//!
//! Each file is planned as if it had been written under an older schema, made up from its footer. The scan then
//! treats missing columns and narrower types as it does in a Paimon table.

mod calendar;
mod columns;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use crate::format::{FileFormat, FileReader};
use crate::io::{FileIo, InputFile};
use crate::read::{fetch_tail, guarded};
use crate::scan::{Plan, Split, SplitFile};
use crate::spec::{BinaryRow, DataFileMeta, ManifestEntry, Options, TableSchema};
use crate::{Error, Result, Table};

const CONCURRENT_REQUESTS: usize = 32;
/// Links can make folders endless.
const MAX_FOLDER_DEPTH: usize = 16;
const FORMAT_OPTION: &str = "file.format";

/// Where a plain table's files are.
#[async_trait]
pub trait Layout: Debug + Send + Sync {
    /// One for each partition that is `wanted`, or the table's only one.
    async fn folders(&self, wanted: &(dyn for<'a> Fn(&'a BinaryRow) -> bool + Sync)) -> Result<Vec<Folder>>;
}

#[derive(Debug, Clone)]
pub struct Folder {
    pub partition: BinaryRow,
    pub location: String,
    pub format: FileFormat,
    /// Whether the files in the folders below count too.
    pub is_recursive: bool,
}

/// Reads the footer of every file in `folders`.
pub(crate) async fn plan(table: &Table, folders: Vec<Folder>) -> Result<Plan> {
    let listings = stream::iter(folders).map(|folder| data_files(table.io().clone(), Arc::new(folder)));
    let files: Vec<_> = listings.buffered(CONCURRENT_REQUESTS).try_concat().await?;
    let splits = stream::iter(files).map(|(folder, path)| split(table.clone(), folder, path));
    let mut splits = splits.buffered(CONCURRENT_REQUESTS);
    let (mut plan, mut last) = (Plan::default(), table.schema().clone());
    while let Some(split) = splits.try_next().await? {
        let Some(mut split) = split else { continue };
        for file in &mut split.files {
            // Most files have the columns of the one before, and need no copy of them.
            if file.schema == last {
                file.schema = last;
            }
            last = file.schema.clone();
            plan.total_files += 1;
        }
        plan.splits.push(split);
    }
    Ok(plan)
}

/// The reader of a file that [`plan`] gave this schema.
pub(crate) fn open(file: &InputFile, written: &TableSchema) -> Result<Box<dyn FileReader>> {
    let format = FileFormat::named(written.options.get(FORMAT_OPTION).unwrap_or_default())?;
    Ok(calendar::with_gregorian_dates(format.open_plain(file)?))
}

async fn data_files(io: FileIo, folder: Arc<Folder>) -> Result<Vec<(Arc<Folder>, String)>> {
    let (mut files, mut pending) = (Vec::new(), vec![(folder.location.clone(), 0)]);
    while let Some((dir, depth)) = pending.pop() {
        for entry in io.list(&dir).await? {
            let path = format!("{dir}/{}", entry.name);
            // These logs say which of the files count.
            if ["_spark_metadata", "_delta_log", ".hoodie"].contains(&entry.name.as_str()) {
                return Err(Error::unsupported(format!("a table with a log, {path}, is not supported")));
            }
            if entry.name.starts_with(['_', '.']) || entry.name.ends_with("._COPYING_") {
                continue;
            }
            match entry.is_dir {
                false => files.push(path),
                true if !folder.is_recursive => {}
                true if depth < MAX_FOLDER_DEPTH => pending.push((path, depth + 1)),
                true => return Err(Error::invalid(format!("{path} is more than {MAX_FOLDER_DEPTH} folders deep"))),
            }
        }
    }
    files.sort_unstable();
    Ok(files.into_iter().map(|path| (folder.clone(), path)).collect())
}

/// `None` for a file without rows, which Hive writes for an empty bucket.
async fn split(table: Table, folder: Arc<Folder>, path: String) -> Result<Option<Split>> {
    let input = table.io().open(&path).await?;
    if input.size() == 0 {
        return Ok(None);
    }
    let _tail = fetch_tail(&input).await?;
    let file = guarded(&path, || folder.format.open_plain(&input))?;
    let row_count = file.reader.parts().last().map_or(0, |part| part.end) as i64;
    if row_count == 0 {
        return Ok(None);
    }
    let schema = TableSchema {
        fields: columns::as_written(table.schema(), &file.columns).map_err(|error| error.in_file(&path))?,
        partition_keys: table.schema().partition_keys.clone(),
        primary_keys: Vec::new(),
        options: Options([(FORMAT_OPTION.to_owned(), folder.format.extension().to_owned())].into()),
        comment: None,
        ..**table.schema()
    };
    let (file_size, partition) = (input.size() as i64, folder.partition.clone());
    let file = DataFileMeta { file_name: path, file_size, row_count, ..DataFileMeta::default() };
    let entry = Arc::new(ManifestEntry { partition: partition.clone(), file, ..ManifestEntry::default() });
    let file = SplitFile { entry, schema: schema.into(), deletions: None, has_keys: true, has_rows: true };
    Ok(Some(Split { partition, bucket: 0, files: vec![file], merged: false }))
}
