//! Table options given for one statement or session, by a hint or by `SET spark.paimon.…`.

use std::collections::BTreeMap;

use itertools::Itertools;
use paimon_storage::names::did_you_mean;
use paimon_storage::spec::{check_option, known_options};
use paimon_storage::{Table, TableView};

use crate::engine::kernels::cast::parse;
use crate::engine::zone::Zone;
use crate::{Error, Result};

/// Each chooses what is read, so only one may be given.
const VERSIONS: [&str; 9] = [
    "scan.snapshot-id",
    "scan.tag-name",
    "scan.version",
    "scan.watermark",
    "scan.timestamp",
    "scan.timestamp-millis",
    "incremental-between",
    "incremental-between-timestamp",
    "incremental-to-auto-tag",
];
const SCAN_MODE: &str = "scan.mode";
const INCREMENTAL_MODE: &str = "incremental-between-scan-mode";
/// These change how files are written, and no answer.
pub(crate) const TUNING: [&str; 5] =
    ["file.compression", "file.compression.zstd-level", "target-file-size", "write-buffer-size", "write-only"];

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    VERSIONS.into_iter().chain([SCAN_MODE, INCREMENTAL_MODE]).chain(TUNING)
}

/// Refuses any option that would be ignored.
pub(crate) fn check(key: &str, value: &str) -> Result<()> {
    if names().any(|name| name == key) {
        return Ok(check_option(key, value).map(drop)?);
    }
    if known_options().any(|known| known == key) {
        return Err(Error::unsupported(format!("Setting '{key}' for a statement or session")));
    }
    Err(Error::invalid(format!("There is no option '{key}'.{}", did_you_mean(key, names()))))
}

pub(super) enum Version {
    /// A tag, a snapshot id or a watermark.
    Named(String),
    Snapshot(i64),
    Tag(String),
    /// Milliseconds since 1970.
    At(i64),
    Between(String, String),
    BetweenTimes(i64, i64),
    ToAutoTag(String),
}

pub(super) struct ReadOptions(BTreeMap<String, String>);

impl ReadOptions {
    pub fn new(mut options: BTreeMap<String, String>, hinted: &[(String, String)]) -> Result<Self> {
        for (key, value) in hinted {
            check(key, value)?;
            options.insert(key.clone(), value.clone());
        }
        Ok(Self(options))
    }

    /// Makes `diff` the default mode of an incremental read.
    pub fn prefer_differences(&mut self) {
        let mode = self.0.entry(INCREMENTAL_MODE.to_owned()).or_default();
        if mode.is_empty() || mode.trim().eq_ignore_ascii_case("auto") {
            *mode = "diff".to_owned();
        }
    }

    /// What to read, if not the latest snapshot. `clause` is what the query's own syntax asks for.
    pub fn version(&self, clause: Option<Version>, zone: &Zone) -> Result<Option<Version>> {
        let given: Vec<_> = VERSIONS.into_iter().filter_map(|key| Some((key, self.0.get(key)?.trim()))).collect();
        let version = match (&given[..], clause) {
            ([], clause) => clause,
            ([(key, value)], None) => Some(Version::parse(key, value, zone)?),
            (_, clause) => {
                let rivals = clause
                    .map(|_| "the query".to_owned())
                    .into_iter()
                    .chain(given.iter().map(|(key, _)| format!("'{key}'")));
                return Err(Error::invalid(format!(
                    "Only one of these may choose a table's version: {}",
                    rivals.format(", ")
                )));
            }
        };
        let mode = self.0.get(SCAN_MODE).map(|mode| mode.trim().to_ascii_lowercase());
        match (mode.as_deref(), &version) {
            (None | Some("default"), _)
            | (Some("latest" | "latest-full" | "full"), None)
            | (
                Some("from-snapshot" | "from-snapshot-full"),
                Some(Version::Named(_) | Version::Snapshot(_) | Version::Tag(_)),
            )
            | (Some("from-timestamp"), Some(Version::At(_)))
            | (Some("incremental"), Some(Version::Between(..) | Version::BetweenTimes(..) | Version::ToAutoTag(_))) => {
                Ok(version)
            }
            (Some(mode), _) => Err(Error::unsupported(format!("'{SCAN_MODE}' = '{mode}' with these options"))),
        }
    }
}

impl Version {
    pub(super) fn parse(key: &str, value: &str, zone: &Zone) -> Result<Self> {
        let invalid =
            |expected: &str| Error::invalid(format!("The option '{key}' cannot be '{value}': expected {expected}"));
        let number = |text: &str| text.parse::<i64>().map_err(|_| invalid("a whole number"));
        let time = |text: &str| {
            parse::timestamp(text, Some(zone)).and_then(|at| at.ticks(1000)).ok_or_else(|| invalid("a timestamp"))
        };
        let pair = || {
            value
                .split(',')
                .map(str::trim)
                .collect_tuple::<(_, _)>()
                .ok_or_else(|| invalid("a start and an end, as in 3,5"))
        };
        Ok(match key {
            "scan.snapshot-id" => Self::Snapshot(number(value)?),
            "scan.tag-name" => Self::Tag(value.to_owned()),
            "scan.version" => Self::Named(value.to_owned()),
            "scan.watermark" => Self::Named(format!("watermark-{}", number(value)?)),
            "scan.timestamp" => Self::At(time(value)?),
            "scan.timestamp-millis" => Self::At(number(value)?),
            "incremental-to-auto-tag" => Self::ToAutoTag(value.to_owned()),
            "incremental-between" => pair().map(|(start, end)| Self::Between(start.to_owned(), end.to_owned()))?,
            _ => {
                let ((start, end), millis) = (pair()?, |text| number(text).or_else(|_| time(text)));
                Self::BetweenTimes(millis(start)?, millis(end)?)
            }
        })
    }

    pub(super) async fn view(self, table: &Table, options: &ReadOptions) -> Result<TableView> {
        let mode = options.0.get(INCREMENTAL_MODE).map(String::as_str);
        Ok(match self {
            Self::Tag(name) if table.tag(&name).await?.is_none() && name.parse::<i64>().is_ok() => {
                return Err(Error::not_found(format!("Table {} has no tag '{name}'", table.name())));
            }
            Self::Named(name) | Self::Tag(name) => table.version_as_of(&name).await?,
            Self::Snapshot(id) => table.view_of(table.existing_snapshot(id).await?).await?,
            Self::At(millis) => table.timestamp_as_of(millis).await?,
            Self::Between(start, end) => table.incremental(&start, &end, mode).await?,
            Self::ToAutoTag(name) => table.incremental_to_auto_tag(&name).await?,
            Self::BetweenTimes(start, end) => table.incremental_by_time(start, end, mode).await?,
        })
    }
}
