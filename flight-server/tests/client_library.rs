//! The Rust client library against the real binary.
#![cfg(test)]

use std::collections::HashMap;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Int64Type};
use futures::{TryStreamExt, stream};
use paimon_flight_client::{Client, Error, IngestMode, Isolation, Outcome, Result, Rows, TableName, connect};
use tempfile::TempDir;
use tonic::Code;
use tonic::transport::Channel;

struct Server {
    process: Child,
    address: String,
    _warehouse: TempDir,
}

impl Server {
    fn start() -> Self {
        let warehouse = TempDir::new().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = Command::new(std::env::var_os("CARGO_BIN_EXE_paimon-flight").unwrap());
        command.args(["serve", "--listen", &address, "--warehouse"]).arg(warehouse.path()).stdout(Stdio::null());
        Self { process: command.spawn().unwrap(), address, _warehouse: warehouse }
    }

    async fn channel(&self) -> Channel {
        for _ in 0..3000 {
            if let Ok(channel) = connect(&self.address).await {
                return channel;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        panic!("the server did not start");
    }

    async fn client(&self) -> Client {
        Client::open(self.channel().await).await.unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn ids(values: impl IntoIterator<Item = i64>) -> RecordBatch {
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(values)) as ArrayRef)]).unwrap()
}

async fn collect(rows: Result<Rows>) -> Vec<i64> {
    let batches: Vec<_> = rows.unwrap().try_collect().await.unwrap();
    batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec()).collect()
}

async fn ingest(client: &Client, mode: IngestMode, batches: Vec<Result<RecordBatch>>) -> Result<i64> {
    client.ingest(&"t".parse()?, mode, ids([]).schema(), stream::iter(batches)).await
}

#[tokio::test]
async fn statements_and_parameters() {
    let server = Server::start();
    let client = server.client().await;
    client.update("CREATE TABLE t (id BIGINT)").await.unwrap();
    assert_eq!(client.update("INSERT INTO t VALUES (1), (2)").await.unwrap(), 2);

    let insert = client.prepare("INSERT INTO t VALUES (?)").await.unwrap();
    assert_eq!(insert.parameters().field(0).data_type(), &DataType::Int64);
    assert!(insert.columns().fields().is_empty());
    assert_eq!(insert.update(ids([3, 4, 5])).await.unwrap(), 3);
    insert.close().await.unwrap();

    let mut select = client.prepare("SELECT id FROM t WHERE id > ? ORDER BY id").await.unwrap();
    assert_eq!(collect(select.query(ids([3])).await).await, [4, 5]);
    assert_eq!(collect(select.query(ids([4])).await).await, [5]);
    assert_eq!(client.query("SELEC").await.err().unwrap().code(), Some(Code::InvalidArgument));
}

#[tokio::test]
async fn ingest_modes_and_failure() {
    let server = Server::start();
    let client = server.client().await;
    let keyed = HashMap::from([("primary-key".to_owned(), "id".to_owned())]);
    assert!(ingest(&client, IngestMode::Append, vec![Ok(ids([1]))]).await.is_err());
    for _ in 0..2 {
        ingest(&client, IngestMode::CreateOrAppend(keyed.clone()), vec![Ok(ids([1, 2]))]).await.unwrap();
    }
    assert!(ingest(&client, IngestMode::Create(keyed), vec![Ok(ids([1]))]).await.is_err());
    let failing = vec![Ok(ids([3])), Err(Error::Input("bad row".to_owned()))];
    assert_eq!(ingest(&client, IngestMode::Append, failing).await.unwrap_err().to_string(), "bad row");
    assert_eq!(collect(client.query("SELECT id FROM t ORDER BY id").await).await, [1, 2]);

    ingest(&client, IngestMode::CreateOrReplace(HashMap::new()), vec![Ok(ids([9, 9]))]).await.unwrap();
    assert_eq!(collect(client.query("SELECT id FROM t").await).await, [9, 9]);
}

#[tokio::test]
async fn sessions_and_metadata() {
    let server = Server::start();
    let (client, other) = (server.client().await, server.client().await);
    for sql in ["CREATE DATABASE a_b", "CREATE DATABASE axb", "CREATE TABLE axb.u (y INT)", "USE a_b"] {
        client.update(sql).await.unwrap();
    }
    client.update("CREATE TABLE t (x INT)").await.unwrap();
    assert_eq!(client.current_database().await.unwrap(), ("paimon".to_owned(), "a_b".to_owned()));
    assert_eq!(client.catalogs().await.unwrap(), ["paimon"]);
    assert!(client.databases("paimon").await.unwrap().contains(&"axb".to_owned()));
    assert_eq!(client.tables("paimon", "a_b").await.unwrap(), ["t"]);
    let table: TableName = "t".parse().unwrap();
    assert_eq!(client.table_schema(&table).await.unwrap().field(0).name(), "x");
    assert_eq!(other.table_schema(&table).await.unwrap_err().code(), Some(Code::NotFound));

    client.clone().close().await.unwrap();
    assert_eq!(client.catalogs().await.unwrap_err().code(), Some(Code::Unauthenticated));
}

#[tokio::test]
async fn a_running_write_can_be_cancelled() {
    let server = Server::start();
    let client = server.client().await;
    ingest(&client, IngestMode::Create(HashMap::new()), vec![Ok(ids(0..20_000))]).await.unwrap();
    let endless = "INSERT INTO t SELECT max(a.id * b.id % (c.id + 7)) FROM t a, t b, t c";
    let execution = client.start(endless).await.unwrap();
    assert!(execution.is_running());
    execution.cancel().await.unwrap();
    assert_eq!(execution.finish().await.err().unwrap().code(), Some(Code::Cancelled));

    let quick = client.start("INSERT INTO t VALUES (-1)").await.unwrap();
    assert!(matches!(quick.finish().await.unwrap(), Outcome::Updated(1)));
    assert_eq!(collect(client.query("SELECT count(*) FROM t").await).await, [20_001]);
}

#[tokio::test]
async fn a_transaction_takes_in_statements_and_ingests() {
    let server = Server::start();
    let (client, other) = (server.client().await, server.client().await);
    client.update("CREATE TABLE t (id BIGINT)").await.unwrap();
    client.begin(Isolation::RepeatableRead).await.unwrap();
    client.update("INSERT INTO t VALUES (1)").await.unwrap();
    client.rollback().await.unwrap();

    client.begin(Isolation::default()).await.unwrap();
    ingest(&client, IngestMode::Append, vec![Ok(ids([2]))]).await.unwrap();
    assert!(client.is_in_transaction().await.unwrap());
    assert!(collect(other.query("SELECT * FROM t").await).await.is_empty());
    client.commit().await.unwrap();
    assert!(!client.is_in_transaction().await.unwrap());
    assert_eq!(collect(other.query("SELECT * FROM t").await).await, [2]);
}
