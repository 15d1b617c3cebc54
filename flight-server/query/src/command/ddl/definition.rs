//! From CREATE TABLE, a query's columns or ingested data to a table's definition.

use arrow::datatypes::{DataType as ArrowType, Field, Schema, TimeUnit};
use datafusion::sql::sqlparser::ast::{Expr, UnaryOperator, Value};
use paimon_storage::Table;
use paimon_storage::catalog::TableDefinition;
use paimon_storage::spec::{
    ColumnChange, DataField, DataType, Datum, MAX_TYPE_DEPTH, Options, SchemaChange, TypeKind, find_field,
};

use crate::sql::ddl::{CreateTable, type_name};
use crate::{Error, Result, Session};

/// The table of a CREATE TABLE AS whose query returns `columns`. As in Spark, all of them are nullable.
pub(crate) fn table_definition(create: &CreateTable, columns: &Schema) -> Result<TableDefinition> {
    let fields = columns.fields().iter().map(|column| match column.data_type() {
        ArrowType::Null => {
            Err(Error::invalid(format!("Column `{}` has no type; write CAST(NULL AS type)", column.name())))
        }
        _ => field(column, true),
    });
    with_clauses(create, TableDefinition { fields: fields.collect::<Result<_>>()?, ..TableDefinition::default() })
}

/// The table that holds ingested data of this schema without loss.
pub(crate) fn ingest_definition(
    schema: &Schema,
    options: impl IntoIterator<Item = (String, String)>,
) -> Result<TableDefinition> {
    let fields = schema.fields().iter().map(|column| field(column, column.is_nullable())).collect::<Result<_>>()?;
    Ok(TableDefinition { fields, options: Options(options.into_iter().collect()), ..TableDefinition::default() })
}

/// The table of a CREATE TABLE that lists its columns or copies another table's.
pub(super) async fn declared(session: &Session, create: &CreateTable) -> Result<TableDefinition> {
    let mut definition = match &create.like {
        Some(source) => TableDefinition::from(
            super::inspect(&session.opening_with(crate::Privilege::Read), source).await?.schema().as_ref(),
        ),
        None => TableDefinition::default(),
    };
    for column in &create.columns {
        let mut field = DataField::new(0, &column.name, column.data_type.clone());
        field.description.clone_from(&column.comment);
        if let Some(default) = &column.default {
            field.default_value = stored_default(session, &field, default)?;
        }
        definition.fields.push(field);
    }
    with_clauses(create, definition)
}

/// Adds the statement's clauses, which override what LIKE copied.
fn with_clauses(create: &CreateTable, mut definition: TableDefinition) -> Result<TableDefinition> {
    let mut given = Options::default();
    for (key, value) in &create.properties {
        if given.0.insert(key.clone(), value.clone()).is_some_and(|earlier| earlier != *value) {
            return Err(Error::invalid(format!("OPTIONS and TBLPROPERTIES disagree on '{key}'")));
        }
    }
    if !create.primary_keys.is_empty() || given.get("primary-key").is_some() {
        definition.primary_keys.clone_from(&create.primary_keys);
    }
    if !create.partition_keys.is_empty() || given.get("partition").is_some() {
        definition.partition_keys.clone_from(&create.partition_keys);
    }
    if create.comment.is_some() || given.get("comment").is_some() {
        definition.comment.clone_from(&create.comment);
    }
    definition.options.0.extend(given.0);
    Ok(definition)
}

pub(super) fn default_change(
    session: &Session,
    table: &Table,
    column: &str,
    default: Option<&Expr>,
) -> Result<SchemaChange> {
    let fields = &table.schema().fields;
    let field = &fields[find_field(fields, column)?];
    let default = default.map(|default| stored_default(session, field, default)).transpose()?.flatten();
    Ok(SchemaChange::Column(vec![field.name.clone()], ColumnChange::SetDefault(default)))
}

/// Paimon keeps a default as text that each writer casts to the column's type, so it can only be a constant.
fn stored_default(session: &Session, field: &DataField, default: &Expr) -> Result<Option<String>> {
    let context = format!("The DEFAULT of column `{}`", field.name);
    let kind = &field.data_type.kind;
    if !is_literal(default) {
        return Err(Error::invalid(format!("{context} must be a literal, because Paimon stores it as a value")));
    }
    let value = session.constant(default, &field.data_type.to_arrow()).map_err(|error| error.context(&context))?;
    if value.is_null() {
        return Ok(None);
    }
    let misfit = || Error::invalid(format!("{context} cannot be stored for type {}", type_name(&field.data_type)));
    let value = Datum::from_array(&value.to_array()?, 0).map_err(|_| misfit())?;
    if let Datum::Bytes(bytes) = &value {
        let text = str::from_utf8(bytes).map_err(|_| misfit())?;
        let fits = match *kind {
            TypeKind::Char(length) | TypeKind::VarChar(length) => text.chars().count() <= length as usize,
            TypeKind::Binary(length) | TypeKind::VarBinary(length) => text.len() <= length as usize,
            _ => true,
        };
        if !fits {
            return Err(Error::invalid(format!("{context} is too long for {kind}")));
        }
    }
    // Spark reads the same text as SQL.
    let bare = match value {
        Datum::Boolean(_) | Datum::Decimal(_) => true,
        Datum::Int(_) => !matches!(kind, TypeKind::Date | TypeKind::Time(_)),
        Datum::Float(number) => number.is_finite(),
        _ => false,
    };
    Ok(value.cast_text(kind)?.map(|text| if bare { text } else { format!("'{text}'") }))
}

fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Value(value) => !matches!(value.value, Value::Placeholder(_)),
        Expr::TypedString(_) => true,
        Expr::UnaryOp { op: UnaryOperator::Minus | UnaryOperator::Plus, expr }
        | Expr::Cast { expr, .. }
        | Expr::Nested(expr) => is_literal(expr),
        _ => false,
    }
}

fn field(column: &Field, nullable: bool) -> Result<DataField> {
    let kind = kind(column.data_type(), 0).map_err(|error| error.context(format!("Column `{}`", column.name())))?;
    Ok(DataField::new(0, column.name(), DataType { kind, nullable }))
}

fn kind(arrow: &ArrowType, depth: usize) -> Result<TypeKind> {
    use ArrowType::*;
    if depth > MAX_TYPE_DEPTH {
        return Err(Error::invalid(format!("a type cannot be nested more than {MAX_TYPE_DEPTH} deep")));
    }
    let inner = |field: &Field| kind(field.data_type(), depth + 1).map(DataType::nullable);
    let no_such_type = || Error::invalid(format!("Paimon has no type for {arrow}"));
    Ok(match arrow {
        Boolean => TypeKind::Boolean,
        Int8 => TypeKind::TinyInt,
        Int16 | UInt8 => TypeKind::SmallInt,
        Int32 | UInt16 => TypeKind::Int,
        Int64 | UInt32 => TypeKind::BigInt,
        UInt64 => TypeKind::Decimal { precision: 20, scale: 0 },
        Float16 | Float32 => TypeKind::Float,
        Float64 => TypeKind::Double,
        &(Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale)) => {
            let (digits, scale) = match u8::try_from(scale) {
                Ok(scale) => (precision.max(scale), scale),
                Err(_) => (precision.saturating_add(scale.unsigned_abs()), 0),
            };
            if !(1..=38).contains(&digits) {
                return Err(no_such_type());
            }
            TypeKind::Decimal { precision: digits, scale }
        }
        // A data frame's empty column has no type, and text can hold whatever comes later.
        Utf8 | LargeUtf8 | Utf8View | Null => TypeKind::STRING,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => TypeKind::BYTES,
        Date32 | Date64 => TypeKind::Date,
        Time32(_) | Time64(_) => TypeKind::Time(3),
        Timestamp(unit, zone) => {
            let precision = if *unit == TimeUnit::Nanosecond { 9 } else { 6 };
            if zone.is_some() { TypeKind::TimestampLtz(precision) } else { TypeKind::Timestamp(precision) }
        }
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            TypeKind::Array(inner(item)?.into())
        }
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => {
                TypeKind::Map(DataType::required(inner(&pair[0])?.kind).into(), inner(&pair[1])?.into())
            }
            _ => return Err(no_such_type()),
        },
        Struct(fields) => {
            let fields = fields.iter().map(|field| Ok(DataField::new(0, field.name(), inner(field)?)));
            TypeKind::Row(fields.collect::<Result<_>>()?)
        }
        Dictionary(_, values) => kind(values, depth + 1)?,
        RunEndEncoded(_, values) => inner(values)?.kind,
        Duration(_) | Interval(_) | Union(..) => return Err(no_such_type()),
    })
}
