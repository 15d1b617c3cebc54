//! Catalogs, databases and tables by name, for clients that do not speak SQL.

use arrow::datatypes::SchemaRef;
use paimon_storage::spec::{DataField, arrow_schema};

use super::Session;
use super::oversight::shown_text;
use crate::sql::ddl::type_name;
use crate::{Error, Outcome, Result, Rows, Work};

/// A table's name. A part left out is the session's current one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TableName {
    pub catalog: Option<String>,
    pub database: Option<String>,
    pub table: String,
}

impl TableName {
    pub(crate) fn parts(&self, session: &Session) -> [String; 3] {
        [
            self.catalog.clone().unwrap_or_else(|| session.current_catalog()),
            self.database.clone().unwrap_or_else(|| session.current_database()),
            self.table.clone(),
        ]
    }
}

pub struct TableDescription {
    pub schema: SchemaRef,
    /// Spark's name for each column's type, such as `VARCHAR(10)`.
    pub type_names: Vec<String>,
    pub column_comments: Vec<Option<String>>,
    pub primary_keys: Vec<String>,
    pub partition_keys: Vec<String>,
    pub comment: Option<String>,
}

impl TableDescription {
    fn new(fields: &[DataField], comment: Option<String>) -> Self {
        Self {
            schema: arrow_schema(fields),
            type_names: fields.iter().map(|field| type_name(&field.data_type).to_uppercase()).collect(),
            column_comments: fields.iter().map(|field| field.description.clone()).collect(),
            primary_keys: Vec::new(),
            partition_keys: Vec::new(),
            comment,
        }
    }
}

impl Session {
    pub fn list_catalogs(&self) -> Vec<String> {
        let access = self.presence.access();
        self.engine.catalogs.names().filter(|name| access.sees(&[name])).map(str::to_owned).collect()
    }

    /// Each catalog with its databases. Of several catalogs, those that are down are left out.
    pub async fn list_all_databases(&self) -> Result<Vec<(String, Vec<String>)>> {
        let (access, mut all) = (self.presence.access(), self.engine.catalogs.databases().await?);
        all.retain_mut(|(catalog, databases)| {
            databases.retain(|database| access.sees(&[catalog, database]));
            access.sees(&[catalog])
        });
        Ok(all)
    }

    pub async fn list_databases(&self, catalog: &str) -> Result<Vec<String>> {
        Ok(self.catalog(catalog)?.list_databases().await?)
    }

    pub async fn list_tables(&self, catalog: &str, database: &str) -> Result<Vec<String>> {
        Ok(self.catalog(catalog)?.list_tables(database).await?)
    }

    pub async fn list_views(&self, catalog: &str, database: &str) -> Result<Vec<String>> {
        Ok(self.catalog(catalog)?.list_views(database).await?)
    }

    /// Describes a stored view too.
    pub async fn describe_table(&self, table: &TableName) -> Result<TableDescription> {
        let (catalog, name) = self.resolve_table(&table.parts(self))?;
        let table = match catalog.read_table(&name).await {
            Err(error) if error.kind() == paimon_storage::ErrorKind::NotFound => {
                let (_, view) = catalog.get_view(&name).await?.ok_or(error)?;
                return Ok(TableDescription::new(&view.fields, view.comment));
            }
            table => table?,
        };
        let schema = table.schema();
        Ok(TableDescription {
            primary_keys: schema.primary_keys.clone(),
            partition_keys: schema.partition_keys.clone(),
            ..TableDescription::new(&schema.fields, schema.comment.clone())
        })
    }

    /// Reads a whole table.
    pub async fn scan(&self, table: &TableName) -> Result<Rows> {
        let name = table.parts(self);
        let query = crate::sql::select_all(&name)?;
        let (statement, session) = self.begin(Work::Query, shown_text(&format!("Read {}", name.join("."))));
        let read = async {
            let joined = session.join(self.implied_transaction()?, super::Role::Reads).await?;
            crate::command::execute(&joined.session, &query, &[]).await
        };
        match statement.execute(read).await? {
            Outcome::Rows(rows) => Ok(rows),
            Outcome::Count(_) => Err(Error::internal("A query returned a count")),
        }
    }
}
