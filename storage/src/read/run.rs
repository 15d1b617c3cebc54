//! One execution of a scan, shared by any number of streams. Each takes work when it is free.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arrow::array::{RecordBatch, RecordBatchOptions};
use futures::future::{BoxFuture, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Scan;
use super::file::{BLOCK_ROWS, DataFile};
use super::morsel::{Morsel, MorselReader};
use crate::Result;

/// A stream gives way this often, so that short queries and cancellation get their turn.
const TIME_SLICE: Duration = Duration::from_millis(2);

/// How far a scan of a remote table runs ahead of its streams.
const SPLITS_AHEAD: usize = 32;
const MORSELS_AHEAD: usize = 128;
const BYTES_AHEAD: u64 = 128 << 20;

enum Work {
    Morsel(Morsel),
    /// Rows of which no column is needed.
    Rows(usize),
}

/// The work of a split, once its survivors are known. Whoever waits for it drives it.
type OpenSplit = Shared<BoxFuture<'static, Result<Arc<Mutex<VecDeque<Work>>>>>>;

pub struct ScanRun {
    scan: Arc<Scan>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    next_split: usize,
    open: Vec<(usize, OpenSplit)>,
    /// The splits from `next_split` on that are being opened already, each by a task.
    ahead: VecDeque<(OpenSplit, AbortOnDropHandle<()>)>,
}

impl ScanRun {
    pub fn new(scan: Arc<Scan>) -> Arc<Self> {
        Arc::new(Self { scan, state: Mutex::default() })
    }

    /// The streams of a run together give each row once, in no order.
    pub fn stream(self: &Arc<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        let worker = Worker { run: self.clone(), split: None, reader: None, rows: 0, rested: Instant::now() };
        let next = |mut worker: Worker| async move { Ok(worker.next().await?.map(|batch| (batch, worker))) };
        futures::stream::try_unfold(worker, next).boxed()
    }

    /// A new split while there are any, and then another stream's.
    fn claim(self: &Arc<Self>, finished: Option<usize>) -> Option<(usize, OpenSplit)> {
        let mut state = self.state.lock();
        state.open.retain(|(index, _)| Some(*index) != finished);
        let index = state.next_split;
        if index < self.scan.plan.splits.len() {
            state.next_split += 1;
            let open = |index| open_split(self.scan.clone(), index).boxed().shared();
            let split = state.ahead.pop_front().map_or_else(|| open(index), |(split, _)| split);
            state.open.push((index, split));
            if self.looks_ahead() {
                let end = self.scan.plan.splits.len().min(index + SPLITS_AHEAD);
                for split in (state.next_split + state.ahead.len()..end).map(open) {
                    let (run, opened) = (Arc::downgrade(self), split.clone());
                    let task = tokio::spawn(async move {
                        if let (Ok(_), Some(run)) = (opened.await, run.upgrade()) {
                            run.fetch_ahead();
                        }
                    });
                    state.ahead.push_back((split, AbortOnDropHandle::new(task)));
                }
            }
            return state.open.last().cloned();
        }
        state.open.iter().find(|(_, split)| split.peek().is_some()).or(state.open.first()).cloned()
    }

    /// A limit may well be met by the first file.
    fn looks_ahead(&self) -> bool {
        !self.scan.table.is_local() && self.scan.unfiltered_limit().is_none()
    }

    /// Asks for the bytes of the work that comes next, as far as the budget goes.
    fn fetch_ahead(&self) {
        let queues: Vec<_> = {
            let state = self.state.lock();
            let splits = state.open.iter().map(|(_, split)| split).chain(state.ahead.iter().map(|(split, _)| split));
            splits.filter_map(|split| split.peek()?.clone().ok()).collect()
        };
        let (mut morsels, mut bytes) = (0, 0);
        for queue in queues {
            for work in queue.lock().iter_mut() {
                if morsels >= MORSELS_AHEAD || bytes >= BYTES_AHEAD {
                    return;
                }
                if let Work::Morsel(morsel) = work {
                    // The stream that takes it meets the error again.
                    bytes += morsel.prefetch(&self.scan).map_or(0, |fetched| fetched.bytes());
                    morsels += 1;
                }
            }
        }
    }
}

async fn open_split(scan: Arc<Scan>, index: usize) -> Result<Arc<Mutex<VecDeque<Work>>>> {
    let (split, table) = (&scan.plan.splits[index], &scan.table);
    let dir = scan.dir_of(&split.partition, split.bucket)?;
    let survivors = scan.merger.survivors(table, &dir, split, scan.narrowing()).await?;
    let only_counts = scan.needed.is_empty() && scan.filters.is_empty();
    if !only_counts && scan.unfiltered_limit().is_none() {
        let files = split.files.iter().zip(&survivors.files).filter(|(file, alive)| file.has_rows && alive.count > 0);
        let files = files.map(|(file, _)| file).collect();
        table.open_ahead(files).await;
    }
    let mut work = VecDeque::new();
    for (file, alive) in split.files.iter().zip(&survivors.files).filter(|(file, _)| file.has_rows) {
        let stored = file.entry.file.row_count as usize;
        if alive.count == 0 {
            scan.metrics.rows_skipped.fetch_add(stored as u64, Relaxed);
        } else if only_counts {
            scan.metrics.rows_read.fetch_add(stored as u64, Relaxed);
            work.push_back(Work::Rows(alive.count));
        } else {
            let file = DataFile::open(table, &dir, file).await?;
            work.extend(Morsel::of_file(&file, alive.bits.as_ref()).into_iter().map(Work::Morsel));
        }
    }
    match &survivors.folded {
        Some(folded) if only_counts => work.push_back(Work::Rows(folded.alive.count_set_bits())),
        Some(folded) => work.extend(Morsel::of_folded(folded).map(Work::Morsel)),
        None => {}
    }
    Ok(Arc::new(Mutex::new(work)))
}

struct Worker {
    run: Arc<ScanRun>,
    split: Option<(usize, OpenSplit)>,
    reader: Option<MorselReader>,
    /// Rows without columns that are still to be given.
    rows: usize,
    rested: Instant,
}

impl Worker {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if self.rested.elapsed() > TIME_SLICE {
                tokio::task::yield_now().await;
                self.rested = Instant::now();
            }
            if self.rows > 0 {
                let rows = self.rows.min(BLOCK_ROWS);
                self.rows -= rows;
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                return Ok(Some(RecordBatch::try_new_with_options(
                    self.run.scan.schema.clone(),
                    Vec::new(),
                    &options,
                )?));
            }
            if let Some(reader) = self.reader.as_mut().filter(|reader| !reader.is_done()) {
                match reader.step()? {
                    Some(batch) => return Ok(Some(batch)),
                    None => continue,
                }
            }
            self.reader = None;
            let work = match self.split.as_ref().map(|(_, split)| split.clone()) {
                Some(split) => split.await?.lock().pop_front(),
                None => None,
            };
            match work {
                Some(Work::Morsel(mut morsel)) => {
                    if !self.run.scan.table.is_local() {
                        let fetched = morsel.prefetch(&self.run.scan)?;
                        if self.run.looks_ahead() {
                            self.run.fetch_ahead();
                        }
                        fetched.arrived().await?;
                    }
                    let split = self.split.as_ref().map_or(0, |(index, _)| *index);
                    self.reader = Some(MorselReader::new(self.run.scan.clone(), split, morsel)?);
                }
                Some(Work::Rows(rows)) => self.rows = rows,
                None => {
                    self.split = self.run.claim(self.split.as_ref().map(|(index, _)| *index));
                    if self.split.is_none() {
                        return Ok(None);
                    }
                }
            }
        }
    }
}
