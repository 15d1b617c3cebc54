//! The metastore's calls. Each is one that Hive 2.3, 3.1 and 4.0 all have.

pub(super) mod fields;
mod pool;

use std::sync::Arc;

use tokio::sync::Semaphore;

use self::fields::Parameters;
use self::pool::Pool;
use super::settings::{Access, TYPE_CHECK};
use super::thrift::{Field, Record, Reply, Wire};
use crate::catalog::Identifier;
use crate::{Error, ErrorKind, Result};

/// Each call in progress holds a connection here, and a thread in the metastore.
const MAX_CALLS: usize = 32;
/// Hive's own `metastore.batch.retrieve.max`.
const BATCH: usize = 300;

/// Words in a refusal, and the setting of the metastore that causes it.
const CAUSES: &[(&str, &str)] = &[
    ("incompatible with the existing columns", TYPE_CHECK),
    ("strict managed table", "hive.strict.managed.tables"),
    ("is not a valid object name", "hive.support.special.characters.tablename"),
];

/// A change that did not succeed.
#[derive(Debug)]
pub(super) struct Failure {
    pub error: Error,
    /// The reply was lost, so the change may have been made.
    pub in_doubt: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, in_doubt: false }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        if failure.in_doubt { failure.error.context("the change may or may not have been made") } else { failure.error }
    }
}

pub(super) type Change = Result<(), Failure>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LockState {
    Acquired,
    Waiting,
    Refused,
}

/// The exceptions of a method that tell of something missing or already there, by their field in its reply.
type Exceptions = &'static [(i16, ErrorKind)];

const MISSING_1: Exceptions = &[(1, ErrorKind::NotFound)];
const MISSING_2: Exceptions = &[(2, ErrorKind::NotFound)];
const MISSING_3: Exceptions = &[(3, ErrorKind::NotFound)];
const TAKEN_1: Exceptions = &[(1, ErrorKind::AlreadyExists)];

/// A record of these values, numbered from 1.
macro_rules! numbered {
    ($($value:expr),*) => {{
        let (mut record, mut id) = (Record::default(), 0);
        $(
            id += 1;
            record = with_field(record, id, $value);
        )*
        record
    }};
}

fn with_field<T: Wire>(record: Record, id: i16, value: T) -> Record {
    record.with(Field::<T>::new(id), value)
}

#[derive(Clone)]
pub(super) struct Metastore {
    pool: Arc<Pool>,
    calls: Arc<Semaphore>,
}

impl std::fmt::Debug for Metastore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Metastore").field(&self.pool.access.addresses).finish()
    }
}

impl Metastore {
    pub fn new(access: Access) -> Self {
        Self { pool: Arc::new(Pool::new(access)), calls: Arc::new(Semaphore::new(MAX_CALLS)) }
    }

    pub fn user(&self) -> &str {
        &self.pool.access.user
    }

    /// Sorted.
    pub async fn databases(&self) -> Result<Vec<String>> {
        self.ask("get_all_databases", Record::default(), &[]).await.map(sorted)
    }

    pub async fn database(&self, name: &str) -> Result<Option<Record>> {
        if !is_name(name) {
            return Ok(None);
        }
        found(self.ask("get_database", numbered!(name.to_owned()), MISSING_1).await)
    }

    pub async fn create_database(&self, database: Record) -> Change {
        self.change("create_database", numbered!(database), TAKEN_1).await
    }

    pub async fn alter_database(&self, name: &str, database: Record) -> Change {
        self.change("alter_database", numbered!(name.to_owned(), database), MISSING_2).await
    }

    /// Deletes no file, and fails if the database holds anything.
    pub async fn drop_database(&self, name: &str) -> Change {
        self.change("drop_database", numbered!(name.to_owned(), false, false), MISSING_1).await
    }

    /// The names of all tables and views, sorted.
    pub async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        self.ask("get_all_tables", numbered!(database.to_owned()), &[]).await.map(sorted)
    }

    /// What `describe` makes of each table and view.
    pub async fn tables<T>(&self, database: &str, describe: impl Fn(Record) -> Option<T>) -> Result<Vec<T>> {
        let mut tables = Vec::new();
        for names in self.table_names(database).await?.chunks(BATCH) {
            let request = numbered!(database.to_owned(), names.to_vec(), capabilities());
            let mut result: Record = self.ask("get_table_objects_by_name_req", numbered!(request), MISSING_3).await?;
            tables.extend(result.take(Field::<Vec<Record>>::new(1)).into_iter().flatten().filter_map(&describe));
        }
        Ok(tables)
    }

    pub async fn table(&self, name: &Identifier) -> Result<Option<Record>> {
        if !is_name(&name.database) || !is_name(&name.table) {
            return Ok(None);
        }
        let request = numbered!(name.database.clone(), name.table.clone(), capabilities());
        let result: Option<Record> = found(self.ask("get_table_req", numbered!(request), MISSING_2).await)?;
        Ok(result.and_then(|mut result| result.take(Field::new(1))))
    }

    pub async fn create_table(&self, table: Record) -> Change {
        self.change("create_table", numbered!(table), &[(1, ErrorKind::AlreadyExists), (4, ErrorKind::NotFound)]).await
    }

    /// The columns of the table's partitions change with it.
    pub async fn alter_table(&self, name: &Identifier, table: Record) -> Change {
        // For its statistics the metastore would list every file of the table.
        let settings = ["CASCADE", "DO_NOT_UPDATE_STATS"].map(|key| (key.to_owned(), "true".to_owned()));
        let context = numbered!(Parameters::from(settings));
        let arguments = numbered!(name.database.clone(), name.table.clone(), table, context);
        self.change("alter_table_with_environment_context", arguments, &[]).await
    }

    pub async fn drop_table(&self, name: &Identifier, with_folder: bool) -> Change {
        self.change("drop_table", numbered!(name.database.clone(), name.table.clone(), with_folder), MISSING_1).await
    }

    /// Each is like `k1=v1/k2=v2`.
    pub async fn partition_names(&self, name: &Identifier) -> Result<Vec<String>> {
        self.ask("get_partition_names", numbered!(name.database.clone(), name.table.clone(), -1i16), MISSING_1).await
    }

    /// What `describe` makes of each of these partitions.
    pub async fn partitions<T>(
        &self,
        name: &Identifier,
        names: &[String],
        describe: impl Fn(Record) -> T,
    ) -> Result<Vec<T>> {
        let mut partitions = Vec::new();
        for names in names.chunks(BATCH) {
            let arguments = numbered!(name.database.clone(), name.table.clone(), names.to_vec());
            let batch: Vec<Record> = self.ask("get_partitions_by_names", arguments, MISSING_2).await?;
            partitions.extend(batch.into_iter().map(&describe));
        }
        Ok(partitions)
    }

    /// Passes over those that exist.
    pub async fn add_partitions(&self, name: &Identifier, partitions: &[Record]) -> Result<()> {
        for batch in partitions.chunks(BATCH) {
            let request = numbered!(name.database.clone(), name.table.clone(), batch.to_vec(), true, false);
            let add = || self.ask::<Record>("add_partitions_req", numbered!(request.clone()), &[]);
            // The check for a partition and its insertion are two steps, between which another writer can come.
            match add().await {
                Err(error) if error.kind() != ErrorKind::Io => add().await?,
                other => other?,
            };
        }
        Ok(())
    }

    /// Deletes no file. The partition need not exist.
    pub async fn drop_partition(&self, name: &Identifier, values: Vec<String>) -> Result<()> {
        let arguments = numbered!(name.database.clone(), name.table.clone(), values, false);
        found(self.ask::<bool>("drop_partition", arguments, MISSING_1).await).map(drop)
    }

    /// Queues for the table's exclusive lock, under the label `agent`.
    pub async fn lock(&self, name: &Identifier, agent: &str) -> Result<(i64, LockState), Failure> {
        const EXCLUSIVE: i32 = 3;
        const TABLE_LEVEL: i32 = 2;
        let component = numbered!(EXCLUSIVE, TABLE_LEVEL, name.database.clone(), name.table.clone());
        let request = numbered!(vec![component])
            .with(Field::<String>::new(3), self.user())
            .with(Field::<String>::new(4), whoami::hostname().unwrap_or_default())
            .with(Field::<String>::new(5), agent);
        let reply = self.call("lock", numbered!(request), &[], false).await?;
        Ok(lock_state(&reply.get(Field::new(0))))
    }

    /// The lock on the table that has this label, held or waiting.
    pub async fn find_lock(&self, name: &Identifier, agent: &str) -> Result<Option<i64>> {
        let request = numbered!(name.database.clone(), name.table.clone());
        let locks: Vec<Record> = self.ask::<Record>("show_locks", numbered!(request), &[]).await?.get(Field::new(1));
        Ok(locks.iter().find(|lock| lock.get(Field::<String>::new(13)) == agent).map(|lock| lock.get(Field::new(1))))
    }

    pub async fn check_lock(&self, id: i64) -> Result<LockState> {
        Ok(lock_state(&self.ask("check_lock", numbered!(numbered!(id)), MISSING_3).await?).1)
    }

    /// `NotFound` if the lock has expired.
    pub async fn heartbeat(&self, id: i64) -> Result<()> {
        self.call("heartbeat", numbered!(numbered!(id)), MISSING_1, true).await.map(drop).map_err(|lost| lost.error)
    }

    pub async fn unlock(&self, id: i64) -> Result<()> {
        found(self.call("unlock", numbered!(numbered!(id)), MISSING_1, true).await.map_err(|lost| lost.error)).map(drop)
    }

    /// A call that is safe to repeat, and has a result.
    async fn ask<T: Wire>(&self, method: &'static str, arguments: Record, exceptions: Exceptions) -> Result<T> {
        let mut reply = self.call(method, arguments, exceptions, true).await.map_err(|failure| failure.error)?;
        let malformed = || Error::new(ErrorKind::Io, format!("the Hive metastore's reply to {method} has no result"));
        reply.take(Field::new(0)).ok_or_else(malformed)
    }

    async fn change(&self, method: &'static str, arguments: Record, exceptions: Exceptions) -> Change {
        self.call(method, arguments, exceptions, false).await.map(drop)
    }

    async fn call(
        &self,
        method: &'static str,
        arguments: Record,
        exceptions: Exceptions,
        repeatable: bool,
    ) -> Result<Record, Failure> {
        let (pool, turn) = (self.pool.clone(), self.calls.clone().acquire_owned().await.map_err(Error::internal)?);
        let reply = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            match pool.call(method, &arguments) {
                Err(lost) if repeatable && lost.broke => pool.call(method, &arguments),
                reply => reply,
            }
        });
        let reply = reply.await.map_err(|error| Failure { error: error.into(), in_doubt: true })?;
        match reply {
            Ok(Reply::Declared(reply)) => match reply.first_id() {
                None | Some(0) => Ok(reply),
                Some(id) => {
                    let kind = exceptions.iter().find(|known| known.0 == id).map(|known| known.1);
                    Err(refusal(kind, &reply.get(Field::<Record>::new(id)).get(Field::<String>::new(1))).into())
                }
            },
            Ok(Reply::Undeclared(message)) => {
                let error = Error::new(ErrorKind::Io, format!("the Hive metastore failed in {method}: {message}"));
                Err(Failure { error, in_doubt: true })
            }
            Err(lost) => {
                let message = format!("the Hive metastore cannot be reached at {}", lost.reason);
                Err(Failure { error: Error::new(ErrorKind::Io, message), in_doubt: lost.was_sent })
            }
        }
    }
}

/// The metastore reads `@` and `!` in a name as the choice of another of its catalogs, or of none.
fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('@') && name != "!" && name.trim() == name
}

/// Hive 3 fails a whole listing over one insert-only table, unless the client says that it knows of those.
fn capabilities() -> Record {
    const INSERT_ONLY_TABLES: i32 = 2;
    numbered!(vec![INSERT_ONLY_TABLES])
}

fn refusal(kind: Option<ErrorKind>, message: &str) -> Error {
    // Some come with a Java stack trace.
    let message = message.split("\n\tat ").next().unwrap_or_default().replace('\n', " ");
    let cause = CAUSES.iter().find(|(words, _)| message.contains(words));
    let hint = cause.map(|(_, setting)| format!(" (see its setting '{setting}')")).unwrap_or_default();
    Error::new(kind.unwrap_or(ErrorKind::InvalidInput), format!("the Hive metastore refused: {message}{hint}"))
}

fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort_unstable();
    names
}

fn lock_state(response: &Record) -> (i64, LockState) {
    let state = match response.get(Field::<i32>::new(2)) {
        1 => LockState::Acquired,
        2 => LockState::Waiting,
        _ => LockState::Refused,
    };
    (response.get(Field::new(1)), state)
}
