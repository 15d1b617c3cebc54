//! Carrying out a unit of a primary-key bucket: files that overlap or are small are merged, and the others change
//! level without being rewritten.

use roaring::RoaringBitmap;

use super::Strategy;
use super::bucket::{level, size};
use super::changes::Resolver;
use super::job::{Job, Outcome};
use super::settings::Producer;
use super::universal::Unit;
use crate::Result;
use crate::format::FileFormat;
use crate::merge::MergeEngine;
use crate::scan::SplitFile;
use crate::spec::{DataFileMeta, Datum};
use crate::write::{FileRole, RunWriter};

/// Files whose key ranges are connected, and that range.
struct Section {
    files: Vec<SplitFile>,
    keys: (Vec<Datum>, Vec<Datum>),
}

pub(super) struct MergeTree<'a> {
    job: &'a Job,
    unit: &'a Unit,
    strategy: Strategy,
    producer: Producer,
    /// The files above the unit's level, where older versions are looked up.
    older: Vec<Section>,
    /// Whether some files were written before deletion vectors were switched on, and so can repeat a key.
    predates_vectors: bool,
    data: RunWriter,
    changelog: RunWriter,
    outcome: Outcome,
}

impl<'a> MergeTree<'a> {
    pub fn compact(job: &'a Job, unit: &'a Unit, strategy: Strategy, producer: Producer) -> Result<Outcome> {
        let (rules, files) = (&job.settings.rules, &job.bucket.files);
        let older = files.iter().filter(|file| rules.lookup && level(file) > unit.level);
        let lacks_vectors = |file: &SplitFile| !file.schema.options.is("deletion-vectors.enabled", "true");
        let mut tree = Self {
            older: older.map(|file| Section::of(job, file)).collect::<Result<_>>()?,
            predates_vectors: rules.deletion_vectors && files.iter().any(lacks_vectors),
            data: job.writer(FileRole::Compacted, unit.level, 0)?,
            changelog: job.writer(FileRole::Changelog, unit.level, 0)?,
            outcome: Outcome::default(),
            job,
            unit,
            strategy,
            producer,
        };
        let sections = Section::connect(job, &unit.files)?;
        // A bucket that is one run already keeps its files, or compacting it again would never be done.
        let is_settled = unit.files.iter().all(|file| level(file) == unit.level);
        let is_large = |section: &Section| {
            is_settled || matches!(&section.files[..], [only] if size(only) >= job.settings.small_file_bytes())
        };
        // A new file cannot span one that stays, or the level would no longer be a sorted run.
        for neighbours in sections.chunk_by(|a, b| !is_large(a) && !is_large(b)) {
            match neighbours {
                [only] if only.files.len() == 1 && !tree.must_rewrite(&only.files[0])? => tree.upgrade(only)?,
                _ => tree.rewrite(neighbours)?,
            }
        }
        tree.outcome.changelog = tree.changelog.finish()?;
        Ok(tree.outcome)
    }

    fn must_rewrite(&self, file: &SplitFile) -> Result<bool> {
        let (settings, meta) = (&self.job.settings, &file.entry.file);
        let (rules, moves) = (&settings.rules, meta.level != self.unit.level);
        let retracts = meta.delete_row_count != Some(0) && (self.unit.to_top || rules.deletion_vectors);
        let absorbs_older = rules.lookup
            && meta.level == 0
            && !self.unit.to_top
            && (rules.engine != MergeEngine::Deduplicate || !rules.sequence_columns.is_empty());
        let changes_format = self.job.table.schema().options.get("file.format.per.level").is_some()
            && FileFormat::of_file(&meta.file_name)? != self.data.layout().format;
        Ok(retracts && self.drops_retractions()
            || absorbs_older
            || moves && changes_format
            || self.strategy == Strategy::Full && (settings.rewrites_all || file.deletions.is_some())
            || settings.expiry.as_ref().is_some_and(|expiry| expiry.affects(file)))
    }

    /// A retraction has to stay while there may be a version left for it to beat.
    fn drops_retractions(&self) -> bool {
        self.job.settings.rules.deletion_vectors
            || self.unit.level >= self.job.bucket.highest_level() && !self.unit.partial
    }

    fn upgrade(&mut self, section: &Section) -> Result<()> {
        let file = &section.files[0];
        if level(file) == self.unit.level {
            return Ok(());
        }
        let hides_rows = self.job.settings.rules.deletion_vectors && !self.to_probe(section).is_empty();
        if hides_rows || self.logs(section) {
            self.merge(section, false)?;
        }
        self.outcome.removed.push(file.clone());
        self.outcome.added.push(DataFileMeta { level: self.unit.level, ..file.entry.file.clone() });
        Ok(())
    }

    fn rewrite(&mut self, sections: &[Section]) -> Result<()> {
        for section in sections {
            self.merge(section, true)?;
            self.outcome.removed.extend_from_slice(&section.files);
        }
        self.outcome.added.extend(self.data.finish()?);
        Ok(())
    }

    fn logs(&self, section: &Section) -> bool {
        match self.producer {
            Producer::Never => false,
            Producer::Lookup => section.leaves_level_zero(),
            Producer::FullCompaction => self.unit.to_top,
        }
    }

    fn to_probe(&self, section: &Section) -> Vec<SplitFile> {
        let looks_up = section.leaves_level_zero() || self.predates_vectors;
        let overlaps = |older: &&Section| looks_up && older.keys.0 <= section.keys.1 && section.keys.0 <= older.keys.1;
        self.older.iter().filter(overlaps).flat_map(|older| older.files.clone()).collect()
    }

    fn merge(&mut self, section: &Section, writes_rows: bool) -> Result<()> {
        let (job, probed) = (self.job, self.to_probe(section));
        let mut resolver = Resolver {
            settings: &job.settings,
            schema: self.data.layout().row_schema.clone(),
            levels: section.files.iter().chain(&probed).map(level).collect(),
            hidden: vec![RoaringBitmap::new(); probed.len()],
            leading: section.files.len(),
            producer: if self.logs(section) { self.producer } else { Producer::Never },
            output_level: self.unit.level,
            drops_retractions: self.drops_retractions(),
        };
        let mut rules = job.settings.rules.clone();
        rules.folds_lone_versions = rules.lookup && section.leaves_level_zero();
        let mut reader = job.runtime.block_on(job.table.read_versions(&section.files, &probed))?;
        // Where the newest version wins whatever its values, no other needs decoding.
        let newest_wins = rules.engine == MergeEngine::Deduplicate
            && !rules.ignore_deletes
            && (probed.is_empty() || rules.sequence_columns.is_empty());
        if newest_wins && resolver.producer == Producer::Never && job.settings.expiry.is_none() {
            reader.skip_superseded();
        }
        let mut pace = job.pace();
        while let Some(batch) = reader.next_batch()? {
            pace.step()?;
            let (rows, changes) = resolver.resolve(&rules, batch)?;
            if writes_rows {
                self.data.write(&rows.batch, Some(&rows.sequence_numbers))?;
            }
            if let Some(changes) = changes {
                self.changelog.write(&changes.batch, Some(&changes.sequence_numbers))?;
            }
        }
        self.outcome.hidden.extend(probed.into_iter().zip(resolver.hidden).filter(|(_, rows)| !rows.is_empty()));
        Ok(())
    }
}

impl Section {
    fn of(job: &Job, file: &SplitFile) -> Result<Self> {
        let (types, meta) = (&job.staged.layout().key.types, &file.entry.file);
        Ok(Self { files: vec![file.clone()], keys: (meta.min_key.decode(types)?, meta.max_key.decode(types)?) })
    }

    /// In key order.
    fn connect(job: &Job, files: &[SplitFile]) -> Result<Vec<Self>> {
        let mut single = files.iter().map(|file| Self::of(job, file)).collect::<Result<Vec<_>>>()?;
        single.sort_by(|a, b| a.keys.cmp(&b.keys));
        let mut sections: Vec<Self> = Vec::new();
        for next in single {
            match sections.last_mut().filter(|last| next.keys.0 <= last.keys.1) {
                Some(last) => {
                    last.files.extend(next.files);
                    last.keys.1 = next.keys.1.max(std::mem::take(&mut last.keys.1));
                }
                None => sections.push(next),
            }
        }
        Ok(sections)
    }

    fn leaves_level_zero(&self) -> bool {
        self.files.iter().any(|file| level(file) == 0)
    }
}
