//! What the server holds, and the state of the session.

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use arrow_flight::IpcMessage;
use arrow_flight::sql::{CommandGetCatalogs, CommandGetDbSchemas, CommandGetTables, ProstMessageExt};
use bytes::Bytes;
use futures::TryStreamExt;
use paimon_flight_proto::flight::GetSessionOptionsResult;
use paimon_flight_proto::flight::session_option_value::OptionValue;
use prost::Message;

use super::execution::statement;
use super::{Client, Rows, descriptor};
use crate::error::{Error, Result};
use crate::lexer::quote_name;
use crate::table_name::TableName;

impl Client {
    pub async fn catalogs(&self) -> Result<Vec<String>> {
        self.list(CommandGetCatalogs {}, "catalog_name").await
    }

    pub async fn databases(&self, catalog: &str) -> Result<Vec<String>> {
        let command = CommandGetDbSchemas { catalog: Some(catalog.to_owned()), db_schema_filter_pattern: None };
        self.list(command, "db_schema_name").await
    }

    pub async fn tables(&self, catalog: &str, database: &str) -> Result<Vec<String>> {
        Ok(self.find_tables(catalog, database, None).await?.into_iter().map(|(name, _)| name).collect())
    }

    /// The columns of a table. A table that does not exist gives the code `NotFound`.
    pub async fn table_schema(&self, name: &TableName) -> Result<Schema> {
        let (catalog, database) = self.current_database().await?;
        let (catalog, database) =
            (name.catalog.as_ref().unwrap_or(&catalog), name.database.as_ref().unwrap_or(&database));
        // Only the listing tells which columns are NOT NULL, and only a query reaches system tables.
        if let Some((_, schema)) = self.find_tables(catalog, database, Some(&name.table)).await?.pop() {
            return Ok(IpcMessage(schema).try_into()?);
        }
        let request = self.request(descriptor(&statement(&format!("SELECT * FROM {name}"))));
        Ok(self.service.clone().get_schema(request).await?.into_inner().try_into()?)
    }

    /// The names of all tables of a database, or the name and encoded schema of one.
    async fn find_tables(&self, catalog: &str, database: &str, table: Option<&str>) -> Result<Vec<(String, Bytes)>> {
        let command = CommandGetTables {
            catalog: Some(catalog.to_owned()),
            db_schema_filter_pattern: Some(database.to_owned()),
            table_name_filter_pattern: table.map(str::to_owned),
            table_types: Vec::new(),
            include_schema: table.is_some(),
        };
        let mut rows = Rows::fetch(self, self.flight_info(command).await?)?;
        let mut found = Vec::new();
        while let Some(batch) = rows.try_next().await? {
            let (databases, names) = (strings(&batch, "db_schema_name")?, strings(&batch, "table_name")?);
            let schemas = batch.column_by_name("table_schema").and_then(|column| column.as_binary_opt::<i32>());
            for row in 0..batch.num_rows() {
                // The filters are patterns, in which `_` matches any character.
                let is = |column: &StringArray, wanted: &str| column.value(row).to_lowercase() == wanted.to_lowercase();
                if is(databases, database) && table.is_none_or(|table| is(names, table)) {
                    let schema = schemas.map_or_else(Bytes::new, |schemas| Bytes::copy_from_slice(schemas.value(row)));
                    found.push((names.value(row).to_owned(), schema));
                }
            }
        }
        Ok(found)
    }

    /// The catalog and the database in which unqualified names are looked up.
    pub async fn current_database(&self) -> Result<(String, String)> {
        let reply = self.action("GetSessionOptions", Bytes::new()).await?;
        let mut options = GetSessionOptionsResult::decode(reply)?.session_options;
        let mut take = |name: &str| match options.remove(name).and_then(|option| option.option_value) {
            Some(OptionValue::StringValue(value)) => Ok(value),
            _ => Err(Error::Protocol(format!("the session has no `{name}` option"))),
        };
        Ok((take("catalog")?, take("schema")?))
    }

    /// The session's value of a setting such as `spark.sql.session.timeZone`, unless it has none.
    pub async fn setting(&self, key: &str) -> Result<Option<String>> {
        let rows = self.query(&format!("SET {}", quote_name(key))).await?;
        Ok(column(rows, "value").await?.pop().filter(|value| value != "<undefined>"))
    }

    async fn list(&self, command: impl ProstMessageExt, name: &str) -> Result<Vec<String>> {
        column(Rows::fetch(self, self.flight_info(command).await?)?, name).await
    }
}

async fn column(mut rows: Rows, name: &str) -> Result<Vec<String>> {
    let mut values = Vec::new();
    while let Some(batch) = rows.try_next().await? {
        values.extend(strings(&batch, name)?.iter().flatten().map(str::to_owned));
    }
    Ok(values)
}

fn strings<'a>(batch: &'a RecordBatch, name: &str) -> Result<&'a StringArray> {
    let column = batch.column_by_name(name).and_then(|column| column.as_string_opt());
    column.ok_or_else(|| Error::Protocol(format!("a listing lacks the text column `{name}`")))
}
