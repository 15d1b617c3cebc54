//! A view in place of a table.

use paimon_storage::names::same_name;

use super::{Attribute, Binder, Relation, projection};
use crate::engine::source::{Expansion, ViewColumn};
use crate::{Error, Result};

impl<'a> Binder<'a> {
    pub(super) fn view(&mut self, expansion: &'a Expansion) -> Result<Relation> {
        let Expansion { view, context, sources } = expansion;
        // Nothing of the statement that reads the view is visible inside it.
        let outer = (self.context, self.sources, std::mem::take(&mut self.scopes), std::mem::take(&mut self.ctes));
        (self.context, self.sources) = (context, sources);
        let relation = self.query(&view.query);
        (self.context, self.sources, self.scopes, self.ctes) = outer;
        let in_view = |error: Error| error.context(format!("In the view `{}`", view.name.join(".")));
        let Relation { plan, columns } = relation.map_err(in_view)?;
        let mut columns = declared(columns, &view.columns).map_err(in_view)?;
        columns.iter_mut().for_each(|column| column.qualifier = view.name.clone());
        Ok(Relation { plan: projection(plan, columns.iter().map(|column| column.value().expr).collect())?, columns })
    }
}

/// The columns that a view declares, out of those that its query has now.
fn declared(mut found: Vec<Attribute>, wanted: &[ViewColumn]) -> Result<Vec<Attribute>> {
    if wanted.is_empty() {
        return Ok(found);
    }
    let changed = || Error::invalid("Its query no longer has the columns that it had. Create the view again");
    if wanted[0].source.is_none() && found.len() != wanted.len() {
        return Err(changed());
    }
    let columns = wanted.iter().map(|column| {
        let is_source = |own: &Attribute| column.source.as_ref().is_none_or(|source| same_name(source, &own.name));
        let position = found.iter().position(is_source).ok_or_else(changed)?;
        Ok(Attribute { name: column.name.clone(), ..found.remove(position) })
    });
    columns.collect()
}
