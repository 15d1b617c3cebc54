//! Compaction in other processes. They write the files, and this one commits them all at once.

use std::collections::HashMap;
use std::sync::Arc;

use futures::TryStreamExt;
use futures::stream::BoxStream;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::Strategy;
use super::bucket::Bucket;
use super::job::Outcome;
use super::pace::Control;
use super::settings::Producer;
use super::task::{self, Action, Task};
use super::universal::Unit;
use crate::portable::{Blob, PortableSplits, PortableTable};
use crate::scan::{Split, SplitFile};
use crate::write::{Handover, Layout, Staged};
use crate::{Error, Result, Table};

pub trait Crew: Send + Sync {
    /// Has each task done as part of one [`Portion`]. `None` leaves the round to this process, and a conflict starts
    /// it over.
    fn compact(&self, round: &Round) -> Option<BoxStream<'static, Result<Report>>>;
}

/// The tasks of one commit.
pub struct Round<'a> {
    pub table: PortableTable,
    /// The files that each task looks at.
    pub splits: Vec<Split>,
    tasks: &'a [Task],
    is_awaited: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Portion {
    pub table: PortableTable,
    splits: PortableSplits,
    orders: Vec<Order>,
    is_awaited: bool,
}

/// A task, without its split.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Order {
    number: usize,
    files: Vec<String>,
    /// The level that a merge writes, whether that is the top one, and whether the merge is partial.
    merge: Option<(i32, bool, bool)>,
    strategy: Strategy,
    producer: Producer,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    files: Handover,
    edits: Vec<Edits>,
}

/// What a task does to the files that were there, by their names.
#[derive(Serialize, Deserialize)]
struct Edits {
    number: usize,
    removed: Vec<String>,
    hidden: Vec<(String, Blob)>,
}

impl Round<'_> {
    /// How many stored rows the tasks rewrite at most.
    pub fn rows(&self) -> usize {
        self.tasks.iter().flat_map(Task::files).map(|file| file.entry.file.row_count as usize).sum()
    }

    /// The tasks at these positions.
    pub fn portion(&self, numbers: &[usize]) -> Result<Portion> {
        let order = |&number: &usize| {
            let task = &self.tasks[number];
            let merge = if let Action::Merge(unit) = &task.action { Some(unit) } else { None };
            Order {
                number,
                files: task.files().iter().map(name).collect(),
                merge: merge.map(|unit| (unit.level, unit.to_top, unit.partial)),
                strategy: task.strategy,
                producer: task.producer,
            }
        };
        Ok(Portion {
            table: self.table.clone(),
            splits: PortableSplits::new(&numbers.iter().map(|&number| &self.splits[number]).collect::<Vec<_>>())?,
            orders: numbers.iter().map(order).collect(),
            is_awaited: self.is_awaited,
        })
    }
}

impl Portion {
    /// `table` is [`Self::table`], opened.
    pub async fn run(&self, table: &Table) -> Result<Report> {
        let mut tasks = Vec::new();
        for (order, split) in self.orders.iter().zip(self.splits.open(table).await?) {
            let files = named(&split.files, &order.files)?;
            let action = match order.merge {
                Some((level, to_top, partial)) => Action::Merge(Unit { files, level, to_top, partial }),
                None => Action::Concatenate(files),
            };
            let bucket = Arc::new(Bucket { partition: split.partition, number: split.bucket, files: split.files });
            tasks.push(Task { bucket, action, strategy: order.strategy, producer: order.producer });
        }
        let control = Control { cancelled: CancellationToken::new(), hurried: CancellationToken::new() };
        if self.is_awaited {
            control.hurried.cancel();
        }
        let (staged, outcomes) = task::run_all(table, &tasks, &control).await?;
        let edits = self.orders.iter().zip(outcomes).map(|(order, outcome)| {
            let hidden = outcome.hidden.iter().map(|(file, rows)| {
                let mut bytes = Vec::new();
                rows.serialize_into(&mut bytes)?;
                Ok((name(file), Blob(bytes.into())))
            });
            let removed = outcome.removed.iter().map(name).collect();
            Ok(Edits { number: order.number, removed, hidden: hidden.collect::<Result<_>>()? })
        });
        Ok(Report { edits: edits.collect::<Result<_>>()?, files: Handover::of(staged).await? })
    }
}

/// Like [`task::run_all`], if there is a crew and it takes the work.
pub(super) async fn delegate(
    table: &Table,
    tasks: &[Task],
    control: &Control,
) -> Result<Option<(Staged, Vec<Outcome>)>> {
    let Some(crew) = table.storage().crew.get() else { return Ok(None) };
    let Some(portable) = table.portable() else { return Ok(None) };
    let split = |task: &Task| {
        let merged = matches!(task.action, Action::Merge(_));
        let files = if merged { &task.bucket.files } else { task.files() }.to_vec();
        Split { partition: task.bucket.partition.clone(), bucket: task.bucket.number, files, merged }
    };
    let splits = tasks.iter().map(split).collect();
    let round = Round { table: portable, splits, tasks, is_awaited: control.hurried.is_cancelled() };
    let Some(mut reports) = crew.compact(&round) else { return Ok(None) };

    let mut staged = Staged::empty(Layout::new(table.clone())?);
    let mut outcomes: Vec<Option<Outcome>> = tasks.iter().map(|_| None).collect();
    while let Some(report) = control.cancelled.run_until_cancelled(reports.try_next()).await.transpose()?.flatten() {
        report.files.receive(&mut staged).await?;
        for Edits { number, removed, hidden } in report.edits {
            let files = &round.splits.get(number).ok_or_else(|| Error::internal("a report names no task"))?.files;
            let (names, bitmaps): (Vec<_>, Vec<_>) = hidden.into_iter().unzip();
            let bitmaps = bitmaps.iter().map(|bytes| RoaringBitmap::deserialize_from(&bytes.0[..]));
            let hidden = named(files, &names)?.into_iter().zip(bitmaps.collect::<Result<Vec<_>, _>>()?).collect();
            outcomes[number] = Some(Outcome { removed: named(files, &removed)?, hidden, ..Outcome::default() });
        }
    }
    control.check()?;
    let outcomes = outcomes.into_iter().collect::<Option<_>>();
    Ok(Some((staged, outcomes.ok_or_else(|| Error::internal("a task of the compaction was not reported"))?)))
}

fn name(file: &SplitFile) -> String {
    file.entry.file.file_name.clone()
}

fn named(files: &[SplitFile], names: &[String]) -> Result<Vec<SplitFile>> {
    let by_name: HashMap<&String, &SplitFile> = files.iter().map(|file| (&file.entry.file.file_name, file)).collect();
    let find = |name| by_name.get(name).map(|&file| file.clone());
    names.iter().map(find).collect::<Option<_>>().ok_or_else(|| Error::internal("a task names an unknown file"))
}
