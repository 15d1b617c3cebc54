//! Servers that run a list of statements on one faulty disk, restart when they die, and are checked at the end.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use paimon_storage::ErrorKind;
use parking_lot::Mutex;

use super::audit::{Audit, Outcome};
use super::bank::{Bank, Statement, TABLES};
use super::device::{Device, Event};

/// Only a process that hangs takes this long, however busy the machine.
const HANG: Duration = Duration::from_secs(600);

pub struct World {
    pub device: Arc<Device>,
    pub statements: Vec<Statement>,
    pub outcomes: Mutex<Vec<Outcome>>,
    audits: Mutex<Vec<Audit>>,
    next: AtomicUsize,
}

/// Runs `work` in a new process, which shares nothing with others but the disk. `None` if that dies first.
pub fn in_process<T>(device: &Arc<Device>, work: impl AsyncFnOnce(&Bank) -> T) -> Option<paimon_storage::Result<T>> {
    let mount = device.mount();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let life = mount.death.run_until_cancelled(async { Ok(work(&Bank::open(&mount).await?).await) });
    let outcome = runtime.block_on(async { tokio::time::timeout(HANG, life).await }).expect("a process hangs");
    let has_died = mount.death.is_cancelled();
    mount.death.cancel();
    runtime.shutdown_background();
    outcome.filter(|_| !has_died)
}

impl World {
    pub fn new(device: Arc<Device>, statements: Vec<Statement>) -> Self {
        let outcomes = Mutex::new(vec![Outcome::Unanswered; statements.len()]);
        Self { device, statements, outcomes, audits: Mutex::default(), next: AtomicUsize::new(0) }
    }

    /// Takes statements 0 to `count` as acknowledged in an earlier life of the disk.
    pub fn skip(&self, count: usize) {
        self.outcomes.lock()[..count].fill(Outcome::Acknowledged);
        self.next.store(count, Ordering::Relaxed);
    }

    pub fn run(&self, servers: usize, clients: usize) {
        std::thread::scope(|scope| {
            for _ in 0..servers {
                scope.spawn(|| {
                    while self.next.load(Ordering::Relaxed) < self.statements.len() {
                        in_process(&self.device, async |bank| join_all((0..clients).map(|_| self.serve(bank))).await);
                    }
                });
            }
        });
    }

    async fn serve(&self, bank: &Bank) {
        while bank.is_alive() {
            let number = self.next.fetch_add(1, Ordering::Relaxed);
            let Some(&statement) = self.statements.get(number) else { return };
            let before = self.outcomes.lock().clone();
            let result = bank.run(number, statement).await;
            // An answer is sent only by a process that is still alive.
            if bank.is_alive() {
                self.outcomes.lock()[number] = result.clone().map_or_else(Outcome::Failed, |_| Outcome::Acknowledged);
                self.audits.lock().extend(result.ok().flatten().map(|tables| Audit { before, tables }));
            }
        }
    }

    /// Cuts the power, and checks all that was read before and all that is there after.
    pub fn check(&self) -> Result<(), String> {
        self.device.calm_down();
        self.device.state.lock().cut_power();
        let outcomes = self.outcomes.lock().clone();
        let is_ours = |outcome: &&Outcome| matches!(outcome, Outcome::Failed(e) if e.kind() == ErrorKind::Internal);
        if let Some(outcome) = outcomes.iter().find(is_ours) {
            return Err(format!("a fault of the disk was reported as a bug: {outcome:?}"));
        }
        let afterwards = in_process(&self.device, async |bank| {
            let found = bank.audit().await?;
            // The tables must also go on working, and lose nothing by that.
            for table in 0..TABLES.len() {
                bank.run(0, Statement::Compact(table)).await?;
                bank.run(0, Statement::Expire(table)).await?;
            }
            Ok::<_, paimon_storage::Error>([found, bank.audit().await?])
        });
        let found = afterwards.unwrap().flatten().map_err(|error| format!("the warehouse is damaged: {error}"))?;
        let mut audits = self.audits.lock();
        audits.extend(found.map(|tables| Audit { before: outcomes.clone(), tables }));
        audits.iter().try_for_each(|audit| audit.check(&self.statements, &outcomes))
    }

    /// Threads interleave differently each time, so a failure comes with all that happened.
    pub fn report(&self, title: &str, problem: &str) -> String {
        let mut trace = format!("{title}: {problem}\n");
        for (number, (statement, outcome)) in self.statements.iter().zip(&*self.outcomes.lock()).enumerate() {
            writeln!(trace, "{number} {statement:?}: {outcome:?}").unwrap();
        }
        for Event { process, call, path, fault, error } in &self.device.state.lock().events {
            let fault = fault.map(|fault| format!(" [{fault:?}]")).unwrap_or_default();
            let error = error.map(|error| format!(" -> {error:?}")).unwrap_or_default();
            writeln!(trace, "process {process}: {call:?} {}{fault}{error}", path.display()).unwrap();
        }
        let (_, path) = tempfile::Builder::new().prefix("simulation-").tempfile().unwrap().keep().unwrap();
        std::fs::write(&path, trace).unwrap();
        format!("{title}: {problem}\n  every disk call is in {}", path.display())
    }
}
