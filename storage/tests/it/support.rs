//! A warehouse with one table, which several stand-ins for processes can open.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};
use futures::TryStreamExt;
use paimon_storage::catalog::{Catalog, CreateMode, FileSystemCatalog, Identifier, TableDefinition};
use paimon_storage::scan::Predicate;
use paimon_storage::spec::{DataField, Datum, Options, RowKind, TypeKind};
use paimon_storage::write::{TableWriter, WriteMode};
use paimon_storage::{Result, Storage, StorageConfig, Table, TableView};
use tempfile::TempDir;

pub type Row = Vec<Datum>;

pub struct Warehouse(TempDir);

/// Shares nothing with another but the files.
#[derive(Clone)]
pub struct Process(pub Arc<FileSystemCatalog>);

pub fn name() -> Identifier {
    Identifier::new("default", "t")
}

/// `columns` are like `id INT NOT NULL`, and `options` like `primary-key=id`. Of two with one key, the later counts.
pub fn definition(columns: &[&str], options: &[&str]) -> TableDefinition {
    let field = |column: &&str| {
        let (name, data_type) = column.split_once(' ').unwrap();
        let data_type = serde_json::from_str(data_type).or_else(|_| serde_json::from_value(data_type.into()));
        DataField::new(0, name, data_type.unwrap())
    };
    let options = options.iter().map(|option| option.split_once('=').unwrap());
    TableDefinition {
        fields: columns.iter().map(field).collect(),
        options: Options(options.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()),
        ..TableDefinition::default()
    }
}

impl Warehouse {
    pub async fn new(columns: &[&str], options: &[&str]) -> Self {
        let warehouse = Self(TempDir::new().unwrap());
        warehouse.open().await.create(columns, options).await;
        warehouse
    }

    pub async fn open(&self) -> Process {
        self.open_with(StorageConfig::default()).await
    }

    pub async fn open_with(&self, config: StorageConfig) -> Process {
        let storage = Storage::new(&config).unwrap();
        Process(Arc::new(FileSystemCatalog::open(storage, "paimon", self.0.path().to_str().unwrap()).await.unwrap()))
    }

    pub fn files(&self) -> BTreeSet<PathBuf> {
        fn walk(path: &Path, files: &mut BTreeSet<PathBuf>) {
            match std::fs::read_dir(path) {
                Ok(entries) => entries.for_each(|entry| walk(&entry.unwrap().path(), files)),
                Err(_) => drop(files.insert(path.to_owned())),
            }
        }
        let mut files = BTreeSet::new();
        walk(&self.0.path().canonicalize().unwrap(), &mut files);
        files
    }

    /// Fails unless the files on disk are exactly those that the table's snapshots refer to.
    pub async fn assert_no_stray_file(&self) {
        let table = self.open().await.table().await;
        let mut used: Vec<String> = table.schema_ids().await.unwrap().iter().map(|&id| table.schema_path(id)).collect();
        for id in table.snapshot_ids().await.unwrap() {
            let snapshot = table.snapshot(id).await.unwrap().unwrap();
            used.extend([table.snapshot_path(id), format!("{}/LATEST", table.snapshot_dir())]);
            let lists = [&snapshot.base_manifest_list, &snapshot.delta_manifest_list];
            used.extend(lists.into_iter().chain(&snapshot.index_manifest).map(|name| table.manifest_path(name)));
            let indexes = table.index_manifest(&snapshot).await.unwrap();
            used.extend(indexes.iter().map(|index| table.index_path(&index.file_name)));
            let manifests = table.data_manifests(&snapshot).await.unwrap();
            used.extend(manifests.iter().map(|manifest| table.manifest_path(&manifest.file_name)));
            for manifest in table.delta_manifests(&snapshot).await.unwrap().iter() {
                for entry in table.manifest(manifest).await.unwrap().entries() {
                    let dir = table.bucket_dir(&entry.partition, entry.bucket).unwrap();
                    used.push(format!("{dir}/{}", entry.file.file_name));
                }
            }
        }
        let (used, mut stored) = (used.into_iter().map(PathBuf::from).collect(), self.files());
        stored.retain(|path| !path.ends_with("snapshot/EARLIEST"));
        assert_eq!(stored.symmetric_difference(&used).collect::<Vec<_>>(), [] as [&PathBuf; 0]);
    }
}

impl Process {
    pub async fn create(&self, columns: &[&str], options: &[&str]) {
        // A background compaction would add snapshots and files at any moment, and drop tombstones that still count.
        let definition = definition(columns, &[&["write-only=true"], options].concat());
        self.0.create_table(&name(), definition, CreateMode::Create).await.unwrap();
    }

    pub async fn table(&self) -> Table {
        self.0.get_table(&name()).await.unwrap()
    }

    /// A write that has its rows, and is not yet committed.
    pub async fn start(&self, mode: WriteMode, rows: &[Row]) -> TableWriter {
        let table = self.table().await;
        let mut writer = TableWriter::new(table.clone(), mode).await.unwrap();
        for rows in rows.chunks(50) {
            writer.write(batch(&table, rows)).await.unwrap();
        }
        writer
    }

    pub async fn insert(&self, rows: &[Row]) -> Result<u64> {
        self.start(WriteMode::Append, rows).await.commit().await
    }

    pub async fn apply(&self, changes: &[(RowKind, Row)], batch_rows: usize) {
        let table = self.table().await;
        let mut writer = TableWriter::new(table.clone(), WriteMode::Append).await.unwrap();
        for changes in changes.chunks(batch_rows) {
            let (kinds, rows): (Vec<_>, Vec<_>) = changes.iter().cloned().unzip();
            writer.write_changes(batch(&table, &rows), &kinds).await.unwrap();
        }
        assert_eq!(writer.commit().await.unwrap(), changes.len() as u64);
    }

    /// Sorted.
    pub async fn rows(&self) -> Vec<Row> {
        let view = TableView::latest(self.table().await).await.unwrap();
        read(&view, (0..view.fields().len()).collect(), Predicate::True).await
    }
}

/// Sorted.
pub async fn read(view: &TableView, columns: Vec<usize>, predicate: Predicate) -> Vec<Row> {
    let batches: Vec<RecordBatch> = view.read(columns, predicate).await.unwrap().try_collect().await.unwrap();
    let mut rows: Vec<Row> = Vec::new();
    for batch in batches {
        let row = |row| batch.columns().iter().map(|column| Datum::from_array(column, row).unwrap()).collect();
        rows.extend((0..batch.num_rows()).map(row));
    }
    rows.sort();
    rows
}

/// For tables of INT, BIGINT and STRING columns.
pub fn batch(table: &Table, rows: &[Row]) -> RecordBatch {
    let columns = table.schema().fields.iter().enumerate().map(|(column, field)| {
        let numbers = rows.iter().map(|row| if let Datum::Int(value) = row[column] { Some(value) } else { None });
        let texts =
            rows.iter().map(|row| if let Datum::Bytes(text) = &row[column] { str::from_utf8(text).ok() } else { None });
        let array: ArrayRef = match field.data_type.kind {
            TypeKind::Int => Arc::new(numbers.map(|value| value.map(|value| value as i32)).collect::<Int32Array>()),
            TypeKind::BigInt => Arc::new(numbers.collect::<Int64Array>()),
            _ => Arc::new(texts.collect::<StringArray>()),
        };
        (&field.name, array)
    });
    RecordBatch::try_from_iter(columns).unwrap()
}

/// Rows of two integers: each id, with this value.
pub fn pairs(ids: impl IntoIterator<Item = i64>, value: i64) -> Vec<Row> {
    ids.into_iter().map(|id| vec![Datum::Int(id), Datum::Int(value)]).collect()
}

pub const PAIR: &[&str] = &["id BIGINT", "v BIGINT"];
/// Makes a writer put its rows in files as they arrive, as it does in a large write.
pub const TINY_BUFFER: &str = "write-buffer-size=1 kb";
