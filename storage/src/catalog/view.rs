//! A query that a catalog keeps under a name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::spec::{DataField, number_field};

const SPARK_DIALECT: &str = "spark";

/// Its JSON is that of Paimon's REST API.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct View {
    /// The columns of the query, by position, under the view's names and types.
    pub fields: Vec<DataField>,
    pub query: String,
    /// The query as each engine spells it, by the engine's name.
    pub dialects: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    pub options: BTreeMap<String, String>,
}

impl View {
    /// Numbers the fields, since Java refuses two with one id.
    pub fn in_spark_sql(mut fields: Vec<DataField>, query: &str) -> Self {
        let mut highest_id = -1;
        fields.iter_mut().for_each(|field| number_field(field, &mut highest_id));
        let dialects = [(SPARK_DIALECT.to_owned(), query.to_owned())].into();
        Self { fields, query: query.to_owned(), dialects, ..Self::default() }
    }

    pub fn spark_sql(&self) -> &str {
        self.dialects.get(SPARK_DIALECT).unwrap_or(&self.query)
    }
}
