//! The Avro schema that Java Paimon gives each type.

use serde_json::{Value, json};

use crate::format::nested::item_types;
use crate::spec::{DataField, DataType, TypeKind};
use crate::{Error, Result};

/// Refuses the names and types that Java cannot write to Avro.
pub fn check_field(field: &DataField) -> Result<()> {
    file_schema(std::slice::from_ref(field)).map(drop)
}

pub(super) fn file_schema(fields: &[DataField]) -> Result<Value> {
    let mut schema = Schemas::default().record(fields)?;
    schema["namespace"] = "org.apache.paimon.avro.generated".into();
    Ok(schema)
}

/// Avro's own maps have string keys. Others are arrays of key and value records.
pub(super) fn is_native_key(key: &DataType) -> bool {
    matches!(key.kind, TypeKind::Char(_) | TypeKind::VarChar(_))
}

#[derive(Default)]
struct Schemas {
    /// Each record needs a name of its own, which no reader looks at.
    records: usize,
}

impl Schemas {
    fn record(&mut self, fields: &[DataField]) -> Result<Value> {
        let name = if self.records == 0 { "record".to_owned() } else { format!("record_{}", self.records) };
        self.records += 1;
        let fields: Vec<_> = fields.iter().map(|field| self.field(field)).collect::<Result<_>>()?;
        Ok(json!({"type": "record", "name": name, "fields": fields}))
    }

    fn field(&mut self, DataField { name, data_type, .. }: &DataField) -> Result<Value> {
        let starts_well = name.starts_with(|first: char| first == '_' || first.is_alphabetic());
        if !starts_well || !name.chars().all(|letter| letter == '_' || letter.is_alphanumeric()) {
            let rule = "names are letters, digits and underscores, and do not start with a digit";
            return Err(Error::invalid(format!("Avro cannot hold a column named '{name}': {rule}")));
        }
        let schema = self.of(data_type).map_err(|error| error.context(format!("column '{name}'")))?;
        Ok(match data_type.nullable {
            true => json!({"name": name, "type": schema, "default": null}),
            false => json!({"name": name, "type": schema}),
        })
    }

    fn of(&mut self, data_type: &DataType) -> Result<Value> {
        use TypeKind::*;
        let logical = |physical: &str, logical: &str| json!({"type": physical, "logicalType": logical});
        let schema = match &data_type.kind {
            Boolean => "boolean".into(),
            TinyInt | SmallInt | Int => "int".into(),
            BigInt => "long".into(),
            Float => "float".into(),
            Double => "double".into(),
            Decimal { precision, scale } => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            Char(_) | VarChar(_) => "string".into(),
            Binary(_) | VarBinary(_) => "bytes".into(),
            Date => logical("int", "date"),
            Time(..=3) => logical("int", "time-millis"),
            // Paimon uses Avro's two kinds of timestamp the other way round.
            Timestamp(..=3) => logical("long", "timestamp-millis"),
            Timestamp(..=6) => logical("long", "timestamp-micros"),
            TimestampLtz(..=3) => logical("long", "local-timestamp-millis"),
            TimestampLtz(..=6) => logical("long", "local-timestamp-micros"),
            kind @ (Time(_) | Timestamp(_) | TimestampLtz(_)) => {
                let limits = "the precision is at most 3 for a time and 6 for a timestamp";
                return Err(Error::invalid(format!("Avro cannot hold {kind}: {limits}")));
            }
            Array(element) => json!({"type": "array", "items": self.of(element)?}),
            kind @ (Multiset(_) | Map(..)) => match &item_types(kind)[..] {
                [key, value] if is_native_key(key) => json!({"type": "map", "values": self.of(value)?}),
                pair => {
                    let named = |(name, item): (_, &DataType)| DataField::new(0, name, item.clone());
                    let entry: Vec<_> = ["key", "value"].into_iter().zip(pair).map(named).collect();
                    json!({"type": "array", "items": self.record(&entry)?, "logicalType": "map"})
                }
            },
            Row(fields) => self.record(fields)?,
        };
        Ok(if data_type.nullable { json!(["null", schema]) } else { schema })
    }
}
