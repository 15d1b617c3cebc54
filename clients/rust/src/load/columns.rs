//! Matching the columns of the files with each other and with the table.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, Schema};
use indexmap::IndexMap;

use super::Args;
use super::source::Source;
use super::text::Kind;
use crate::error::{Error, Result};

/// What a file says about the type of a column.
pub enum Found {
    Typed(DataType),
    Text(Kind),
}

/// The form in which names are compared.
pub fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

/// One column, over all the files that have it.
struct Column<'a> {
    name: String,
    typed: Vec<(DataType, &'a Source)>,
    text: Option<Kind>,
}

fn gather(sources: &[Source]) -> Result<IndexMap<String, Column<'_>>> {
    let mut columns = IndexMap::new();
    for source in sources {
        let mut seen = HashSet::new();
        for (name, found) in source.columns() {
            if !seen.insert(fold(&name)) {
                return Err(source.input().error(format_args!("two columns are called `{name}`")));
            }
            let column = columns.entry(fold(&name)).or_insert(Column { name, typed: Vec::new(), text: None });
            match found {
                Found::Typed(DataType::Null) => {}
                Found::Typed(data_type) => column.typed.push((data_type, source)),
                Found::Text(kind) => column.text.get_or_insert_default().merge(kind),
            }
        }
    }
    Ok(columns)
}

/// The schema in which to upload to `table`. Where all files are Parquet and agree, converting is left to the server.
pub fn to_append(table: &Schema, sources: &[Source]) -> Result<Schema> {
    for source in sources {
        for (name, _) in source.columns() {
            find(table, &name).map_err(|cause| source.input().error(cause))?;
        }
    }
    let columns = gather(sources)?;
    let only_parquet = sources.iter().all(|source| matches!(source, Source::Parquet(_)));
    let fields = table.fields().iter().map(|field| {
        let data_type = match columns.get(&fold(field.name())).and_then(|column| column.typed.split_first()) {
            Some(((first, _), rest)) if only_parquet && rest.iter().all(|(other, _)| other == first) => first,
            _ => field.data_type(),
        };
        Field::new(field.name(), data_type.clone(), field.is_nullable())
    });
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

/// The schema of a new table that holds every value of every file.
pub fn to_create(args: &Args, sources: &[Source]) -> Result<Schema> {
    let mut fields = Vec::new();
    for (key, Column { name, typed, text }) in gather(sources)? {
        let mut data_type = typed.first().map_or_else(|| text.unwrap_or_default().data_type(), |first| first.0.clone());
        for (other, source) in &typed {
            data_type = widen(&data_type, other).ok_or_else(|| {
                let (here, before) = (type_name(other), type_name(&data_type));
                source.input().error(format_args!(
                    "column `{name}` is {here} here and {before} in an earlier file; create the table first"
                ))
            })?;
        }
        fields.push(Field::new(name, data_type, !args.primary_key.iter().any(|name| fold(name) == key)));
    }
    if fields.is_empty() {
        return Err(Error::Input("the files have no columns to create a table from".to_owned()));
    }
    let schema = Schema::new(fields);
    spell("--text", &args.text, &schema)?;
    Ok(schema)
}

fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    match (a, b) {
        _ if a == b => Some(a.clone()),
        _ if a.is_integer() && b.is_integer() => Some(DataType::Int64),
        // pandas writes an integer column as DOUBLE in the files where it has a NULL.
        _ if [a, b].iter().all(|side| side.is_floating() || side.is_integer()) => Some(DataType::Float64),
        (DataType::Timestamp(x, zone), DataType::Timestamp(y, other)) if zone == other => {
            Some(DataType::Timestamp(*x.max(y), zone.clone()))
        }
        _ => None,
    }
}

/// The column of `schema` that a file calls `name`.
pub fn find<'a>(schema: &'a Schema, name: &str) -> Result<&'a Field, String> {
    let key = fold(name);
    schema.fields().iter().find(|field| fold(field.name()) == key).map(AsRef::as_ref).ok_or_else(|| {
        let names: Vec<_> = schema.fields().iter().take(30).map(|field| field.name().as_str()).collect();
        let more = if names.len() < schema.fields().len() { ", …" } else { "" };
        format!("there is no column `{name}` in the table, which has {}{more}", names.join(", "))
    })
}

/// The names given to `flag`, as `schema` spells them.
pub fn spell<'a>(flag: &str, names: &[String], schema: &'a Schema) -> Result<Vec<&'a str>> {
    let spellings = names.iter().map(|name| find(schema, name).map(|field| field.name().as_str()));
    spellings.collect::<Result<_, _>>().map_err(|cause| Error::Input(format!("{flag}: {cause}")))
}

pub fn describe(schema: &Schema) -> String {
    let columns = schema.fields().iter().map(|field| format!("{} {}", field.name(), type_name(field.data_type())));
    columns.collect::<Vec<_>>().join(", ")
}

/// The name in SQL, for messages.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Int8 => "TINYINT".to_owned(),
        DataType::Int16 => "SMALLINT".to_owned(),
        DataType::Int32 => "INT".to_owned(),
        DataType::Int64 => "BIGINT".to_owned(),
        DataType::Float32 => "FLOAT".to_owned(),
        DataType::Float64 => "DOUBLE".to_owned(),
        DataType::Decimal128(precision, scale) => format!("DECIMAL({precision},{scale})"),
        DataType::Utf8 => "STRING".to_owned(),
        DataType::Date32 => "DATE".to_owned(),
        DataType::Time32(_) | DataType::Time64(_) => "TIME".to_owned(),
        DataType::Timestamp(_, Some(_)) => "TIMESTAMP".to_owned(),
        DataType::Timestamp(_, None) => "TIMESTAMP_NTZ".to_owned(),
        DataType::List(element) => format!("ARRAY<{}>", type_name(element.data_type())),
        DataType::Struct(fields) => format!("STRUCT<{}>", describe(&Schema::new(fields.clone()))),
        DataType::Map(..) => "MAP".to_owned(),
        other => other.to_string().to_uppercase(),
    }
}
