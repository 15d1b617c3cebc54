//! Checks an option as it is set. Keys that Paimon does not know are the user's own properties, and take any value.

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;

use super::value::{parse_bool, parse_duration, parse_per_level, parse_size};
use super::{keys, split_field_option};
use crate::{Error, Result};

/// The options whose value is a list of columns.
pub(in crate::spec) const COLUMN_LISTS: &[&str] = &[
    "bucket-key",
    "sequence.field",
    "rowkind.field",
    "record-level.time-field",
    "changelog-producer.row-deduplicate-ignore-fields",
    "partial-update.remove-record-on-sequence-group",
];

/// Options that decide where existing files are or what they mean.
const IMMUTABLE: &str = "
    aggregation.remove-record-on-delete bucket-function.type bucket-key data-evolution.enabled data-file.path-directory
    deduplicate.ignore-delete first-row.ignore-delete force-lookup ignore-delete index-file-in-data-file-dir merge-engine
    partial-update.ignore-delete partial-update.remove-record-on-delete partial-update.remove-record-on-sequence-group
    partition.default-name partition.legacy-name pk-clustering-override row-tracking.enabled rowkind.field sequence.field
    sequence.field.sort-order sequence.snapshot-ordering type";

const FILE_FORMAT: Kind = Kind::Choice("parquet orc avro");

#[derive(Clone, Copy)]
enum Kind {
    Boolean,
    Integer,
    PositiveInteger,
    Long,
    Fraction,
    Size,
    PositiveSize,
    Duration,
    Text,
    Choice(&'static str),
    StatsMode,
    /// Becomes part of a file's name.
    NamePart,
    /// A folder inside the table's.
    Folder,
    PerLevel(&'static Kind),
}

static KNOWN: LazyLock<HashMap<&str, Kind>> = LazyLock::new(|| {
    let groups = [
        (keys::BOOLEANS, Kind::Boolean),
        (keys::INTEGERS, Kind::Integer),
        (keys::POSITIVE_INTEGERS, Kind::PositiveInteger),
        (keys::LONGS, Kind::Long),
        (keys::FRACTIONS, Kind::Fraction),
        (keys::SIZES, Kind::Size),
        (keys::POSITIVE_SIZES, Kind::PositiveSize),
        (keys::DURATIONS, Kind::Duration),
        (keys::TEXTS, Kind::Text),
        ("file.format changelog-file.format manifest.format", FILE_FORMAT),
        ("manifest.compression", Kind::Choice("zstd zstandard snappy deflate null bzip2 xz")),
        ("metadata.stats-mode changelog-file.stats-mode", Kind::StatsMode),
        ("data-file.prefix changelog-file.prefix partition.default-name", Kind::NamePart),
        ("data-file.path-directory", Kind::Folder),
        ("file.format.per.level", Kind::PerLevel(&FILE_FORMAT)),
        ("file.compression.per.level", Kind::PerLevel(&Kind::Text)),
        ("metadata.stats-mode.per.level", Kind::PerLevel(&Kind::StatsMode)),
    ];
    let grouped = groups.into_iter().flat_map(|(keys, kind)| keys.split_whitespace().map(move |key| (key, kind)));
    grouped.chain(keys::CHOICES.iter().map(|&(key, choices)| (key, Kind::Choice(choices)))).collect()
});

impl Kind {
    fn of(key: &str) -> Option<Self> {
        match split_field_option(key) {
            Some((_, "stats-mode")) => Some(Self::StatsMode),
            Some((_, "ignore-retract" | "distinct")) => Some(Self::Boolean),
            Some(_) => Some(Self::Text),
            None => KNOWN.get(key).copied(),
        }
    }

    fn accepts(self, value: &str) -> bool {
        match self {
            Self::Boolean => parse_bool(value).is_some(),
            Self::Integer => value.parse::<i32>().is_ok(),
            Self::PositiveInteger => value.parse::<i32>().is_ok_and(|number| number > 0),
            Self::Long => value.parse::<i64>().is_ok(),
            Self::Fraction => value.parse::<f64>().is_ok_and(|number| (0.0..=1.0).contains(&number)),
            Self::Size => parse_size(value).is_some(),
            Self::PositiveSize => parse_size(value).is_some_and(|bytes| bytes > 0),
            Self::Duration => parse_duration(value).is_some(),
            Self::Text => true,
            Self::Choice(choices) => choices.split_whitespace().any(|choice| choice.eq_ignore_ascii_case(value)),
            Self::StatsMode => {
                let mode = value.to_ascii_lowercase();
                let length = mode.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')'));
                length.is_some_and(|length| !length.starts_with('+') && Self::PositiveInteger.accepts(length))
                    || ["none", "counts", "full"].contains(&mode.as_str())
            }
            Self::NamePart => !value.is_empty() && !value.contains(|c: char| c.is_control() || "/\\:".contains(c)),
            Self::Folder => {
                let plain = |part: &str| Self::NamePart.accepts(part) && !part.starts_with('.');
                value.trim_end_matches('/').split('/').all(plain)
            }
            Self::PerLevel(kind) => {
                parse_per_level(value).is_some_and(|levels| levels.iter().all(|(_, value)| kind.accepts(value)))
            }
        }
    }

    fn expectation(self) -> String {
        match self {
            Self::Boolean => "true or false".into(),
            Self::Integer | Self::Long => "a whole number".into(),
            Self::PositiveInteger => format!("a whole number from 1 to {}", i32::MAX),
            Self::Fraction => "a number from 0 to 1".into(),
            Self::Size => "a whole number and a unit (b, kb, mb, gb or tb), such as '256 MB'".into(),
            Self::PositiveSize => format!("{}, above zero", Self::Size.expectation()),
            Self::Duration => "a whole number and a unit (ms, s, min, h or d), such as '7 d'".into(),
            Self::Text => "text".into(),
            Self::Choice(choices) => format!("one of {}", choices.split_whitespace().join(", ")),
            Self::StatsMode => "none, counts, full or truncate(N)".into(),
            Self::NamePart => "text that can be part of a file's name, without '/', '\\' or ':'".into(),
            Self::Folder => "a relative path inside the table's folder".into(),
            Self::PerLevel(kind) => format!("a list such as '0:x,1:y', where each value is {}", kind.expectation()),
        }
    }
}

/// The keys of all options that Paimon knows.
pub fn known_options() -> impl Iterator<Item = &'static str> {
    KNOWN.keys().copied()
}

pub(in crate::spec) fn is_immutable(key: &str) -> bool {
    IMMUTABLE.split_whitespace().contains(&key)
}

/// Checks an option and returns the value to store: Java rejects spaces around a number or a choice.
pub fn check_option<'a>(key: &str, value: &'a str) -> Result<&'a str> {
    let Some(kind) = Kind::of(key) else {
        return match misspelt(key) {
            Some(known) => Err(Error::invalid(format!("there is no option '{key}'. Did you mean '{known}'?"))),
            None if key.trim().is_empty() => Err(Error::invalid("a property's key cannot be empty")),
            None => Ok(value),
        };
    };
    let value = if matches!(kind, Kind::Text | Kind::NamePart) { value } else { value.trim() };
    if kind.accepts(value) {
        Ok(value)
    } else {
        Err(Error::invalid(format!("option '{key}' cannot be '{value}': expected {}", kind.expectation())))
    }
}

/// The option that differs from `key` only in case, separators or one letter. Stored as a user's own property, a key
/// such as `primary_key` would silently do nothing.
fn misspelt(key: &str) -> Option<&'static str> {
    const LONGEST_KEY: usize = 64;
    if key.len() > LONGEST_KEY {
        return None;
    }
    let letters = |key: &str| key.to_lowercase().replace(['.', '-', '_', ' '], "");
    let wanted = letters(key);
    // Short keys such as `type` and `path` are near many ordinary words.
    let distinctive = known_options().filter(|known| known.len() > 6 || *known == "bucket");
    let distances = distinctive.map(|known| (strsim::osa_distance(&wanted, &letters(known)), known));
    distances.min().filter(|(distance, _)| *distance <= 1).map(|(_, known)| known)
}
