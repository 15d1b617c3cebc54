//! Random histories of upserts, deletes, overwrites and compactions, read through random filters, against a plain map.

use std::collections::BTreeMap;

use paimon_storage::scan::{Predicate, Test};
use paimon_storage::spec::{Datum, RowKind};
use paimon_storage::write::{PartitionSpec, WriteMode};
use paimon_storage::{StorageConfig, TableView};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::support::{Process, Row, Warehouse, read};

const SEEDS: u64 = 24;
const COMMITS: usize = 8;
const PART: usize = 0;
const ID: usize = 1;
const LINE: usize = 2;
const VERSION: usize = 3;
const COLUMNS: usize = 6;

/// `PAIMON_TEST_SEEDS=100..500` runs other seeds.
#[tokio::test(flavor = "multi_thread")]
async fn tables_agree_with_a_map() {
    let seeds = std::env::var("PAIMON_TEST_SEEDS").map_or(0..SEEDS, |range| {
        let (first, end) = range.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    });
    for seed in seeds {
        println!("seed {seed}");
        History::new(seed).run().await;
    }
}

struct History {
    random: StdRng,
    options: Vec<&'static str>,
    text_ids: bool,
    ids: i64,
    /// The winning version of each key, which may be a delete.
    model: BTreeMap<Row, (RowKind, Row)>,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let choices: [&[&[&str]]; 8] = [
            &[&["primary-key=id"], &["primary-key=id,line"], &["primary-key=part,id,line", "partition=part"]],
            &[&["bucket=1"], &["bucket=3"], &[], &["dynamic-bucket.target-row-num=90"]],
            &[
                &[],
                &[],
                &["sequence.field=version"],
                &["sequence.field=version", "sequence.field.sort-order=descending"],
            ],
            &[
                &[],
                &["parquet.page.row.count.limit=16"],
                &["file.block-size=2 kb"],
                &["file.format=orc"],
                &["file.format=avro"],
            ],
            &[&[], &["write-buffer-size=12 kb"]],
            &[&[], &[], &["target-file-size=4 kb"]],
            &[&[], &[], &["metadata.stats-mode=truncate(3)"], &["metadata.stats-mode=none"]],
            &[&[], &["manifest.merge-min-count=2"]],
        ];
        let mut options: Vec<_> =
            choices.iter().flat_map(|choice| choice.choose(&mut random).unwrap().iter().copied()).collect();
        // Under a sequence field, the moment at which a compaction drops a tombstone decides later writes.
        if !options.contains(&"sequence.field=version") && !seed.is_multiple_of(3) {
            options.extend(["write-only=false", "num-sorted-run.compaction-trigger=2"]);
            options.extend((seed % 3 == 2).then_some("deletion-vectors.enabled=true"));
        }
        let (text_ids, ids) = (random.random_bool(0.4), *[8, 100, 600].choose(&mut random).unwrap());
        Self { random, options, text_ids, ids, model: BTreeMap::new() }
    }

    async fn run(mut self) {
        let id = if self.text_ids { "id STRING" } else { "id BIGINT" };
        let columns = ["part INT", id, "line INT", "version INT", "amount BIGINT", "note STRING"];
        println!("{id}, {:?}", self.options);
        let warehouse = Warehouse::new(&columns, &self.options).await;
        let cramped = StorageConfig { cache_bytes: 32 << 10, write_buffer_bytes: 16 << 10, ..StorageConfig::default() };
        let processes = [warehouse.open().await, warehouse.open_with(cramped).await];
        let mut past = Vec::new();
        for _ in 0..COMMITS {
            let writer = processes.choose(&mut self.random).unwrap();
            self.commit(writer).await;
            let rows: Vec<Row> = self
                .model
                .values()
                .filter(|(kind, _)| !RowKind::is_retraction(*kind as i8))
                .map(|v| v.1.clone())
                .collect();
            // The warm process sometimes misses a commit, and has more than one to catch up with.
            let warm = self.random.random_bool(0.7).then(|| processes[0].clone());
            for reader in warm.into_iter().chain([processes[1].clone(), warehouse.open().await]) {
                self.check(&TableView::latest(reader.table().await).await.unwrap(), &rows).await;
            }
            past.push((processes[0].table().await.latest_snapshot().await.unwrap().unwrap().id, rows));
        }
        past.shuffle(&mut self.random);
        for (id, rows) in &past[..3] {
            self.check(&processes[0].table().await.version_as_of(&id.to_string()).await.unwrap(), rows).await;
        }
        for process in processes {
            process.table().await.storage().shut_down().await;
        }
        warehouse.assert_no_stray_file().await;
    }

    async fn commit(&mut self, process: &Process) {
        let count = *[1, 5, 60, 400].choose(&mut self.random).unwrap();
        let mut rows: Vec<Row> = (0..count).map(|_| (0..COLUMNS).map(|column| self.value(column)).collect()).collect();
        if self.random.random_bool(0.3) {
            rows.sort_by(|a, b| a[ID..].cmp(&b[ID..]));
        }
        let partitioned = self.options.contains(&"partition=part");
        match self.random.random_range(0..12) {
            0 => {
                self.model.retain(|_, (_, old)| partitioned && rows.iter().all(|row| row[PART] != old[PART]));
                process.start(WriteMode::OverwriteWritten, &rows).await.commit().await.unwrap();
                rows.into_iter().for_each(|row| self.remember(RowKind::Insert, row));
            }
            1 if partitioned => {
                self.model.retain(|_, (_, old)| old[PART] != rows[0][PART]);
                let partition = PartitionSpec(vec![(PART, rows[0][PART].clone())]);
                process.table().await.truncate(&[partition]).await.unwrap();
            }
            _ => {
                let deletes = *[0.0, 0.2, 0.9].choose(&mut self.random).unwrap();
                let kinds = [[RowKind::Insert, RowKind::UpdateAfter], [RowKind::Delete, RowKind::UpdateBefore]];
                let mut kind =
                    || *kinds[usize::from(self.random.random_bool(deletes))].choose(&mut self.random).unwrap();
                let changes: Vec<_> = rows.into_iter().map(|row| (kind(), row)).collect();
                process.apply(&changes, self.random.random_range(20..200)).await;
                changes.into_iter().for_each(|(kind, row)| self.remember(kind, row));
            }
        }
    }

    fn remember(&mut self, kind: RowKind, row: Row) {
        let key = match self.options[0] {
            "primary-key=id" => row[ID..=ID].to_vec(),
            "primary-key=id,line" => row[ID..=LINE].to_vec(),
            _ => row[PART..=LINE].to_vec(),
        };
        let descends = self.options.contains(&"sequence.field.sort-order=descending");
        let loses = |(_, old): &(RowKind, Row)| match (&row[VERSION], &old[VERSION]) {
            (new @ Datum::Int(_), old @ Datum::Int(_)) if descends => new > old,
            (new, old) => new < old,
        };
        if !(self.options.contains(&"sequence.field=version") && self.model.get(&key).is_some_and(loses)) {
            self.model.insert(key, (kind, row));
        }
    }

    async fn check(&mut self, view: &TableView, rows: &[Row]) {
        let mut predicates = [self.predicate(2), self.predicate(1), self.lookup(rows), Predicate::True];
        // A cold cache is cold only for the first of them.
        predicates.shuffle(&mut self.random);
        for predicate in predicates {
            let mut columns: Vec<usize> = (0..COLUMNS).filter(|_| self.random.random_bool(0.7)).collect();
            columns.shuffle(&mut self.random);
            let project = |row: &Row| columns.iter().map(|&column| row[column].clone()).collect();
            let mut expected: Vec<Row> = rows.iter().filter(|row| holds(&predicate, row)).map(project).collect();
            expected.sort();
            assert_eq!(
                read(view, columns.clone(), predicate.clone()).await,
                expected,
                "{columns:?} where {predicate:?}"
            );
        }
    }

    /// A key that exists, or may not.
    fn lookup(&mut self, rows: &[Row]) -> Predicate {
        let known = rows.choose(&mut self.random).filter(|_| self.random.random_bool(0.7));
        let equals = |column| {
            let value = known.map_or_else(|| self.value(column), |row| row[column].clone());
            Predicate::Leaf { column, test: Test::Eq(value) }
        };
        Predicate::And([PART, ID, LINE].map(equals).into())
    }

    fn predicate(&mut self, depth: u32) -> Predicate {
        if depth > 0 && self.random.random_bool(0.6) {
            let parts = vec![self.predicate(depth - 1), self.predicate(depth - 1)];
            return if self.random.random_bool(0.6) { Predicate::And(parts) } else { Predicate::Or(parts) };
        }
        let column = *[PART, ID, ID, ID, LINE, VERSION, 4, 5].choose(&mut self.random).unwrap();
        let operands: Vec<Datum> =
            std::iter::repeat_with(|| self.value(column)).filter(|v| !v.is_null()).take(3).collect();
        let tests =
            [Test::Eq, Test::NotEq, Test::Lt, Test::LtEq, Test::Gt, Test::GtEq].map(|test| test(operands[0].clone()));
        let tests = [&tests[..], &[Test::In(operands), Test::IsNull, Test::IsNotNull]].concat();
        Predicate::Leaf { column, test: tests.choose(&mut self.random).unwrap().clone() }
    }

    fn value(&mut self, column: usize) -> Datum {
        let text = |text: String| Datum::Bytes(text.into());
        let random = &mut self.random;
        match column {
            PART => Datum::Int(random.random_range(0..3)),
            ID if self.text_ids => {
                let id = random.random_range(0..self.ids);
                text(format!("{}{id}", ["", "é", "a long prefix that keys share "][id as usize % 3]))
            }
            ID => Datum::Int(match random.random_range(0..self.ids) {
                0 => i64::MIN,
                1 => i64::MAX,
                id => id - self.ids / 2,
            }),
            LINE => Datum::Int(random.random_range(-1..2)),
            _ if random.random_bool(0.15) => Datum::Null,
            VERSION => Datum::Int(random.random_range(0..4)),
            4 => Datum::Int(random.random_range(-500..500)),
            _ => text(["", "a", "żółw"].choose(random).unwrap().repeat(random.random_range(0..7))),
        }
    }
}

fn holds(predicate: &Predicate, row: &Row) -> bool {
    match predicate {
        Predicate::True => true,
        Predicate::And(parts) => parts.iter().all(|part| holds(part, row)),
        Predicate::Or(parts) => parts.iter().any(|part| holds(part, row)),
        Predicate::Leaf { column, test } => match (&row[*column], test) {
            (Datum::Null, test) => *test == Test::IsNull,
            (_, Test::IsNull) => false,
            (_, Test::IsNotNull) => true,
            (value, Test::Eq(operand)) => value == operand,
            (value, Test::NotEq(operand)) => value != operand,
            (value, Test::Lt(operand)) => value < operand,
            (value, Test::LtEq(operand)) => value <= operand,
            (value, Test::Gt(operand)) => value > operand,
            (value, Test::GtEq(operand)) => value >= operand,
            (value, Test::In(operands)) => operands.contains(value),
        },
    }
}
