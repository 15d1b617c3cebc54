//! Reading: find each file's surviving rows once, then scan it like a plain file.
//!
//! Because the merge is settled before any value is looked at, every filter is safe at every level.

mod ahead;
mod deletions;
mod estimate;
mod file;
mod filter;
mod folded;
mod gather;
mod morsel;
mod run;
mod survivors;
mod versions;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
pub(crate) use file::{fetch_tail, guarded};
pub(crate) use filter::PredicateFilter;
pub use filter::RowFilter;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use itertools::Itertools;
pub use run::ScanRun;
use survivors::{Merger, Narrowing};
pub use versions::{VersionBatch, VersionReader};

use crate::scan::{Interval, Plan, Predicate, Split};
use crate::spec::{BinaryRow, DataField, DataType, Options, TypeKind, arrow_schema};
use crate::{Error, Result, Table, TableView, evolve};

#[derive(Debug, Clone, Default)]
pub struct ScanRequest {
    /// Columns of the view, in the order of the output.
    pub projection: Vec<usize>,
    /// Applied in this order.
    pub filters: Vec<Arc<dyn RowFilter>>,
    /// The reader wants only this many rows. It may get more.
    pub limit: Option<usize>,
    /// Adds [`RowId::field`] after the view's columns. It can be projected, but not filtered on.
    pub row_ids: bool,
}

/// Where a scan found a row.
#[derive(Debug, Clone, Copy)]
pub struct RowId {
    /// A position in the scan's plan.
    pub split: usize,
    /// The row's number in the split's file. It means nothing in a merged split.
    pub row: u64,
}

impl RowId {
    const ROW_BITS: u32 = 38;

    pub fn field() -> DataField {
        DataField::new(DataField::ROW_POSITION_ID, "$row", DataType::required(TypeKind::BigInt))
    }

    fn first_of(split: usize) -> i64 {
        (split as i64) << Self::ROW_BITS
    }
}

impl From<i64> for RowId {
    fn from(id: i64) -> Self {
        Self { split: (id >> Self::ROW_BITS) as usize, row: id as u64 & ((1 << Self::ROW_BITS) - 1) }
    }
}

/// Stored rows of the planned files, as they are dealt with.
#[derive(Debug, Default)]
pub struct ScanMetrics {
    pub rows_read: AtomicU64,
    /// Never decoded, thanks to statistics or the merge.
    pub rows_skipped: AtomicU64,
}

/// A planned read of a view.
#[derive(Debug, Clone)]
pub struct Scan {
    table: Table,
    /// Keeps the files of its snapshots from expiring.
    _pinned: crate::Contents,
    fields: Arc<[DataField]>,
    /// What stands in for NULL in some columns, each as an array of one value.
    defaults: HashMap<usize, ArrayRef>,
    plan: Arc<Plan>,
    merger: Arc<Merger>,
    projection: Vec<usize>,
    filters: Vec<Arc<dyn RowFilter>>,
    /// The filters that all versions of a row pass or fail alike.
    stable: Vec<Arc<dyn RowFilter>>,
    /// The columns of the projection and the filters, in ascending order.
    needed: Vec<usize>,
    schema: SchemaRef,
    limit: Option<usize>,
    /// Where the filters confine the first key column.
    key_intervals: Option<Arc<[Interval]>>,
    /// How many keys the filters name, if they name whole keys.
    keys: Option<usize>,
    metrics: Arc<ScanMetrics>,
}

impl TableView {
    pub async fn scan(&self, request: ScanRequest) -> Result<Scan> {
        self.scan_planned(request, None).await
    }

    /// Scans splits that another process planned, whatever the view's contents.
    pub async fn scan_splits(&self, request: ScanRequest, splits: Vec<Split>) -> Result<Scan> {
        self.scan_planned(request, Some(Plan { splits, ..Plan::default() })).await
    }

    async fn scan_planned(&self, request: ScanRequest, plan: Option<Plan>) -> Result<Scan> {
        let (mut fields, schema) = (self.fields(), self.table.schema());
        let offset = fields.len() - schema.fields.len();
        fields.extend(request.row_ids.then(RowId::field));
        let used = request.filters.iter().flat_map(|filter| filter.columns()).chain(&request.projection);
        if let Some(column) = used.max().filter(|&&column| column >= fields.len()) {
            return Err(Error::invalid(format!("table {} has no column number {column}", self.table.name())));
        }
        let in_view = |columns: Vec<usize>| columns.into_iter().map(|column| column + offset).collect_vec();
        let (partition_columns, key_columns) = (in_view(schema.partition_columns()?), in_view(schema.key_columns()?));

        let defaults = default_values(&schema.options, &fields)?;
        let predicate = stored_predicate(&request.filters, &defaults);
        let mut plan = match plan {
            Some(plan) => plan,
            None => self.plan(&predicate).await?,
        };
        let is_stable = |column: &usize| {
            !schema.has_primary_key() || key_columns.contains(column) || partition_columns.contains(column)
        };
        let stable = request.filters.iter().filter(|filter| filter.columns().iter().all(is_stable)).cloned().collect();
        let (of_partitions, of_rows): (Vec<_>, Vec<_>) = request.filters.into_iter().partition(|filter| {
            !partition_columns.is_empty() && filter.columns().iter().all(|column| partition_columns.contains(column))
        });
        for filter in of_partitions {
            filter_partitions(&mut plan, filter.as_ref(), &fields, &partition_columns)?;
        }
        let points = key_columns.iter().map(|&column| predicate.points(column).map(|points| points.len()));
        let scan = Scan {
            _pinned: self.contents.clone(),
            table: self.table.clone(),
            defaults,
            plan: Arc::new(plan),
            merger: Arc::new(Merger::new(schema, self.audit_log)?),
            schema: arrow_schema(request.projection.iter().map(|&column| &fields[column])),
            fields: fields.into(),
            needed: request.projection.iter().copied().sorted().dedup().collect(),
            projection: request.projection,
            filters: Vec::new(),
            stable,
            limit: request.limit,
            key_intervals: key_columns.first().and_then(|&column| predicate.intervals(column)).map(Arc::from),
            keys: points.reduce(|a, b| Some(a?.saturating_mul(b?))).flatten(),
            metrics: Arc::default(),
        };
        Ok(scan.with_filters(of_rows))
    }

    /// These columns of exactly the rows that match.
    pub async fn read(
        &self,
        projection: Vec<usize>,
        predicate: Predicate,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        Ok(ScanRun::new(Arc::new(self.scan_matching(projection, predicate).await?)).stream())
    }

    /// Like [`Self::read`], with a stream for each split, beside its partition and bucket.
    pub(crate) async fn read_by_split(
        &self,
        projection: Vec<usize>,
        predicate: Predicate,
    ) -> Result<impl Iterator<Item = (BinaryRow, i32, BoxStream<'static, Result<RecordBatch>>)> + use<>> {
        let scan = self.scan_matching(projection, predicate).await?;
        Ok((0..scan.plan.splits.len()).map(move |index| {
            let split = &scan.plan.splits[index];
            let plan = Arc::new(Plan { splits: vec![split.clone()], ..Plan::default() });
            (split.partition.clone(), split.bucket, ScanRun::new(Arc::new(Scan { plan, ..scan.clone() })).stream())
        }))
    }

    async fn scan_matching(&self, projection: Vec<usize>, predicate: Predicate) -> Result<Scan> {
        let mut request = ScanRequest { projection, ..ScanRequest::default() };
        if predicate != Predicate::True {
            request.filters.push(Arc::new(PredicateFilter::new(predicate)));
        }
        self.scan(request).await
    }
}

/// The values of `fields.<name>.default-value`, which replace NULL after the merge.
fn default_values(options: &Options, fields: &[DataField]) -> Result<HashMap<usize, ArrayRef>> {
    let default = |(column, field): (usize, &DataField)| {
        let text = Arc::new(StringArray::from(vec![options.get(&format!("fields.{}.default-value", field.name))?]));
        let value = evolve::convert(text, &DataType::nullable(TypeKind::STRING), &field.data_type);
        Some(value.map(|value| (column, value)).map_err(|error| error.context(format!("default of `{}`", field.name))))
    };
    fields.iter().enumerate().filter_map(default).collect()
}

/// What the filters say about stored values. Statistics know nothing of defaults.
fn stored_predicate(filters: &[Arc<dyn RowFilter>], defaults: &HashMap<usize, ArrayRef>) -> Predicate {
    let on_stored =
        filters.iter().filter(|filter| !filter.columns().iter().any(|column| defaults.contains_key(column)));
    Predicate::And(on_stored.map(|filter| filter.predicate()).collect())
}

/// Settles a filter on partition columns once for each partition, whatever its expression.
fn filter_partitions(plan: &mut Plan, filter: &dyn RowFilter, fields: &[DataField], columns: &[usize]) -> Result<()> {
    let partitions: Vec<BinaryRow> = plan.splits.iter().map(|split| &split.partition).unique().cloned().collect();
    if partitions.is_empty() {
        return Ok(());
    }
    let values = |column: &usize| -> Result<ArrayRef> {
        let kind = &fields[*column].data_type.kind;
        let position = columns.iter().take_while(|&other| other != column).count();
        let cells: Vec<ArrayRef> =
            partitions.iter().map(|row| row.get(position, kind)?.to_array(kind, 1)).try_collect()?;
        Ok(arrow::compute::concat(&cells.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?)
    };
    let passed = filter.evaluate(filter.columns().iter().map(values).try_collect()?, partitions.len())?;
    let kept: HashSet<_> =
        partitions.iter().zip(&passed).filter(|(_, passes)| *passes == Some(true)).map(|p| p.0).collect();
    plan.splits.retain(|split| kept.contains(&split.partition));
    Ok(())
}

impl Scan {
    /// The same splits with more filters, such as those that a join fills in while the query runs.
    pub fn with_filters(&self, filters: impl IntoIterator<Item = Arc<dyn RowFilter>>) -> Self {
        let mut scan = self.clone();
        scan.filters.extend(filters);
        scan.needed.extend(scan.filters.iter().flat_map(|filter| filter.columns()));
        scan.needed.sort_unstable();
        scan.needed.dedup();
        scan
    }

    /// The same columns of all rows in these splits.
    pub(crate) fn of_splits(self, splits: impl Iterator<Item = Split>) -> Self {
        let mut plan = Plan { splits: splits.collect(), ..Plan::default() };
        for file in plan.splits.iter_mut().flat_map(|split| &mut split.files) {
            (file.has_keys, file.has_rows) = (true, true);
        }
        Self { plan: Arc::new(plan), ..self }
    }

    /// Holds for any stored row that could change the result.
    pub(crate) fn stable_predicate(&self) -> Predicate {
        stored_predicate(&self.stable, &self.defaults)
    }

    /// How many rows the scan returns.
    pub(crate) async fn count(&self) -> Result<u64> {
        ScanRun::new(Arc::new(self.without_columns()))
            .stream()
            .try_fold(0, |rows, batch| async move { Ok(rows + batch.num_rows() as u64) })
            .await
    }

    fn without_columns(&self) -> Self {
        Self { projection: Vec::new(), needed: Vec::new(), schema: arrow_schema([]), ..self.clone() }.with_filters([])
    }

    /// The files of a plain table have whole paths for names.
    fn dir_of(&self, partition: &BinaryRow, bucket: i32) -> Result<String> {
        if self.table.layout().is_some() { Ok(String::new()) } else { self.table.bucket_dir(partition, bucket) }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn projection(&self) -> &[usize] {
        &self.projection
    }

    pub fn limit(&self) -> Option<usize> {
        self.limit
    }

    pub fn is_audit_log(&self) -> bool {
        self.fields.first().is_some_and(|field| field.id == DataField::ROW_KIND_ID)
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn metrics(&self) -> &Arc<ScanMetrics> {
        &self.metrics
    }

    /// The rows in the planned files, superseded ones included.
    pub fn stored_rows(&self) -> usize {
        self.plan.files().map(|file| file.entry.file.row_count as usize).sum()
    }

    /// About how many rows the scan must look at.
    pub fn estimated_rows(&self) -> usize {
        let looked_up = self.keys.map_or(usize::MAX, |keys| keys.saturating_mul(self.plan.splits.len()));
        self.stored_rows().min(looked_up).min(self.unfiltered_limit().unwrap_or(usize::MAX))
    }

    /// About what share of the table's rows pass the filters, by the `statistics` of `ANALYZE TABLE`.
    pub fn selectivity(&self, statistics: &crate::maintain::Statistics) -> f64 {
        let fixed = self.filters.iter().filter(|filter| !filter.is_dynamic());
        fixed.map(|filter| statistics.selectivity(&filter.predicate(), &self.fields)).product()
    }

    /// The columns of the result.
    pub fn projected_fields(&self) -> impl Iterator<Item = &DataField> {
        self.projection.iter().map(|&column| &self.fields[column])
    }

    /// The number of rows in the result, before any limit, if it is known without reading a file.
    pub fn known_rows(&self) -> Option<usize> {
        if self.is_filtered() {
            return None;
        }
        self.plan.splits.iter().map(|split| self.merger.known_rows(&self.table, split)).sum()
    }

    /// Whether rows of the planned files are still to be filtered out.
    pub fn is_filtered(&self) -> bool {
        self.filters.iter().any(|filter| !filter.is_dynamic())
    }

    fn needed_fields(&self) -> impl Iterator<Item = &DataField> {
        self.needed.iter().map(|&column| &self.fields[column]).filter(|field| field.id != DataField::ROW_POSITION_ID)
    }

    fn unfiltered_limit(&self) -> Option<usize> {
        self.limit.filter(|_| self.filters.is_empty())
    }

    fn narrowing(&self) -> Narrowing<'_> {
        match (&self.key_intervals, self.unfiltered_limit()) {
            (Some(intervals), _) => Narrowing::Keys(intervals),
            (None, Some(limit)) => Narrowing::Limit(limit),
            (None, None) => Narrowing::None,
        }
    }

    fn current_predicate(&self) -> Predicate {
        stored_predicate(&self.filters, &self.defaults)
    }
}
