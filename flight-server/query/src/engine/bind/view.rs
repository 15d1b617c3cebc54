//! A view in place of a table.

use arrow::datatypes::DataType;
use paimon_storage::names::same_name;

use super::{Attribute, Binder, Relation, projection};
use crate::engine::source::{Expansion, ViewColumn};
use crate::engine::types;
use crate::{Error, Result};

/// Starts an error, which names only the innermost view.
const IN_VIEW: &str = "In the view";

impl<'a> Binder<'a> {
    pub(super) fn view(&mut self, expansion: &'a Expansion) -> Result<Relation> {
        let Expansion { view, context, sources } = expansion;
        // Nothing of the statement that reads the view is visible inside it.
        let outer = (self.context, self.sources, std::mem::take(&mut self.scopes), std::mem::take(&mut self.ctes));
        (self.context, self.sources) = (context, sources);
        let relation = self.query(&view.query);
        (self.context, self.sources, self.scopes, self.ctes) = outer;
        let in_view = |error: Error| match error.to_string().starts_with(IN_VIEW) {
            true => error,
            false => error.context(format!("{IN_VIEW} `{}`", view.name.join("."))),
        };
        let Relation { plan, columns } = relation.map_err(in_view)?;
        let columns = declared(columns, &view.columns).map_err(in_view)?;
        let Relation { plan, mut columns } =
            self.as_promised(Relation { plan, columns }, &view.columns).map_err(in_view)?;
        columns.iter_mut().for_each(|column| column.qualifier = view.name.clone());
        Ok(Relation { plan: projection(plan, columns.iter().map(|column| column.value().expr).collect())?, columns })
    }

    /// Gives the columns the types that the catalog has for them, where that loses nothing.
    fn as_promised(&mut self, relation: Relation, wanted: &[ViewColumn]) -> Result<Relation> {
        let other_type =
            |column: &Attribute, wanted: &ViewColumn| wanted.data_type.clone().filter(|to| *to != column.data_type);
        if relation.columns.iter().zip(wanted).all(|(column, wanted)| other_type(column, wanted).is_none()) {
            return Ok(relation);
        }
        let mut values = Vec::new();
        for (column, wanted) in relation.columns.iter().zip(wanted) {
            let value = match other_type(column, wanted) {
                None => column.value(),
                Some(to) if holds_all(&column.data_type, &to) => self.cast(column.value(), &to)?,
                Some(to) => {
                    let (now, then) = (types::name(&column.data_type), types::name(&to));
                    let name = &column.name;
                    return Err(Error::invalid(format!(
                        "`{name}` was {then}, and is now {now}. Create the view again"
                    )));
                }
            };
            values.push((column.name.clone(), value));
        }
        self.project(relation.plan, values)
    }
}

fn holds_all(from: &DataType, to: &DataType) -> bool {
    *from == DataType::Null
        || types::widens(from, to)
        || types::common(from, to).as_ref() == Some(to) && !matches!(from, DataType::Utf8 | DataType::Utf8View)
}

/// The columns that a view declares, out of those that its query has now.
fn declared(mut found: Vec<Attribute>, wanted: &[ViewColumn]) -> Result<Vec<Attribute>> {
    if wanted.is_empty() {
        return Ok(found);
    }
    let changed = || Error::invalid("Its query no longer has the columns that it had. Create the view again");
    if wanted[0].source.is_none() && found.len() < wanted.len() {
        return Err(changed());
    }
    let columns = wanted.iter().map(|column| {
        let is_source = |own: &Attribute| column.source.as_ref().is_none_or(|source| same_name(source, &own.name));
        let position = found.iter().position(is_source).ok_or_else(changed)?;
        Ok(Attribute { name: column.name.clone(), ..found.remove(position) })
    });
    columns.collect()
}
