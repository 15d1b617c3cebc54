//! Types, names and strings written as SQL.

use itertools::Itertools;
use paimon_storage::spec::{DataField, DataType, TypeKind};

/// The type as Spark's DESCRIBE shows it, such as `array<decimal(4,1)>`.
pub(crate) fn type_name(data_type: &DataType) -> String {
    match &data_type.kind {
        TypeKind::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        TypeKind::Binary(_) | TypeKind::VarBinary(_) => "binary".into(),
        TypeKind::Time(_) => "time".into(),
        TypeKind::Timestamp(_) => "timestamp_ntz".into(),
        TypeKind::TimestampLtz(_) => "timestamp".into(),
        TypeKind::Array(element) => format!("array<{}>", type_name(element)),
        TypeKind::Multiset(element) => format!("map<{},int>", type_name(element)),
        TypeKind::Map(key, value) => format!("map<{},{}>", type_name(key), type_name(value)),
        TypeKind::Row(fields) => {
            let field = |field: &DataField| format!("{}:{}", field.name, type_name(&field.data_type));
            format!("struct<{}>", fields.iter().map(field).join(","))
        }
        other => other.to_string().to_ascii_lowercase(),
    }
}

/// The type as CREATE TABLE takes it, with all its detail.
pub(crate) fn type_definition(data_type: &DataType) -> String {
    let timestamp =
        |name: &str, precision: u8| if precision == 6 { name.into() } else { format!("{name}({precision})") };
    let kind = match &data_type.kind {
        TypeKind::Decimal { precision, scale } => format!("DECIMAL({precision},{scale})"),
        TypeKind::VarBinary(TypeKind::MAX_LENGTH) => "BINARY".into(),
        TypeKind::Timestamp(precision) => timestamp("TIMESTAMP_NTZ", *precision),
        TypeKind::TimestampLtz(precision) => timestamp("TIMESTAMP", *precision),
        TypeKind::Array(element) => format!("ARRAY<{}>", type_definition(element)),
        TypeKind::Multiset(element) => format!("MULTISET<{}>", type_definition(element)),
        TypeKind::Map(key, value) => {
            format!("MAP<{}, {}>", type_definition(&DataType::nullable(key.kind.clone())), type_definition(value))
        }
        TypeKind::Row(fields) => {
            let field = |field: &DataField| {
                let comment = field.description.as_deref().map(|text| format!(" COMMENT {}", quote_string(text)));
                format!(
                    "{}: {}{}",
                    quote_name(&field.name),
                    type_definition(&field.data_type),
                    comment.unwrap_or_default()
                )
            };
            format!("STRUCT<{}>", fields.iter().map(field).join(", "))
        }
        other => other.to_string(),
    };
    if data_type.nullable { kind } else { kind + " NOT NULL" }
}

/// The column's default as SQL.
pub(crate) fn default_literal(field: &DataField) -> Option<String> {
    let text = field.default_text()?;
    let quoted = quote_string(text);
    let number = text.parse::<f64>().is_ok_and(f64::is_finite);
    Some(match field.data_type.kind {
        TypeKind::Char(_) | TypeKind::VarChar(_) => quoted,
        TypeKind::Boolean if text.parse::<bool>().is_ok() => text.to_owned(),
        TypeKind::Date => format!("DATE {quoted}"),
        TypeKind::Timestamp(_) => format!("TIMESTAMP_NTZ {quoted}"),
        TypeKind::TimestampLtz(_) => format!("TIMESTAMP {}", quote_string(&format!("{text}Z"))),
        TypeKind::Binary(_) | TypeKind::VarBinary(_) => format!("X'{:02X}'", text.bytes().format("")),
        _ if number => text.to_owned(),
        _ => quoted,
    })
}

/// In backticks, unless the name can do without.
pub(crate) fn quote_name(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.eq_ignore_ascii_case("select");
    if plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

pub(crate) fn quote_string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
