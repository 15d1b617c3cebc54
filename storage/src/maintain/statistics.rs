//! What `ANALYZE TABLE` found, and what it says about the rows that a filter keeps.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::cache::CacheKey;
use crate::commit::{self, Change, Work};
use crate::scan::{Predicate, Test};
use crate::spec::{DataField, Datum, Snapshot, TypeKind};
use crate::{Error, Result, Table};

/// The share of rows that a test is taken to keep if nothing is known about its column.
const ASSUMED_SELECTIVITY: f64 = 0.2;

/// A file in the folder `statistics`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statistics {
    pub snapshot_id: i64,
    pub schema_id: i64,
    pub merged_record_count: Option<u64>,
    pub merged_record_size: Option<u64>,
    /// By the column's name.
    #[serde(default)]
    pub col_stats: IndexMap<String, ColumnSummary>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ColumnSummary {
    pub col_id: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distinct_count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub null_count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub avg_len: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_len: Option<u64>,
}

impl ColumnSummary {
    /// A minimum or maximum as Java reads it back.
    pub fn spell_bound(value: &Datum, kind: &TypeKind) -> Result<Option<String>> {
        if matches!(value, Datum::Timestamp(_)) { value.cast_text(kind) } else { value.legacy_text(kind) }
    }

    /// The share of the values that are below `value`, were they spread evenly.
    fn share_below(&self, value: &Datum, kind: &TypeKind) -> Option<f64> {
        let number = |text: &str| {
            let time = || chrono::NaiveDateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f").ok();
            text.parse::<f64>().ok().or_else(|| Some(time()?.and_utc().timestamp_millis() as f64))
        };
        let (min, max) = (number(self.min.as_ref()?)?, number(self.max.as_ref()?)?);
        let share = (number(&Self::spell_bound(value, kind).ok()??)? - min) / (max - min);
        share.is_finite().then(|| share.clamp(0.0, 1.0))
    }
}

impl Statistics {
    pub fn column(&self, field: &DataField) -> Option<&ColumnSummary> {
        self.col_stats.values().find(|column| column.col_id == field.id)
    }

    /// About what share of the rows pass. `fields` are the columns that the predicate counts.
    pub fn selectivity(&self, predicate: &Predicate, fields: &[DataField]) -> f64 {
        let share = |part| self.selectivity(part, fields);
        match predicate {
            Predicate::True => ASSUMED_SELECTIVITY,
            Predicate::And(parts) => parts.iter().map(share).product(),
            Predicate::Or(parts) => parts.iter().map(share).sum::<f64>().min(1.0),
            Predicate::Leaf { column, test } => {
                fields.get(*column).and_then(|field| self.share_passing(test, field)).unwrap_or(ASSUMED_SELECTIVITY)
            }
        }
    }

    fn share_passing(&self, test: &Test, field: &DataField) -> Option<f64> {
        let (column, kind) = (self.column(field)?, &field.data_type.kind);
        let nulls = (column.null_count? as f64 / self.merged_record_count?.max(1) as f64).min(1.0);
        let one_value = 1.0 / column.distinct_count?.max(1) as f64;
        let of_values = match test {
            Test::IsNull => return Some(nulls),
            Test::IsNotNull => 1.0,
            Test::Eq(_) => one_value,
            Test::NotEq(_) => 1.0 - one_value,
            Test::In(values) => one_value * values.len() as f64,
            Test::Lt(value) | Test::LtEq(value) => column.share_below(value, kind)?.max(one_value),
            Test::Gt(value) | Test::GtEq(value) => (1.0 - column.share_below(value, kind)?).max(one_value),
        };
        Some(of_values.min(1.0) * (1.0 - nulls))
    }
}

impl Table {
    /// Those of the last `ANALYZE TABLE` up to this snapshot, unless the schema has changed since.
    pub async fn statistics(&self, snapshot: &Snapshot) -> Result<Option<Arc<Statistics>>> {
        let Some(name) = &snapshot.statistics else { return Ok(None) };
        let path = self.statistics_path(name);
        let key = CacheKey::File(path.as_str().into());
        if let Some(cached) = self.storage().cache.get(&key) {
            return Ok(Some(cached));
        }
        let json = self.io().read(&path).await?;
        let statistics: Arc<Statistics> =
            Arc::new(serde_json::from_slice(&json).map_err(|error| Error::corrupt(error).in_file(&path))?);
        self.storage().cache.insert(key, statistics.clone(), 2 * json.len());
        Ok(Some(statistics))
    }

    /// Commits a snapshot that changes no row, with what was found in the `rows` of `analyzed`.
    pub async fn commit_statistics(
        &self,
        analyzed: &Snapshot,
        rows: u64,
        columns: IndexMap<String, ColumnSummary>,
    ) -> Result<()> {
        let files = self.live_files(&self.data_manifests(analyzed).await?, |_| Ok(true)).await?;
        let stored_bytes: i64 = files.iter().map(|entry| entry.file.file_size).sum();
        let stored_rows: i64 = files.iter().map(|entry| entry.file.row_count).sum();
        let statistics = Statistics {
            snapshot_id: analyzed.id,
            schema_id: self.schema().id,
            merged_record_count: Some(rows),
            merged_record_size: Some((stored_bytes as f64 * (rows as f64 / stored_rows.max(1) as f64)) as u64),
            col_stats: columns,
        };
        let name = format!("stat-{}-0", uuid::Uuid::new_v4());
        let change = Change { statistics: Some(name.clone()), ..self.empty_change()? };
        let json = serde_json::to_vec_pretty(&statistics).map_err(Error::internal)?;
        change.staged.files().write(self.statistics_path(&name), &json).await?;
        commit::submit(self, Work::Change(Box::new(change))).await
    }

    fn statistics_path(&self, name: &str) -> String {
        format!("{}/statistics/{name}", self.location())
    }
}
