//! Plain Flight, for programs that want a whole table without SQL. Each table is a flight, named by its path.

use arrow::datatypes::Schema;
use arrow_flight::{Criteria, FlightDescriptor, FlightInfo};
use paimon_flight_proto::handles::TablePath;
use paimon_flight_proto::handles::ticket::Source;
use paimon_query::{Session, TableName};

use super::metadata::listing::{self, Filter, Kind, Match};
use super::{results, wire};
use crate::error::{Error, Result};
use crate::session::Caller;

/// The criteria, if any, are a `LIKE` pattern for table names.
pub async fn list_flights(caller: Caller, criteria: Criteria) -> Result<Vec<FlightInfo>> {
    let pattern = String::from_utf8(criteria.expression.into())
        .map_err(|_| Error::invalid("The criteria must be a pattern for table names, in UTF-8"))?;
    let filter = Filter { table: Match::pattern(Some(pattern).filter(|text| !text.is_empty())), ..Filter::default() };
    let tables = listing::described_tables(caller.session_for_metadata(), &filter, Kind::Table).await?;
    let flights = tables.into_iter().map(|(path, description)| {
        let descriptor =
            FlightDescriptor::new_path(vec![path.catalog.clone(), path.database.clone(), path.table.clone()]);
        let schema = description.map_or_else(|| Schema::empty().into(), |description| description.schema);
        Ok(info(path, &schema)?.with_descriptor(descriptor))
    });
    flights.collect()
}

pub async fn flight_info(session: &Session, name: TableName) -> Result<FlightInfo> {
    let description = session.describe_table(&name).await?;
    let path = TablePath {
        catalog: name.catalog.unwrap_or_else(|| session.current_catalog()),
        database: name.database.unwrap_or_else(|| session.current_database()),
        table: name.table,
    };
    info(path, &description.schema)
}

fn info(path: TablePath, schema: &Schema) -> Result<FlightInfo> {
    results::info(&wire::described(schema), Source::Table(path))
}
