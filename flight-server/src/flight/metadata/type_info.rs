//! GetXdbcTypeInfo: the column types, in the terms of ODBC and JDBC.

use arrow_flight::sql::metadata::{XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{Nullable, Searchable, XdbcDataType as Type, XdbcDatetimeSubcode as Subcode};

use crate::error::Result;

pub fn all() -> Result<XdbcTypeInfoData> {
    let decimal = XdbcTypeInfo {
        create_params: Some(vec!["precision".to_owned(), "scale".to_owned()]),
        minimum_scale: Some(0),
        maximum_scale: Some(38),
        ..number("DECIMAL", Type::XdbcDecimal, 38)
    };
    let types = [
        plain("BOOLEAN", Type::XdbcBit, Some(1)),
        number("TINYINT", Type::XdbcTinyint, 3),
        number("SMALLINT", Type::XdbcSmallint, 5),
        number("INTEGER", Type::XdbcInteger, 10),
        number("BIGINT", Type::XdbcBigint, 19),
        number("FLOAT", Type::XdbcReal, 7),
        number("DOUBLE", Type::XdbcDouble, 15),
        decimal,
        text("STRING", Type::XdbcVarchar, None),
        text("VARCHAR", Type::XdbcVarchar, Some("length")),
        text("CHAR", Type::XdbcChar, Some("length")),
        quoted("X'", plain("BINARY", Type::XdbcVarbinary, Some(i32::MAX))),
        // The code of a date is 1, for which the enum has only this name.
        temporal("DATE", Type::XdbcDate, Subcode::XdbcSubcodeYear, 10, None),
        temporal("TIME", Type::XdbcTime, Subcode::XdbcSubcodeTime, 12, Some(3)),
        temporal("TIMESTAMP", Type::XdbcTimestamp, Subcode::XdbcSubcodeTimestamp, 26, Some(6)),
        temporal("TIMESTAMP_NTZ", Type::XdbcTimestamp, Subcode::XdbcSubcodeTimestamp, 26, Some(6)),
        plain("ARRAY", Type::XdbcUnknownType, None),
        plain("MAP", Type::XdbcUnknownType, None),
        plain("STRUCT", Type::XdbcUnknownType, None),
    ];
    let mut builder = XdbcTypeInfoDataBuilder::new();
    types.into_iter().for_each(|info| builder.append(info));
    Ok(builder.build()?)
}

fn plain(name: &str, data_type: Type, column_size: Option<i32>) -> XdbcTypeInfo {
    XdbcTypeInfo {
        type_name: name.to_owned(),
        local_type_name: Some(name.to_owned()),
        data_type,
        sql_data_type: data_type,
        column_size,
        nullable: Nullable::NullabilityNullable,
        searchable: Searchable::Basic,
        ..XdbcTypeInfo::default()
    }
}

fn quoted(prefix: &str, info: XdbcTypeInfo) -> XdbcTypeInfo {
    XdbcTypeInfo { literal_prefix: Some(prefix.to_owned()), literal_suffix: Some("'".to_owned()), ..info }
}

fn number(name: &str, data_type: Type, digits: i32) -> XdbcTypeInfo {
    XdbcTypeInfo {
        unsigned_attribute: Some(false),
        auto_increment: Some(false),
        num_prec_radix: Some(10),
        ..plain(name, data_type, Some(digits))
    }
}

fn text(name: &str, data_type: Type, parameter: Option<&str>) -> XdbcTypeInfo {
    XdbcTypeInfo {
        create_params: parameter.map(|parameter| vec![parameter.to_owned()]),
        case_sensitive: true,
        searchable: Searchable::Full,
        ..quoted("'", plain(name, data_type, Some(i32::MAX)))
    }
}

fn temporal(name: &str, data_type: Type, subcode: Subcode, length: i32, scale: Option<i32>) -> XdbcTypeInfo {
    XdbcTypeInfo {
        sql_data_type: Type::XdbcDatetime,
        datetime_subcode: Some(subcode),
        minimum_scale: scale,
        maximum_scale: scale,
        ..quoted(&format!("{name} '"), plain(name, data_type, Some(length)))
    }
}
