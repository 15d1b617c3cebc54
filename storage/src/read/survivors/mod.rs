//! Which rows of a primary-key bucket survive.
//!
//! Data files never change, so the answer is a fact about a set of files: one bitmap each. It is cached, and
//! when a commit only adds files it is brought up to date by probing their keys.

mod contest;
mod cursor;
mod keys;
mod narrow;
mod settle;
mod sweep;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
pub(super) use contest::{Contest, Step};
pub(super) use cursor::Cursor;
use itertools::Itertools;
use settle::Entrant;
use tokio_util::sync::CancellationToken;

use super::folded::{Folded, Groups};
use crate::cache::CacheKey;
use crate::merge::MergeRules;
use crate::scan::{DeletionFile, Interval, Split, SplitFile};
use crate::spec::{DataField, Datum, TableSchema};
use crate::{Result, Table};

/// So few rows are merged in less time than it takes to wake another thread.
const TINY_ROWS: usize = 4096;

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

    fn new(bits: BooleanBuffer) -> Self {
        let count = bits.count_set_bits();
        Self { bits: (count != 0 && count != bits.len()).then_some(bits), count }
    }

    fn to_builder(&self, rows: usize) -> BooleanBufferBuilder {
        let mut builder = BooleanBufferBuilder::new(rows);
        match &self.bits {
            Some(bits) => builder.append_buffer(bits),
            None => builder.append_n(rows, self.count > 0),
        }
        builder
    }
}

/// The rows of a split.
pub(super) struct Survivors {
    /// Those that stand as they are stored, for each file of the split.
    pub files: Vec<Alive>,
    /// Those that are made of several versions.
    pub folded: Option<Arc<Folded>>,
}

impl Survivors {
    /// How many there are, in the files that can match.
    fn rows(&self, split: &Split) -> usize {
        let stored = split.files.iter().zip(&self.files).filter(|(file, _)| file.has_rows);
        let folded = self.folded.as_ref().map_or(0, |folded| folded.alive.count_set_bits());
        stored.map(|(_, alive)| alive.count).sum::<usize>() + folded
    }
}

#[derive(Default)]
struct Cached {
    /// By file name, which is unique for ever.
    files: HashMap<String, (Standing, Alive)>,
    folded: Option<Arc<Folded>>,
}

/// What can change about a file and matters to the merge: its level in a lookup table, and its deletion vector.
type Standing = (Option<i32>, Option<DeletionFile>);

/// How little of a bucket a query needs.
#[derive(Clone, Copy)]
pub(super) enum Narrowing<'a> {
    None,
    /// Rows whose first key column is in these intervals.
    Keys(&'a [Interval]),
    /// Any this many rows.
    Limit(usize),
}

/// How the versions of a table's keys compete.
#[derive(Debug)]
pub(super) struct Merger {
    pub rules: MergeRules,
    /// The table's columns.
    pub fields: Vec<DataField>,
    keys: Vec<DataField>,
    sequence_fields: Vec<DataField>,
    pub keep_retractions: bool,
    /// All of the above that decides the outcome, for cache keys.
    fingerprint: String,
}

impl Merger {
    pub fn new(schema: &TableSchema, keep_retractions: bool) -> Result<Self> {
        let rules = MergeRules::new(schema)?;
        let fields = |columns: &[usize]| columns.iter().map(|&column| schema.fields[column].clone()).collect_vec();
        let sequence_fields = fields(&rules.sequence_columns);
        Ok(Self {
            fingerprint: format!("{:?}", (&rules, &sequence_fields, keep_retractions)),
            fields: schema.fields.clone(),
            keys: fields(&schema.key_columns()?),
            keep_retractions: keep_retractions || !schema.has_primary_key(),
            sequence_fields,
            rules,
        })
    }

    /// Rows outside the narrowing may be left out.
    pub async fn survivors(
        self: &Arc<Self>,
        table: &Table,
        dir: &str,
        split: &Split,
        narrowing: Narrowing<'_>,
    ) -> Result<Survivors> {
        let known = self.known(table, split);
        // Folded rows have no statistics, so seeking to a key beats searching them.
        if known.as_ref().is_none_or(|known| known.folded.is_some())
            && split.merged
            && narrowing.is_worthwhile(split)
            && let Some(found) = self.merge_narrowly(table, dir, split, narrowing).await?
        {
            return Ok(found);
        }
        if let Some(known) = known {
            return Ok(known);
        }
        // Queries that arrive together wait for the first one's merge. It runs on its own task, so that a query
        // which is not being polled cannot hold the others up.
        let (merger, table, dir, split) = (self.clone(), table.clone(), dir.to_owned(), split.clone());
        let merge = tokio::spawn(async move {
            let _turn = table.storage().cache.turn(merger.cache_key(&table, &split)).await;
            match merger.known(&table, &split) {
                Some(known) => Ok(known),
                None => merger.merge_and_cache(&table, &dir, &split).await,
            }
        });
        tokio_util::task::AbortOnDropHandle::new(merge).await?
    }

    /// How many rows of the split's matching files survive, if that is known without reading.
    pub fn known_rows(&self, table: &Table, split: &Split) -> Option<usize> {
        self.known(table, split).map(|known| known.rows(split))
    }

    fn known(&self, table: &Table, split: &Split) -> Option<Survivors> {
        if let [file] = &split.files[..]
            && file.deletions.is_none()
            && !self.drops_rows_of(file)
        {
            return Some(Survivors { files: vec![Alive::all(file)], folded: None });
        }
        let cached = table.storage().cache.get::<Cached>(&self.cache_key(table, split))?;
        let files: Vec<Alive> =
            split.files.iter().map(|file| self.find(&cached, file).cloned()).collect::<Option<_>>()?;
        (files.len() == cached.files.len()).then(|| Survivors { files, folded: cached.folded.clone() })
    }

    fn find<'a>(&self, cached: &'a Cached, file: &SplitFile) -> Option<&'a Alive> {
        let (standing, alive) = cached.files.get(&file.entry.file.file_name)?;
        (*standing == self.standing(file)).then_some(alive)
    }

    fn standing(&self, file: &SplitFile) -> Standing {
        (self.rules.lookup.then_some(file.entry.file.level), file.deletions.clone())
    }

    fn drops_rows_of(&self, file: &SplitFile) -> bool {
        !self.keep_retractions && file.entry.file.delete_row_count != Some(0)
    }

    fn cache_key(&self, table: &Table, split: &Split) -> CacheKey {
        let lone = split.files.first().filter(|_| !split.merged).map(|file| &file.entry.file.file_name);
        let bucket = (table.metadata_dir(), split.partition.serialized(), split.bucket, lone);
        CacheKey::Survivors(format!("{bucket:?}{}", self.fingerprint).into())
    }

    async fn merge_and_cache(self: &Arc<Self>, table: &Table, dir: &str, split: &Split) -> Result<Survivors> {
        let (cache, key) = (&table.storage().cache, self.cache_key(table, split));
        let cached = cache.get::<Cached>(&key).unwrap_or_default();
        let mut earlier = split.files.iter().map(|file| self.find(&cached, file)).collect_vec();
        // Bits are only ever cleared here. Removing a file can bring rows back, and so can a new lookup level.
        if earlier.iter().flatten().count() < cached.files.len() || self.rules.lookup || self.rules.folds() {
            earlier.fill(None);
        }
        let sections = self.sections(&split.files, |index| earlier[index].is_none())?;
        let merged = sections.iter().flatten().map(|&index| &split.files[index]).collect();
        table.open_ahead(merged).await;
        let mut files = Vec::new();
        for (file, earlier) in split.files.iter().zip(&earlier) {
            let undeleted = table.deleted_rows(file).await?.map(|deleted| Alive::new(!&deleted));
            files.push(earlier.cloned().or(undeleted).unwrap_or_else(|| Alive::all(file)));
        }

        let cancelled = CancellationToken::new();
        let _cancel_on_drop = cancelled.clone().drop_guard();
        let (mut opened, mut groups) = (Vec::new(), Groups::default());
        for section in sections {
            let (mut entrants, mut cursors) = (Vec::new(), Vec::new());
            for &index in &section {
                let entrant = Entrant::open(table, dir, &split.files[index], opened.len(), &files[index]).await?;
                let mut cursor = entrant.cursor(self, &cancelled)?;
                if earlier[index].is_none() {
                    cursor.fetch_from_start();
                }
                cursors.push((cursor, earlier[index].is_none()));
                opened.push(entrant.file.clone());
                entrants.push(entrant);
            }
            let merger = self.clone();
            let is_tiny =
                table.is_local() && entrants.iter().map(|entrant| entrant.file.rows()).sum::<usize>() <= TINY_ROWS;
            let merge = move || merger.merge_section(&mut entrants, cursors, &mut groups).map(|()| (entrants, groups));
            (entrants, groups) = if is_tiny { merge()? } else { tokio::task::spawn_blocking(merge).await?? };
            section
                .into_iter()
                .zip(entrants)
                .for_each(|(index, mut file)| files[index] = Alive::new(file.alive.finish()));
        }
        let folded = match groups.ends.is_empty() {
            true => None,
            false => {
                let merger = self.clone();
                tokio::task::spawn_blocking(move || Folded::new(&merger, opened, &groups)).await??
            }
        };

        let bitmaps: usize = files.iter().map(|alive| 256 + alive.bits.as_ref().map_or(0, |bits| bits.len() / 8)).sum();
        let bytes = self.fingerprint.len() + bitmaps + folded.as_ref().map_or(0, |folded| folded.memory_size());
        let entry = |(file, alive): (&SplitFile, &Alive)| {
            (file.entry.file.file_name.clone(), (self.standing(file), alive.clone()))
        };
        let cached = Cached { files: split.files.iter().zip(&files).map(entry).collect(), folded: folded.clone() };
        cache.insert(key, Arc::new(cached), bytes);
        Ok(Survivors { files, folded })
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

    fn merge_section(
        &self,
        entrants: &mut [Entrant],
        mut cursors: Vec<(Cursor, bool)>,
        folded: &mut Groups,
    ) -> Result<()> {
        for (entrant, (cursor, is_fresh)) in entrants.iter_mut().zip(&mut cursors) {
            if *is_fresh && !self.keep_retractions {
                cursor.drop_retractions(0..entrant.file.rows(), &mut entrant.alive)?;
            }
        }
        let latest_wins = self.rules.latest_always_wins() && self.sequence_fields.is_empty();
        let all_fresh = cursors.iter().all(|(_, is_fresh)| *is_fresh);
        if entrants.len() > 1
            && latest_wins
            && all_fresh
            && sweep::are_in_order(cursors.iter().map(|(cursor, _)| cursor))
        {
            sweep::sweep(entrants, cursors.into_iter().map(|(cursor, _)| cursor))?;
        } else if entrants.len() > 1 {
            self.settle(entrants, cursors, folded)?;
        }
        Ok(())
    }
}
