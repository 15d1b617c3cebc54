//! PARTITION clauses, and TRUNCATE.

use paimon_storage::Table;
use paimon_storage::spec::{Datum, find_field};
use paimon_storage::write::PartitionSpec;

use super::target;
use crate::sql::ddl;
use crate::{Error, Result, Session};

/// The columns of a PARTITION clause that have a value, by their positions in the table.
pub(super) fn resolve(session: &Session, table: &Table, clause: &ddl::PartitionSpec) -> Result<PartitionSpec> {
    let schema = table.schema();
    let (mut named, mut values) = (Vec::new(), Vec::new());
    for (name, value) in clause {
        let position = find_field(&schema.fields, name)?;
        let field = &schema.fields[position];
        if !schema.partition_keys.contains(&field.name) {
            return Err(Error::invalid(format!("`{name}` is not a partition column of {}", table.name())));
        }
        if named.contains(&position) {
            return Err(Error::invalid(format!("Partition column `{name}` is given twice")));
        }
        named.push(position);
        if let Some(value) = value {
            let value = session.constant(value, &field.data_type.to_arrow());
            let value = value.map_err(|error| error.context(format!("Partition column `{name}`")))?;
            values.push((position, Datum::from_array(&value.to_array()?, 0)?));
        }
    }
    Ok(PartitionSpec(values))
}

pub(super) async fn truncate(session: &Session, name: &[String], clause: &ddl::PartitionSpec) -> Result<()> {
    let table = target::open(session, name).await?;
    let partitions = resolve(session, &table, clause)?;
    if let Some((name, _)) = clause.iter().find(|(_, value)| value.is_none()) {
        return Err(Error::invalid(format!("Partition column `{name}` needs a value")));
    }
    Ok(table.truncate(&[partitions]).await?)
}
