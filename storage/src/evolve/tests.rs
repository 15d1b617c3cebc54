use std::sync::Arc;

use arrow::array::{Int32Array, StringArray, StructArray, TimestampMillisecondArray};
use arrow::util::display::array_value_to_string;

use super::*;
use crate::spec::DataField;

fn parse_type(text: &str) -> DataType {
    DataType::parse_simple(text).unwrap()
}

/// Reads `value` into `from`, converts it, and spells the result.
fn through(value: &str, from: &str, to: &str) -> Result<String> {
    let (string, from, to) = (parse_type("STRING"), parse_type(from), parse_type(to));
    let array = convert(Arc::new(StringArray::from(vec![Some(value), None])), &string, &from)?;
    let array = convert(array, &from, &to)?;
    assert_eq!(array.data_type(), &to.to_arrow());
    assert!(array.is_null(1));
    let strings = convert(array, &to, &string)?;
    Ok(strings.as_string::<i32>().iter().next().flatten().unwrap_or("NULL").to_owned())
}

#[test]
fn casts_wrap_round_cut_and_pad() {
    for (value, from, to, expected) in [
        ("4294967297", "BIGINT", "INT", "1"),
        ("-2.9", "DOUBLE", "INT", "-2"),
        ("1e20", "DOUBLE", "SMALLINT", "-1"),
        ("1.005", "DOUBLE", "DECIMAL(5, 2)", "1.01"),
        ("-1.245", "DECIMAL(10, 3)", "DECIMAL(5, 2)", "-1.25"),
        ("999.995", "DECIMAL(10, 3)", "DECIMAL(5, 2)", "NULL"),
        ("1000", "INT", "DECIMAL(5, 2)", "NULL"),
        ("0.1", "DECIMAL(38, 30)", "DOUBLE", "0.1"),
        ("-7.9", "DECIMAL(3, 1)", "TINYINT", "-7"),
        ("5e-3", "STRING", "DECIMAL(3, 2)", "0.01"),
        ("1e2000000000", "STRING", "DECIMAL(3, 2)", "NULL"),
        ("YES", "BOOLEAN", "DECIMAL(2, 1)", "1.0"),
        ("10000000", "FLOAT", "STRING", "1.0E7"),
        ("5e-324", "DOUBLE", "STRING", "4.9E-324"),
        ("12345", "INT", "VARCHAR(3)", "123"),
        ("é😀", "STRING", "CHAR(3)", "é😀 "),
        ("ab", "STRING", "BINARY(3)", "ab\0"),
        ("2024-1-5 x", "DATE", "TIMESTAMP(3)", "2024-01-05 00:00:00.000"),
        ("1969-12-31 23:59:59.9999", "TIMESTAMP(9)", "TIMESTAMP(2)", "1969-12-31 23:59:59.99"),
        ("1969-12-31 12:00:00", "TIMESTAMP(6)", "DATE", "1969-12-31"),
        ("2024-01-01 01:02:03.12", "TIMESTAMP(9)", "TIME(3)", "01:02:03.12"),
        ("86400", "BIGINT", "TIMESTAMP(0)", "1970-01-02 00:00:00"),
    ] {
        assert_eq!(through(value, from, to).unwrap(), expected, "{value} from {from} to {to}");
    }
}

#[test]
fn a_value_that_cannot_be_read_is_an_error() {
    for (value, to) in [("five", "INT"), ("300", "TINYINT"), ("2023-02-29", "DATE"), ("1.2.3", "DECIMAL(5, 2)")] {
        assert!(through(value, "STRING", to).unwrap_err().to_string().contains(value));
    }
    assert!(through("9999-01-01", "DATE", "TIMESTAMP(9)").unwrap_err().to_string().contains("2261"));
}

#[test]
fn every_allowed_change_can_be_read() {
    let types = "BOOLEAN;TINYINT;SMALLINT;INT;BIGINT;FLOAT;DOUBLE;DECIMAL(5, 2);DECIMAL(30, 9);CHAR(3);VARCHAR(3);STRING;\
                 BINARY(2);BYTES;DATE;TIME(3);TIMESTAMP(3);TIMESTAMP(9);TIMESTAMP(6) WITH LOCAL TIME ZONE";
    let types: Vec<_> = types.split(';').map(parse_type).collect();
    for (from, to) in itertools::iproduct!(&types, &types).filter(|(from, to)| can_convert(from, to, true)) {
        let converted = convert(new_null_array(&from.to_arrow(), 2), from, to).unwrap();
        assert_eq!((converted.data_type(), converted.null_count()), (&to.to_arrow(), 2), "{from} to {to}");
    }
    assert!(!can_convert(&parse_type("DATE"), &parse_type("INT"), true));
    assert!(!can_convert(&parse_type("BIGINT"), &parse_type("INT"), false));
}

#[test]
fn nested_fields_follow_their_ids() {
    let row = |fields: &[(i32, &str, &str)]| {
        let fields = fields.iter().map(|&(id, name, kind)| DataField::new(id, name, parse_type(kind)));
        DataType::nullable(TypeKind::Row(fields.collect()))
    };
    let column = |value| Arc::new(Int32Array::from(vec![value])) as ArrayRef;
    let (old, new) = (row(&[(1, "a", "INT"), (2, "b", "INT")]), row(&[(3, "a", "INT"), (1, "b", "DOUBLE")]));
    let decoded = StructArray::try_from(vec![("b", column(2)), ("a", column(1))]).unwrap();
    let converted = convert(conform(Arc::new(decoded), &old).unwrap(), &old, &new).unwrap();
    assert_eq!(array_value_to_string(&converted, 0).unwrap(), "{a: , b: 1.0}");
}

#[test]
fn conforming_changes_the_unit_and_zone_tag_but_not_the_kind() {
    let decoded: ArrayRef = Arc::new(TimestampMillisecondArray::from(vec![-1]).with_timezone("+08:00"));
    let conformed = conform(decoded.clone(), &parse_type("TIMESTAMP(3)")).unwrap();
    assert_eq!(array_value_to_string(&conformed, 0).unwrap(), "1969-12-31T23:59:59.999");
    assert!(conform(decoded, &parse_type("BIGINT")).is_err());
}
