//! A table's history, as the server keeps it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, Failure};
use crate::catalog::Identifier;
use crate::history::{MAIN_BRANCH, branch_table_name};
use crate::spec::Snapshot;
use crate::table::{HistoryChange, Keeper, PartitionChange, Verdict};
use crate::{Error, ErrorKind, Result, Table};

/// How often a commit without an answer is sent. Only one of them can get the snapshot's id.
const COMMIT_ATTEMPTS: u32 = 4;
const COMMIT_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) struct RestKeeper {
    pub client: Arc<Client>,
    pub name: Identifier,
    /// Tells the table from a later one of the same name.
    pub id: Option<String>,
}

#[derive(Deserialize)]
struct Wrapped<T> {
    snapshot: Option<T>,
}

#[derive(Deserialize)]
struct Committed {
    success: bool,
}

impl RestKeeper {
    fn path<'a>(&'a self, table: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
        [&["databases", &self.name.database, "tables", table], rest].concat()
    }

    fn name_of(&self, table: &Table) -> String {
        branch_table_name(&self.name.table, table.branch_name())
    }

    async fn send_commit(&self, table: &Table, request: &Value) -> Result<bool, Failure> {
        match self.client.post(&self.path(&self.name_of(table), &["commit"]), request).await {
            Ok(answer) => Ok(self.client.decode::<Committed>(&answer)?.success),
            Err(failure) if failure.is(ErrorKind::AlreadyExists) => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    /// Whether the snapshot with this one's id is this one, if there is any. Each commit has a user of its own.
    async fn is_ours(&self, table: &Table, ours: &Snapshot) -> Result<Option<bool>> {
        let same = |stored: &Snapshot| {
            stored.commit_user == ours.commit_user && stored.delta_manifest_list == ours.delta_manifest_list
        };
        match self.latest_snapshot(table).await? {
            Some(latest) if latest.id == ours.id => Ok(Some(same(&latest))),
            Some(latest) if latest.id > ours.id => {
                let gone = || Error::new(ErrorKind::Io, format!("snapshot {} is no longer there to check", ours.id));
                Ok(Some(same(&*table.snapshot(ours.id).await?.ok_or_else(gone)?)))
            }
            _ => Ok(None),
        }
    }
}

#[async_trait]
impl Keeper for RestKeeper {
    async fn latest_snapshot(&self, table: &Table) -> Result<Option<Snapshot>> {
        let name = self.name_of(table);
        match self.client.get::<Wrapped<Wrapped<Value>>>(&self.path(&name, &["snapshot"]), &[]).await {
            Ok(answer) => {
                let json = answer.snapshot.and_then(|details| details.snapshot);
                json.map(|json| Snapshot::from_json(json.to_string().as_bytes())).transpose()
            }
            Err(failure) if failure.is(ErrorKind::NotFound) && failure.resource.as_deref() == Some("SNAPSHOT") => {
                Ok(None)
            }
            Err(failure) => Err(failure.into()),
        }
    }

    async fn commit(&self, table: &Table, parent: Option<&Snapshot>, snapshot: &Snapshot) -> Result<Verdict> {
        let statistics: Vec<Value> = table.partition_changes(snapshot).await?.into_iter().map(statistics).collect();
        let mut request = json!({"tableId": self.id, "snapshot": snapshot, "statistics": statistics});
        // From Paimon 2.0, servers check this against their latest snapshot.
        if let Some(uuid) = parent.and_then(|parent| parent.other.get("uuid")) {
            request["baseSnapshotUuid"] = uuid.clone();
        }
        let mut doubt = None;
        for attempt in 0..COMMIT_ATTEMPTS {
            if attempt > 0 {
                tokio::time::sleep(COMMIT_PAUSE * attempt).await;
            }
            match self.send_commit(table, &request).await {
                Ok(true) => return Ok(Verdict::Accepted),
                Ok(false) => {}
                Err(failure) if failure.in_doubt => doubt = Some(failure.error),
                Err(failure) if doubt.is_none() => return Err(failure.into()),
                Err(_) => {}
            }
            // A plain refusal is checked too: a proxy may have sent the request twice.
            match self.is_ours(table, snapshot).await {
                Ok(Some(true)) => return Ok(Verdict::Accepted),
                Ok(Some(false)) => return Ok(Verdict::Lost),
                _ if doubt.is_none() => break,
                _ => {}
            }
        }
        Ok(doubt.map_or(Verdict::Lost, Verdict::Unknown))
    }

    async fn branch_names(&self) -> Result<Vec<String>> {
        let answer: Value = self.client.get(&self.path(&self.name.table, &["branches"]), &[]).await?;
        let names = answer["branches"].as_array().into_iter().flatten().filter_map(Value::as_str);
        Ok(names.filter(|&name| name != MAIN_BRANCH).map(str::to_owned).collect())
    }

    async fn change_history(&self, table: &Table, change: HistoryChange<'_>) -> Result<()> {
        let (rest, request) = match change {
            HistoryChange::RollBackToSnapshot(id) => {
                (vec!["rollback"], json!({"instant": {"type": "snapshot", "snapshotId": id}}))
            }
            HistoryChange::RollBackToTag(tag) => {
                (vec!["rollback"], json!({"instant": {"type": "tag", "tagName": tag}}))
            }
            HistoryChange::CreateBranch { name, tag } => (vec!["branches"], json!({"branch": name, "fromTag": tag})),
            HistoryChange::FastForward(name) => (vec!["branches", name, "forward"], json!({})),
            HistoryChange::DeleteBranch(name) => {
                return Ok(self.client.delete(&self.path(&self.name.table, &["branches", name])).await?);
            }
        };
        self.client.post(&self.path(&self.name_of(table), &rest), &request).await?;
        Ok(())
    }
}

/// The server adds these up to its list of partitions.
fn statistics(change: PartitionChange) -> Value {
    json!({
        "spec": change.spec.into_iter().collect::<BTreeMap<_, _>>(),
        "recordCount": change.rows,
        "fileSizeInBytes": change.bytes,
        "fileCount": change.files,
        "lastFileCreationTime": change.last_file_millis,
        "totalBuckets": change.total_buckets,
    })
}
