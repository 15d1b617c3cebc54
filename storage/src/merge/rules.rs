//! The table options that decide how versions of a key combine.

use super::aggregate::Function;
use crate::spec::{DataField, TableSchema};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MergeEngine {
    Deduplicate,
    FirstRow,
    PartialUpdate,
    Aggregation,
}

#[derive(Debug, Clone)]
pub struct MergeRules {
    pub engine: MergeEngine,
    /// Versions are ordered by these columns, NULL first, and then by sequence number.
    pub sequence_columns: Vec<usize>,
    pub descending: bool,
    pub ignore_deletes: bool,
    pub deletion_vectors: bool,
    /// Rows above level 0 already include all older versions, so only the lowest such level counts.
    pub lookup: bool,
    /// A key with one version is folded too, as when a lookup takes it out of level 0.
    pub folds_lone_versions: bool,
    /// Level 0 is merged in by readers even so.
    merge_on_read: bool,
    /// A delete empties the row, instead of retracting from its columns.
    pub remove_on_delete: bool,
    /// One for each column of the table, if the engine folds.
    pub(super) columns: Vec<ColumnRule>,
    pub(super) groups: Vec<SequenceGroup>,
}

#[derive(Debug, Clone)]
pub(super) struct ColumnRule {
    pub field: DataField,
    pub function: Function,
    pub ignore_retract: bool,
    pub group: Option<usize>,
}

/// Columns of a partial-update table that change only when their own sequence does not go back.
#[derive(Debug, Clone)]
pub(super) struct SequenceGroup {
    pub sequence: Vec<usize>,
    /// A delete that is new enough for this group empties the whole row.
    pub removes_row: bool,
}

impl MergeRules {
    /// Refuses aggregate functions that are unknown, not implemented, or wrong for their column.
    pub fn new(schema: &TableSchema) -> Result<Self> {
        let options = &schema.options;
        let engine = match options.parse::<String>("merge-engine")?.as_deref().filter(|_| schema.has_primary_key()) {
            None | Some("deduplicate") => MergeEngine::Deduplicate,
            Some("first-row") => MergeEngine::FirstRow,
            Some("partial-update") => MergeEngine::PartialUpdate,
            Some("aggregation") => MergeEngine::Aggregation,
            Some(other) => return Err(Error::unsupported(format!("'merge-engine' = '{other}' is not supported"))),
        };
        let ignore_deletes = ["", "first-row.", "deduplicate.", "partial-update."]
            .into_iter()
            .find_map(|prefix| options.parse(&format!("{prefix}ignore-delete")).transpose());
        let deletion_vectors = options.is("deletion-vectors.enabled", "true");
        let mut rules = Self {
            engine,
            sequence_columns: schema.positions(options.list("sequence.field"))?,
            descending: options.is("sequence.field.sort-order", "descending"),
            ignore_deletes: ignore_deletes.transpose()?.unwrap_or(false),
            deletion_vectors,
            lookup: schema.has_primary_key()
                && (deletion_vectors
                    || engine == MergeEngine::FirstRow
                    || options.is("changelog-producer", "lookup")
                    || options.is("force-lookup", "true")),
            folds_lone_versions: false,
            merge_on_read: options.is("deletion-vectors.merge-on-read", "true"),
            remove_on_delete: match engine {
                MergeEngine::PartialUpdate => options.is("partial-update.remove-record-on-delete", "true"),
                MergeEngine::Aggregation => options.is("aggregation.remove-record-on-delete", "true"),
                MergeEngine::Deduplicate | MergeEngine::FirstRow => false,
            },
            columns: Vec::new(),
            groups: Vec::new(),
        };
        if rules.folds() {
            let group_of = rules.read_groups(schema)?;
            let rule = |(column, group)| rules.column_rule(schema, column, group);
            rules.columns = group_of.into_iter().enumerate().map(rule).collect::<Result<_>>()?;
        }
        Ok(rules)
    }

    /// Whether a key's row can be made of several versions.
    pub fn folds(&self) -> bool {
        matches!(self.engine, MergeEngine::PartialUpdate | MergeEngine::Aggregation)
    }

    /// Whether a key's last version stands, whatever its kind and level.
    pub(crate) fn latest_always_wins(&self) -> bool {
        self.engine == MergeEngine::Deduplicate && !self.ignore_deletes && !self.lookup
    }

    /// Whether queries leave level 0 out until a compaction has looked its keys up.
    pub fn hides_level_zero(&self) -> bool {
        self.lookup && !self.merge_on_read && (self.deletion_vectors || self.engine == MergeEngine::FirstRow)
    }

    pub fn has_sequence_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    /// Returns the group of each column.
    fn read_groups(&mut self, schema: &TableSchema) -> Result<Vec<Option<usize>>> {
        let mut group_of = vec![None; schema.fields.len()];
        if self.engine != MergeEngine::PartialUpdate {
            return Ok(group_of);
        }
        let removers = schema.positions(schema.options.list("partial-update.remove-record-on-sequence-group"))?;
        for key in schema.options.0.keys() {
            let Some(names) = key.strip_prefix("fields.").and_then(|key| key.strip_suffix(".sequence-group")) else {
                continue;
            };
            let sequence = schema.positions(names.split(',').map(str::trim))?;
            for column in schema.positions(schema.options.list(key))? {
                if group_of[column].replace(self.groups.len()).is_some() {
                    let name = &schema.fields[column].name;
                    return Err(Error::invalid(format!("column `{name}` is in more than one sequence group")));
                }
            }
            sequence.iter().for_each(|&column| group_of[column] = Some(self.groups.len()));
            let removes_row = sequence.iter().any(|column| removers.contains(column));
            self.groups.push(SequenceGroup { sequence, removes_row });
        }
        if let Some(&column) = removers.iter().find(|column| !self.groups.iter().any(|g| g.sequence.contains(column))) {
            return Err(Error::invalid(format!(
                "'partial-update.remove-record-on-sequence-group' names `{}`, which is not the sequence of a group",
                schema.fields[column].name
            )));
        }
        let ways = [self.ignore_deletes, self.remove_on_delete, !removers.is_empty()];
        if ways.into_iter().filter(|&chosen| chosen).count() > 1 || self.remove_on_delete && self.has_sequence_groups()
        {
            return Err(Error::invalid(
                "'ignore-delete', 'partial-update.remove-record-on-delete' and \
                 'partial-update.remove-record-on-sequence-group' exclude each other, and the second excludes sequence groups",
            ));
        }
        Ok(group_of)
    }

    fn column_rule(&self, schema: &TableSchema, column: usize, group: Option<usize>) -> Result<ColumnRule> {
        let (field, options) = (&schema.fields[column], &schema.options);
        let option = |name: &str| format!("fields.{}.{name}", field.name);
        let named = options.get(&option("aggregate-function")).or(options.get("fields.default-aggregate-function"));
        let partial = self.engine == MergeEngine::PartialUpdate;
        let function = match named {
            _ if schema.primary_keys.contains(&field.name) || schema.partition_keys.contains(&field.name) => {
                Function::Key
            }
            _ if group.is_some_and(|group| self.groups[group].sequence.contains(&column)) => Function::GroupSequence,
            _ if !partial && self.sequence_columns.contains(&column) => Function::Last,
            Some(name) => Function::named(name, field, options)?,
            None if group.is_some() => Function::Overwrite,
            None => Function::LastNonNull,
        };
        if partial && group.is_none() && !matches!(function, Function::Key | Function::LastNonNull) {
            let name = &field.name;
            return Err(Error::invalid(format!("column `{name}` needs a sequence group for its aggregate function")));
        }
        let ignore_retract = options.is(&option("ignore-retract"), "true") && function.is_aggregate();
        Ok(ColumnRule { field: field.clone(), function, ignore_retract, group })
    }
}
