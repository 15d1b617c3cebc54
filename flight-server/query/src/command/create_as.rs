//! CREATE TABLE AS. The table gets its name only once it is filled, so a failure leaves nothing behind.

use paimon_storage::write::{PartitionSpec, TableWriter, WriteMode};

use super::parameters::Bound;
use super::{ddl, query};
use crate::engine::kernels::cast::{CastMode, Caster};
use crate::engine::sink::Sink;
use crate::sql::ddl::CreateTable;
use crate::sql::{Parsed, ast};
use crate::{Result, Session};

pub(super) async fn execute(
    session: &Session,
    parsed: &Parsed,
    create: &CreateTable,
    query: &ast::Query,
    bound: Bound,
) -> Result<u64> {
    bound.only_row("CREATE TABLE AS")?;
    let (catalog, name) = session.resolve_name(&create.name)?;
    let rows = query::execute(session, parsed, query, bound).await?.rows;
    let definition = ddl::table_definition(create, &rows.schema)?;
    let Some(staged) = catalog.stage_table(&name, definition, create.mode).await? else { return Ok(0) };
    let caster = Caster { zone: session.time_zone(), mode: CastMode::Strict };
    let sink = Sink::by_position(staged.table(), PartitionSpec::default(), caster);
    let count = sink.write(TableWriter::new(staged.table().clone(), WriteMode::Append).await?, rows.stream).await?;
    staged.publish().await?;
    Ok(count)
}
