//! A write that does not succeed leaves no snapshot and no file.

use std::time::Duration;

use futures::FutureExt;
use paimon_storage::ErrorKind;
use paimon_storage::spec::Datum;
use paimon_storage::write::{PartitionSpec, WriteMode};

use crate::support::{PAIR, TINY_BUFFER, Warehouse, batch, pairs};

const TABLES: [&[&str]; 3] =
    [&[TINY_BUFFER], &[TINY_BUFFER, "primary-key=id"], &[TINY_BUFFER, "primary-key=id", "bucket=4"]];

#[tokio::test(flavor = "multi_thread")]
async fn an_aborted_write_leaves_nothing() {
    for options in TABLES {
        let warehouse = Warehouse::new(PAIR, options).await;
        let before = warehouse.files();
        let writer = warehouse.open().await.start(WriteMode::Append, &pairs((0..500).rev(), 0)).await;
        assert_ne!(warehouse.files(), before);
        writer.abort().await;
        assert_eq!(warehouse.files(), before);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_write_leaves_nothing() {
    for options in TABLES {
        let warehouse = Warehouse::new(PAIR, options).await;
        let before = warehouse.files();
        drop(warehouse.open().await.start(WriteMode::Append, &pairs((0..500).rev(), 0)).await);
        let cleaned = async {
            while warehouse.files() != before {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), cleaned).await.unwrap();
    }
}

#[tokio::test]
async fn a_commit_that_nobody_waits_for_is_not_made() {
    let warehouse = Warehouse::new(PAIR, &["primary-key=id"]).await;
    let process = warehouse.open().await;
    assert!(process.start(WriteMode::Append, &pairs([1], 1)).await.commit().now_or_never().is_none());
    process.insert(&pairs([2], 2)).await.unwrap();
    assert_eq!(process.rows().await, pairs([2], 2));
    warehouse.assert_no_stray_file().await;
}

#[tokio::test]
async fn the_rest_of_a_write_cannot_be_committed_without_a_refused_batch() {
    let warehouse = Warehouse::new(PAIR, TABLES[1]).await;
    let (process, before) = (warehouse.open().await, warehouse.files());
    let mut writer = process.start(WriteMode::Append, &pairs(0..200, 0)).await;
    let no_key = batch(&process.table().await, &[vec![Datum::Null, Datum::Int(0)]]);
    assert!(writer.write(no_key).await.unwrap_err().to_string().contains("`id`"));
    assert_eq!(writer.commit().await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(warehouse.files(), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_fails_at_any_step_is_left_as_it_was() {
    for blocked in ["bucket-1", "index", "manifest", "snapshot"] {
        let warehouse = Warehouse::new(PAIR, &["primary-key=id", "dynamic-bucket.target-row-num=5"]).await;
        let process = warehouse.open().await;
        // A file stands where the write needs a folder.
        let obstacle = format!("{}/{blocked}", process.table().await.location());
        std::fs::write(&obstacle, "").unwrap();
        let before = warehouse.files();
        let error = process.insert(&pairs(0..20, 0)).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Io && error.to_string().contains(&obstacle), "{error}");
        assert_eq!(warehouse.files(), before, "{blocked}");

        std::fs::remove_file(&obstacle).unwrap();
        process.insert(&pairs(0..20, 1)).await.unwrap();
        assert_eq!(process.rows().await, pairs(0..20, 1));
    }
}

#[tokio::test]
async fn an_overwrite_takes_no_row_of_another_partition() {
    let warehouse = Warehouse::new(PAIR, &["partition=v"]).await;
    let process = warehouse.open().await;
    process.insert(&pairs([1], 1)).await.unwrap();
    let mode = WriteMode::Overwrite(PartitionSpec(vec![(1, Datum::Int(1))]));
    let error = process.start(mode, &[pairs([2], 1), pairs([3], 2)].concat()).await.commit().await.unwrap_err();
    assert!(error.to_string().contains("v=2"), "{error}");
    assert_eq!(process.rows().await, pairs([1], 1));
    warehouse.assert_no_stray_file().await;
}
