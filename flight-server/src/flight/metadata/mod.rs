//! Flight SQL's metadata commands. Drivers compare these schemas with the reference ones field by field.

mod keys;
pub mod listing;
mod sql_info;
mod type_info;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::error::FlightError;
use arrow_flight::sql::{
    Command, CommandGetCatalogs, CommandGetDbSchemas, CommandGetTableTypes, CommandGetTables,
    metadata::GetTablesBuilder,
};
use paimon_query::Session;

use self::listing::{Filter, Kind, Match};
use super::wire;
use crate::error::{Error, Result};

const TABLE_TYPE: &str = "TABLE";
const VIEW_TYPE: &str = "VIEW";

pub enum Metadata {
    Catalogs,
    Databases(Filter),
    Tables {
        filter: Filter,
        types: Vec<String>,
        with_schemas: bool,
    },
    TableTypes,
    PrimaryKeys(Filter),
    /// Paimon has none, so the three commands that ask for them share one empty answer.
    ForeignKeys,
    SqlInfo(Vec<u32>),
    TypeInfo(Option<i32>),
}

impl TryFrom<Command> for Metadata {
    type Error = Error;

    fn try_from(command: Command) -> Result<Self> {
        Ok(match command {
            Command::CommandGetCatalogs(_) => Self::Catalogs,
            Command::CommandGetDbSchemas(command) => Self::Databases(Filter {
                catalog: Match::name(command.catalog),
                database: Match::pattern(command.db_schema_filter_pattern),
                table: Match::Any,
            }),
            Command::CommandGetTables(command) => Self::Tables {
                filter: Filter {
                    catalog: Match::name(command.catalog),
                    database: Match::pattern(command.db_schema_filter_pattern),
                    table: Match::pattern(command.table_name_filter_pattern),
                },
                types: command.table_types,
                with_schemas: command.include_schema,
            },
            Command::CommandGetTableTypes(_) => Self::TableTypes,
            Command::CommandGetPrimaryKeys(command) => Self::PrimaryKeys(Filter {
                catalog: Match::name(command.catalog),
                database: Match::name(command.db_schema),
                table: Match::name(Some(command.table)),
            }),
            Command::CommandGetImportedKeys(_)
            | Command::CommandGetExportedKeys(_)
            | Command::CommandGetCrossReference(_) => Self::ForeignKeys,
            Command::CommandGetSqlInfo(command) => Self::SqlInfo(command.info),
            Command::CommandGetXdbcTypeInfo(command) => Self::TypeInfo(command.data_type),
            other => return Err(Error::invalid(format!("`{}` is not a Flight SQL command", other.type_url()))),
        })
    }
}

impl Metadata {
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(match self {
            Self::Catalogs => CommandGetCatalogs {}.into_builder().schema(),
            Self::Databases(_) => CommandGetDbSchemas::default().into_builder().schema(),
            Self::Tables { with_schemas, .. } => tables_builder(*with_schemas).schema(),
            Self::TableTypes => CommandGetTableTypes {}.into_builder().schema(),
            Self::PrimaryKeys(_) => keys::primary_schema(),
            Self::ForeignKeys => keys::foreign_schema(),
            Self::SqlInfo(_) => sql_info::schema(),
            Self::TypeInfo(_) => type_info::all()?.schema(),
        })
    }

    pub async fn fetch(self, session: &Session) -> Result<RecordBatch> {
        Ok(match self {
            Self::Catalogs => {
                let mut builder = CommandGetCatalogs {}.into_builder();
                session.list_catalogs().into_iter().for_each(|catalog| builder.append(catalog));
                builder.build()?
            }
            Self::Databases(filter) => {
                let mut builder = CommandGetDbSchemas::default().into_builder();
                for (catalog, database) in listing::databases(session, &filter).await? {
                    builder.append(catalog, database);
                }
                builder.build()?
            }
            Self::Tables { filter, types, with_schemas } => tables(session, &filter, &types, with_schemas).await?,
            Self::TableTypes => {
                let mut builder = CommandGetTableTypes {}.into_builder();
                builder.append(TABLE_TYPE);
                builder.append(VIEW_TYPE);
                builder.build()?
            }
            Self::PrimaryKeys(filter) => {
                keys::primary(&listing::described_tables(session, &filter, Kind::Table).await?)?
            }
            Self::ForeignKeys => RecordBatch::new_empty(keys::foreign_schema()),
            Self::SqlInfo(keys) => sql_info::batch(&keys, session)?,
            Self::TypeInfo(data_type) => type_info::all()?.record_batch(data_type)?,
        })
    }
}

async fn tables(session: &Session, filter: &Filter, types: &[String], with_schemas: bool) -> Result<RecordBatch> {
    let mut builder = tables_builder(with_schemas);
    // Grafana asks for `BASE TABLE` or `table`.
    for (kind, names) in [(Kind::Table, &[TABLE_TYPE, "BASE TABLE"][..]), (Kind::View, &[VIEW_TYPE])] {
        if !types.is_empty() && !types.iter().any(|asked| names.iter().any(|name| asked.eq_ignore_ascii_case(name))) {
            continue;
        }
        let tables = if with_schemas {
            listing::described_tables(session, filter, kind).await?
        } else {
            listing::tables(session, filter, kind).await?.into_iter().map(|path| (path, None)).collect()
        };
        for (path, description) in tables {
            let schema = description.map_or_else(Schema::empty, |description| wire::table_schema(&path, &description));
            builder.append(path.catalog, path.database, path.table, names[0], &schema)?;
        }
    }
    Ok(builder.build()?)
}

/// Without filters of its own: those have been applied before any table was opened.
fn tables_builder(include_schema: bool) -> GetTablesBuilder {
    CommandGetTables { include_schema, ..CommandGetTables::default() }.into_builder()
}

impl From<FlightError> for Error {
    fn from(error: FlightError) -> Self {
        Self::internal(error)
    }
}
