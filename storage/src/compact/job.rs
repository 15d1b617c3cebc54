//! One piece of work on one bucket. It runs on a blocking thread.

use std::sync::Arc;

use roaring::RoaringBitmap;
use tokio::runtime::Handle;

use super::bucket::Bucket;
use super::pace::{Control, Pace};
use super::settings::Settings;
use crate::scan::SplitFile;
use crate::spec::DataFileMeta;
use crate::write::{FileRole, Layout, RunWriter, Staged};
use crate::{Result, Table};

pub(super) struct Job {
    pub table: Table,
    pub settings: Arc<Settings>,
    pub bucket: Arc<Bucket>,
    /// Owns the files that are written.
    pub staged: Arc<Staged>,
    pub control: Control,
    pub runtime: Handle,
}

/// What a job wants committed.
#[derive(Default)]
pub(super) struct Outcome {
    pub removed: Vec<SplitFile>,
    pub added: Vec<DataFileMeta>,
    pub changelog: Vec<DataFileMeta>,
    pub hidden: Vec<(SplitFile, RoaringBitmap)>,
}

impl Job {
    pub fn writer(&self, role: FileRole, level: i32, first_sequence: i64) -> Result<RunWriter> {
        let dir = self.table.bucket_dir(&self.bucket.partition, self.bucket.number)?;
        Ok(self.staged.run_writer(Layout::of(self.table.clone(), role, level)?, dir, first_sequence))
    }

    pub fn pace(&self) -> Pace {
        Pace::new(self.table.storage().clone(), self.control.clone())
    }
}
