//! Folders that appear and disappear in one step, so that no reader sees half a table.

use super::prefixes::{self, Claim};
use crate::Result;
use crate::io::{FileIo, StoreKind};

pub(super) const SCRATCH_PREFIX: &str = ".scratch-";
/// What is in such a folder has been dropped for good.
pub(super) const DROPPED_PREFIX: &str = ".dropped-";

/// A hidden folder for a table or database on its way in or out. It is deleted with all that it holds.
#[derive(Debug)]
pub(crate) struct Scratch {
    io: FileIo,
    /// `None` once deleted.
    dir: Option<String>,
    /// One level down, where Java's listing does not take it for a table.
    pub content: String,
    /// On an object store, a folder on its way out stays where it was, under a claim.
    claim: Option<Claim>,
}

impl Scratch {
    pub async fn inside(io: &FileIo, parent: &str) -> Result<Self> {
        Self::named(io, parent, SCRATCH_PREFIX).await
    }

    async fn named(io: &FileIo, parent: &str, prefix: &str) -> Result<Self> {
        let dir = format!("{parent}/{prefix}{}", uuid::Uuid::new_v4());
        let scratch = Self { io: io.clone(), content: format!("{dir}/content"), dir: Some(dir.clone()), claim: None };
        if io.kind(parent) != StoreKind::Objects {
            io.create_dir(&dir).await?;
        }
        Ok(scratch)
    }

    /// The folder `dir` itself, for a table that is made where it will stay.
    pub fn at(io: &FileIo, dir: &str) -> Self {
        Self { io: io.clone(), content: dir.to_owned(), dir: Some(dir.to_owned()), claim: None }
    }

    pub fn keep(mut self) {
        self.dir = None;
    }

    /// The statement has taken effect by now, so a failure here must not fail it.
    pub async fn delete(mut self) {
        let outcome = match (self.claim.take(), self.dir.take()) {
            (Some(claim), _) => claim.clear().await,
            (None, Some(dir)) => self.io.delete_dir(&dir).await,
            (None, None) => Ok(()),
        };
        if let Err(error) = outcome {
            tracing::warn!(%error, "a folder that is no longer needed was left behind");
        }
    }
}

impl Drop for Scratch {
    /// On local disk the folder is gone when a failed statement reports its error.
    fn drop(&mut self) {
        if let Some(dir) = self.dir.take() {
            self.io.discard_dir(&dir);
        }
    }
}

/// Takes the folder `dir` out of `parent` at once. Its files go when the result is deleted.
pub(crate) async fn take_away(io: &FileIo, parent: &str, dir: &str) -> Result<Scratch> {
    if io.kind(dir) == StoreKind::Objects {
        // Hadoop deletes the marker of a folder that holds files, and a database must outlive its last table.
        io.create_dir(parent).await?;
        let claim = Some(prefixes::withdraw(io, dir).await?);
        return Ok(Scratch { io: io.clone(), dir: None, content: dir.to_owned(), claim });
    }
    let scratch = Scratch::named(io, parent, DROPPED_PREFIX).await?;
    io.rename(dir, &scratch.content).await?;
    Ok(scratch)
}

/// Gives the content of a [`Scratch`] its name, unless that is taken.
pub(crate) async fn move_folder(io: &FileIo, from: &str, to: &str) -> Result<()> {
    match io.kind(to) {
        StoreKind::Objects => prefixes::copy_in(io, from, to).await,
        _ => io.rename(from, to).await,
    }
}

/// Puts the content of a [`Scratch`] in place of the folder `to`.
pub(crate) async fn replace_folder(io: &FileIo, from: &str, to: &str) -> Result<()> {
    match io.kind(to) {
        StoreKind::Objects => prefixes::copy_over(io, from, to).await,
        _ => io.exchange(from, to).await,
    }
}

/// Whether there is a file anywhere under `dir`.
pub(super) async fn holds_files(io: &FileIo, dir: &str) -> Result<bool> {
    let mut pending = vec![dir.to_owned()];
    while let Some(dir) = pending.pop() {
        for entry in io.list(&dir).await? {
            if !entry.is_dir {
                return Ok(true);
            }
            pending.push(format!("{dir}/{}", entry.name));
        }
    }
    Ok(false)
}
