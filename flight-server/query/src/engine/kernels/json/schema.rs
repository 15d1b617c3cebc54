//! The type that fits a JSON value, for `schema_of_json`.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Json, is_whole};

enum Inferred {
    Nothing,
    Boolean,
    Long,
    /// A whole number of this many digits.
    Decimal(usize),
    Double,
    Text,
    Array(Box<Inferred>),
    Struct(BTreeMap<String, Inferred>),
}

pub(crate) fn describe(value: &Json) -> String {
    infer(value).name().unwrap_or_else(|| "STRUCT<>".into())
}

fn infer(value: &Json) -> Inferred {
    match value {
        Json::Null => Inferred::Nothing,
        Json::Text(text) if text.is_empty() => Inferred::Nothing,
        Json::Text(_) => Inferred::Text,
        Json::Boolean(_) => Inferred::Boolean,
        Json::Number(digits) if digits.parse::<i64>().is_ok() => Inferred::Long,
        Json::Number(digits) => match digits.trim_start_matches('-').len() {
            length @ ..=38 if is_whole(digits) => Inferred::Decimal(length),
            _ => Inferred::Double,
        },
        Json::Array(items) => Inferred::Array(Box::new(items.iter().map(infer).fold(Inferred::Nothing, merge))),
        Json::Object(fields) => {
            Inferred::Struct(fields.iter().map(|(name, value)| (name.to_string(), infer(value))).collect())
        }
    }
}

fn merge(left: Inferred, right: Inferred) -> Inferred {
    use Inferred::*;
    match (left, right) {
        (Nothing, other) | (other, Nothing) => other,
        (Boolean, Boolean) => Boolean,
        (Long, Long) => Long,
        (Decimal(a), Decimal(b)) => Decimal(a.max(b)),
        (Decimal(digits), Long) | (Long, Decimal(digits)) => Decimal(digits.max(20)),
        (Long | Decimal(_) | Double, Long | Decimal(_) | Double) => Double,
        (Array(a), Array(b)) => Array(Box::new(merge(*a, *b))),
        (Struct(mut fields), Struct(more)) => {
            for (name, inferred) in more {
                let known = fields.remove(&name).unwrap_or(Nothing);
                fields.insert(name, merge(known, inferred));
            }
            Struct(fields)
        }
        _ => Text,
    }
}

impl Inferred {
    /// `None` for a struct without fields, which is left out.
    fn name(&self) -> Option<String> {
        Some(match self {
            Self::Nothing | Self::Text => "STRING".into(),
            Self::Boolean => "BOOLEAN".into(),
            Self::Long => "BIGINT".into(),
            Self::Decimal(digits) => format!("DECIMAL({digits},0)"),
            Self::Double => "DOUBLE".into(),
            Self::Array(element) => format!("ARRAY<{}>", element.name()?),
            Self::Struct(fields) => {
                let field =
                    |(name, inferred): (&String, &Self)| Some(format!("{}: {}", quoted(name), inferred.name()?));
                let fields = fields.iter().filter_map(field).join(", ");
                (!fields.is_empty()).then(|| format!("STRUCT<{fields}>"))?
            }
        })
    }
}

fn quoted(name: &str) -> String {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !name.chars().all(char::is_numeric);
    if plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}
