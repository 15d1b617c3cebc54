//! A bank in three tables, and the statements that its clients run.
//!
//! Statement number `n` moves 8ⁿ, so a balance tells how often each statement took effect.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use futures::TryStreamExt;
use paimon_storage::catalog::{Catalog, CreateMode, FileSystemCatalog, Identifier};
use paimon_storage::compact::Compaction;
use paimon_storage::io::{FileIo, LocalStore};
use paimon_storage::maintain::Retention;
use paimon_storage::scan::Predicate;
use paimon_storage::spec::SchemaChange;
use paimon_storage::transaction::{self, Isolation, Transaction};
use paimon_storage::write::{ChangeIntent, PartitionSpec, Reruns, RowChange, RowChanges, TableWriter, WriteMode};
use paimon_storage::{Contents, ErrorKind, Result, Storage, StorageConfig, Table, TableView};

use super::device::Mount;
use super::network::Network;
use crate::support::definition;

pub const WAREHOUSE: &str = "/bank";
/// Two of accounts, and a journal without a key.
pub const TABLES: [&str; 3] = ["a", "b", "journal"];
pub const JOURNAL: usize = 2;
/// How long a process waits for another that may be dead.
const PATIENCE: Duration = Duration::from_millis(40);

/// An id, a partition value and a balance. In the journal, the id is a statement's number.
pub type Row = [i64; 3];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Statement {
    /// A blind append to the journal.
    Note,
    /// A blind write of an account that others open too.
    Open {
        table: usize,
        id: i64,
    },
    /// An UPDATE of two accounts of one table, or an overwrite that reads it.
    Transfer {
        table: usize,
        from: i64,
        to: i64,
        overwrites: bool,
    },
    /// A transaction: from the first table to the second, with a line in the journal.
    Wire {
        from: i64,
        to: i64,
    },
    Compact(usize),
    Expire(usize),
    Alter(usize),
    /// Reads all tables at once.
    Audit,
}

pub fn amount(number: usize) -> i64 {
    1 << (3 * number)
}

/// One process.
pub struct Bank(FileSystemCatalog, Mount);

impl Bank {
    pub async fn open(mount: &Mount) -> Result<Self> {
        let config = StorageConfig { cache_bytes: 4 << 20, transaction_lease: PATIENCE, ..StorageConfig::default() };
        let files = LocalStore::on(Arc::new(mount.clone()));
        let io = match mount.is_remote() {
            true => FileIo::over(Arc::new(Network { files, mount: mount.clone() })),
            false => FileIo::over(Arc::new(files)),
        };
        let storage = Storage::new(&config)?;
        let catalog = FileSystemCatalog::on(storage.clone(), io, "paimon", WAREHOUSE).await?;
        // A server only logs this.
        let _ = transaction::recover(&storage, &catalog).await;
        Ok(Self(catalog, mount.clone()))
    }

    pub fn is_alive(&self) -> bool {
        !self.1.death.is_cancelled()
    }

    pub async fn create(&self, table: usize, options: &[&str]) -> Result<()> {
        let definition = definition(&["id BIGINT", "p BIGINT", "balance BIGINT"], options);
        self.0.create_table(&name(table), definition, CreateMode::Create).await
    }

    async fn table(&self, table: usize) -> Result<Table> {
        self.0.get_table(&name(table)).await
    }

    /// Returns the rows that an audit found.
    pub async fn run(&self, number: usize, statement: Statement) -> Result<Option<Vec<Vec<Row>>>> {
        match statement {
            Statement::Note => insert(self.table(JOURNAL).await?, number as i64, number).await,
            Statement::Open { table, id } => insert(self.table(table).await?, id, number).await,
            Statement::Transfer { table, from, to, overwrites } => {
                let mut reruns = Reruns::default();
                loop {
                    let table = self.table(table).await?;
                    match reruns.run(book(table.clone(), number, &[(from, -1), (to, 1)], overwrites)).await {
                        Err(error) if error.kind() == ErrorKind::Conflict && reruns.lost(&table).await => {}
                        outcome => break outcome,
                    }
                }
            }
            Statement::Wire { from, to } => self.wire(number, from, to).await,
            Statement::Compact(table) => self.table(table).await?.compact(Compaction::default()).await,
            Statement::Expire(table) => {
                let retention = Retention { min: 2, max: 2, cutoff_millis: i64::MAX, limit: i64::MAX };
                self.table(table).await?.expire_snapshots(&retention).await.map(drop)
            }
            Statement::Alter(table) => {
                self.0.alter_table(&name(table), &[SchemaChange::SetComment(Some(number.to_string()))]).await
            }
            Statement::Audit => return self.audit().await.map(Some),
        }
        .map(|()| None)
    }

    async fn wire(&self, number: usize, from: i64, to: i64) -> Result<()> {
        let transaction = Transaction::new(Isolation::ReadCommitted);
        let open = async |table| self.table(table).await.map(|table| transaction.statement().write(&table, &self.0));
        book(open(0).await?, number, &[(from, -1)], false).await?;
        book(open(1).await?, number, &[(to, 1)], false).await?;
        insert(open(JOURNAL).await?, number as i64, number).await?;
        transaction.commit().await
    }

    pub async fn audit(&self) -> Result<Vec<Vec<Row>>> {
        let tables = [self.table(0).await?, self.table(1).await?, self.table(JOURNAL).await?];
        let mut contents = Vec::new();
        for view in transaction::views(&tables).await? {
            contents.push(rows_of(&view).await?);
        }
        Ok(contents)
    }
}

fn name(table: usize) -> Identifier {
    Identifier::new("default", TABLES[table])
}

async fn insert(table: Table, id: i64, number: usize) -> Result<()> {
    let rows = batch(&table, &[[id, number as i64 % 2, 0]]);
    let mut writer = TableWriter::new(table, WriteMode::Append).await?;
    writer.write(rows).await?;
    writer.commit().await.map(drop)
}

/// Adds the statement's amount, with these signs, to these accounts.
async fn book(table: Table, number: usize, bookings: &[(i64, i64)], overwrites: bool) -> Result<()> {
    let view = TableView::latest(table.clone()).await?;
    let (mut rows, mut changed, mut changes) = (rows_of(&view).await?, Vec::new(), Vec::new());
    for &(id, sign) in bookings {
        let old = rows.extract_if(.., |row| row[0] == id).last();
        changed.push([id, number as i64 % 2, old.map_or(0, |row| row[2]) + sign * amount(number)]);
        changes.push(if old.is_some() { RowChange::Update } else { RowChange::Insert });
    }
    if let (true, Contents::Snapshot(read)) = (overwrites, &view.contents) {
        let mut writer = TableWriter::new(table.clone(), WriteMode::Overwrite(PartitionSpec::default())).await?;
        writer.depend_on(read.clone());
        writer.write(batch(&table, &[rows, changed].concat())).await?;
        return writer.commit().await.map(drop);
    }
    let mut update = RowChanges::new(view, &ChangeIntent { updated: vec![1, 2], ..ChangeIntent::default() }).await?;
    update.depend_on(None);
    let no_ids: ArrayRef = Arc::new(Int64Array::new_null(changed.len()));
    update.apply(None, &no_ids, &changes, &batch(&table, &changed)).await?;
    update.commit().await.map(drop)
}

fn batch(table: &Table, rows: &[Row]) -> RecordBatch {
    let column = |column: usize| Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row[column]))) as ArrayRef;
    RecordBatch::try_new(table.schema().to_arrow(), (0..3).map(column).collect()).unwrap()
}

async fn rows_of(view: &TableView) -> Result<Vec<Row>> {
    let batches: Vec<RecordBatch> = view.read(vec![0, 1, 2], Predicate::True).await?.try_collect().await?;
    let value = |batch: &RecordBatch, column, row| {
        batch.column(column).as_any().downcast_ref::<Int64Array>().unwrap().value(row)
    };
    let rows =
        batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| [0, 1, 2].map(|c| value(batch, c, row))));
    Ok(rows.collect())
}
