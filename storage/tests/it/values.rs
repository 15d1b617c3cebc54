//! What a write does with values that Arrow allows and the column's type may not, and the files that it makes.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, Decimal128Array, Float64Array, Int32Array, ListArray, RecordBatch, StringArray, StructArray,
    TimestampMicrosecondArray, TimestampNanosecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use futures::TryStreamExt;
use paimon_storage::scan::Predicate;
use paimon_storage::spec::{Datum, ManifestEntry, TypeKind};
use paimon_storage::write::{TableWriter, WriteMode};
use paimon_storage::{ErrorKind, Result, Table, TableView};

use crate::support::{PAIR, TINY_BUFFER, Warehouse, pairs};

async fn write_column(data_type: &str, options: &[&str], values: ArrayRef) -> Result<(Warehouse, Table)> {
    let warehouse = Warehouse::new(&[&format!("c {data_type}")], options).await;
    let table = warehouse.open().await.table().await;
    let mut writer = TableWriter::new(table.clone(), WriteMode::Append).await?;
    writer.write(RecordBatch::try_from_iter([("c", values)])?).await?;
    writer.commit().await.map(|_| (warehouse, table))
}

async fn stored(data_type: &str, values: ArrayRef) -> ArrayRef {
    let (_warehouse, table) = write_column(data_type, &[], values).await.unwrap();
    let rows = TableView::latest(table).await.unwrap().read(vec![0], Predicate::True).await.unwrap();
    rows.try_collect::<Vec<_>>().await.unwrap()[0].column(0).clone()
}

async fn live_files(table: &Table) -> Vec<Arc<ManifestEntry>> {
    let latest = table.latest_snapshot().await.unwrap().unwrap();
    table.live_files(&table.data_manifests(&latest).await.unwrap(), |_| Ok(true)).await.unwrap()
}

fn texts<const N: usize>(values: [Option<&str>; N]) -> ArrayRef {
    Arc::new(StringArray::from_iter(values))
}

/// Two lists of one element, of which the first is NULL if `hide_first`.
fn lists(elements: ArrayRef, hide_first: bool) -> ArrayRef {
    let field = Arc::new(Field::new("any_name", elements.data_type().clone(), true));
    let nulls = NullBuffer::from(vec![!hide_first, true]);
    Arc::new(ListArray::new(field, OffsetBuffer::from_lengths([1, 1]), elements, Some(nulls)))
}

const LIST_OF_REQUIRED: &str = r#"{"type": "ARRAY", "element": "CHAR(2) NOT NULL"}"#;
const ROW_OF_REQUIRED: &str = r#"{"type": "ROW", "fields": [{"id": 1, "name": "n", "type": "INT NOT NULL"}]}"#;

fn row_of_null(present: bool) -> ArrayRef {
    let fields = vec![Field::new("n", DataType::Int32, true)];
    Arc::new(StructArray::new(fields.into(), vec![Arc::new(Int32Array::new_null(1))], Some(vec![present].into())))
}

#[tokio::test]
async fn values_that_do_not_fit_are_refused_by_column() {
    let wide = Decimal128Array::from(vec![1000]).with_precision_and_scale(3, 1).unwrap();
    let cases: [(&str, ArrayRef, &str); 9] = [
        ("STRING NOT NULL", texts([Some("a"), None]), "`c` is NOT NULL"),
        ("VARCHAR(3)", texts([Some("żółw")]), "`c` is VARCHAR(3), but a value has 4 characters"),
        ("CHAR(3)", texts([Some("abc d")]), "`c` is CHAR(3)"),
        ("VARBINARY(1)", Arc::new(BinaryArray::from_vec(vec![b"a\0"])), "2 bytes"),
        ("DECIMAL(3, 1)", Arc::new(wide), "4 digits"),
        ("INT", texts([Some("1")]), "`c` is INT"),
        (LIST_OF_REQUIRED, lists(texts([None, Some("a")]), false), "`c.element` is NOT NULL"),
        (LIST_OF_REQUIRED, lists(texts([None, Some("abc")]), true), "`c.element` is CHAR(2)"),
        (ROW_OF_REQUIRED, row_of_null(true), "`c.n` is NOT NULL"),
    ];
    for (data_type, values, words) in cases {
        let error = write_column(data_type, &[], values).await.err().unwrap();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words), "{data_type}: {error}");
    }
    for key in [f64::NAN, -0.0] {
        let error = write_column("DOUBLE", &["primary-key=c"], Arc::new(Float64Array::from(vec![key]))).await.err();
        assert!(error.unwrap().to_string().contains("`c` cannot hold NaN or -0.0"));
    }
}

#[tokio::test]
async fn values_are_padded_and_cut_to_their_type() {
    let bytes = |value: &[u8]| -> ArrayRef { Arc::new(BinaryArray::from_vec(vec![value])) };
    let micros = |values: [i64; 2]| -> ArrayRef { Arc::new(TimestampMicrosecondArray::from_iter_values(values)) };
    let nanos = |values: [i64; 2]| -> ArrayRef { Arc::new(TimestampNanosecondArray::from_iter_values(values)) };
    let cases = [
        ("CHAR(3)", texts([Some("ż"), None, Some("abc  ")]), texts([Some("ż  "), None, Some("abc")])),
        ("CHAR(2)", texts([Some("ż")]), texts([Some("ż ")])),
        ("VARCHAR(3)", texts([Some("żół"), Some("ab    ")]), texts([Some("żół"), Some("ab ")])),
        ("BINARY(3)", bytes(b"a"), bytes(b"a\0\0")),
        ("TIMESTAMP(0)", micros([1_999_999, -1]), micros([1_000_000, -1_000_000])),
        ("TIMESTAMP(4)", micros([199, -1]), micros([100, -100])),
        ("TIMESTAMP(8)", nanos([19, -1]), nanos([10, -10])),
    ];
    for (data_type, given, expected) in cases {
        assert_eq!(&stored(data_type, given).await, &expected, "{data_type}");
    }
}

#[tokio::test]
async fn what_a_null_parent_hides_is_not_checked() {
    assert_eq!(stored(ROW_OF_REQUIRED, row_of_null(false)).await.null_count(), 1);
    for hidden in [None, Some("too long")] {
        let list = stored(LIST_OF_REQUIRED, lists(texts([hidden, Some("a")]), true)).await;
        let list: &ListArray = list.as_any().downcast_ref().unwrap();
        assert_eq!(list.iter().collect::<Vec<_>>(), [None, Some(texts([Some("a ")]))]);
    }
}

#[tokio::test]
async fn statistics_follow_the_stats_mode() {
    let text = |text: &str| Datum::Bytes(text.into());
    let cases = [
        ("metadata.stats-mode=full", text("apple"), text("żółw"), Some(1)),
        ("metadata.stats-mode=truncate(2)", text("ap"), text("żô"), Some(1)),
        ("fields.c.stats-mode=counts", Datum::Null, Datum::Null, Some(1)),
    ];
    let values = texts([Some("żółw"), None, Some("apple")]);
    for (mode, min, max, nulls) in cases {
        let (_warehouse, table) = write_column("STRING", &[mode], values.clone()).await.unwrap();
        let stats = live_files(&table).await[0].file.value_stats.clone();
        let bounds = [stats.min, stats.max].map(|row| row.get(0, &TypeKind::STRING).unwrap());
        assert_eq!((bounds, stats.null_counts), ([min, max], vec![nulls]), "{mode}");
    }
    let (_warehouse, table) = write_column("STRING", &["metadata.stats-mode=none"], values).await.unwrap();
    assert_eq!(live_files(&table).await[0].file.value_stats_columns, Some(Vec::new()));

    for nan in [f64::NAN, -f64::NAN] {
        let (_warehouse, table) =
            write_column("DOUBLE", &[], Arc::new(Float64Array::from(vec![1.0, nan]))).await.unwrap();
        assert_eq!(live_files(&table).await[0].file.value_stats.max.get(0, &TypeKind::Double).unwrap(), Datum::Null);
    }
}

#[tokio::test]
async fn sorted_input_stays_one_file_however_often_the_buffer_fills() {
    let warehouse = Warehouse::new(PAIR, &["primary-key=id", TINY_BUFFER]).await;
    let process = warehouse.open().await;
    process.insert(&pairs(0..500, 0)).await.unwrap();
    assert_eq!(live_files(&process.table().await).await.len(), 1);
}

#[tokio::test]
async fn files_roll_at_the_target_size() {
    let warehouse = Warehouse::new(PAIR, &["target-file-size=4 kb", "file.compression=none"]).await;
    let process = warehouse.open().await;
    process.insert(&pairs(0..5000, 0)).await.unwrap();
    let files = live_files(&process.table().await).await;
    assert!(files.len() > 2 && files.iter().all(|entry| entry.file.file_size < 16 << 10), "{}", files.len());
    assert_eq!(process.rows().await, pairs(0..5000, 0));
}

#[tokio::test]
async fn dynamic_buckets_follow_their_options() {
    let cases: [(&[&str], usize); 3] = [
        (&["dynamic-bucket.target-row-num=30"], 4),
        (&["dynamic-bucket.target-row-num=10", "dynamic-bucket.max-buckets=3"], 3),
        (&["dynamic-bucket.initial-buckets=5"], 5),
    ];
    for (options, buckets) in cases {
        let warehouse = Warehouse::new(PAIR, &[options, &["primary-key=id"]].concat()).await;
        warehouse.open().await.insert(&pairs(0..50, 0)).await.unwrap();
        let process = warehouse.open().await;
        process.insert(&pairs((0..100).rev(), 1)).await.unwrap();
        let table = process.table().await;
        let index = table.index_manifest(&table.latest_snapshot().await.unwrap().unwrap()).await.unwrap();
        assert_eq!((index.len(), index.iter().map(|file| file.row_count).sum()), (buckets, 100), "{options:?}");
        assert_eq!(process.rows().await, pairs(0..100, 1));
    }
}
