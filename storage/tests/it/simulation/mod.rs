//! The real commit code on a disk that fails, stalls, fills up and loses power.
//!
//! `SIMULATION_SEEDS=0..10000` chooses the seeds, and `SIMULATION_STRIDE=1` puts every fault at every call.

mod audit;
mod bank;
mod device;
mod network;
mod tree;
mod world;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use audit::Outcome;
use bank::{JOURNAL, Statement, TABLES, WAREHOUSE};
use device::{Device, Fault, Faults, Flaw};
use paimon_storage::ErrorKind;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tree::Tree;
use world::{World, in_process};

const STATEMENTS: usize = 8;
/// The cheapest to write and read in a build without optimisation.
const PLAIN_FILES: [&str; 3] = ["file.format=avro", "file.compression=none", "manifest.compression=null"];
const DYNAMIC: &[&str] = &["primary-key=id", "dynamic-bucket.target-row-num=2"];
const VECTORS: &[&str] = &["primary-key=id", "bucket=1", "deletion-vectors.enabled=true"];
const ACCOUNT_LAYOUTS: [&[&str]; 6] = [
    &["primary-key=id", "bucket=1"],
    &["primary-key=id", "bucket=2", "num-sorted-run.compaction-trigger=2"],
    DYNAMIC,
    VECTORS,
    &["primary-key=id", "bucket=1", "changelog-producer=lookup"],
    &["primary-key=id", "partition=p"],
];
const BREAKING: [Fault; 6] =
    [Fault::Fail, Fault::Misreport, Fault::Repeat, Fault::Full(40), Fault::Kill, Fault::PowerCut];
const DELAYS: [Fault; 3] = [Fault::Delay(10), Fault::Delay(80), Fault::Delay(400)];

/// A disk with empty tables.
fn new_bank(seed: u64, flaw: Option<Flaw>, accounts: [&[&str]; 2], shared: &[&str]) -> Arc<Device> {
    let device = Device::new(Tree::default(), seed, None);
    let created = in_process(&device, async |bank| {
        for (table, own) in accounts.into_iter().chain([&["partition=p"][..]]).enumerate() {
            bank.create(table, &[own, shared, &PLAIN_FILES].concat()).await.unwrap();
        }
    });
    created.unwrap().unwrap();
    Device::new(device.state.lock().tree.clone(), seed, flaw)
}

fn random_statement(random: &mut StdRng, expires: bool) -> Statement {
    // Most statements go for the same table.
    let (table, any_table) = (usize::from(random.random_bool(0.2)), *[0, 0, 1, JOURNAL].choose(random).unwrap());
    let (from, step) = (random.random_range(0..3), random.random_range(1..3));
    match random.random_range(0..20) {
        0..3 => Statement::Note,
        3..6 => Statement::Open { table, id: 100 + step },
        6..11 => Statement::Transfer { table, from, to: (from + step) % 3, overwrites: random.random_bool(0.25) },
        11..14 => Statement::Wire { from, to: step },
        14..16 => Statement::Compact(any_table),
        16..18 if expires => Statement::Expire(any_table),
        18 => Statement::Alter(any_table),
        _ => Statement::Audit,
    }
}

fn simulate(seed: u64, flaw: Option<Flaw>) -> (World, Result<(), String>) {
    let mut random = StdRng::seed_from_u64(seed);
    // In a calm world calls are only delayed, and nothing expires under a slow statement.
    let is_calm = random.random_bool(0.25);
    let mut options = vec!["manifest.merge-min-count=4"];
    if !is_calm && random.random_bool(0.3) {
        options.extend(["snapshot.num-retained.min=2", "snapshot.num-retained.max=3"]);
    }
    let layouts = [(); 2].map(|()| *ACCOUNT_LAYOUTS.choose(&mut random).unwrap());
    let statements = (0..STATEMENTS).map(|_| random_statement(&mut random, !is_calm)).collect();
    let world = World::new(new_bank(seed, flaw, layouts, &options), statements);
    world.device.state.lock().is_remote = random.random_bool(0.25);
    let breaking = BREAKING.into_iter().filter(|_| !is_calm && random.random_bool(0.6));
    let faults = DELAYS.into_iter().chain(breaking).collect();
    world.device.inject(Faults::Random(faults, *[0.002, 0.005, 0.01].choose(&mut random).unwrap()));
    world.run(random.random_range(2..=3), random.random_range(1..=2));
    let mut verdict = world.check();
    for (statement, outcome) in world.statements.iter().zip(&*world.outcomes.lock()).filter(|_| is_calm) {
        match (statement, outcome) {
            (_, Outcome::Acknowledged) => {}
            (Statement::Wire { .. }, Outcome::Failed(error)) if error.kind() == ErrorKind::Conflict => {}
            _ => verdict = verdict.and(Err(format!("without any failure, {statement:?} ended as {outcome:?}"))),
        }
    }
    (world, verdict)
}

/// Runs all cases, several at once because they mostly wait, and fails with the reports that they return.
fn check_all<T: Sync>(cases: &[T], run: impl Fn(&T) -> Option<String> + Sync) {
    let (next, reports) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..2 * std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(case) = cases.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let report = run(case).inspect(|report| eprintln!("{report}"));
                    reports.lock().extend(report);
                }
            });
        }
    });
    let failed = reports.into_inner().len();
    assert!(!cases.is_empty() && failed == 0, "{failed} of {} cases failed", cases.len());
}

#[test]
fn random_histories_lose_and_double_nothing() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "0..100".to_owned());
    let (first, end) = seeds.split_once("..").expect("SIMULATION_SEEDS is a range, such as 0..10000");
    let seeds: Vec<u64> = (first.parse().unwrap()..end.parse().unwrap()).collect();
    check_all(&seeds, |&seed| {
        let (world, verdict) = simulate(seed, None);
        verdict.err().map(|problem| world.report(&format!("seed {seed}"), &problem))
    });
}

#[test]
fn a_broken_commit_is_noticed() {
    let folders = ["snapshot", "manifest", "bucket-", "p="].map(Flaw::FoldersAreNotSynced);
    for flaw in [Flaw::LinkOverwrites, Flaw::FilesAreNotSynced].into_iter().chain(folders) {
        assert!((0..1000).any(|seed| simulate(seed, Some(flaw)).1.is_err()), "{flaw:?} went unnoticed");
    }
}

/// A bank with some history, and a way to run `last` on a copy of it.
fn rehearsal(layout: &[&str], last: Statement) -> impl Fn(Faults) -> World + Sync + use<> {
    let transfer = |table| Statement::Transfer { table, from: 0, to: 1, overwrites: false };
    let mut statements = vec![transfer(0), transfer(0), Statement::Compact(0), transfer(0), transfer(0), transfer(1)];
    let past = World::new(new_bank(0, None, [layout, ACCOUNT_LAYOUTS[0]], &[]), statements.clone());
    past.run(1, 1);
    let tree = past.device.state.lock().tree.clone();
    statements.push(last);
    move |faults| {
        let seed = if let Faults::At(call, _) = faults { call as u64 } else { 0 };
        let world = World::new(Device::new(tree.clone(), seed, None), statements.clone());
        world.skip(statements.len() - 1);
        world.device.inject(faults);
        world.run(1, 1);
        world
    }
}

#[test]
fn any_one_call_may_fail() {
    let stride = std::env::var("SIMULATION_STRIDE").map_or(13, |stride| stride.parse().unwrap());
    let scenes = [
        (DYNAMIC, Statement::Note),
        (DYNAMIC, Statement::Open { table: 0, id: 100 }),
        (VECTORS, Statement::Transfer { table: 0, from: 1, to: 2, overwrites: true }),
        (DYNAMIC, Statement::Wire { from: 0, to: 1 }),
        (DYNAMIC, Statement::Compact(0)),
        (DYNAMIC, Statement::Expire(0)),
    ];
    for (layout, last) in scenes {
        let (run, mut cases) = (rehearsal(layout, last), Vec::new());
        for (call, event) in run(Faults::None).device.state.lock().events.iter().enumerate() {
            // Dying before a read is the same as dying before the next change.
            let faults = if event.call.changes() { &BREAKING[..] } else { &[Fault::Fail] };
            cases.extend(faults.iter().map(|&fault| (call, fault)));
        }
        let cases: Vec<_> = cases.into_iter().step_by(stride).collect();
        check_all(&cases, |&(call, fault)| {
            let world = run(Faults::At(call, fault));
            world.check().err().map(|problem| world.report(&format!("{last:?}, {fault:?} at call {call}"), &problem))
        });
    }
}

#[test]
fn a_full_disk_fails_the_statement_and_leaves_no_file() {
    let run = rehearsal(DYNAMIC, Statement::Open { table: 0, id: 100 });
    let tables = |world: &World| {
        TABLES.map(|table| world.device.state.lock().tree.files(&format!("{WAREHOUSE}/default.db/{table}")))
    };
    let roomy = run(Faults::None);
    let needs_space = |event: &device::Event| event.call.needs_space() && event.path.iter().any(|part| part == "a");
    let calls: Vec<usize> = {
        let events = &roomy.device.state.lock().events;
        let link = events.iter().position(|event| event.call == device::Call::Link).unwrap();
        (0..=link).filter(|&call| needs_space(&events[call])).collect()
    };
    let before = tables(&run(Faults::At(calls[0], Fault::Full(usize::MAX))));
    assert_ne!(before, tables(&roomy));
    for call in calls {
        let world = run(Faults::At(call, Fault::Full(usize::MAX)));
        // Syncs run on other threads, so the same number is not always the same call.
        match world.outcomes.lock().last().unwrap() {
            Outcome::Failed(error) => {
                assert_eq!(error.kind(), ErrorKind::ResourceExhausted, "{error}");
                assert_eq!(tables(&world), before, "call {call}");
            }
            outcome => assert!(matches!(outcome, Outcome::Acknowledged), "{outcome:?}"),
        }
        world.check().unwrap();
    }
}
