//! ALTER TABLE: the schema that follows another. No data file is rewritten, so a change must keep them readable.

use itertools::Itertools;

use super::definition::{find_field, map_option_columns, number_field, stored_option};
use super::options::is_immutable;
use super::validation::validate_change;
use super::{DataField, DataType, TableSchema, TypeKind};
use crate::names::{did_you_mean, find_name, same_name};
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub enum SchemaChange {
    SetOption {
        key: String,
        value: String,
    },
    RemoveOption {
        key: String,
        if_exists: bool,
    },
    SetComment(Option<String>),
    /// The path enters a struct by field name, an array by `element`, and a map by `value`.
    Column(Vec<String>, ColumnChange),
}

#[derive(Debug, Clone, PartialEq)]
pub enum ColumnChange {
    Add {
        data_type: DataType,
        comment: Option<String>,
        position: Option<Position>,
    },
    Drop {
        if_exists: bool,
    },
    Rename(String),
    /// Keeps the column's nullability.
    SetType(DataType),
    SetNullable(bool),
    SetComment(String),
    SetDefault(Option<String>),
    Move(Position),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Position {
    First,
    After(String),
}

impl TableSchema {
    /// The next schema, or `None` if the changes change nothing. `has_data` is whether anything was ever committed.
    pub fn changed(&self, changes: &[SchemaChange], has_data: bool) -> Result<Option<Self>> {
        let mut next = self.clone();
        for change in changes {
            match change {
                SchemaChange::SetComment(comment) => next.comment.clone_from(comment),
                SchemaChange::SetOption { key, value } => next.set_option(key, Some(value), has_data)?,
                SchemaChange::RemoveOption { key, if_exists } => {
                    if !if_exists && next.options.get(key).is_none() {
                        let hint = did_you_mean(key, next.options.0.keys().map(String::as_str));
                        // Spark ignores an absent key, which is harmless unless it is a slip for one that is set.
                        if !hint.is_empty() && !super::known_options().any(|known| known == key) {
                            return Err(Error::invalid(format!("the table has no property '{key}'.{hint}")));
                        }
                    }
                    next.set_option(key, None, has_data)?;
                }
                SchemaChange::Column(path, change) => next.change_column(path, change)?,
            }
        }
        if next == *self {
            return Ok(None);
        }
        validate_change(self, &next)?;
        let time_millis = chrono::Utc::now().timestamp_millis();
        Ok(Some(Self { version: Self::VERSION, id: self.id + 1, time_millis, ..next }))
    }

    fn set_option(&mut self, key: &str, value: Option<&str>, has_data: bool) -> Result<()> {
        match key {
            "comment" => {
                self.comment = value.map(str::to_owned);
                return Ok(());
            }
            "primary-key" | "partition" => {
                return Err(Error::invalid(format!("'{key}' cannot change; copy the rows with CREATE TABLE AS")));
            }
            _ => {}
        }
        let stored = value.map(|value| stored_option(&self.fields, key, value)).transpose()?;
        let (old, new) = (self.options.get(key), stored.as_ref().map(|(_, value)| value.as_str()));
        if has_data && old != new {
            if is_immutable(key) {
                return Err(Error::invalid(format!("option '{key}' cannot change once the table has been written to")));
            }
            let fixed = |count: Option<&str>| count.is_some_and(|count| !count.starts_with('-'));
            if key == "bucket" && old.unwrap_or("-1") != new.unwrap_or("-1") && !(fixed(old) && fixed(new)) {
                return Err(Error::invalid(
                    "once the table has been written to, option 'bucket' can only go from one fixed number to another",
                ));
            }
            // Without its vectors, a table's deleted rows would come back.
            if key == "deletion-vectors.enabled" && self.options.is(key, "true") {
                return Err(Error::invalid(format!(
                    "option '{key}' cannot be turned off once the table has been written to"
                )));
            }
        }
        match stored {
            Some((key, value)) => self.options.0.insert(key, value),
            None => self.options.0.shift_remove(key),
        };
        Ok(())
    }

    fn change_column(&mut self, path: &[String], change: &ColumnChange) -> Result<()> {
        let action = match change {
            ColumnChange::Add { .. } => "add",
            ColumnChange::Drop { .. } => "drop",
            ColumnChange::Rename(_) => "rename",
            _ => "alter",
        };
        let changed = self.change_key_column(path, change).and_then(|()| {
            let casts = Casts { explicit: !self.options.is("disable-explicit-type-casting", "true") };
            change_fields(&mut self.fields, path, change, &mut self.highest_field_id, casts)
        });
        changed.map_err(|error| error.context(format!("cannot {action} column `{}`", path.join("."))))
    }

    /// Guards the columns that place and order rows, and carries a new name into the keys and options.
    fn change_key_column(&mut self, path: &[String], change: &ColumnChange) -> Result<()> {
        let [name] = path else { return Ok(()) };
        let Ok(column) = find_field(&self.fields, name) else { return Ok(()) };
        let DataField { name, data_type, .. } = self.fields[column].clone();
        let listed = |option| self.options.list(option).contains(&name.as_str());
        let (partition, primary) = (self.partition_keys.contains(&name), self.primary_keys.contains(&name));
        let retyped = matches!(change, ColumnChange::SetType(new) if new.kind != data_type.kind);
        let dropped = matches!(change, ColumnChange::Drop { .. });
        let refusal = match change {
            _ if partition && (retyped || dropped || matches!(change, ColumnChange::Rename(_))) => {
                "it is a partition key"
            }
            _ if primary && (retyped || dropped || *change == ColumnChange::SetNullable(true)) => {
                "it is in the primary key"
            }
            _ if listed("bucket-key") && (retyped || dropped) => "it is a bucket key",
            ColumnChange::SetType(new) if retyped && listed("sequence.field") && is_text(&new.kind) => {
                "it is a sequence field, and text would put its values in another order"
            }
            ColumnChange::Rename(new_name) => {
                let rename = |other: &str| if other == name { new_name.clone() } else { other.to_owned() };
                self.primary_keys = self.primary_keys.iter().map(|key| rename(key)).collect();
                let options = self.options.0.iter();
                self.options.0 = options
                    .map(|(key, value)| map_option_columns(key, value, |other| Ok(rename(other))))
                    .try_collect()?;
                return Ok(());
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(refusal))
    }
}

/// Which of Java's casts the table allows.
#[derive(Clone, Copy)]
struct Casts {
    explicit: bool,
}

fn change_fields(
    fields: &mut Vec<DataField>,
    path: &[String],
    change: &ColumnChange,
    highest_id: &mut i32,
    casts: Casts,
) -> Result<()> {
    let Some((name, rest)) = path.split_first() else { return Err(Error::invalid("no column is named")) };
    let exists = find_name(name, fields.iter().map(|field| field.name.as_str()))?.is_some();
    match change {
        ColumnChange::Drop { if_exists: true } if !exists => return Ok(()),
        ColumnChange::Add { data_type, comment, position } if rest.is_empty() => {
            if exists {
                return Err(Error::already_exists("it already exists"));
            }
            if !data_type.nullable {
                return Err(Error::invalid(
                    "a new column cannot be NOT NULL, since existing rows have no value for it",
                ));
            }
            let mut field = DataField { description: comment.clone(), ..DataField::new(0, name, data_type.clone()) };
            number_field(&mut field, highest_id);
            let place = position.as_ref().map_or(Ok(fields.len()), |position| place(fields, position))?;
            fields.insert(place, field);
            return Ok(());
        }
        _ => {}
    }
    let column = find_field(fields, name)?;
    if !rest.is_empty() {
        return change_inside(&mut fields[column].data_type, rest, change, highest_id, casts);
    }
    match change {
        ColumnChange::Drop { .. } if fields.len() == 1 => return Err(Error::invalid("it is the only one")),
        ColumnChange::Drop { .. } => drop(fields.remove(column)),
        ColumnChange::Rename(new_name) => {
            if fields.iter().enumerate().any(|(other, field)| other != column && same_name(&field.name, new_name)) {
                return Err(Error::already_exists(format!("column `{new_name}` already exists")));
            }
            fields[column].name.clone_from(new_name);
        }
        ColumnChange::SetComment(comment) => fields[column].description = Some(comment.clone()),
        ColumnChange::SetDefault(default) => fields[column].default_value.clone_from(default),
        ColumnChange::Move(Position::After(other)) if find_field(fields, other)? == column => {
            return Err(Error::invalid("it cannot come after itself"));
        }
        ColumnChange::Move(Position::First) if column == 0 => return Err(Error::invalid("it is already first")),
        ColumnChange::Move(position) => {
            let field = fields.remove(column);
            fields.insert(place(fields, position)?, field);
        }
        _ => return change_type(&mut fields[column].data_type, change, casts),
    }
    Ok(())
}

fn change_inside(
    data_type: &mut DataType,
    path: &[String],
    change: &ColumnChange,
    highest_id: &mut i32,
    casts: Casts,
) -> Result<()> {
    let Some((step, rest)) = path.split_first() else { return change_type(data_type, change, casts) };
    let refusal = match &mut data_type.kind {
        TypeKind::Row(fields) => return change_fields(fields, path, change, highest_id, casts),
        TypeKind::Array(element) if same_name(step, "element") => {
            return change_inside(element, rest, change, highest_id, casts);
        }
        TypeKind::Map(_, value) if same_name(step, "value") => {
            return change_inside(value, rest, change, highest_id, casts);
        }
        TypeKind::Array(_) => "the inside of an array is named `element`".to_owned(),
        TypeKind::Map(..) => "only the `value` of a map can change".to_owned(),
        other => format!("{other} has no fields"),
    };
    Err(Error::invalid(refusal))
}

fn change_type(data_type: &mut DataType, change: &ColumnChange, casts: Casts) -> Result<()> {
    match change {
        ColumnChange::SetNullable(false) if data_type.nullable => {
            return Err(Error::invalid("it cannot become NOT NULL, since existing rows may hold NULL"));
        }
        ColumnChange::SetNullable(nullable) => data_type.nullable = *nullable,
        ColumnChange::SetType(new) if new.kind == data_type.kind => {}
        ColumnChange::SetType(new) => {
            let (from, to) = (&data_type.kind, &new.kind);
            if from.is_nested() && to.is_nested() {
                return Err(Error::invalid("a nested type changes one field at a time, as in `column.field`"));
            }
            if !widens(from, to) {
                return Err(Error::invalid(format!("{to} cannot hold every value of {from}")));
            }
            if !crate::evolve::can_convert(
                data_type,
                &DataType { nullable: data_type.nullable, ..new.clone() },
                casts.explicit,
            ) {
                return Err(Error::invalid(format!("Paimon cannot read {from} as {to} in this table")));
            }
            data_type.kind = to.clone();
        }
        _ => return Err(Error::invalid("only the type of an array's element or a map's value can change")),
    }
    Ok(())
}

fn place(fields: &[DataField], position: &Position) -> Result<usize> {
    match position {
        Position::First => Ok(0),
        Position::After(name) => Ok(find_field(fields, name)? + 1),
    }
}

fn is_text(kind: &TypeKind) -> bool {
    matches!(kind, TypeKind::Char(_) | TypeKind::VarChar(_))
}

/// Spark's rule for a new type. Java alone would also narrow, and then read old values wrapped, cut or as NULL.
fn widens(from: &TypeKind, to: &TypeKind) -> bool {
    use TypeKind::*;
    let rank = |kind: &TypeKind| [TinyInt, SmallInt, Int, BigInt, Float, Double].iter().position(|other| other == kind);
    let digits = |kind: &TypeKind| match *kind {
        TinyInt => Some((3, 0)),
        SmallInt => Some((5, 0)),
        Int => Some((10, 0)),
        BigInt => Some((19, 0)),
        Decimal { precision, scale } => Some((precision - scale, scale)),
        _ => None,
    };
    match (from, to) {
        (_, VarChar(TypeKind::MAX_LENGTH)) => !from.is_nested(),
        (Char(old) | VarChar(old), VarChar(new)) | (Binary(old) | VarBinary(old), VarBinary(new)) => old <= new,
        (Date, Timestamp(_) | TimestampLtz(_)) => true,
        (Timestamp(old) | TimestampLtz(old), Timestamp(new) | TimestampLtz(new)) => old <= new,
        (Decimal { .. }, Decimal { .. }) | (TinyInt | SmallInt | Int | BigInt, Decimal { .. }) => {
            digits(from).zip(digits(to)).is_some_and(|(old, new)| old.0 <= new.0 && old.1 <= new.1)
        }
        (&Decimal { precision, scale: 0 }, _) => digits(to).is_some_and(|(whole, _)| precision < whole),
        _ => rank(from).zip(rank(to)).is_some_and(|(old, new)| old <= new),
    }
}
