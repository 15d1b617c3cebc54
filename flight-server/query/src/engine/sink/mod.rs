//! Brings rows to a table's columns and types, and writes them as one commit. Every write ends here.

mod nested_names;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array, new_null_array};
use arrow::compute::is_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Schema};
use futures::TryStreamExt;
use nested_names::order_like;
use paimon_storage::Table;
use paimon_storage::portable::Blob;
use paimon_storage::spec::{BinaryRow, DataField, find_field};
use paimon_storage::write::{PartitionSpec, TableWriter};
use serde::{Deserialize, Serialize};

use super::kernels::cast::{CastMode, Caster};
use super::types;
use super::zone::Zone;
use crate::{BatchStream, Error, Result};

pub(crate) fn in_column(field: &DataField) -> impl Fn(Error) -> Error + use<'_> {
    |error| error.context(format!("Cannot write column `{}`", field.name))
}

pub(crate) fn check_assignable(from: &DataType, field: &DataField) -> Result<()> {
    let to = field.data_type.to_arrow();
    if !types::assignable(from, &to) {
        let message = format!("it is {}, and the value is {}", types::name(&to), types::name(from));
        return Err(in_column(field)(Error::invalid(message)));
    }
    Ok(())
}

/// Which of a table's columns the incoming rows fill.
pub(crate) struct Sink {
    table: Table,
    /// The position in the table of each incoming column.
    supplied: Vec<usize>,
    fixed: PartitionSpec,
    caster: Caster,
    nested_by_name: bool,
}

/// The sink of an INSERT, for a worker.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SinkRules {
    supplied: Vec<usize>,
    fixed_columns: Vec<usize>,
    fixed_values: Blob,
    zone: String,
    nested_by_name: bool,
}

impl Sink {
    /// The incoming columns are those that `fixed` leaves open, in the table's order.
    pub fn by_position(table: &Table, fixed: PartitionSpec, caster: Caster) -> Self {
        let supplied =
            (0..table.schema().fields.len()).filter(|open| fixed.0.iter().all(|(column, _)| column != open)).collect();
        Self { table: table.clone(), supplied, fixed, caster, nested_by_name: false }
    }

    /// The columns that are left out get their default, or NULL.
    pub fn by_name<'a>(
        table: &Table,
        names: impl Iterator<Item = &'a String>,
        fixed: PartitionSpec,
        caster: Caster,
    ) -> Result<Self> {
        let fields = &table.schema().fields;
        let mut filled = vec![false; fields.len()];
        fixed.0.iter().for_each(|(column, _)| filled[*column] = true);
        let mut supplied = Vec::new();
        for name in names {
            let position = find_field(fields, name)?;
            if std::mem::replace(&mut filled[position], true) {
                return Err(Error::invalid(format!("Column `{name}` is given twice")));
            }
            supplied.push(position);
        }
        let mut omitted = fields.iter().zip(filled).filter_map(|(field, filled)| (!filled).then_some(field));
        if let Some(field) = omitted.find(|field| !field.data_type.nullable && field.default_text().is_none()) {
            return Err(Error::invalid(format!("Column `{}` is NOT NULL, so it needs a value", field.name)));
        }
        Ok(Self { table: table.clone(), supplied, fixed, caster, nested_by_name: false })
    }

    /// The fields of structs are matched by name too.
    pub fn nested_by_name(self) -> Self {
        Self { nested_by_name: true, ..self }
    }

    /// Fails unless columns of these types may be written.
    pub fn check(&self, incoming: &Schema) -> Result<()> {
        for (column, field) in incoming.fields().iter().zip(self.fields(incoming.fields().len())?) {
            let ordered = self.order(&new_empty_array(column.data_type()), field).map_err(in_column(field))?;
            check_assignable(ordered.data_type(), field)?;
        }
        Ok(())
    }

    fn order(&self, column: &ArrayRef, field: &DataField) -> Result<ArrayRef> {
        if self.nested_by_name { order_like(column, &field.data_type.to_arrow()) } else { Ok(column.clone()) }
    }

    /// The columns that `width` incoming ones fill.
    pub fn fields(&self, width: usize) -> Result<Vec<&DataField>> {
        let fields: Vec<_> = self.supplied.iter().map(|position| &self.table.schema().fields[*position]).collect();
        if width != fields.len() {
            let names = itertools::join(fields.iter().map(|field| &field.name), ", ");
            return Err(Error::invalid(format!(
                "Expected {} values in each row, but found {width}. The columns are: {names}",
                fields.len()
            )));
        }
        Ok(fields)
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn rules(&self) -> Result<SinkRules> {
        let (fixed_columns, values): (Vec<_>, Vec<_>) = self.fixed.0.iter().cloned().unzip();
        let values = BinaryRow::encode(&values, &self.table.schema().types_of(&fixed_columns))?;
        Ok(SinkRules {
            supplied: self.supplied.clone(),
            fixed_columns,
            fixed_values: Blob(values.serialized().clone()),
            zone: self.caster.zone.name().to_owned(),
            nested_by_name: self.nested_by_name,
        })
    }

    pub fn from_rules(table: &Table, rules: &SinkRules) -> Result<Self> {
        let SinkRules { supplied, fixed_columns, fixed_values, zone, nested_by_name } = rules.clone();
        let values = BinaryRow::from_serialized(fixed_values.0).decode(&table.schema().types_of(&fixed_columns))?;
        let fixed = PartitionSpec(fixed_columns.into_iter().zip(values).collect());
        let caster = Caster { zone: Zone::parse(&zone)?, mode: CastMode::Strict };
        Ok(Self { table: table.clone(), supplied, fixed, caster, nested_by_name })
    }

    pub async fn write(&self, writer: TableWriter, batches: BatchStream) -> Result<u64> {
        Ok(self.fill(writer, batches).await?.commit().await?)
    }

    /// Gives `writer` all rows, or aborts it.
    pub async fn fill(&self, mut writer: TableWriter, mut batches: BatchStream) -> Result<TableWriter> {
        let written = async {
            while let Some(batch) = batches.try_next().await? {
                writer.write(self.conform(&batch)?).await?;
            }
            Ok(())
        };
        match written.await {
            Ok(()) => Ok(writer),
            Err(error) => {
                writer.abort().await;
                Err(error)
            }
        }
    }

    fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let fields = &self.table.schema().fields;
        let mut columns: Vec<Option<ArrayRef>> = vec![None; fields.len()];
        self.fields(batch.num_columns())?;
        for (position, column) in self.supplied.iter().zip(batch.columns()) {
            columns[*position] = Some(column.clone());
        }
        for (position, value) in &self.fixed.0 {
            columns[*position] = Some(value.to_array(&fields[*position].data_type.kind, batch.num_rows())?);
        }
        let named = fields.iter().zip(columns).map(|(field, column)| {
            let column = column.unwrap_or_else(|| new_null_array(&DataType::Null, batch.num_rows()));
            Ok((&field.name, self.assign(&column, field).map_err(in_column(field))?, true))
        });
        Ok(RecordBatch::try_from_iter_with_nullable(named.collect::<Result<Vec<_>>>()?)?)
    }

    /// As in Java, a column's default replaces every NULL.
    fn assign(&self, column: &ArrayRef, field: &DataField) -> Result<ArrayRef> {
        let data_type = field.data_type.to_arrow();
        let column = self.caster.cast(&self.order(column, field)?, &data_type)?;
        let Some(text) = field.default_text().filter(|_| column.null_count() > 0) else { return Ok(column) };

        let default = Caster { zone: Zone::utc(), mode: CastMode::Strict }.parse(text, &data_type)?;
        Ok(zip(&is_null(&column)?, &arrow::array::Scalar::new(default), &column)?)
    }
}
