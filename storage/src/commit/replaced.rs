//! The partitions whose rows a commit removes.

use std::collections::BTreeSet;

use crate::spec::{BinaryRow, Datum, ManifestEntry, TableSchema, partition_path};
use crate::write::validate_column;
use crate::{Error, Result};

/// The partitions that have these values, each paired with its column's position in the table. With no values, all.
#[derive(Debug, Clone, Default)]
pub struct PartitionSpec(pub Vec<(usize, Datum)>);

#[derive(Debug, Clone)]
pub(crate) enum Replaced {
    Nothing,
    /// Those that meet all conditions of any one list.
    Matching(Vec<Vec<Condition>>),
    /// Those that the commit adds files to.
    Written,
}

#[derive(Debug, Clone)]
pub(crate) struct Condition {
    /// A position among the partition columns.
    field: usize,
    /// As given, and as we would store it: not every writer pads CHAR values.
    values: [Datum; 2],
}

/// Whether a partition is replaced.
pub(crate) type Test<'a> = Box<dyn Fn(&BinaryRow) -> Result<bool> + Send + Sync + 'a>;

impl Replaced {
    pub fn matching(schema: &TableSchema, specs: &[PartitionSpec]) -> Result<Self> {
        let partition_columns = schema.partition_columns()?;
        let condition = |(column, value): &(usize, Datum)| {
            let Some(field) = partition_columns.iter().position(|partition| partition == column) else {
                let name = schema.fields.get(*column).map_or("?", |field| &field.name);
                return Err(Error::invalid(format!("`{name}` is not a partition column")));
            };
            let column = &schema.fields[*column];
            // A value that cannot be stored matches nothing, which is no error.
            let stored = validate_column(&value.to_array(&column.data_type.kind, 1)?, column);
            let stored = stored.map_or_else(|_| Ok(value.clone()), |stored| Datum::from_array(&stored, 0))?;
            Ok(Condition { field, values: [value.clone(), stored] })
        };
        specs.iter().map(|spec| spec.0.iter().map(condition).collect()).collect::<Result<_>>().map(Self::Matching)
    }

    /// `None` for an append. Values are compared, not bytes, since releases encode some NULLs differently.
    pub(crate) fn test<'a>(&'a self, schema: &TableSchema, added: &[ManifestEntry]) -> Result<Option<Test<'a>>> {
        let types = schema.types_of(&schema.partition_columns()?);
        let test: Test = match self {
            Self::Nothing => return Ok(None),
            Self::Matching(specs) => Box::new(move |partition| {
                let values = partition.decode(&types)?;
                let holds = |condition: &Condition| condition.values.contains(&values[condition.field]);
                Ok(specs.iter().any(|conditions| conditions.iter().all(holds)))
            }),
            Self::Written => {
                let written = added.iter().map(|entry| entry.partition.decode(&types));
                let written = written.collect::<Result<BTreeSet<_>>>()?;
                Box::new(move |partition| Ok(written.contains(&partition.decode(&types)?)))
            }
        };
        for entry in added {
            if !test(&entry.partition)? {
                let partition = partition_path(schema, &entry.partition)?;
                let partition = partition.trim_end_matches('/');
                return Err(Error::invalid(format!(
                    "a row is in partition {partition}, which is not being overwritten"
                )));
            }
        }
        Ok(Some(test))
    }
}
