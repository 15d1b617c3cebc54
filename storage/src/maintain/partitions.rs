//! Expiring partitions, and marking them as done.

use std::collections::BTreeMap;

use chrono::{NaiveDateTime, TimeDelta};
use itertools::Itertools;
use serde_json::{Value, json};

use super::partition_time::PartitionTime;
use super::sweep::persist;
use super::{millis_ago, now_millis};
use crate::commit::{self, Change, Replaced, Work};
use crate::spec::{BinaryRow, Datum, partition_path};
use crate::write::PartitionSpec;
use crate::{Error, Result, Table};

const DEFAULT_MOST_EXPIRED: usize = 100;

impl Table {
    /// Drops the partitions that are older than `partition.expiration-time`, and returns each as `a=1, b=2`.
    ///
    /// `now` is on the clock that the partitions' values go by.
    pub async fn expire_partitions(&self, now: NaiveDateTime) -> Result<Vec<String>> {
        persist(|| self.try_expire_partitions(now)).await
    }

    async fn try_expire_partitions(&self, now: NaiveDateTime) -> Result<Vec<String>> {
        let (schema, change) = (self.schema(), self.empty_change()?);
        let (options, keys, columns) = (&schema.options, &schema.partition_keys, self.required_partition_columns()?);
        let Some(age) = options.duration("partition.expiration-time")? else {
            return Err(Error::invalid("give expiration_time, or set option 'partition.expiration-time'"));
        };
        let strategy = options.get("partition.expiration-strategy").unwrap_or("values-time");
        let by_values = match strategy.trim().to_ascii_lowercase().as_str() {
            "values-time" => Some(PartitionTime::new(options)?),
            "update-time" => None,
            _ => {
                return Err(Error::unsupported(format!("partition expiration strategy '{strategy}' is not supported")));
            }
        };
        let most = options.parse("partition.expiration-max-num")?.unwrap_or(DEFAULT_MOST_EXPIRED);
        let Some(latest) = self.latest_snapshot().await? else { return Ok(Vec::new()) };

        let types = schema.types_of(&columns);
        let mut updated: BTreeMap<Vec<Datum>, i64> = BTreeMap::new();
        let files = self.live_files(&self.data_manifests(&latest).await?, |_| Ok(true)).await?;
        for run in files.chunk_by(|a, b| a.partition == b.partition) {
            let newest = updated.entry(run[0].partition.decode(&types)?).or_insert(i64::MIN);
            *newest =
                run.iter().map(|entry| entry.file.creation_time_millis.unwrap_or(i64::MAX)).fold(*newest, i64::max);
        }
        let cutoff = TimeDelta::from_std(age).ok().and_then(|age| now.checked_sub_signed(age));
        let (mut specs, mut names) = (Vec::new(), Vec::new());
        for (values, updated) in updated {
            let texts: Vec<_> = values.iter().zip(&types).map(|(value, kind)| value.cast_text(kind)).try_collect()?;
            let expired = match &by_values {
                Some(time) => time.of(keys, &texts).zip(cutoff).is_some_and(|(time, cutoff)| time < cutoff),
                None => updated < millis_ago(age),
            };
            if expired && specs.len() < most {
                let pairs = keys.iter().zip(&texts);
                names.push(pairs.map(|(key, text)| format!("{key}={}", text.as_deref().unwrap_or("null"))).join(", "));
                specs.push(PartitionSpec(columns.iter().copied().zip(values).collect()));
            }
        }
        if !specs.is_empty() {
            // A write in the meantime makes its partition new again.
            let read = by_values.is_none().then_some(Some(latest));
            let change = Change { replaced: Replaced::matching(schema, &specs)?, read, ..change };
            commit::submit(self, Work::Change(Box::new(change))).await?;
        }
        Ok(names)
    }

    /// Writes `_SUCCESS` in the folder of each partition.
    pub async fn mark_partitions_done(&self, partitions: &[PartitionSpec]) -> Result<()> {
        let (schema, columns) = (self.schema(), self.required_partition_columns()?);
        let actions = schema.options.list("partition.mark-done-action");
        if let Some(action) = actions.iter().find(|action| !action.eq_ignore_ascii_case("success-file")) {
            return Err(Error::unsupported(format!("'partition.mark-done-action' = '{action}' is not supported")));
        }
        let mut paths = Vec::new();
        for partition in partitions {
            let value = |column: &usize| match partition.0.iter().find(|(given, _)| given == column) {
                Some((_, value)) => Ok(value.clone()),
                None => {
                    Err(Error::invalid(format!("partition column `{}` needs a value", schema.fields[*column].name)))
                }
            };
            let values: Vec<_> = columns.iter().map(value).try_collect()?;
            let folder = partition_path(schema, &BinaryRow::encode(&values, &schema.types_of(&columns))?)?;
            paths.push(format!("{}/{folder}_SUCCESS", self.location()));
        }
        for path in paths {
            write_success_file(self, &path).await?;
        }
        Ok(())
    }

    fn required_partition_columns(&self) -> Result<Vec<usize>> {
        match self.schema().partition_columns()? {
            none if none.is_empty() => Err(Error::invalid(format!("table {} has no partitions", self.name()))),
            columns => Ok(columns),
        }
    }
}

/// Tells schedulers that a partition or tag is complete.
pub(crate) async fn write_success_file(table: &Table, path: &str) -> Result<()> {
    let earlier = table.io().try_read(path).await?.and_then(|json| serde_json::from_slice::<Value>(&json).ok());
    let now = now_millis();
    let created = earlier.and_then(|earlier| earlier["creationTime"].as_i64()).unwrap_or(now);
    let content = json!({ "creationTime": created, "modificationTime": now });
    table.io().replace(path, content.to_string().into()).await
}
