//! ALTER TABLE as the server takes it: with every name exactly spelled, and nothing that changes nothing.

use serde_json::{Value, json};

use crate::names::same_name;
use crate::spec::{ColumnChange, DataField, Position, SchemaChange, TableSchema, TypeKind, find_field};
use crate::{Error, Result};

/// `after` is what `changes` make of `before`.
pub(super) fn to_json(before: &TableSchema, after: &TableSchema, changes: &[SchemaChange]) -> Result<Vec<Value>> {
    let mut actions = Vec::new();
    let mut renames = false;
    for change in changes {
        if let SchemaChange::Column(path, change) = change {
            renames |= matches!(change, ColumnChange::Rename(_));
            let fields = if matches!(change, ColumnChange::Add { .. }) { &after.fields } else { &before.fields };
            actions.extend(column_action(fields, path, change)?);
        }
    }
    for key in before.options.0.keys().filter(|key| after.options.get(key).is_none()) {
        actions.push(json!({"action": "removeOption", "key": key}));
    }
    for (key, value) in &after.options.0 {
        // This is the one option into which every server carries a column's new name.
        if before.options.get(key) != Some(value) && !(renames && key == "bucket-key") {
            actions.push(json!({"action": "setOption", "key": key, "value": value}));
        }
    }
    if before.comment != after.comment {
        actions.push(json!({"action": "updateComment", "comment": after.comment}));
    }
    Ok(actions)
}

/// `None` for a column that is not there, which only DROP IF EXISTS gets this far with.
fn column_action(fields: &[DataField], path: &[String], change: &ColumnChange) -> Result<Option<Value>> {
    let Some((names, siblings)) = spelled(fields, path) else { return Ok(None) };
    let placed = |position: &Position| {
        Ok::<_, Error>(match position {
            Position::First => json!({"fieldName": names.last(), "type": "FIRST"}),
            Position::After(other) => {
                let other = &siblings[find_field(siblings, other)?].name;
                json!({"fieldName": names.last(), "referenceFieldName": other, "type": "AFTER"})
            }
        })
    };
    let mut action = match change {
        ColumnChange::Add { data_type, comment, position } => {
            let position = position.as_ref().map(placed).transpose()?;
            json!({"action": "addColumn", "dataType": data_type, "comment": comment, "move": position})
        }
        ColumnChange::Drop { .. } => json!({"action": "dropColumn"}),
        ColumnChange::Rename(name) => json!({"action": "renameColumn", "newName": name}),
        ColumnChange::SetType(new) => {
            json!({"action": "updateColumnType", "newDataType": new, "keepNullability": true})
        }
        ColumnChange::SetNullable(nullable) => json!({"action": "updateColumnNullability", "newNullability": nullable}),
        ColumnChange::SetComment(comment) => json!({"action": "updateColumnComment", "newComment": comment}),
        ColumnChange::SetDefault(value) => json!({"action": "updateColumnDefaultValue", "newDefaultValue": value}),
        ColumnChange::Move(_) if names.len() > 1 => {
            return Err(Error::unsupported("moving a nested field is not supported by REST catalogs"));
        }
        ColumnChange::Move(position) => {
            return Ok(Some(json!({"action": "updateColumnPosition", "move": placed(position)?})));
        }
    };
    action["fieldNames"] = json!(names);
    Ok(Some(action))
}

/// The path as the schema spells it, and the fields of the innermost struct on it.
fn spelled<'a>(mut fields: &'a [DataField], path: &[String]) -> Option<(Vec<&'a str>, &'a [DataField])> {
    let (mut names, mut kind) = (Vec::new(), None::<&'a TypeKind>);
    for step in path {
        if let Some(TypeKind::Row(inner)) = kind {
            fields = inner;
        }
        let (name, data_type) = match kind {
            Some(TypeKind::Array(element)) if same_name(step, "element") => ("element", &**element),
            Some(TypeKind::Map(_, value)) if same_name(step, "value") => ("value", &**value),
            _ => {
                let field = &fields[find_field(fields, step).ok()?];
                (field.name.as_str(), &field.data_type)
            }
        };
        names.push(name);
        kind = Some(&data_type.kind);
    }
    Some((names, fields))
}
