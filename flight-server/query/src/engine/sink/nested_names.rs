//! Matching the fields of structs by name, at any depth, where a write matches its columns by name.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericListArray, MapArray, OffsetSizeTrait, StructArray};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use itertools::Itertools;
use paimon_storage::names::same_name;

use crate::{Error, Result};

/// Puts the fields of each struct in the order that `target` has them. Other differences are left to the cast.
pub(super) fn order_like(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    Ok(match (array.data_type(), target) {
        (DataType::Struct(_), DataType::Struct(wanted)) => Arc::new(order_struct(array.as_struct(), wanted)?),
        (DataType::List(_), DataType::List(element)) => order_list(array.as_list::<i32>(), element)?,
        (DataType::LargeList(_), DataType::List(element)) => order_list(array.as_list::<i64>(), element)?,
        (
            DataType::FixedSizeList(given, _) | DataType::ListView(given) | DataType::LargeListView(given),
            DataType::List(_),
        ) if given.data_type().is_nested() => {
            order_like(&arrow::compute::cast(array, &DataType::List(given.clone()))?, target)?
        }
        (DataType::Map(entry, sorted), DataType::Map(wanted, _))
            if let DataType::Struct(wanted) = wanted.data_type() =>
        {
            let map = array.as_map();
            let entries = rebuild(map.entries(), (0..2).zip(wanted))?;
            let entry = retyped(entry, &entries);
            Arc::new(MapArray::try_new(entry, map.offsets().clone(), entries, map.nulls().cloned(), *sorted)?)
        }
        _ => array.clone(),
    })
}

fn order_struct(rows: &StructArray, wanted: &Fields) -> Result<StructArray> {
    let position = |field: &FieldRef| rows.fields().iter().position(|given| same_name(given.name(), field.name()));
    match wanted.iter().map(position).collect::<Option<Vec<_>>>() {
        Some(positions) if positions.len() == rows.num_columns() => rebuild(rows, positions.into_iter().zip(wanted)),
        _ => {
            let names = |fields: &Fields| fields.iter().map(|field| field.name()).join(", ");
            Err(Error::invalid(format!(
                "it has the fields ({}), and the value has ({})",
                names(wanted),
                names(rows.fields())
            )))
        }
    }
}

/// The given fields at these positions, each ordered like its target.
fn rebuild<'a>(rows: &StructArray, picks: impl Iterator<Item = (usize, &'a FieldRef)>) -> Result<StructArray> {
    let pick = |(position, target): (usize, &FieldRef)| {
        let column = order_like(rows.column(position), target.data_type())?;
        Ok((retyped(&rows.fields()[position], &column), column))
    };
    let (fields, columns): (Vec<_>, Vec<_>) = picks.map(pick).collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(fields.into(), columns, rows.nulls().cloned(), rows.len())?)
}

fn order_list<O: OffsetSizeTrait>(list: &GenericListArray<O>, element: &Field) -> Result<ArrayRef> {
    let (field, offsets, values, nulls) = list.clone().into_parts();
    let values = order_like(&values, element.data_type())?;
    Ok(Arc::new(GenericListArray::try_new(retyped(&field, &values), offsets, values, nulls)?))
}

fn retyped(field: &Field, values: &dyn Array) -> FieldRef {
    Arc::new(field.clone().with_data_type(values.data_type().clone()))
}
