//! A session's current database and its settings. Keys ignore case, since headers arrive in lower case.

use std::collections::BTreeMap;

use paimon_storage::catalog::DEFAULT_DATABASE;
use paimon_storage::names::same_name;

use crate::engine::source::options;
use crate::engine::zone::Zone;
use crate::sql::Escapes;
use crate::{Error, Result};

pub(crate) const TIME_ZONE: &str = "spark.sql.session.timeZone";
const OVERWRITE_MODE: &str = "spark.sql.sources.partitionOverwriteMode";
const PLAIN_STRINGS: &str = "spark.sql.parser.escapedStringLiterals";
const TABLE_OPTION_PREFIX: &str = "spark.paimon.";

/// The settings that decide answers: each one's default, and the other value that is implemented.
const DECISIVE: &[(&str, &str, Option<&str>)] = &[
    (TIME_ZONE, "UTC", None),
    (OVERWRITE_MODE, "STATIC", Some("DYNAMIC")),
    (PLAIN_STRINGS, "false", Some("true")),
    ("spark.sql.ansi.enabled", "true", None),
    ("spark.sql.ansi.doubleQuotedIdentifiers", "false", None),
    ("spark.sql.caseSensitive", "false", None),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "true", None),
    ("spark.sql.function.concatBinaryAsString", "false", None),
    ("spark.sql.function.eltOutputAsString", "false", None),
    ("spark.sql.groupByAliases", "true", None),
    ("spark.sql.groupByOrdinal", "true", None),
    ("spark.sql.lateralColumnAlias.enableImplicitResolution", "true", None),
    ("spark.sql.legacy.ctePrecedencePolicy", "EXCEPTION", Some("CORRECTED")),
    ("spark.sql.legacy.nullInEmptyListBehavior", "false", None),
    ("spark.sql.legacy.parser.havingWithoutGroupByAsWhere", "false", None),
    ("spark.sql.legacy.setopsPrecedence.enabled", "false", None),
    ("spark.sql.legacy.timeParserPolicy", "EXCEPTION", Some("CORRECTED")),
    ("spark.sql.optimizer.decorrelateSubqueryLegacyIncorrectCountHandling.enabled", "false", None),
    ("spark.sql.orderByOrdinal", "true", None),
    ("spark.sql.parser.quotedRegexColumnNames", "false", None),
    ("spark.sql.mapKeyDedupPolicy", "EXCEPTION", None),
    ("spark.sql.storeAssignmentPolicy", "ANSI", None),
    ("spark.sql.timestampType", "TIMESTAMP_LTZ", None),
];

const MAX_SETTINGS: usize = 1_000;
const MAX_SETTING_BYTES: usize = 8 << 10;

#[derive(Debug, Clone)]
pub(super) struct Settings {
    pub catalog: String,
    pub database: String,
    pub zone: Zone,
    /// The key as it was written and its value, by the key in lower case.
    pub values: BTreeMap<String, (String, String)>,
}

impl Settings {
    pub fn new(catalog: &str) -> Self {
        Self {
            catalog: catalog.to_owned(),
            database: DEFAULT_DATABASE.to_owned(),
            zone: Zone::utc(),
            values: BTreeMap::new(),
        }
    }

    /// Spark's other settings tune its cluster or belong to the user, and are only stored.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let lower = key.to_lowercase();
        if key.len() + value.len() > MAX_SETTING_BYTES
            || (self.values.len() >= MAX_SETTINGS && !self.values.contains_key(&lower))
        {
            return Err(Error::invalid(format!(
                "A session holds at most {MAX_SETTINGS} settings of {MAX_SETTING_BYTES} bytes"
            )));
        }
        let nearest = DECISIVE.iter().find(|(known, ..)| strsim::osa_distance(&known.to_lowercase(), &lower) <= 2);
        match nearest {
            Some((known, ..)) if !known.eq_ignore_ascii_case(key) => {
                return Err(Error::invalid(format!("There is no setting {key}. Did you mean {known}?")));
            }
            Some((TIME_ZONE, ..)) => self.zone = Zone::parse(value)?,
            Some((_, default, _)) if value.eq_ignore_ascii_case(default) => {}
            Some((_, _, Some(other))) if value.eq_ignore_ascii_case(other) => {}
            Some((known, ..)) if known.starts_with("spark.sql.legacy.") && value.eq_ignore_ascii_case("LEGACY") => {
                return Err(Error::unsupported(format!("{known} = LEGACY")));
            }
            Some((known, default, Some(other))) => {
                return Err(Error::invalid(format!("{known} must be {default} or {other}, not '{value}'")));
            }
            Some((known, default, None)) => {
                return Err(Error::unsupported(format!("A value of {known} other than {default}")));
            }
            None if super::conf::is_static(key) => {
                return Err(Error::invalid(format!("{key} can only be set when the server starts")));
            }
            None if lower.starts_with("spark.sql.legacy.") || lower.starts_with("datafusion.") => {
                return Err(Error::unsupported(format!("The setting {key}")));
            }
            None => {
                if let Some(option) = lower.strip_prefix(TABLE_OPTION_PREFIX) {
                    options::check(split_option(option).1, value)?;
                }
            }
        }
        self.values.insert(lower, (key.to_owned(), value.to_owned()));
        Ok(())
    }

    /// The value in force, whether set or not.
    pub fn get(&self, key: &str) -> Option<&str> {
        let default =
            || DECISIVE.iter().find(|(known, ..)| known.eq_ignore_ascii_case(key)).map(|(_, default, _)| *default);
        self.values.get(&key.to_lowercase()).map(|(_, value)| value.as_str()).or_else(default)
    }

    fn is(&self, key: &str, value: &str) -> bool {
        !self.values.is_empty() && self.get(key).is_some_and(|set| set.eq_ignore_ascii_case(value))
    }

    /// Spark pastes the value of a setting wherever `${key}` stands, even in a string. We never rewrite a statement's text.
    pub fn refuse_substitution(&self, statement: &str) -> Result<()> {
        let references = statement.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let is_set = |key: &str| self.values.contains_key(&key.to_lowercase());
        let mut known = references.filter(|key| is_set(key) || key.split_once(':').is_some_and(|(_, key)| is_set(key)));
        known.next().map_or(Ok(()), |key| Err(Error::unsupported(format!("Substitution of the setting ${{{key}}}"))))
    }

    pub fn escapes(&self) -> Escapes {
        if self.is(PLAIN_STRINGS, "true") { Escapes::None } else { Escapes::Backslash }
    }

    pub fn overwrites_dynamically(&self) -> bool {
        self.is(OVERWRITE_MODE, "dynamic")
    }

    /// The options for the table of this catalog, database and name. Those that name a table win.
    pub fn table_options(&self, table: &[String]) -> BTreeMap<String, String> {
        let mut all: Vec<_> = self
            .values
            .iter()
            .filter_map(|(key, (_, value))| Some((split_option(key.strip_prefix(TABLE_OPTION_PREFIX)?), value)))
            .filter(|((scope, _), _)| scope.iter().zip(table).all(|(part, name)| *part == "*" || same_name(part, name)))
            .collect();
        all.sort_by_key(|((scope, _), _)| scope.iter().filter(|part| **part != "*").count());
        all.into_iter().map(|((_, option), value)| (option.to_owned(), value.clone())).collect()
    }
}

/// Splits `catalog.database.table.option`, where each of the three may be `*`. A bare option is for all tables.
fn split_option(key: &str) -> (Vec<&str>, &str) {
    let mut parts: Vec<&str> = key.splitn(4, '.').collect();
    match parts.pop() {
        Some(option) if parts.len() == 3 => (parts, option),
        _ => (Vec::new(), key),
    }
}
