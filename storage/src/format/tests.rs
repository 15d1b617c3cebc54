//! Round trips and damage, with seeded data of every type. The integration tests cover agreement with Java.

use std::io::Write;

use arrow::array::{Array, BinaryArray, BooleanArray, Decimal128Array, Int64Array, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::DataType as ArrowType;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::io::FileIo;
use crate::spec::{DataType, TypeKind, arrow_schema};
use crate::{ErrorKind, StorageConfig};

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

/// A file of these bytes, and what keeps it from being deleted.
pub(super) fn input(bytes: &[u8]) -> (InputFile, impl Sized + use<>) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    (block_on(FileIo::default().open(file.path().to_str().unwrap())).unwrap(), file)
}

fn fields(format: FileFormat) -> Vec<DataField> {
    let simple = |text| DataType::parse_simple(text).unwrap();
    let named = |types: Vec<DataType>| -> Vec<_> {
        types.into_iter().zip(0..).map(|(data_type, id)| DataField::new(id, format!("c{id}"), data_type)).collect()
    };
    let row = |types| DataType::nullable(TypeKind::Row(named(types)));
    let list = |element| DataType::nullable(TypeKind::Array(Box::new(element)));
    let map = |key, value| DataType::nullable(TypeKind::Map(Box::new(simple(key)), Box::new(value)));
    let scalars = "BOOLEAN;TINYINT;SMALLINT;INT NOT NULL;BIGINT;FLOAT;DOUBLE;DECIMAL(9, 2);DECIMAL(18, 0);DECIMAL(38, 5);STRING;\
                   VARCHAR(9);BYTES;DATE;TIME(3);TIMESTAMP(3);TIMESTAMP(6) WITH LOCAL TIME ZONE;TIMESTAMP(9)";
    let mut types: Vec<_> = scalars.split(';').map(simple).collect();
    types.extend([
        list(list(simple("BOOLEAN"))),
        map("STRING NOT NULL", row(vec![simple("VARCHAR(9)"), list(simple("BIGINT"))])),
        map("INT NOT NULL", simple("DOUBLE")),
        row(vec![simple("BOOLEAN"), row(vec![simple("DECIMAL(9, 2)"), simple("STRING")])]),
    ]);
    named(types).into_iter().filter(|field| format.check_field(field).is_ok()).collect()
}

/// Stretches of repeats, progressions, ascents and noise, of all widths up to `bits`.
fn integers(random: &mut StdRng, rows: usize, bits: u32) -> Vec<i64> {
    let mut values = Vec::new();
    while values.len() < rows {
        let (shift, pattern) = (64 - random.random_range(1..=bits), random.random_range(0..4));
        let (mut value, step) = (random.random::<i64>() >> shift, random.random_range(-3..4));
        for _ in 0..1 << random.random_range(0..10) {
            values.push(value << (64 - bits) >> (64 - bits));
            value = match pattern {
                0 => value,
                1 => value.wrapping_add(step),
                2 => value.wrapping_add(random.random_range(0..300)),
                _ => random.random::<i64>() >> shift,
            };
        }
    }
    values.truncate(rows);
    values
}

fn generate(random: &mut StdRng, data_type: &DataType, rows: usize) -> ArrayRef {
    use TypeKind::*;
    let target = data_type.to_arrow();
    // Long stretches have no NULL, so that some stripes need no PRESENT stream.
    let nulls = data_type.nullable.then(|| (0..rows).map(|row| row / 3000 == 1 || random.random_bool(0.8)).collect());
    let nulls: Option<NullBuffer> = nulls;
    let mut numbers = |bits| Int64Array::new(integers(random, rows, bits).into(), nulls.clone());
    let array: ArrayRef = match &data_type.kind {
        Boolean => Arc::new(BooleanArray::from_unary(&numbers(2), |value| value < 0)),
        TinyInt => Arc::new(numbers(8)),
        SmallInt => Arc::new(numbers(16)),
        Int | Date | Time(_) => cast(&numbers(32), &ArrowType::Int32).unwrap(),
        BigInt | Float | Double => Arc::new(numbers(64)),
        Timestamp(..=3) => Arc::new(Int64Array::from_unary(&numbers(48), |millis| millis * 1000)),
        // Keeps out of the last second of 1969, where ORC holds only milliseconds.
        Timestamp(_) | TimestampLtz(_) => Arc::new(Int64Array::from_unary(&numbers(63), |t| t - (t >> 63 & 1 << 30))),
        Decimal { precision, .. } => {
            let factor = 10i128.pow(u32::from(*precision) - 9);
            Arc::new(
                Decimal128Array::from_unary(&numbers(30), |n| i128::from(n) * factor).with_data_type(target.clone()),
            )
        }
        VarChar(9) => {
            Arc::new(numbers(4).iter().map(|n| n.map(|n| "é".repeat(n as usize % 9))).collect::<StringArray>())
        }
        Char(_) | VarChar(_) => Arc::new(numbers(64)),
        Binary(_) | VarBinary(_) => {
            Arc::new(numbers(64).iter().map(|n| n.map(i64::to_le_bytes)).collect::<BinaryArray>())
        }
        Row(fields) => {
            let columns = fields.iter().map(|field| generate(random, &field.data_type, rows)).collect();
            Arc::new(nested::row(&target, rows, columns, nulls).unwrap())
        }
        kind => {
            let offsets = OffsetBuffer::from_lengths((0..rows).map(|_| random.random_range(0..3)));
            let count = offsets[rows] as usize;
            let items = nested::item_types(kind).iter().map(|item| generate(random, item, count)).collect();
            nested::collection(&target, offsets, items, nulls).unwrap()
        }
    };
    cast(&array, &target).unwrap()
}

fn options() -> Options {
    let pairs = [
        ("orc.row.index.stride", "1001"),
        ("orc.stripe.size", "200 kb"),
        ("orc.compress.size", "4096"),
        ("parquet.page.row.count.limit", "700"),
        ("parquet.block.size", "200000"),
    ];
    Options(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
}

fn write(format: FileFormat, codec: &str, fields: &[DataField], batch: &RecordBatch) -> Result<Vec<u8>> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("data");
    let mut writer =
        format.create(block_on(FileIo::default().create(path.to_str().unwrap()))?, fields, codec, &options())?;
    for start in (0..batch.num_rows()).step_by(1700) {
        writer.write(&batch.slice(start, 1700.min(batch.num_rows() - start)))?;
    }
    block_on(writer.close()?.finish())?;
    Ok(std::fs::read(path)?)
}

fn sample(format: FileFormat, codec: &str, rows: usize) -> (RecordBatch, Vec<u8>) {
    let (fields, mut random) = (fields(format), StdRng::seed_from_u64(7));
    let columns = fields.iter().map(|field| generate(&mut random, &field.data_type, rows)).collect();
    let batch = RecordBatch::try_new(arrow_schema(&fields), columns).unwrap();
    let bytes = write(format, codec, &fields, &batch).unwrap();
    (batch, bytes)
}

/// Reads up to `length` rows at every `step`, and returns how many the file has.
fn scan(
    format: FileFormat,
    bytes: &[u8],
    (first, length, step): (usize, usize, usize),
    mut visit: impl FnMut(usize, usize, ArrayRef),
) -> Result<usize> {
    let (file, _guard) = input(bytes);
    let (fields, storage) =
        (fields(format), Storage::new(&StorageConfig { cache_bytes: 1 << 20, ..StorageConfig::default() })?);
    let reader = format.open(&file, &options())?;
    for (index, part) in reader.parts().into_iter().enumerate() {
        let mut columns = reader.open_part(&storage, &file, index, &fields)?;
        for start in (first..part.len()).step_by(step) {
            for column in 0..fields.len() {
                visit(column, part.start + start, columns.read(column, start..part.len().min(start + length))?);
            }
        }
    }
    Ok(reader.parts().last().map_or(0, |part| part.end))
}

const CODECS: [(FileFormat, &[&str]); 2] = [
    (FileFormat::Orc, &["none", "zstd", "zlib", "snappy", "lz4", "lzo"]),
    (FileFormat::Avro, &["null", "zstd", "deflate", "snappy", "bzip2", "xz"]),
];

#[test]
fn any_rows_read_back_as_written() {
    let parquet: &[&str] = &["none", "zstd", "gzip", "snappy", "lz4", "lz4_raw"];
    for (format, codecs) in CODECS.into_iter().chain([(FileFormat::Parquet, parquet)]) {
        for (codec, rows) in codecs.iter().zip([9000, 9000, 1001, 1, 0, 500]) {
            let (fields, (batch, bytes)) = (fields(format), sample(format, codec, rows));
            for ranges in [(0, 777, 777), (1001, 5, 1500), (2500, 9000, 9000)] {
                let compare = |column: usize, start, read: ArrayRef| {
                    let read = crate::evolve::conform(read, &fields[column].data_type).unwrap();
                    let expected = batch.column(column).slice(start, read.len());
                    assert!(
                        !read.is_empty() && read == expected,
                        "{format:?} {codec}: column {column} from row {start}"
                    );
                };
                assert_eq!(scan(format, &bytes, ranges, compare).unwrap(), rows);
            }
        }
    }
}

#[test]
fn orc_zones_bound_their_rows() {
    let (batch, bytes) = sample(FileFormat::Orc, "zstd", 7000);
    let (file, _guard) = input(&bytes);
    let reader = FileFormat::Orc.open(&file, &options()).unwrap();
    assert!(reader.parts().len() > 1);
    let mut bounded = 0;
    for (field, array) in fields(FileFormat::Orc).iter().zip(batch.columns()) {
        for (index, part) in reader.parts().into_iter().enumerate() {
            for Zone { rows, stats } in reader.zones(index, field) {
                let array = array.slice(part.start + rows.start, rows.len());
                assert_eq!(stats.no_nulls, array.null_count() == 0);
                let Some((min, max)) = stats.min.zip(stats.max) else { continue };
                let values = (0..array.len()).map(|row| Datum::from_array(&array, row).unwrap());
                assert!(values.filter(|value| !value.is_null()).all(|value| min <= value && value <= max), "{field:?}");
                bounded += 1;
            }
        }
    }
    assert!(bounded >= 12 * 7);
}

#[test]
fn orc_refuses_the_timestamps_that_java_would_misread() {
    let fields = [DataField::new(0, "t", DataType::nullable(TypeKind::Timestamp(6)))];
    let micros = cast(&Int64Array::from(vec![-1]), &fields[0].data_type.to_arrow()).unwrap();
    let batch = RecordBatch::try_new(arrow_schema(&fields), vec![micros]).unwrap();
    assert!(write(FileFormat::Orc, "zstd", &fields, &batch).unwrap_err().to_string().contains("1969-12-31 23:59:59"));
}

#[test]
fn a_truncated_file_is_an_error() {
    for (format, _) in CODECS {
        let (_, bytes) = sample(format, "zstd", 50);
        for length in (0..bytes.len()).step_by(97).chain([bytes.len() - 1]) {
            // An Avro file cut between blocks is valid, and only the manifest's row count gives it away.
            match scan(format, &bytes[..length], (0, 50, 50), |_, _, _| {}) {
                Ok(rows) => assert_eq!((format, rows), (FileFormat::Avro, 0)),
                Err(error) => assert_eq!(error.in_file("data").kind(), ErrorKind::Corrupt),
            }
        }
    }
}

#[test]
fn damage_never_panics_or_shortens_a_read() {
    let mut random = StdRng::seed_from_u64(11);
    for (format, codecs) in CODECS {
        for (codec, rounds) in codecs.iter().zip([600, 30, 30, 30, 30, 30]) {
            let (_, bytes) = sample(format, codec, 40);
            assert_eq!(scan(format, &bytes, (0, 40, 40), |_, _, _| {}).unwrap(), 40);
            let mut refused = 0;
            for _ in 0..rounds {
                let mut damaged = bytes.clone();
                let at = random.random_range(0..bytes.len());
                let fill = [0xff, 0x7f, 0, random.random()][random.random_range(0..4)];
                damaged[at..].iter_mut().take(random.random_range(1..10)).for_each(|byte| *byte = fill);
                let check = |_, _, read: ArrayRef| read.to_data().validate_full().unwrap();
                match scan(format, &damaged, (0, 40, 40), check) {
                    Ok(rows) => assert_eq!(rows, 40),
                    Err(_) => refused += 1,
                }
            }
            assert!(refused > 0, "{format:?} {codec}");
        }
    }
}
