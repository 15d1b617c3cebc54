//! Column types as the metastore spells them, and as Spark describes them in a table's parameters.

use itertools::Itertools;
use serde_json::Value;

use crate::spec::{DataField, DataType, MAX_TYPE_DEPTH, TypeKind};
use crate::{Error, Result};

const MAX_CHAR: u32 = 255;
const MAX_VARCHAR: u32 = 65_535;

/// Hive has fewer types than Paimon, so this loses some detail.
pub(super) fn hive_type(kind: &TypeKind) -> String {
    use TypeKind::*;
    match kind {
        Boolean => "boolean".into(),
        TinyInt => "tinyint".into(),
        SmallInt => "smallint".into(),
        Int => "int".into(),
        BigInt => "bigint".into(),
        Float => "float".into(),
        Double => "double".into(),
        Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        Char(length @ ..=MAX_CHAR) => format!("char({length})"),
        VarChar(length @ ..=MAX_VARCHAR) => format!("varchar({length})"),
        Char(_) | VarChar(_) | Time(_) => "string".into(),
        Binary(_) | VarBinary(_) => "binary".into(),
        Date => "date".into(),
        // Hive 3 has a type for instants, but Spark cannot list a table that has it.
        Timestamp(_) | TimestampLtz(_) => "timestamp".into(),
        Array(element) => format!("array<{}>", hive_type(&element.kind)),
        Multiset(element) => format!("map<{},int>", hive_type(&element.kind)),
        Map(key, value) => format!("map<{},{}>", hive_type(&key.kind), hive_type(&value.kind)),
        Row(fields) => {
            let field = |field: &DataField| format!("{}:{}", field.name, hive_type(&field.data_type.kind));
            format!("struct<{}>", fields.iter().map(field).join(","))
        }
    }
}

/// The type that Spark gives a Hive column. Nested fields are not yet numbered.
pub(super) fn parse_hive_type(text: &str) -> Result<DataType> {
    parse(text, 0).ok_or_else(|| Error::unsupported(format!("the type {text:.200} is not supported")))
}

fn parse(text: &str, depth: usize) -> Option<DataType> {
    let text = text.trim();
    let Some((name, inner)) = text.strip_suffix('>').and_then(|text| text.split_once('<')) else {
        return simple(&text.to_ascii_lowercase()).map(DataType::nullable);
    };
    let child = |text: &str| (depth < MAX_TYPE_DEPTH).then(|| parse(text, depth + 1))?;
    Some(DataType::nullable(match (name.trim().to_ascii_lowercase().as_str(), &arguments(inner)[..]) {
        ("array", [element]) => TypeKind::Array(child(element)?.into()),
        ("map", [key, value]) => TypeKind::Map(child(key)?.into(), child(value)?.into()),
        ("struct", fields) => {
            let field = |text: &&str| {
                let (name, kind) = text.split_once(':')?;
                Some(DataField::new(0, name.trim().trim_matches('`'), child(kind)?))
            };
            TypeKind::Row(fields.iter().map(field).collect::<Option<_>>()?)
        }
        _ => return None,
    }))
}

/// Splits at the commas that are in no brackets.
fn arguments(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |c| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    text.split(is_separator).collect()
}

/// Takes Spark's names too.
fn simple(text: &str) -> Option<TypeKind> {
    use TypeKind::*;
    let (name, numbers) = match text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        Some((name, list)) => (name, list.split(',').map(|number| number.trim().parse().ok()).collect::<Option<_>>()?),
        None => (text, Vec::<u32>::new()),
    };
    Some(match (name.trim(), &numbers[..]) {
        ("boolean", []) => Boolean,
        ("tinyint" | "byte", []) => TinyInt,
        ("smallint" | "short", []) => SmallInt,
        ("int" | "integer", []) => Int,
        ("bigint" | "long", []) => BigInt,
        ("float", []) => Float,
        ("double" | "double precision", []) => Double,
        ("decimal", []) => Decimal { precision: 10, scale: 0 },
        ("decimal", &[precision @ 1..=38]) => Decimal { precision: precision as u8, scale: 0 },
        ("decimal", &[precision @ 1..=38, scale]) if scale <= precision => {
            Decimal { precision: precision as u8, scale: scale as u8 }
        }
        ("char", &[length]) if length > 0 => Char(length),
        ("varchar", &[length]) if length > 0 => VarChar(length),
        ("string", []) => TypeKind::STRING,
        ("binary", []) => TypeKind::BYTES,
        ("date", []) => Date,
        ("timestamp" | "timestamp with local time zone", []) => TimestampLtz(6),
        ("timestamp_ntz", []) => Timestamp(6),
        _ => return None,
    })
}

/// The columns in Spark's JSON form of a schema, which keeps their letter case and the types that Hive lacks.
pub(super) fn parse_spark_schema(json: &str) -> Result<Vec<DataField>> {
    let schema: Value =
        serde_json::from_str(json).map_err(|error| Error::corrupt(format!("Spark's schema is damaged: {error}")))?;
    spark_fields(&schema)
}

fn spark_fields(row: &Value) -> Result<Vec<DataField>> {
    let field = |field: &Value| {
        let (name, metadata) = (field["name"].as_str().unwrap_or_default(), &field["metadata"]);
        // Spark would show this value for the rows that are older than the column.
        if !metadata["EXISTS_DEFAULT"].is_null() {
            return Err(Error::unsupported(format!("the DEFAULT of column `{name}` is not supported")));
        }
        let data_type = match metadata["__CHAR_VARCHAR_TYPE_STRING"].as_str() {
            Some(text) => parse_hive_type(text),
            None => spark_type(&field["type"]),
        };
        let data_type = data_type.map_err(|error| error.context(format!("column `{name}`")))?;
        let description = metadata["comment"].as_str().map(str::to_owned);
        Ok(DataField { description, ..DataField::new(0, name, data_type) })
    };
    row["fields"].as_array().into_iter().flatten().map(field).collect()
}

fn spark_type(json: &Value) -> Result<DataType> {
    Ok(DataType::nullable(match json.as_str().or(json["type"].as_str()).unwrap_or_default() {
        "array" => TypeKind::Array(spark_type(&json["elementType"])?.into()),
        "map" => TypeKind::Map(spark_type(&json["keyType"])?.into(), spark_type(&json["valueType"])?.into()),
        "struct" => TypeKind::Row(spark_fields(json)?),
        name => return parse_hive_type(name),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_are_spelled_as_they_were_read() {
        for text in
            ["decimal(12,3)", "array<char(3)>", "struct<Id:int,m:map<varchar(9),struct<d:decimal(5,0),t:date>>>"]
        {
            assert_eq!(hive_type(&parse_hive_type(text).unwrap().kind), text);
        }
        assert_eq!(
            hive_type(&parse_hive_type(" MAP < STRING , Decimal (4) >").unwrap().kind),
            "map<string,decimal(4,0)>"
        );
    }

    #[test]
    fn other_types_are_refused() {
        let deep = format!("{}int{}", "array<".repeat(1000), ">".repeat(1000));
        for text in ["uniontype<int,string>", "void", "decimal(39,0)", "map<int>", "struct<a>", "array<int", &deep] {
            assert!(parse_hive_type(text).is_err(), "{text}");
        }
    }
}
