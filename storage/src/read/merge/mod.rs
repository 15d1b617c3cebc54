//! Which rows of a primary-key bucket survive.
//!
//! Data files never change, so the answer is a fact about a set of files: one bitmap each. It is cached, and
//! when a commit only adds files it is brought up to date by probing their keys.

mod contest;
mod cursor;
mod keys;
mod narrow;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use cursor::Cursor;
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::file::DataFile;
use crate::cache::CacheKey;
use crate::scan::{Interval, Split, SplitFile};
use crate::spec::{DataField, Datum};
use crate::{Result, Table, TableView};

/// The surviving rows of one file.
#[derive(Debug, Clone)]
pub(super) struct Alive {
    /// `None` if they are all of its rows, or none.
    pub bits: Option<BooleanBuffer>,
    pub count: usize,
}

impl Alive {
    const NONE: Self = Self { bits: None, count: 0 };

    fn all(file: &SplitFile) -> Self {
        Self { bits: None, count: file.entry.file.row_count as usize }
    }

    fn new(mut bits: BooleanBufferBuilder) -> Self {
        let bits = bits.finish();
        let count = bits.count_set_bits();
        Self { bits: (count != 0 && count != bits.len()).then_some(bits), count }
    }

    fn to_builder(&self, rows: usize) -> BooleanBufferBuilder {
        let Some(bits) = &self.bits else { return filled(rows, self.count > 0) };
        let mut builder = BooleanBufferBuilder::new(rows);
        builder.append_buffer(bits);
        builder
    }
}

fn filled(rows: usize, value: bool) -> BooleanBufferBuilder {
    let mut builder = BooleanBufferBuilder::new(rows);
    builder.append_n(rows, value);
    builder
}

/// By file name, which is unique for ever.
type Survivors = HashMap<String, Alive>;

/// How little of a bucket a query needs.
#[derive(Clone, Copy)]
pub(super) enum Narrowing<'a> {
    None,
    /// Rows whose first key column is in these intervals.
    Keys(&'a [Interval]),
    /// Any this many rows.
    Limit(usize),
}

/// The rules by which versions of a key compete.
#[derive(Debug)]
pub(super) struct Merger {
    keys: Vec<DataField>,
    sequence_fields: Vec<DataField>,
    descending: bool,
    ignore_deletes: bool,
    keep_retractions: bool,
}

impl Merger {
    pub fn new(view: &TableView) -> Result<Self> {
        let (schema, options) = (view.table.schema(), &view.table.schema().options);
        let fields = |columns: Vec<usize>| columns.into_iter().map(|column| schema.fields[column].clone()).collect();
        let ignore_deletes = ["", "first-row.", "deduplicate.", "partial-update."]
            .into_iter()
            .find_map(|prefix| options.parse(&format!("{prefix}ignore-delete")).transpose());
        Ok(Self {
            keys: fields(schema.key_columns()?),
            sequence_fields: fields(schema.positions(options.list("sequence.field"))?),
            descending: options
                .parse::<String>("sequence.field.sort-order")?
                .is_some_and(|order| order == "descending"),
            ignore_deletes: ignore_deletes.transpose()?.unwrap_or(false),
            keep_retractions: view.audit_log || !schema.has_primary_key(),
        })
    }

    /// The survivors of each file of the split. Rows outside the narrowing may be left out.
    pub async fn survivors(
        self: &Arc<Self>,
        table: &Table,
        dir: &str,
        split: &Split,
        narrowing: Narrowing<'_>,
    ) -> Result<Vec<Alive>> {
        if let Some(known) = self.known(table, split) {
            return Ok(known);
        }
        if split.merged && narrowing.is_worthwhile(split) {
            let mut files = Vec::new();
            for file in split.files.iter().filter(|file| file.has_keys) {
                files.push(DataFile::open(table, dir, file).await?);
            }
            if let Some(found) = self.merge_narrowly(&files, narrowing)? {
                let mut found = found.into_iter();
                let of_file = |file: &SplitFile| file.has_keys.then(|| found.next()).flatten().unwrap_or(Alive::NONE);
                return Ok(split.files.iter().map(of_file).collect());
            }
        }
        // Queries that arrive together wait for the first one's merge. It runs on its own task, so that a query
        // which is not being polled cannot hold the others up.
        let (merger, table, dir, split) = (self.clone(), table.clone(), dir.to_owned(), split.clone());
        let merge = tokio::spawn(async move {
            let _turn = table.storage().cache.turn(merger.cache_key(&table, &split)).await;
            merger.merge_and_cache(&table, &dir, &split).await
        });
        tokio_util::task::AbortOnDropHandle::new(merge).await?
    }

    /// How many rows of the split's matching files survive, if that is known without reading.
    pub fn known_rows(&self, table: &Table, split: &Split) -> Option<usize> {
        let known = self.known(table, split)?;
        Some(split.files.iter().zip(known).filter(|(file, _)| file.has_rows).map(|(_, alive)| alive.count).sum())
    }

    fn known(&self, table: &Table, split: &Split) -> Option<Vec<Alive>> {
        if let [file] = &split.files[..]
            && !self.drops_rows_of(file)
        {
            return Some(vec![Alive::all(file)]);
        }
        let cached = table.storage().cache.get::<Survivors>(&self.cache_key(table, split))?;
        let same_files = cached.len() == split.files.len();
        same_files.then(|| split.files.iter().map(|file| cached.get(&file.entry.file.file_name).cloned()).collect())?
    }

    fn drops_rows_of(&self, file: &SplitFile) -> bool {
        !self.keep_retractions && file.entry.file.delete_row_count != Some(0)
    }

    fn cache_key(&self, table: &Table, split: &Split) -> CacheKey {
        let lone = split.files.first().filter(|_| !split.merged).map(|file| &file.entry.file.file_name);
        let fields = self.sequence_fields.iter().map(|field| (field.id, &field.data_type)).collect_vec();
        let rules = (fields, self.descending, self.ignore_deletes, self.keep_retractions);
        let bucket = (table.location(), split.partition.serialized(), split.bucket);
        CacheKey::Survivors(format!("{:?}", (bucket, lone, rules)).into())
    }

    async fn merge_and_cache(self: &Arc<Self>, table: &Table, dir: &str, split: &Split) -> Result<Vec<Alive>> {
        let (cache, key) = (&table.storage().cache, self.cache_key(table, split));
        let cached = cache.get::<Survivors>(&key).unwrap_or_default();
        let mut earlier = split.files.iter().map(|file| cached.get(&file.entry.file.file_name)).collect_vec();
        // Removing a file can bring rows back to life.
        if earlier.iter().flatten().count() < cached.len() {
            earlier.fill(None);
        }
        let start = |(file, earlier): (_, &Option<&Alive>)| earlier.cloned().unwrap_or_else(|| Alive::all(file));
        let mut survivors = split.files.iter().zip(&earlier).map(start).collect_vec();

        let cancelled = CancellationToken::new();
        let _cancel_on_drop = cancelled.clone().drop_guard();
        for section in self.sections(&split.files, |index| earlier[index].is_none())? {
            let mut cursors = Vec::new();
            for &index in &section {
                let file = DataFile::open(table, dir, &split.files[index]).await?;
                let cursor = Cursor::new(self, &file, survivors[index].to_builder(file.rows()), cancelled.clone())?;
                cursors.push((cursor, earlier[index].is_none()));
            }
            let merger = self.clone();
            let merged = tokio::task::spawn_blocking(move || merger.merge_section(cursors)).await??;
            section.into_iter().zip(merged).for_each(|(index, alive)| survivors[index] = alive);
        }

        let names = split.files.iter().map(|file| file.entry.file.file_name.clone());
        let bytes = survivors.iter().map(|alive| 192 + alive.bits.as_ref().map_or(0, |bits| bits.len() / 8)).sum();
        cache.insert(key, Arc::new(names.zip(survivors.iter().cloned()).collect::<Survivors>()), bytes);
        Ok(survivors)
    }

    /// The groups of files that must be read together: fresh ones, and whatever their key ranges overlap.
    fn sections(&self, files: &[SplitFile], is_fresh: impl Fn(usize) -> bool) -> Result<Vec<Vec<usize>>> {
        let types = self.keys.iter().map(|key| key.data_type.kind.clone()).collect_vec();
        let range =
            |file: &SplitFile| Ok((file.entry.file.min_key.decode(&types)?, file.entry.file.max_key.decode(&types)?));
        let ranges: Vec<(Vec<Datum>, Vec<Datum>)> = files.iter().map(range).collect::<Result<_>>()?;
        let mut sections: Vec<(Vec<usize>, &Vec<Datum>)> = Vec::new();
        for index in (0..files.len()).sorted_by_key(|&index| &ranges[index].0) {
            let (min, max) = &ranges[index];
            match sections.last_mut() {
                Some((section, end)) if min <= *end => {
                    section.push(index);
                    *end = max.max(*end);
                }
                _ => sections.push((vec![index], max)),
            }
        }
        let needed = |(mut section, _): (Vec<usize>, _)| {
            let fresh = || section.iter().filter(|&&index| is_fresh(index)).map(|&index| &ranges[index]);
            let (low, high) = (fresh().map(|range| &range.0).min()?, fresh().map(|range| &range.1).max()?);
            section.retain(|&index| ranges[index].0 <= *high && ranges[index].1 >= *low);
            (section.len() > 1 || self.drops_rows_of(&files[section[0]])).then_some(section)
        };
        Ok(sections.into_iter().filter_map(needed).collect())
    }

    fn merge_section(&self, mut cursors: Vec<(Cursor, bool)>) -> Result<Vec<Alive>> {
        let overlapping = cursors.len() > 1;
        let (mut fresh, mut settled) = (Vec::new(), Vec::new());
        for (cursor, is_fresh) in &mut cursors {
            let rows = 0..cursor.meta().row_count as usize;
            if !*is_fresh {
                settled.push(cursor);
                continue;
            }
            if !self.keep_retractions {
                cursor.drop_retractions(rows.clone())?;
            }
            if overlapping {
                cursor.cover(rows)?;
                fresh.push(cursor);
            }
        }
        contest::contest(self, fresh, settled)?;
        Ok(cursors.into_iter().map(|(cursor, _)| Alive::new(cursor.alive)).collect())
    }
}
