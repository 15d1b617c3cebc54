//! Carries a statement from its start to its last row.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::running::State;
use super::{Activity, Finished, Presence, Running, Work, now_micros};
use crate::{Error, ErrorKind, Outcome, Result, Rows};

/// Dropping it before the statement's end counts as cancelling.
pub(crate) struct Tracked {
    activity: Arc<Activity>,
    pub running: Arc<Running>,
    timer: Option<AbortOnDropHandle<()>>,
    ended: bool,
}

impl Tracked {
    pub fn begin(session: &Presence, work: Work, text: Arc<str>) -> Self {
        let (activity, running) = (session.activity.clone(), Arc::new(Running::new(session, work, text)));
        *session.used_micros.lock() = now_micros();
        activity.statements.lock().insert(running.id.clone(), running.clone());
        // A commit that is cut off leaves its outcome unknown, and has little left to do anyway.
        let timer = activity.supervision.timeout.filter(|_| work != Work::Commit).map(|limit| {
            let running = running.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(limit).await;
                running
                    .stop(ErrorKind::DeadlineExceeded, format!("The statement ran longer than the limit of {limit:?}"));
            }))
        });
        Self { activity, running, timer, ended: false }
    }

    /// Runs work that leaves no rows to stream. `count` gives the rows that it wrote.
    pub async fn complete<T>(mut self, work: impl Future<Output = Result<T>>, count: impl Fn(&T) -> u64) -> Result<T> {
        let value = self.run(work).await?;
        self.succeed(count(&value));
        Ok(value)
    }

    pub async fn execute(mut self, work: impl Future<Output = Result<Outcome>>) -> Result<Outcome> {
        Ok(match self.run(work).await? {
            Outcome::Rows(rows) if self.running.work == Work::Query => Outcome::Rows(self.stream(rows)),
            outcome => {
                self.succeed(if let Outcome::Count(count) = outcome { count } else { 0 });
                outcome
            }
        })
    }

    async fn run<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (activity, running) = (&self.activity, &self.running);
        let outcome = {
            // An ingest goes at its client's pace, and a query takes its turn once its rows are asked for.
            let takes_turn = matches!(running.work, Work::Write | Work::Call);
            let admitted = async {
                let _turn = if takes_turn { Some(activity.wait_for_turn(running).await?) } else { None };
                work.await
            };
            let mut admitted = pin!(admitted.instrument(tracing::info_span!("statement", query = running.id)));
            poll_fn(|context| {
                running
                    .watch(context)
                    .map_or_else(|stopped| Poll::Ready(Err(stopped)), |()| admitted.as_mut().poll(context))
            })
            .await
        };
        outcome.map_err(|error| self.fail(error))
    }

    /// A query keeps its turn up to its first rows. By then its sorts and joins have taken their memory, and from
    /// then on it may wait for a slow client, which must hold up nobody.
    fn stream(mut self, mut rows: Rows) -> Rows {
        let (activity, running) = (self.activity.clone(), self.running.clone());
        // A query that follows a feed may wait any time even for its first rows.
        if rows.progress.is_endless() {
            (self.timer, rows.progress.follower) = (None, Arc::downgrade(&running));
            running.skip_queue();
        }
        let mut batches = rows.stream.fuse();
        let admitted = async move {
            running.set_state(State::Running);
            let skips_queue = running.skips_queue.load(Ordering::Relaxed);
            let _turn = if skips_queue { None } else { Some(activity.wait_for_turn(&running).await?) };
            let first = batches.try_next().await?;
            running.set_state(State::Streaming);
            Ok::<_, Error>(stream::iter(first.map(Ok)).chain(batches))
        };
        self.running.set_state(State::Ready);
        *self.running.result.lock() = Some(stream::once(admitted).try_flatten().boxed());
        rows.stream = stream::poll_fn(move |context| self.poll_batch(context)).boxed();
        rows
    }

    fn poll_batch(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<RecordBatch>>> {
        if self.ended {
            return Poll::Ready(None);
        }
        let next = {
            let mut result = self.running.result.lock();
            match (self.running.watch(context), result.as_mut()) {
                (Err(stopped), _) => Some(Err(stopped)),
                (Ok(()), Some(batches)) => ready!(batches.poll_next_unpin(context)),
                (Ok(()), None) => Some(Err(Error::internal("The statement lost its result"))),
            }
        };
        match &next {
            Some(Ok(batch)) => drop(self.running.rows.fetch_add(batch.num_rows() as u64, Ordering::Relaxed)),
            Some(Err(error)) => return Poll::Ready(Some(Err(self.fail(error.clone())))),
            None => self.succeed(0),
        }
        Poll::Ready(next)
    }

    fn succeed(&mut self, rows: u64) {
        self.running.rows.fetch_add(rows, Ordering::Relaxed);
        self.end(None);
    }

    fn fail(&mut self, error: Error) -> Error {
        self.end(Some(&error));
        match self.activity.supervision.observer {
            Some(_) => Error::new(error.kind(), format!("{error} (query {})", self.running.id)),
            None => error,
        }
    }

    fn end(&mut self, error: Option<&Error>) {
        (self.ended, self.timer) = (true, None);
        let running = &self.running;
        self.activity.statements.lock().remove(&running.id);
        let result = running.result.lock().take();
        drop(result);
        let is_news = running.work != Work::Prepare || error.is_some();
        if let Some(observer) = self.activity.supervision.observer.as_ref().filter(|_| is_news) {
            observer.finished(&Finished {
                id: &running.id,
                user: &running.user,
                client: running.client,
                work: running.work,
                targets: &running.targets.lock(),
                rows: running.rows.load(Ordering::Relaxed),
                elapsed: running.started.elapsed(),
                error,
            });
        }
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        if !self.ended {
            self.end(Some(&Error::new(ErrorKind::Cancelled, "The client gave up the statement")));
        }
    }
}
