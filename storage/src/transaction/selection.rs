//! Sets of rows, named so that they can be found again after their files were compacted: by key, or else by value.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, SortField};
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use crate::read::{PredicateFilter, RowId, Scan, ScanRequest, ScanRun};
use crate::scan::{Predicate, Split, SplitFile, Test};
use crate::spec::{Datum, TableSchema};
use crate::{Contents, Result, Table, TableView};

/// Up to this many keys are looked up by value, and more by their range.
const LISTED_KEYS: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Selection {
    /// Batches of the primary key's columns.
    pub keys: Vec<Vec<ArrayRef>>,
    /// Files, each with the numbers of its chosen rows unless all are chosen.
    pub stored: Vec<(SplitFile, Option<RoaringTreemap>)>,
}

/// The hashes of some rows' [`identity_columns`].
#[derive(Debug, Default)]
pub(super) struct Identities {
    counts: HashMap<u128, u64>,
    /// Holds for all of the rows.
    pub predicate: Predicate,
}

impl Selection {
    pub(super) async fn identities(&self, table: &Table) -> Result<Identities> {
        Identities::of(table, [self]).await
    }
}

impl Identities {
    pub async fn of<'a>(table: &Table, selections: impl IntoIterator<Item = &'a Selection>) -> Result<Self> {
        let schema = table.schema();
        let columns = identity_columns(schema)?;
        let hasher = RowHasher::new(schema, &columns)?;
        let leading = schema.key_columns()?.first().and_then(|first| columns.iter().position(|column| column == first));
        let (mut counts, mut bounds) = (HashMap::new(), Bounds::default());
        let mut add = |arrays: &[ArrayRef], is_chosen: &dyn Fn(usize) -> bool| {
            for (row, hash) in hasher.hash(arrays)?.into_iter().enumerate().filter(|&(row, _)| is_chosen(row)) {
                *counts.entry(hash).or_default() += 1;
                if let Some(leading) = leading {
                    bounds.add(Datum::from_array(&arrays[leading], row)?);
                }
            }
            Ok::<_, crate::Error>(())
        };
        let mut stored = Vec::new();
        for selection in selections {
            selection.keys.iter().try_for_each(|keys| add(keys, &|_| true))?;
            stored.extend(&selection.stored);
        }
        if !stored.is_empty() {
            // Only an audit log shows the keys that a file deletes. Its first column is the row kind.
            let audit_log = schema.has_primary_key();
            let view = TableView { table: table.clone(), contents: Contents::Snapshot(None), audit_log };
            let projection = columns.iter().map(|column| column + usize::from(audit_log)).collect();
            let splits: Vec<Split> = stored.iter().map(|(file, _)| alone(file)).collect();
            let scan = scan_with_ids(&view, projection, Predicate::True).await?.of_splits(splits.into_iter());
            let mut batches = ScanRun::new(Arc::new(scan)).stream();
            while let Some(mut batch) = batches.try_next().await? {
                let ids = batch.remove_column(columns.len());
                add(batch.columns(), &|row| {
                    let id = RowId::from(ids.as_primitive::<Int64Type>().value(row));
                    stored[id.split].1.as_ref().is_none_or(|chosen| chosen.contains(id.row))
                })?;
            }
        }
        Ok(Self { counts, predicate: leading.map_or(Predicate::True, |leading| bounds.predicate(columns[leading])) })
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub fn contains(&self, hash: u128) -> bool {
        self.counts.contains_key(&hash)
    }

    /// Takes one such row out of the set, if it has any.
    pub fn take(&mut self, hash: u128) -> bool {
        let Entry::Occupied(mut count) = self.counts.entry(hash) else { return false };
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
        }
        true
    }
}

fn alone(file: &SplitFile) -> Split {
    let (partition, bucket) = (file.entry.partition.clone(), file.entry.bucket);
    Split { partition, bucket, files: vec![file.clone()], merged: false }
}

/// The values of a column while they are few, and then only the lowest and the highest.
#[derive(Default)]
struct Bounds {
    values: BTreeSet<Datum>,
    is_range: bool,
}

impl Bounds {
    fn add(&mut self, value: Datum) {
        self.values.insert(value);
        if self.values.len() > LISTED_KEYS {
            self.values = [self.values.pop_first(), self.values.pop_last()].into_iter().flatten().collect();
            self.is_range = true;
        }
    }

    fn predicate(mut self, column: usize) -> Predicate {
        let tests = match self.is_range {
            true => [self.values.pop_first().map(Test::GtEq), self.values.pop_last().map(Test::LtEq)],
            false => [Some(Test::In(self.values.into_iter().collect())), None],
        };
        Predicate::And(tests.into_iter().flatten().map(|test| Predicate::Leaf { column, test }).collect())
    }
}

/// The primary key, or else all columns.
pub(super) fn identity_columns(schema: &TableSchema) -> Result<Vec<usize>> {
    if schema.has_primary_key() {
        schema.positions(&schema.primary_keys)
    } else {
        Ok((0..schema.fields.len()).collect())
    }
}

/// A scan of these columns and, after them, the rows' ids.
pub(super) async fn scan_with_ids(view: &TableView, mut projection: Vec<usize>, predicate: Predicate) -> Result<Scan> {
    projection.push(view.fields().len());
    let mut request = ScanRequest { projection, row_ids: true, ..ScanRequest::default() };
    if predicate != Predicate::True {
        request.filters.push(Arc::new(PredicateFilter::new(predicate)));
    }
    view.scan(request).await
}

/// Hashes rows to 128 bits under a secret key, so that equal hashes can be taken for equal rows.
pub(super) struct RowHasher(RowConverter);

impl RowHasher {
    pub fn new(schema: &TableSchema, columns: &[usize]) -> Result<Self> {
        let fields = columns.iter().map(|&column| SortField::new(schema.fields[column].data_type.to_arrow()));
        Ok(Self(RowConverter::new(fields.collect())?))
    }

    pub fn hash(&self, columns: &[ArrayRef]) -> Result<Vec<u128>> {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let half = |which: u8, row: &[u8]| u128::from(KEY.hash_one((which, row)));
        Ok(self.0.convert_columns(columns)?.iter().map(|row| half(0, row.data()) << 64 | half(1, row.data())).collect())
    }
}
