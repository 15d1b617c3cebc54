//! The rules that every new schema obeys. They include Java's, so that Java opens what we create.

use itertools::Itertools;

use super::definition::map_option_columns;
use super::options::{parse_list, split_field_option};
use super::{BucketMode, DataField, TableSchema, TypeKind};
use crate::format::FileFormat;
use crate::{Error, Result};

/// How many arrays, maps and rows may enclose each other.
pub const MAX_TYPE_DEPTH: usize = 32;

const RESERVED_COLUMNS: &[&str] = &["_SEQUENCE_NUMBER", "_VALUE_KIND", "_LEVEL", "rowkind"];

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(Error::invalid(format!($($message)+)));
        }
    };
}

type Rule = fn(&TableSchema) -> Result<()>;
const RULES: &[Rule] = &[columns, keys, option_columns, buckets, merging, changelog, retention, formats];

pub(super) fn validate(schema: &TableSchema) -> Result<()> {
    RULES.iter().try_for_each(|rule| rule(schema))
}

/// Other releases have other rules, so a change is not blamed for a fault that the table already had.
pub(super) fn validate_change(before: &TableSchema, after: &TableSchema) -> Result<()> {
    RULES.iter().try_for_each(|rule| match rule(after) {
        Err(fault) if rule(before).is_err_and(|old| old.to_string() == fault.to_string()) => Ok(()),
        outcome => outcome,
    })
}

fn columns(schema: &TableSchema) -> Result<()> {
    require!(!schema.fields.is_empty(), "a table needs at least one column");
    for DataField { name, .. } in &schema.fields {
        let reserved = RESERVED_COLUMNS.contains(&name.as_str()) || name.starts_with("_KEY_");
        require!(!reserved, "the column name `{name}` is reserved by Paimon");
    }
    fields(&schema.fields, 0)
}

fn fields(fields: &[DataField], depth: usize) -> Result<()> {
    if let Some(field) = fields.iter().duplicates_by(|field| field.name.to_lowercase()).next() {
        return Err(Error::invalid(format!("there are two columns named `{}`", field.name)));
    }
    fields.iter().try_for_each(|field| {
        require!(!field.name.trim().is_empty(), "a column's name cannot be blank");
        nested(&field.name, &field.data_type.kind, depth)
    })
}

fn nested(name: &str, kind: &TypeKind, depth: usize) -> Result<()> {
    require!(depth <= MAX_TYPE_DEPTH, "the type of `{name}` is nested more than {MAX_TYPE_DEPTH} deep");
    match kind {
        TypeKind::Array(element) | TypeKind::Multiset(element) => nested(name, &element.kind, depth + 1),
        TypeKind::Map(key, value) => [key, value].iter().try_for_each(|part| nested(name, &part.kind, depth + 1)),
        TypeKind::Row(inner) => {
            require!(!inner.is_empty(), "the struct `{name}` needs at least one field");
            fields(inner, depth + 1)
        }
        _ => Ok(()),
    }
}

fn keys(schema: &TableSchema) -> Result<()> {
    let roles = [
        ("primary key", schema.primary_keys.iter().map(String::as_str).collect()),
        ("partition key", schema.partition_keys.iter().map(String::as_str).collect()),
        ("bucket key", schema.options.list("bucket-key")),
        ("sequence field", schema.options.list("sequence.field")),
    ];
    for (role, names) in roles {
        if let Some(name) = names.iter().duplicates().next() {
            return Err(Error::invalid(format!("the {role} lists `{name}` twice")));
        }
        for field in schema.fields.iter().filter(|field| names.contains(&field.name.as_str())) {
            let kind = &field.data_type.kind;
            require!(!kind.is_nested(), "column `{}` of type {kind} cannot be a {role}", field.name);
        }
    }
    require!(
        !schema.has_primary_key() || !schema.key_columns()?.is_empty(),
        "the primary key needs a column that is not a partition key, or each partition would hold one row"
    );
    for field in schema.partition_columns()?.into_iter().map(|column| &schema.fields[column]) {
        require!(
            !matches!(field.data_type.kind, TypeKind::Binary(_) | TypeKind::VarBinary(_))
                || schema.options.is("partition.legacy-name", "false"),
            "binary column `{}` can be a partition key only with 'partition.legacy-name' = 'false'",
            field.name
        );
    }
    Ok(())
}

fn option_columns(schema: &TableSchema) -> Result<()> {
    for (key, value) in &schema.options.0 {
        map_option_columns(key, value, |name| schema.positions([name]).map(|_| String::new()))?;
    }
    for column in schema.positions(schema.options.list("record-level.time-field"))? {
        require!(
            matches!(
                schema.fields[column].data_type.kind,
                TypeKind::Int | TypeKind::BigInt | TypeKind::Timestamp(_) | TypeKind::TimestampLtz(_)
            ),
            "'record-level.time-field' must name an INT, BIGINT or TIMESTAMP column"
        );
    }
    Ok(())
}

fn buckets(schema: &TableSchema) -> Result<()> {
    let keys = schema.options.list("bucket-key");
    let mode = schema.bucket_mode().map_err(|error| Error::invalid(format!("{error}: expected 1 or more, or -1")))?;
    if !matches!(mode, BucketMode::Fixed(_) | BucketMode::Postponed) {
        require!(schema.options.get("bucket-key").is_none(), "'bucket-key' needs a number of buckets: set 'bucket'");
        require!(
            schema.has_primary_key() || schema.options.get("full-compaction.delta-commits").is_none(),
            "'full-compaction.delta-commits' needs a primary key or a number of buckets"
        );
        return Ok(());
    }
    if !schema.has_primary_key() {
        require!(mode != BucketMode::Postponed, "'bucket' = '-2' needs a primary key");
        require!(!keys.is_empty(), "a table with 'bucket' and no primary key needs a 'bucket-key'");
    } else if let Some(key) = schema.partition_keys.iter().find(|key| !schema.primary_keys.contains(key)) {
        return Err(Error::invalid(format!(
            "with 'bucket' set, the primary key must include partition column `{key}`"
        )));
    }
    for key in keys.into_iter().map(str::to_owned) {
        require!(!schema.partition_keys.contains(&key), "bucket key `{key}` cannot be a partition column");
        require!(
            !schema.has_primary_key() || schema.primary_keys.contains(&key),
            "bucket key `{key}` must be part of the primary key"
        );
    }
    Ok(())
}

fn merging(schema: &TableSchema) -> Result<()> {
    let options = &schema.options;
    let first_row = options.is("merge-engine", "first-row");
    let mut sequences = options.list("sequence.field");
    if !sequences.is_empty() {
        require!(!first_row, "the first-row merge engine cannot have a 'sequence.field'");
        require!(
            !matches!(schema.bucket_mode(), Ok(BucketMode::CrossPartition)),
            "with 'sequence.field' set, the primary key must include every partition column"
        );
    }
    let mut grouped = Vec::new();
    for (key, value) in &options.0 {
        if let Some((names, "sequence-group")) = split_field_option(key) {
            sequences.extend(parse_list(names));
            grouped.extend(parse_list(value));
        }
    }
    if let Some(name) = grouped.iter().duplicates().next() {
        return Err(Error::invalid(format!("column `{name}` is in two sequence groups")));
    }
    for name in sequences {
        let aggregated = options.get(&format!("fields.{name}.aggregate-function")).is_some();
        require!(!aggregated, "sequence column `{name}` cannot have an aggregate function");
    }
    require!(
        !(first_row && options.is("deletion-vectors.enabled", "true")),
        "the first-row merge engine cannot have 'deletion-vectors.enabled'"
    );
    Ok(())
}

fn changelog(schema: &TableSchema) -> Result<()> {
    let options = &schema.options;
    let producer = options.get("changelog-producer").unwrap_or("none").to_ascii_lowercase();
    let streams_overwrites = options.is("streaming-read-overwrite", "true");
    require!(schema.has_primary_key() || producer == "none", "'changelog-producer' needs a primary key");
    require!(schema.has_primary_key() || !streams_overwrites, "'streaming-read-overwrite' needs a primary key");
    let conflicts = [
        ("'streaming-read-overwrite'", streams_overwrites, &["lookup", "full-compaction"][..]),
        ("the first-row merge engine", options.is("merge-engine", "first-row"), &["input", "full-compaction"]),
        ("'deletion-vectors.enabled'", options.is("deletion-vectors.enabled", "true"), &["full-compaction"]),
    ];
    for (feature, used, producers) in conflicts {
        require!(
            !(used && producers.contains(&&*producer)),
            "{feature} cannot go with 'changelog-producer' = '{producer}'"
        );
    }
    Ok(())
}

fn retention(schema: &TableSchema) -> Result<()> {
    let options = &schema.options;
    // Changelogs are kept as snapshots are, unless their own options say otherwise.
    let (mut min, mut max) = (10, i32::MAX);
    for what in ["snapshot", "changelog"] {
        min = options.parse(&format!("{what}.num-retained.min"))?.unwrap_or(min);
        max = options.parse(&format!("{what}.num-retained.max"))?.unwrap_or(max);
        require!(min <= max, "'{what}.num-retained.min' ({min}) cannot be above '{what}.num-retained.max' ({max})");
    }
    require!(
        !schema.partition_keys.is_empty() || options.get("partition.expiration-time").is_none(),
        "'partition.expiration-time' needs a partitioned table"
    );
    require!(!options.is("auto-create", "true"), "'auto-create' is for tables outside a catalog");
    Ok(())
}

fn formats(schema: &TableSchema) -> Result<()> {
    let options = &schema.options;
    let levels = options.per_level("file.format.per.level")?;
    for name in levels.iter().map(|&(_, name)| name).chain([options.get("file.format").unwrap_or("parquet")]) {
        let format = FileFormat::named(name)?;
        schema.fields.iter().try_for_each(|field| format.check_field(field)).map_err(Error::invalid)?;
        // With settings per level, a format and this codec may never meet.
        if let Some(compression) = options.get("file.compression").filter(|_| levels.is_empty()) {
            format.check_compression(compression, options)?;
        }
    }
    Ok(())
}
