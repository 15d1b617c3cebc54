//! CALL of Paimon's procedures.

mod cluster;
mod compact;
mod history;
mod partitions;
mod repair;
mod rewrite;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use paimon_storage::Table;
use paimon_storage::names::{did_you_mean, same_name};
use paimon_storage::spec::{Options, check_option, known_options, parse_duration};

use super::parameters::Bound;
use super::target;
use crate::engine::bind::Binder;
use crate::engine::source::Sources;
use crate::sql::{Call, parse_name};
use crate::{Error, Outcome, Result, Rows, Session};

const PROCEDURES: [&str; 13] = [
    "acknowledge_changes",
    "clear_consumers",
    "compact",
    "compact_manifest",
    "expire_partitions",
    "expire_snapshots",
    "expire_tags",
    "mark_partition_done",
    "purge_files",
    "remove_orphan_files",
    "repair",
    "rescale",
    "reset_consumer",
];

/// Spark's other procedures in Paimon 1.2.
const REFUSED: [&str; 8] = [
    "alter_function",
    "alter_view_dialect",
    "create_function",
    "drop_function",
    "migrate_database",
    "migrate_table",
    "refresh_object_table",
    "remove_unexisting_files",
];

pub(super) fn result_schema(call: &Call) -> Option<SchemaRef> {
    schema_of(&call.procedure.last()?.to_ascii_lowercase())
}

fn schema_of(procedure: &str) -> Option<SchemaRef> {
    let succeeded = || Arc::new(Schema::new(vec![Field::new("result", DataType::Boolean, true)]));
    let is_known = PROCEDURES.contains(&procedure) || history::PROCEDURES.contains(&procedure);
    upkeep::result_schema(procedure).or_else(|| history::result_schema(procedure)).or_else(|| is_known.then(succeeded))
}

/// The result of a procedure that has nothing else to report.
fn success() -> Vec<ArrayRef> {
    vec![Arc::new(BooleanArray::from(vec![true]))]
}

pub(super) async fn execute(session: &Session, call: &Call, bound: &Bound) -> Result<Outcome> {
    let (catalog, procedure) = match &call.procedure[..] {
        [catalog @ .., sys, procedure] if same_name(sys, "sys") && catalog.len() <= 1 => (catalog.first(), procedure),
        other => return Err(Error::not_found(format!("There is no procedure {}: all are in `sys`", other.join(".")))),
    };
    let arguments = Arguments { session, catalog, call, bound };
    let name = procedure.to_ascii_lowercase();
    let Some(schema) = schema_of(&name) else {
        if REFUSED.contains(&name.as_str()) {
            return Err(Error::unsupported(format!("The procedure sys.{procedure}")));
        }
        let hint = did_you_mean(procedure, PROCEDURES.into_iter().chain(history::PROCEDURES));
        return Err(Error::not_found(format!("There is no procedure sys.{procedure}.{hint}")));
    };
    let columns = match name.as_str() {
        "compact" => compact::execute(arguments).await.map(|()| success())?,
        "repair" => repair::execute(arguments).await.map(|()| success())?,
        "rescale" => rewrite::rescale(arguments).await.map(|()| success())?,
        name if history::PROCEDURES.contains(&name) => history::execute(name, arguments).await?,
        name => upkeep::execute(name, arguments).await?,
    };
    Ok(Outcome::Rows(Rows::from_batch(RecordBatch::try_new(schema, columns)?)))
}

fn duration(text: &str) -> Result<Duration> {
    parse_duration(text).ok_or_else(|| Error::invalid(format!("'{text}' is not a duration such as '7 d'")))
}

/// An `options` argument. Each key must start like one of `allowed`.
fn parse_options(text: &str, allowed: &[&str], taker: &str) -> Result<Options> {
    let option = |pair: &str| {
        let malformed = || Error::invalid(format!("'{pair}' in `options` is not of the form key=value"));
        let (key, value) = pair.split_once('=').map(|(key, value)| (key.trim(), value.trim())).ok_or_else(malformed)?;
        let value = check_option(key, value)?;
        let is_known = known_options().any(|known| known == key);
        if allowed.iter().any(|start| key.starts_with(start)) && (is_known || key.starts_with("parquet.")) {
            return Ok((key.to_owned(), value.to_owned()));
        }
        Err(Error::invalid(format!("'{key}' is not an option that {taker} can be given")))
    };
    text.split(',').filter(|pair| !pair.trim().is_empty()).map(option).collect::<Result<_>>().map(Options)
}

struct Arguments<'a> {
    session: &'a Session,
    /// The catalog whose procedure is called, if the call names one.
    catalog: Option<&'a String>,
    call: &'a Call,
    bound: &'a Bound,
}

impl Arguments<'_> {
    /// The table of the `table` argument, with its name and a session in the procedure's catalog.
    async fn table(&self, name: Option<String>) -> Result<(Session, Vec<String>, Table)> {
        let name = parse_name(&name.ok_or_else(|| Error::invalid("The procedure needs the argument `table`"))?)?;
        let session = self.session.fork();
        self.catalog.iter().try_for_each(|catalog| session.use_catalog(catalog))?;
        let table = target::open(&session, &name).await?;
        Ok((session, name, table))
    }

    /// The arguments as text, in the order of `names`. One that is left out or NULL is `None`.
    fn named<const N: usize>(&self, names: [&str; N]) -> Result<[Option<String>; N]> {
        let Self { session, call, bound, .. } = self;
        let (context, sources) = (session.context(), Sources::default());
        let mut binder = Binder::new(&context, &sources, bound.only_row("CALL")?);
        let mut values = [const { None }; N];
        for (position, (name, value)) in call.arguments.iter().enumerate() {
            let position = match name {
                Some(name) => names.iter().position(|known| same_name(known, name)).ok_or_else(|| {
                    Error::invalid(format!("There is no argument `{name}`: expected {}", names.join(", ")))
                })?,
                None if position < N => position,
                None => return Err(Error::invalid(format!("Too many arguments: expected {}", names.join(", ")))),
            };
            if values[position].replace(binder.constant(value, &DataType::Utf8)?).is_some() {
                return Err(Error::invalid(format!("The argument `{}` is given twice", names[position])));
            }
        }
        Ok(values.map(|value| value.filter(|value| !value.is_null()).map(|value| value.to_string())))
    }
}
