//! CALL of Paimon's procedures.

use arrow::datatypes::DataType;
use paimon_storage::names::{did_you_mean, same_name};
use paimon_storage::spec::parse_duration;

use super::parameters::Bound;
use super::sink;
use crate::engine::bind::Binder;
use crate::engine::source::Sources;
use crate::sql::{Call, parse_name};
use crate::{Error, Result, Session};

pub(super) async fn execute(session: &Session, call: &Call, bound: &Bound) -> Result<()> {
    let (catalog, procedure) = match &call.procedure[..] {
        [catalog @ .., sys, procedure] if same_name(sys, "sys") && catalog.len() <= 1 => (catalog, procedure),
        other => return Err(Error::not_found(format!("There is no procedure {}: all are in `sys`", other.join(".")))),
    };
    if !same_name(procedure, "create_tag") {
        let hint = did_you_mean(procedure, ["create_tag"]);
        return Err(Error::new(
            crate::ErrorKind::Unimplemented,
            format!("The procedure sys.{procedure} is not supported.{hint}"),
        ));
    }
    let [table, tag, snapshot, retained] =
        arguments(session, call, bound, ["table", "tag", "snapshot", "time_retained"])?;
    let (table, tag) =
        table.zip(tag).ok_or_else(|| Error::invalid("create_tag needs the arguments `table` and `tag`"))?;
    let snapshot = snapshot
        .map(|id| id.parse().map_err(|_| Error::invalid(format!("'{id}' is not a snapshot id"))))
        .transpose()?;
    let retained = retained.map(|text| {
        parse_duration(&text).ok_or_else(|| Error::invalid(format!("'{text}' is not a duration such as '7 d'")))
    });
    let session = session.fork();
    catalog.iter().try_for_each(|catalog| session.use_catalog(catalog))?;
    Ok(sink::target(&session, &parse_name(&table)?).await?.create_tag(&tag, snapshot, retained.transpose()?).await?)
}

/// The arguments as text, in the order of `names`. One that is left out or NULL is `None`.
fn arguments<const N: usize>(
    session: &Session,
    call: &Call,
    bound: &Bound,
    names: [&str; N],
) -> Result<[Option<String>; N]> {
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
