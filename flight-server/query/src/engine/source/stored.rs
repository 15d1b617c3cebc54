//! A view as a catalog stores it.
//!
//! Paimon keeps only the query and its columns. What else decides its meaning goes in the properties that Spark
//! gives the views of a Hive metastore.

use std::collections::BTreeMap;

use paimon_storage::catalog::{self, Identifier};

use super::{View, ViewColumn};
use crate::Result;
use crate::engine::types;
use crate::sql::Escapes;

const RESERVED_PREFIX: &str = "view.";
const NAMESPACE: &str = "view.catalogAndNamespace";
const OUTPUT: &str = "view.query.out";
const PLAIN_STRINGS: &str = "view.sqlConfig.spark.sql.parser.escapedStringLiterals";

/// Whether a property is one of those that hold the view's meaning, and not the user's.
pub(crate) fn is_reserved(key: &str) -> bool {
    key.starts_with(RESERVED_PREFIX)
}

impl View {
    pub fn from_stored(catalog: &str, name: &Identifier, stored: &catalog::View) -> Result<Self> {
        let property = |key: String| stored.options.get(&key).map(String::as_str);
        let (home, database) = property(format!("{NAMESPACE}.part.0"))
            .zip(property(format!("{NAMESPACE}.part.1")))
            .unwrap_or((catalog, &name.database));
        let plain = property(PLAIN_STRINGS.to_owned()).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let escapes = if plain { Escapes::None } else { Escapes::Backslash };
        let full_name = vec![catalog.to_owned(), name.database.clone(), name.table.clone()];
        let mut view = Self::parse(full_name, stored.spark_sql(), escapes, home, database)
            .map_err(|error| error.context(format!("In the view `{catalog}.{name}`")))?;
        for (position, field) in stored.fields.iter().enumerate() {
            view.columns.push(ViewColumn {
                name: field.name.clone(),
                comment: field.description.clone(),
                source: property(format!("{OUTPUT}.col.{position}")).map(str::to_owned),
                data_type: Some(types::canonical(&field.data_type.to_arrow())?),
            });
        }
        Ok(view)
    }

    /// The properties from which [`Self::from_stored`] gets this view back.
    pub fn stored_properties(&self, escapes: Escapes) -> BTreeMap<String, String> {
        let mut properties = BTreeMap::from([(format!("{OUTPUT}.numCols"), self.columns.len().to_string())]);
        for (position, column) in self.columns.iter().enumerate() {
            properties.extend(column.source.clone().map(|source| (format!("{OUTPUT}.col.{position}"), source)));
        }
        // Left out where it can be, since other servers may know the catalog by another name.
        if !matches!(&self.name[..], [catalog, database, _] if *catalog == self.catalog && *database == self.database) {
            let parts = [("numParts", "2"), ("part.0", &self.catalog), ("part.1", &self.database)];
            properties.extend(parts.map(|(key, value)| (format!("{NAMESPACE}.{key}"), value.to_owned())));
        }
        if escapes == Escapes::None {
            properties.insert(PLAIN_STRINGS.to_owned(), "true".to_owned());
        }
        properties
    }
}
