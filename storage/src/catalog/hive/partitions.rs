//! The metastore's list of a table's partitions, which `metastore.partitioned-table` asks for.

use std::collections::HashSet;

use async_trait::async_trait;

use super::entry::{Entry, LOCATION_PARAMETER, now_seconds};
use super::metastore::Metastore;
use super::metastore::fields::{Parameters, partition, storage, table};
use super::thrift::Record;
use crate::history::MAIN_BRANCH;
use crate::io::to_uri;
use crate::spec::{BinaryRow, Snapshot, partition_path, partition_spec};
use crate::table::CommitListener;
use crate::{Result, Table, TableView};

#[derive(Debug)]
pub(super) struct PartitionList {
    pub metastore: Metastore,
    pub entry: Entry,
}

impl PartitionList {
    /// `None` unless the entry has the table's partition keys, and not none or one for tags.
    pub fn of(metastore: &Metastore, entry: &Entry, table: &Table) -> Option<Self> {
        let is_listed = entry.is_partitioned() && !table.schema().partition_keys.is_empty();
        is_listed.then(|| Self { metastore: metastore.clone(), entry: entry.clone() })
    }

    /// Lists exactly the partitions that have files, each at the table's present location.
    pub async fn rebuild(&self, table: &Table, has_moved: bool) -> Result<()> {
        // Read first, so that a partition which is added meanwhile is not taken for one without files.
        let names = self.metastore.partition_names(&self.entry.name()).await?;
        let live = live_partitions(table).await?;
        let kept: HashSet<_> = live.iter().map(|partition| values(table, partition)).collect::<Result<_>>()?;
        for listed in names.iter().map(|name| values_in_name(name)) {
            if has_moved || !kept.contains(&listed) {
                self.metastore.drop_partition(&self.entry.name(), listed).await?;
            }
        }
        self.add(table, &live).await
    }

    async fn add(&self, table: &Table, partitions: &HashSet<BinaryRow>) -> Result<()> {
        let (name, descriptor) = (self.entry.name(), self.entry.0.get(table::STORAGE));
        let in_parameters = self.entry.parameters().contains_key(LOCATION_PARAMETER);
        let record = |partition: &BinaryRow| {
            let dir = format!("{}/{}", table.data_dir(), partition_path(table.schema(), partition)?);
            let location = to_uri(dir.trim_end_matches('/'));
            let (parameters, location) = match in_parameters {
                true => (Parameters::from([(LOCATION_PARAMETER.to_owned(), location)]), None),
                false => (Parameters::new(), Some(location)),
            };
            Ok(Record::default()
                .with(partition::VALUES, values(table, partition)?)
                .with(partition::DATABASE, &name.database)
                .with(partition::TABLE, &name.table)
                .with(partition::CREATE_TIME, now_seconds())
                .with(partition::ACCESS_TIME, now_seconds())
                .with(partition::STORAGE, descriptor.clone().with_optional(storage::LOCATION, location))
                .with(partition::PARAMETERS, parameters))
        };
        self.metastore.add_partitions(&name, &partitions.iter().map(record).collect::<Result<Vec<_>>>()?).await
    }
}

#[async_trait]
impl CommitListener for PartitionList {
    async fn committed(&self, table: &Table, snapshot: &Snapshot) -> Result<()> {
        // Only a partition that lost more files than it gained can be empty now.
        let changes = table.partition_changes(snapshot).await?.into_iter();
        let (mut present, mut doubtful) = (HashSet::new(), HashSet::new());
        for change in changes {
            if change.files < 0 { &mut doubtful } else { &mut present }.insert(change.partition);
        }
        if !doubtful.is_empty() {
            let live = live_partitions(table).await?;
            let emptied: Vec<_> = doubtful.difference(&live).collect();
            for partition in &emptied {
                self.metastore.drop_partition(&self.entry.name(), values(table, partition)?).await?;
            }
            // Another writer may have filled one meanwhile, and found it still listed.
            let live = if emptied.is_empty() { live.clone() } else { live_partitions(table).await? };
            present.extend(doubtful.intersection(&live).cloned());
        }
        self.add(table, &present).await
    }
}

/// The partitions that have files in any branch.
async fn live_partitions(table: &Table) -> Result<HashSet<BinaryRow>> {
    let mut live = HashSet::new();
    for branch in table.branch_names().await?.into_iter().chain([MAIN_BRANCH.to_owned()]) {
        live.extend(TableView::latest(table.branch(&branch).await?).await?.partitions().await?);
    }
    Ok(live)
}

fn values(table: &Table, partition: &BinaryRow) -> Result<Vec<String>> {
    Ok(partition_spec(table.schema(), partition)?.into_iter().map(|(_, value)| value).collect())
}

/// The values in a partition's name, such as `day=1/path=a%2Fb`.
pub(super) fn values_in_name(name: &str) -> Vec<String> {
    let unescape = |text: &str| {
        let mut pieces = text.split('%');
        let mut value = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_at_checked(2).and_then(|(code, rest)| Some((u8::from_str_radix(code, 16).ok()?, rest))) {
                Some((code, rest)) => value.extend([char::from(code)].into_iter().chain(rest.chars())),
                None => value.extend(['%'].into_iter().chain(piece.chars())),
            }
        }
        value
    };
    name.split('/').map(|pair| unescape(pair.split_once('=').map_or(pair, |(_, value)| value))).collect()
}
