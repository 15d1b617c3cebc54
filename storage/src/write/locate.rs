//! Routing in a table whose primary key lacks a partition column, so that a key can move between partitions.
//!
//! No index says where such a key is. Each buffer's keys are looked up in one snapshot, which the commit depends on.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int8Array, RecordBatch};
use futures::TryStreamExt;
use hashbrown::HashMap;
use indexmap::IndexMap;
use itertools::Itertools;

use super::hash_index::DEFAULT_TARGET_KEYS;
use super::layout::Layout;
use super::route::PartitionRows;
use super::rows::{Buffer, RowId};
use crate::commit::LiveBuckets;
use crate::merge::MergeEngine;
use crate::scan::{Predicate, Test};
use crate::spec::{BinaryRow, Datum, Options, RowEncoder, RowKind, Snapshot, TypeKind};
use crate::{Contents, Result, TableView};

/// Up to this many keys are looked up by value, and more by their range.
const LISTED_KEYS: usize = 1024;

#[derive(Debug, Clone, Copy)]
struct Home {
    partition: usize,
    bucket: i32,
}

/// What a commit must check of the lookups.
#[derive(Debug, Clone)]
pub(crate) struct Lookups {
    pub snapshot: Option<Arc<Snapshot>>,
    /// The partitions in which an overwrite's keys are now. They must be among those that it replaces.
    pub displaced: HashSet<BinaryRow>,
}

pub(super) struct Locator {
    pub lookups: Lookups,
    overwrites: bool,
    key_columns: Vec<usize>,
    key_types: Vec<TypeKind>,
    target: usize,
    /// Every key of this write. `None` is a key that the table lacks.
    homes: HashMap<Vec<u8>, Option<Home>>,
    /// About how many rows each bucket has.
    partitions: IndexMap<BinaryRow, Vec<usize>>,
}

impl Locator {
    pub async fn new(layout: &Layout, overwrites: bool) -> Result<Self> {
        let (table, schema) = (&layout.table, layout.table.schema());
        let snapshot = table.latest_snapshot().await?;
        let mut partitions: IndexMap<BinaryRow, Vec<usize>> = IndexMap::new();
        for entry in LiveBuckets::load(table, snapshot.as_deref(), |_| !overwrites).await?.all() {
            let (sizes, bucket) =
                (partitions.entry(entry.partition.clone()).or_default(), entry.bucket as u16 as usize);
            sizes.resize(sizes.len().max(bucket + 1), 0);
            sizes[bucket] += entry.file.row_count as usize;
        }
        let key_columns = schema.positions(&schema.primary_keys)?;
        Ok(Self {
            lookups: Lookups { snapshot, displaced: HashSet::new() },
            overwrites,
            key_types: schema.types_of(&key_columns),
            key_columns,
            target: schema.options.parse("dynamic-bucket.target-row-num")?.unwrap_or(DEFAULT_TARGET_KEYS).max(1),
            homes: HashMap::new(),
            partitions,
        })
    }

    fn keys(&self, rows: &RecordBatch) -> Result<RowEncoder> {
        RowEncoder::new(
            &self.key_columns.iter().map(|&column| rows.column(column).clone()).collect_vec(),
            &self.key_types,
        )
    }

    /// Finds the keys of the buffer that this write has not met before.
    pub async fn look_up(&mut self, layout: &Layout, buffer: &Buffer) -> Result<()> {
        let (mut key, mut leading) = (Vec::new(), Vec::new());
        let Some(&column) = layout.key.positions.first() else { return Ok(()) };
        for rows in buffer.batches() {
            let keys = self.keys(rows)?;
            for row in 0..rows.num_rows() {
                keys.encode(row, &mut key)?;
                if !self.homes.contains_key(&key) {
                    self.homes.insert(key.clone(), None);
                    leading.push(Datum::from_array(rows.column(column), row)?);
                }
            }
            tokio::task::consume_budget().await;
        }
        let Some((min, max)) = leading.iter().minmax().into_option() else { return Ok(()) };
        let tests = match leading.len() {
            ..=LISTED_KEYS => vec![Test::In(leading.iter().sorted().dedup().cloned().collect())],
            _ => vec![Test::GtEq(min.clone()), Test::LtEq(max.clone())],
        };
        let predicate = Predicate::And(tests.into_iter().map(|test| Predicate::Leaf { column, test }).collect());
        // Keys that still wait at level 0 for their lookup compaction have a home too.
        let merged = Options([("deletion-vectors.merge-on-read".to_owned(), "true".to_owned())].into());
        let contents = Contents::Snapshot(self.lookups.snapshot.clone());
        let view = TableView { table: layout.table.with_options(&merged), contents, audit_log: false };
        for (partition, bucket, mut found) in view.read_by_split(self.key_columns.clone(), predicate).await? {
            let home = Home { partition: self.partition(&partition), bucket };
            while let Some(rows) = found.try_next().await? {
                let keys = RowEncoder::new(rows.columns(), &self.key_types)?;
                for row in 0..rows.num_rows() {
                    keys.encode(row, &mut key)?;
                    match self.homes.get_mut(&key) {
                        Some(None) if self.overwrites => drop(self.lookups.displaced.insert(partition.clone())),
                        Some(unknown @ None) => *unknown = Some(home),
                        _ => {}
                    }
                }
            }
        }
        Ok(())
    }

    /// Routes the rows, with a bucket in place of each hash.
    ///
    /// When a key comes with another partition, deduplicate deletes it from the old one, the engines that fold keep
    /// it there, and first-row drops the row. The rows that this makes for old partitions are added to the buffer.
    pub fn place(&mut self, layout: &Layout, buffer: &mut Buffer) -> Result<Vec<PartitionRows>> {
        let (mut placed, mut copies) = (Vec::new(), Vec::new());
        let (mut key, mut encoded) = (Vec::new(), Vec::new());
        let copy_batch = buffer.batches().len() as u32;
        for (batch, rows) in (0..).zip(buffer.batches()) {
            let (keys, partitions) =
                (self.keys(rows)?, RowEncoder::new(&layout.partition.of(rows), &layout.partition.types)?);
            for row in 0..rows.num_rows() {
                keys.encode(row, &mut key)?;
                partitions.encode(row, &mut encoded)?;
                let partition = self.partition(&BinaryRow::from_row(&encoded, layout.partition.types.len()));
                let id = RowId { batch, row: row as u32 };
                match self.homes.get(&key).copied().flatten() {
                    Some(home) if home.partition == partition => {
                        placed.push((home, id));
                        continue;
                    }
                    Some(_) if layout.rules.engine == MergeEngine::FirstRow => continue,
                    Some(home) => {
                        placed.push((home, RowId { batch: copy_batch, row: copies.len() as u32 }));
                        copies.push((id, home.partition));
                        if layout.rules.folds() {
                            continue;
                        }
                    }
                    None => {}
                }
                let home = self.new_home(partition);
                self.homes.insert(key.clone(), Some(home));
                placed.push((home, id));
            }
        }
        if !copies.is_empty() {
            buffer.push(self.copy_to_old_partitions(layout, buffer, &copies)?);
        }
        let empty = |partition: &BinaryRow| PartitionRows { partition: partition.clone(), ..PartitionRows::default() };
        let mut routed = self.partitions.keys().map(empty).collect_vec();
        for (home, row) in placed {
            routed[home.partition].rows.push(row);
            routed[home.partition].hashes.push(home.bucket);
        }
        routed.retain(|partition| !partition.rows.is_empty());
        Ok(routed)
    }

    fn partition(&mut self, row: &BinaryRow) -> usize {
        self.partitions.get_index_of(row).unwrap_or_else(|| self.partitions.insert_full(row.clone(), Vec::new()).0)
    }

    fn new_home(&mut self, partition: usize) -> Home {
        let sizes = &mut self.partitions[partition];
        if sizes.last().is_none_or(|&size| size >= self.target) {
            sizes.push(0);
        }
        let bucket = sizes.len() - 1;
        sizes[bucket] += 1;
        Home { partition, bucket: bucket as i32 }
    }

    fn copy_to_old_partitions(
        &self,
        layout: &Layout,
        buffer: &Buffer,
        copies: &[(RowId, usize)],
    ) -> Result<RecordBatch> {
        let all = (0..layout.row_schema.fields().len()).collect_vec();
        let mut columns = buffer.gather(&all, &copies.iter().map(|&(row, _)| row).collect_vec())?;
        let sources = copies.iter().map(|&(_, partition)| (partition, 0)).collect_vec();
        for (field, (&column, kind)) in layout.partition.positions.iter().zip(&layout.partition.types).enumerate() {
            let values: Vec<ArrayRef> =
                self.partitions.keys().map(|row| row.get(field, kind)?.to_array(kind, 1)).try_collect()?;
            columns[column] = arrow::compute::interleave(&values.iter().map(AsRef::as_ref).collect_vec(), &sources)?;
        }
        if let Some(kinds) = columns.last_mut().filter(|_| !layout.rules.folds()) {
            *kinds = Arc::new(Int8Array::from_value(RowKind::Delete as i8, copies.len()));
        }
        Ok(RecordBatch::try_new(layout.row_schema.clone(), columns)?)
    }
}
