//! What the server holds, and the state of the session.

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::Schema;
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
        let command = CommandGetTables {
            catalog: Some(catalog.to_owned()),
            db_schema_filter_pattern: Some(database.to_owned()),
            ..Default::default()
        };
        let mut rows = Rows::fetch(self, self.flight_info(command).await?)?;
        let mut tables = Vec::new();
        while let Some(batch) = rows.try_next().await? {
            // The filter is a pattern in which `_` matches any character.
            for pair in strings(&batch, "db_schema_name")?.iter().zip(strings(&batch, "table_name")?) {
                if let (Some(found), Some(table)) = pair
                    && found.to_lowercase() == database.to_lowercase()
                {
                    tables.push(table.to_owned());
                }
            }
        }
        Ok(tables)
    }

    /// The columns of a table. A table that does not exist gives the code `NotFound`.
    pub async fn table_schema(&self, table: &TableName) -> Result<Schema> {
        let request = self.request(descriptor(&statement(&format!("SELECT * FROM {table}"))));
        Ok(self.service.clone().get_schema(request).await?.into_inner().try_into()?)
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
