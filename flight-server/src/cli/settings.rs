//! Gives every flag of `serve` and `worker` an environment variable and a key in the settings file, in that order of strength.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use clap::builder::BoolishValueParser;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command};
use paimon_storage::names::did_you_mean;
use toml::{Table, Value};

use super::NodeArgs;
use crate::Fatal;
use crate::toml_text::parse_toml;

const VARIABLE_PREFIX: &str = "PAIMON_FLIGHT_";

/// Ends the process over a wrong flag, as clap does.
pub fn read<A: Args>(name: &str, flags: Vec<OsString>, node: impl Fn(&A) -> &NodeArgs) -> Result<A, Fatal> {
    let named = Command::new(&*format!("paimon-flight {name}").leak()).no_binary_name(true);
    let command = A::augment_args(named).mut_args(with_variable);
    check_variables(&command)?;
    let matches = command.clone().get_matches_from(&flags);
    let args = A::from_arg_matches(&matches)?;
    let Some(path) = &node(&args).config else { return Ok(args) };
    let with_file = || -> Result<_, Fatal> {
        let all = file_flags(path, &command, &matches)?.into_iter().map(OsString::from).chain(flags);
        let matches = command.try_get_matches_from(all).map_err(|error| first_line(&error))?;
        Ok(A::from_arg_matches(&matches)?)
    };
    with_file().map_err(|error| format!("Cannot read the settings in {}: {error}", path.display()).into())
}

fn first_line(error: &clap::Error) -> String {
    error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

fn with_variable(flag: Arg) -> Arg {
    let name = format!("{VARIABLE_PREFIX}{}", flag.get_id().as_str().to_uppercase());
    let flag = flag.env(&*name.leak()).hide_env(true);
    if matches!(flag.get_action(), ArgAction::SetTrue) { flag.value_parser(BoolishValueParser::new()) } else { flag }
}

/// Other programs set variables with our prefix, Kubernetes among them, so only a near miss is an error.
fn check_variables(command: &Command) -> Result<(), Fatal> {
    let known = || command.get_arguments().filter_map(|flag| flag.get_env()?.to_str());
    for (name, _) in env::vars_os() {
        let Some(name) = name.to_str().filter(|name| name.starts_with(VARIABLE_PREFIX)) else { continue };
        let nearest = known().map(|known| (strsim::damerau_levenshtein(&name.to_uppercase(), known), known)).min();
        if let Some((..=2, meant)) = nearest.filter(|(_, known)| *known != name) {
            return Err(format!("There is no variable {name}. Did you mean {meant}?").into());
        }
    }
    Ok(())
}

/// The file's settings as flags, but for those that `given` overrides.
fn file_flags(path: &Path, command: &Command, given: &ArgMatches) -> Result<Vec<String>, Fatal> {
    let known = || command.get_arguments().filter(|flag| flag.get_id() != "config");
    let mut flags = Vec::new();
    for (key, value) in parse_toml(&fs::read_to_string(path)?)? {
        let name = key.to_lowercase().replace('_', "-");
        let flag = known().find(|flag| flag.get_long() == Some(&name)).ok_or_else(|| {
            let hint = did_you_mean(&name, known().filter_map(Arg::get_long));
            format!("there is no setting `{key}`.{hint}")
        })?;
        let source = given.value_source(flag.get_id().as_str());
        match (flag.get_action(), value) {
            // Single entries of it are overridden by coming first.
            (_, Value::Table(entries)) if name == "conf" => {
                flags.extend(flatten(entries)?.into_iter().map(|entry| format!("--conf={entry}")));
                flags.extend(env::var(format!("{VARIABLE_PREFIX}CONF")).map(|entry| format!("--conf={entry}")));
            }
            _ if matches!(source, Some(ValueSource::CommandLine | ValueSource::EnvVariable)) => {}
            (ArgAction::SetTrue, Value::Boolean(on)) => flags.extend(on.then(|| format!("--{name}"))),
            (ArgAction::SetTrue, _) => return Err(format!("`{key}` must be true or false, without quotes").into()),
            (ArgAction::Append, Value::Array(items)) => {
                for item in items {
                    flags.push(format!("--{name}={}", text(&key, item)?));
                }
            }
            (_, value) => flags.push(format!("--{name}={}", text(&key, value)?)),
        }
    }
    Ok(flags)
}

/// `KEY=VALUE` for each entry. TOML reads a dotted key without quotes as nested tables.
fn flatten(table: Table) -> Result<Vec<String>, Fatal> {
    let mut entries = Vec::new();
    for (key, value) in table {
        match value {
            Value::Table(inner) => entries.extend(flatten(inner)?.into_iter().map(|entry| format!("{key}.{entry}"))),
            value => entries.push(format!("{key}={}", text(&key, value)?)),
        }
    }
    Ok(entries)
}

fn text(key: &str, value: Value) -> Result<String, Fatal> {
    match value {
        Value::String(text) => Ok(text),
        Value::Array(_) | Value::Table(_) => Err(format!("`{key}` takes a single value").into()),
        other => Ok(other.to_string()),
    }
}
