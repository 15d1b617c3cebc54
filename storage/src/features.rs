//! The one gate: a table that uses a feature we do not implement is refused, by the feature's name.
//!
//! Unknown options cannot be refused wholesale, because users keep their own properties among them. Unknown types,
//! file formats and manifest versions are refused where they are decoded.

use crate::merge::MergeRules;
use crate::spec::{Options, TableSchema};
use crate::{Error, Result};

/// When an option turns its feature on.
#[derive(Clone, Copy)]
enum When {
    Set,
    True,
    /// Set to anything but one of these.
    Not(&'static [&'static str]),
}

/// A `*` in a key stands for any text.
type Rules = &'static [(&'static str, When)];

const UNREADABLE: Rules = &[
    ("type", When::Not(&["table", "materialized-table"])),
    ("query-auth.enabled", When::True),
    ("data-evolution.enabled", When::True),
    ("blob-field", When::Set),
    ("blob-descriptor-field", When::Set),
    ("blob-view-field", When::Set),
    ("vector-field", When::Set),
    ("file.format", When::Not(&["parquet", "orc", "avro"])),
    ("manifest.format", When::Not(&["avro"])),
    ("deletion-vectors.merge-on-read", When::True),
    ("postpone.merge-on-read", When::True),
    ("pk-clustering-override", When::True),
    ("sequence.snapshot-ordering", When::True),
    ("primary-key.nullable", When::True),
    ("branch", When::Not(&["main"])),
    ("scan.fallback-*-branch", When::Set),
    ("scan.primary-branch", When::Set),
    ("chain-table.enabled", When::True),
    ("index-file-in-data-file-dir", When::True),
    ("data-file.external-paths", When::Set),
    // Stored with the table, these would make every query time travel.
    ("scan.mode", When::Not(&["default", "latest-full", "full", "latest"])),
    ("scan.snapshot-id", When::Set),
    ("scan.tag-name", When::Set),
    ("scan.version", When::Set),
    ("scan.watermark", When::Set),
    ("scan.timestamp", When::Set),
    ("scan.*-millis", When::Set),
    ("scan.bucket", When::Set),
    ("incremental-between", When::Set),
    ("incremental-between-timestamp", When::Set),
    ("incremental-to-auto-tag", When::Set),
];

const UNWRITABLE: Rules = &[
    ("bucket-function.type", When::Not(&["default"])),
    ("upsert-key", When::Set),
    ("row-tracking.enabled", When::True),
    ("pk-*.index.columns", When::Set),
    ("write.sequence-number-init-mode", When::Not(&["scan"])),
    ("metadata.iceberg.storage", When::Not(&["disabled"])),
    ("commit.callbacks", When::Set),
    ("metastore.tag-to-partition", When::Set),
];

/// `schema` is the table's own, without the options of a statement.
pub fn check_read(schema: &TableSchema) -> Result<()> {
    refuse(first_used(schema, UNREADABLE), "a table with")?;
    MergeRules::new(schema).map(drop)
}

/// What a catalog's server says of a table, where that leaves nothing that we may even describe.
pub(crate) fn check_served(options: &Options) -> Result<()> {
    let mut rules = UNREADABLE.iter().filter(|(key, _)| matches!(*key, "type" | "query-auth.enabled"));
    refuse(rules.find_map(|&(key, when)| used(options, key, when)), "a table with")
}

pub fn check_write(schema: &TableSchema) -> Result<()> {
    check_read(schema)?;
    refuse(first_used(schema, UNWRITABLE), "writing to a table with")
}

/// The options of a table that we cannot read may always change, so that it can be made readable.
pub(crate) fn check_change(before: &TableSchema, after: &TableSchema) -> Result<()> {
    // Turning deletion vectors on cannot be undone, so it must not lock us out.
    if after.options.is("deletion-vectors.enabled", "true") && check_write(before).is_ok() {
        check_write(after)
    } else if check_read(before).is_ok() || before.fields != after.fields {
        check_read(after)
    } else {
        Ok(())
    }
}

fn refuse(feature: Option<String>, action: &str) -> Result<()> {
    feature.map_or(Ok(()), |feature| Err(Error::unsupported(format!("{action} {feature} is not supported"))))
}

fn first_used(schema: &TableSchema, rules: Rules) -> Option<String> {
    rules.iter().find_map(|&(pattern, when)| used(&schema.options, pattern, when))
}

fn used(options: &Options, pattern: &str, when: When) -> Option<String> {
    let matches = |key: &str| match pattern.split_once('*') {
        Some((start, end)) => key.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => key == pattern,
    };
    let (key, value) = options.0.iter().filter(|(key, _)| matches(key)).find(|(key, value)| match when {
        When::Set => !value.trim().is_empty(),
        When::True => options.is(key, "true"),
        When::Not(implemented) => !implemented.iter().any(|choice| options.is(key, choice)),
    })?;
    Some(format!("'{key}' = '{value}'"))
}
