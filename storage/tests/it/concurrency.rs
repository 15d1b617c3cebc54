//! Writers that overlap, in one process and in several.

use futures::future::{join_all, try_join_all};
use paimon_storage::catalog::Catalog;
use paimon_storage::scan::Predicate;
use paimon_storage::spec::{ColumnChange, Datum, RowKind, SchemaChange};
use paimon_storage::write::{PartitionSpec, TableWriter, WriteMode};
use paimon_storage::{Contents, ErrorKind, TableView};

use crate::support::{PAIR, TINY_BUFFER, Warehouse, batch, name, pairs, read};

const BUCKETS: [&str; 2] = ["bucket=2", "dynamic-bucket.target-row-num=40"];

fn overwrite() -> WriteMode {
    WriteMode::Overwrite(PartitionSpec::default())
}

#[tokio::test]
async fn the_later_commit_wins_though_it_began_first() {
    for buckets in BUCKETS {
        for format in ["file.format=parquet", "file.format=orc", "file.format=avro"] {
            let warehouse = Warehouse::new(PAIR, &["primary-key=id", buckets, format, TINY_BUFFER]).await;
            let (slow, fast) = (warehouse.open().await, warehouse.open().await);
            // Ids 0 to 49 come twice, and their second version must still win after renumbering.
            let pending = slow.start(WriteMode::Append, &[pairs(0..150, 0), pairs(0..50, 1)].concat()).await;
            fast.insert(&pairs((0..400).rev(), 2)).await.unwrap();
            pending.commit().await.unwrap();
            let expected = [pairs(0..50, 1), pairs(50..150, 0), pairs(150..400, 2)].concat();
            assert_eq!(fast.rows().await, expected, "{buckets} {format}");
            warehouse.assert_no_stray_file().await;
        }
    }
}

#[tokio::test]
async fn renumbering_counts_each_row_once_in_sums_and_in_the_changelog() {
    for (buckets, producer) in BUCKETS.into_iter().zip(["changelog-producer=none", "changelog-producer=input"]) {
        let sum = ["merge-engine=aggregation", "fields.v.aggregate-function=sum"];
        let warehouse =
            Warehouse::new(PAIR, &[&sum[..], &["primary-key=id", buckets, producer, TINY_BUFFER]].concat()).await;
        let (slow, fast) = (warehouse.open().await, warehouse.open().await);
        let written = [pairs(0..25, 1), pairs(0..100, 10), pairs(0..25, 100)].concat();
        let pending = slow.start(WriteMode::Append, &written).await;
        fast.insert(&pairs((0..100).rev(), 1000)).await.unwrap();
        pending.commit().await.unwrap();
        assert_eq!(fast.rows().await, [pairs(0..25, 1111), pairs(25..100, 1010)].concat());
        let logged = fast.table().await.incremental("1", "2", Some("changelog")).await.unwrap();
        let mut expected = if producer.ends_with("input") { written } else { Vec::new() };
        expected.sort();
        assert_eq!(read(&logged, vec![0, 1], Predicate::True).await, expected);
    }
}

#[tokio::test]
async fn statements_that_share_a_commit_are_folded_in_turn() {
    let options = ["primary-key=id", "merge-engine=partial-update", "partial-update.remove-record-on-delete=true"];
    let warehouse = Warehouse::new(PAIR, &options).await;
    let process = warehouse.open().await;
    process.insert(&pairs([1], 5)).await.unwrap();
    let blank = [vec![Datum::Int(1), Datum::Null]];
    let mut delete = process.start(WriteMode::Append, &[]).await;
    delete.write_changes(batch(&process.table().await, &blank), &[RowKind::Delete]).await.unwrap();
    try_join_all([delete, process.start(WriteMode::Append, &blank).await].map(TableWriter::commit)).await.unwrap();
    assert_eq!(process.table().await.snapshot_ids().await.unwrap(), [1, 2]);
    assert_eq!(process.rows().await, blank);
}

#[tokio::test]
async fn writers_of_different_keys_both_reach_the_hash_index() {
    let warehouse = Warehouse::new(PAIR, &["primary-key=id", BUCKETS[1], TINY_BUFFER]).await;
    let (slow, fast) = (warehouse.open().await, warehouse.open().await);
    let pending = slow.start(WriteMode::Append, &pairs(0..150, 1)).await;
    fast.insert(&pairs(150..300, 1)).await.unwrap();
    pending.commit().await.unwrap();
    warehouse.open().await.insert(&pairs((0..300).rev(), 2)).await.unwrap();
    assert_eq!(fast.rows().await, pairs(0..300, 2));
}

#[tokio::test]
async fn keys_whose_index_was_overwritten_meanwhile_are_not_doubled() {
    let warehouse = Warehouse::new(PAIR, &["primary-key=id", BUCKETS[1], TINY_BUFFER]).await;
    let (slow, fast) = (warehouse.open().await, warehouse.open().await);
    slow.insert(&pairs(0..150, 0)).await.unwrap();
    let pending = slow.start(WriteMode::Append, &pairs(0..150, 1)).await;
    fast.start(overwrite(), &pairs(100..110, 2)).await.commit().await.unwrap();
    pending.commit().await.unwrap();
    assert_eq!(fast.rows().await, pairs(0..150, 1));
    fast.insert(&pairs((0..150).rev(), 3)).await.unwrap();
    assert_eq!(slow.rows().await, pairs(0..150, 3));
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_processes_lose_and_double_nothing() {
    const PROCESSES: i64 = 4;
    const ROUNDS: i64 = 12;
    for buckets in ["bucket=2", "dynamic-bucket.target-row-num=5"] {
        let warehouse = Warehouse::new(PAIR, &["primary-key=id", buckets, "manifest.merge-min-count=5"]).await;
        let mut racers = Vec::new();
        for racer in 0..PROCESSES {
            let process = warehouse.open().await;
            racers.push(tokio::spawn(async move {
                for round in 0..ROUNDS {
                    let own = 1000 + racer * ROUNDS + round;
                    process.insert(&pairs([own, round, -1], own)).await.unwrap();
                }
            }));
        }
        try_join_all(racers).await.unwrap();

        // The table must be what its commits give when applied in the order of their snapshots.
        let table = warehouse.open().await.table().await;
        let mut expected = std::collections::BTreeMap::new();
        for id in 1..=PROCESSES * ROUNDS {
            let commit = table.incremental(&(id - 1).to_string(), &id.to_string(), None).await.unwrap();
            expected
                .extend(read(&commit, vec![0, 1], Predicate::True).await.into_iter().map(|row| (row[0].clone(), row)));
        }
        assert_eq!(expected.len() as i64, PROCESSES * ROUNDS + ROUNDS + 1);
        assert_eq!(warehouse.open().await.rows().await, expected.into_values().collect::<Vec<_>>(), "{buckets}");
        warehouse.assert_no_stray_file().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_that_depend_on_a_read_lose_no_update() {
    let warehouse = Warehouse::new(PAIR, &["primary-key=id"]).await;
    warehouse.open().await.insert(&pairs([1], 0)).await.unwrap();
    let mut counters = Vec::new();
    for process in [warehouse.open().await, warehouse.open().await] {
        for process in [process.clone(), process] {
            counters.push(tokio::spawn(async move {
                let mut done = 0;
                while done < 5 {
                    let view = TableView::latest(process.table().await).await.unwrap();
                    let rows = read(&view, vec![1], Predicate::True).await;
                    let (Datum::Int(count), Contents::Snapshot(seen)) = (&rows[0][0], view.contents) else { panic!() };
                    let mut writer = process.start(WriteMode::Append, &pairs([1], count + 1)).await;
                    writer.depend_on(seen);
                    match writer.commit().await {
                        Ok(_) => done += 1,
                        Err(error) => assert_eq!(error.kind(), ErrorKind::Conflict),
                    }
                }
            }));
        }
    }
    try_join_all(counters).await.unwrap();
    assert_eq!(warehouse.open().await.rows().await, pairs([1], 20));
    warehouse.assert_no_stray_file().await;
}

#[tokio::test]
async fn small_writes_share_a_commit_and_keep_their_order() {
    let warehouse = Warehouse::new(PAIR, &["primary-key=id"]).await;
    let process = warehouse.open().await;
    let mut writers = Vec::new();
    for id in 1..=20 {
        writers.push(process.start(WriteMode::Append, &pairs([0, id], id)).await);
    }
    try_join_all(writers.into_iter().map(TableWriter::commit)).await.unwrap();
    assert_eq!(process.table().await.snapshot_ids().await.unwrap(), [1]);
    let expected: Vec<_> = pairs([0], 20).into_iter().chain((1..=20).flat_map(|id| pairs([id], id))).collect();
    assert_eq!(process.rows().await, expected);
}

#[tokio::test]
async fn one_bad_write_does_not_fail_its_group() {
    let warehouse = Warehouse::new(&["id BIGINT", "part STRING"], &["partition=part"]).await;
    let process = warehouse.open().await;
    let row = |id, length| vec![Datum::Int(id), Datum::Bytes(vec![b'x'; length])];
    let mut writers = Vec::new();
    // No folder can be named after the third.
    for row in [row(1, 1), row(2, 2), row(3, 300), row(4, 1)] {
        writers.push(process.start(WriteMode::Append, &[row]).await);
    }
    let outcomes = join_all(writers.into_iter().map(TableWriter::commit)).await;
    let outcomes: Vec<_> = outcomes.into_iter().map(|outcome| outcome.map_err(|error| error.kind())).collect();
    assert_eq!(outcomes, [Ok(1), Ok(1), Err(ErrorKind::InvalidInput), Ok(1)]);
    assert_eq!(process.rows().await, [row(1, 1), row(2, 2), row(4, 1)]);
    warehouse.assert_no_stray_file().await;
}

#[tokio::test]
async fn a_write_does_not_land_in_a_table_that_replaced_its_own() {
    for rows in [pairs(0..1, 0), pairs(0..200, 0)] {
        let warehouse = Warehouse::new(PAIR, &["primary-key=id", TINY_BUFFER]).await;
        let (writer, other) = (warehouse.open().await, warehouse.open().await);
        let (first, second) =
            (writer.start(WriteMode::Append, &rows).await, writer.start(WriteMode::Append, &rows[..1]).await);
        other.0.drop_table(&name()).await.unwrap();
        assert_eq!(first.commit().await.unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(warehouse.files().len(), 0);
        other.create(PAIR, &["primary-key=id", TINY_BUFFER]).await;
        assert_eq!(second.commit().await.unwrap_err().kind(), ErrorKind::Conflict);
        assert_eq!(other.rows().await, pairs([], 0));
        warehouse.assert_no_stray_file().await;
    }
}

#[tokio::test]
async fn a_write_does_not_bring_back_the_folder_of_a_dropped_table() {
    let warehouse = Warehouse::new(PAIR, &[]).await;
    let process = warehouse.open().await;
    let (table, pending) = (process.table().await, process.start(WriteMode::Append, &pairs([1], 1)).await);
    process.0.drop_table(&name()).await.unwrap();
    assert_eq!(pending.commit().await.unwrap_err().kind(), ErrorKind::NotFound);
    assert!(!table.io().exists(table.location()).await.unwrap());
}

#[tokio::test]
async fn a_write_survives_a_renamed_column_but_not_new_buckets() {
    let warehouse = Warehouse::new(PAIR, &["primary-key=id", "bucket=2"]).await;
    let process = warehouse.open().await;
    let pending = process.start(WriteMode::Append, &pairs(0..9, 1)).await;
    let rename = SchemaChange::Column(vec!["v".into()], ColumnChange::Rename("w".into()));
    process.0.alter_table(&name(), &[rename]).await.unwrap();
    pending.commit().await.unwrap();
    assert_eq!(process.table().await.latest_snapshot().await.unwrap().unwrap().schema_id, 1);

    let pending = process.start(WriteMode::Append, &pairs(0..9, 2)).await;
    let rescale = SchemaChange::SetOption { key: "bucket".into(), value: "3".into() };
    process.0.alter_table(&name(), &[rescale]).await.unwrap();
    assert_eq!(pending.commit().await.unwrap_err().kind(), ErrorKind::Conflict);
    assert!(process.insert(&pairs(0..9, 2)).await.unwrap_err().to_string().contains("INSERT OVERWRITE"));
    assert_eq!(process.rows().await, pairs(0..9, 1));

    process.start(overwrite(), &pairs(0..9, 3)).await.commit().await.unwrap();
    process.insert(&pairs(5..9, 4)).await.unwrap();
    assert_eq!(process.rows().await, [pairs(0..5, 3), pairs(5..9, 4)].concat());
    warehouse.assert_no_stray_file().await;
}

#[tokio::test]
async fn manifests_are_merged_as_they_accumulate() {
    let warehouse = Warehouse::new(PAIR, &["partition=v", "manifest.merge-min-count=6"]).await;
    let process = warehouse.open().await;
    let table = process.table().await;
    for id in 0..40 {
        let mode = if id % 2 == 1 { WriteMode::OverwriteWritten } else { WriteMode::Append };
        let mut writer = TableWriter::new(table.clone(), mode).await.unwrap();
        writer.write(batch(&table, &pairs([id], id % 2))).await.unwrap();
        writer.commit().await.unwrap();
        let latest = table.latest_snapshot().await.unwrap().unwrap();
        assert!(table.data_manifests(&latest).await.unwrap().len() <= 6);
        assert_eq!(latest.total_record_count, Some(process.rows().await.len() as i64));
    }
    assert_eq!(warehouse.open().await.rows().await, [pairs((0..40).step_by(2), 0), pairs([39], 1)].concat());
}
