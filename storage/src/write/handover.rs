//! Files that one process writes and another commits.

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Base, Layout, Sink, Staged, TableWriter, WriteMode};
use crate::commit::Replaced;
use crate::portable::Entries;
use crate::spec::BucketMode;
use crate::{Error, ErrorKind, Result, Table};

/// The sequence numbers that each writer of one commit has to itself, so that none ties with another on a key.
const SEQUENCE_STRIDE: i64 = 1 << 32;
const CONCURRENT_CHECKS: usize = 32;

/// Durable files that nobody owns until they are received.
#[derive(Debug, Serialize, Deserialize)]
pub struct Handover {
    entries: Entries,
    changelog: Entries,
    /// From the table's folder. A compaction also lists files that it only moves to another level.
    new_paths: Vec<String>,
}

impl Handover {
    pub(crate) async fn of(staged: Staged) -> Result<Self> {
        staged.files().durable().await?;
        let root = staged.layout().table.location();
        let handover = Self {
            entries: Entries::new(&staged.entries)?,
            changelog: Entries::new(&staged.changelog)?,
            new_paths: staged.files().paths().iter().filter_map(|path| Some(path.strip_prefix(root)?.into())).collect(),
        };
        staged.files().keep();
        Ok(handover)
    }

    /// Adds the files to `staged`, once it is certain that this process sees them too.
    pub(crate) async fn receive(self, staged: &mut Staged) -> Result<()> {
        let (entries, changelog) = (self.entries.decode()?, self.changelog.decode()?);
        let table = staged.layout().table.clone();
        let paths: Vec<String> = self.new_paths.iter().map(|path| format!("{}{path}", table.location())).collect();
        staged.files().adopt(paths.clone());
        let checks = stream::iter(paths).map(move |path| {
            let io = table.io().clone();
            async move {
                let unseen = || Error::new(ErrorKind::Io, format!("{path} was written, but is not on shared storage"));
                io.exists(&path).await?.then_some(()).ok_or_else(unseen)
            }
        });
        checks.buffer_unordered(CONCURRENT_CHECKS).boxed().try_collect::<()>().await?;
        staged.entries.extend(entries);
        staged.changelog.extend(changelog);
        Ok(())
    }
}

impl TableWriter {
    /// Whether writers in other processes can write its rows. One writer must choose all dynamic buckets, and a
    /// transaction's files come on top of a draft that only this process has.
    pub fn can_delegate(&self) -> bool {
        matches!(self.layout.buckets, BucketMode::Fixed(_) | BucketMode::Unaware) && self.layout.table.scope().is_none()
    }

    /// Whether the rows take the place of others.
    pub fn replaces(&self) -> bool {
        !matches!(self.replaced, Replaced::Nothing)
    }

    /// Writer `number` of those that write for a writer elsewhere. It ends with [`Self::hand_over`].
    pub fn delegate(table: Table, replaces: bool, number: usize) -> Result<Self> {
        let (layout, base) = match replaces {
            true => (Layout::replacing(table)?, Base::Empty),
            false => (Layout::new(table)?, Base::Latest { headroom: 0 }),
        };
        let sink = Sink::skipping(&layout, base, number as i64 * SEQUENCE_STRIDE)?;
        Ok(Self { sink, ..Self::with_layout(layout, WriteMode::Append)? })
    }

    /// Returns how many rows were written, and their files.
    pub async fn hand_over(self) -> Result<(u64, Handover)> {
        Ok((self.rows, Handover::of(self.sink.finish().await?).await?))
    }

    /// Takes the files of a delegate. They are all that the commit then adds.
    pub async fn receive(&mut self, rows: u64, files: Handover) -> Result<()> {
        let staged = self.received.get_or_insert_with(|| Staged::empty(self.layout.clone()));
        files.receive(staged).await?;
        staged.entries.sort_by_key(|entry| entry.file.min_sequence_number);
        staged.changelog.sort_by_key(|entry| entry.file.min_sequence_number);
        self.rows += rows;
        Ok(())
    }

    /// Deletes what was received, for another attempt.
    pub fn discard_received(&mut self) {
        (self.received, self.rows) = (None, 0);
    }
}
