//! Moving and removing tables on an object store, which cannot rename a folder.
//!
//! A table exists while it has a schema file, so those are written last and deleted first. Meanwhile a claim on the
//! folder keeps other servers out of it, and marks what a crash leaves there as safe to delete.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::io::FileIo;
use crate::{Error, Result};

const CLAIM_FILE: &str = ".claim";
const RENEWAL: Duration = Duration::from_secs(5);
/// A claim that nobody renews for this long has lost its holder.
const EXPIRY: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(200);
const CONCURRENT_COPIES: usize = 16;
/// The folders whose file names a new table uses again.
const HISTORY_DIRS: [&str; 7] = ["schema/", "snapshot/", "tag/", "branch/", "consumer/", "changelog/", "expiring/"];

/// If it is dropped and not released, it stays until it expires.
#[derive(Debug)]
pub(super) struct Claim {
    io: FileIo,
    dir: String,
    stop: oneshot::Sender<()>,
    renewing: JoinHandle<()>,
}

impl Claim {
    async fn take(io: &FileIo, dir: &str) -> Result<Self> {
        let (path, token) = (format!("{dir}/{CLAIM_FILE}"), || uuid::Uuid::new_v4().to_string().into());
        let (started, mut seen) = (Instant::now(), (None, Instant::now()));
        while !io.publish(&path, token()).await? {
            let current = io.try_read(&path).await?;
            if current.is_none() || current != seen.0 {
                seen = (current, Instant::now());
            } else if seen.1.elapsed() > EXPIRY {
                let left = keys(io, dir).await?;
                if !left.iter().any(|key| is_schema(key)) {
                    delete(io, dir, left.iter()).await?;
                }
                io.delete(&path).await?;
            }
            if started.elapsed() > LONGEST_WAIT {
                return Err(Error::conflict(format!("another server is still creating or dropping {dir}")));
            }
            tokio::time::sleep(POLL).await;
        }
        let ((stop, mut stopped), renewer) = (oneshot::channel(), io.clone());
        let renewing = tokio::spawn(async move {
            while tokio::time::timeout(RENEWAL, &mut stopped).await.is_err() {
                if let Err(error) = renewer.replace(&path, token()).await {
                    tracing::warn!(%error, "a claim on a folder was not renewed");
                }
            }
        });
        Ok(Self { io: io.clone(), dir: dir.to_owned(), stop, renewing })
    }

    async fn release(self) {
        drop(self.stop);
        let _ = self.renewing.await;
        if let Err(error) = self.io.delete(&format!("{}/{CLAIM_FILE}", self.dir)).await {
            tracing::warn!(%error, "a claim on a folder stays until it expires");
        }
    }

    /// Deletes all that the folder holds.
    pub async fn clear(self) -> Result<()> {
        delete(&self.io, &self.dir, keys(&self.io, &self.dir).await?.iter()).await?;
        self.release().await;
        Ok(())
    }
}

/// Copies a folder to where there are no files.
pub(super) async fn copy_in(io: &FileIo, from: &str, to: &str) -> Result<()> {
    let occupied = || Error::already_exists(format!("{to} already holds files"));
    // Somebody else's files must never lie under a claim, which would mark them as ours.
    let present = io.keys_under(to).await?;
    if present.iter().any(|key| is_file(key)) && !present.iter().any(|key| key == CLAIM_FILE) {
        return Err(occupied());
    }
    let claim = Claim::take(io, to).await?;
    let (present, new) = futures::try_join!(keys(io, to), keys(io, from))?;
    if present.iter().any(|key| is_file(key)) {
        claim.release().await;
        return Err(occupied());
    }
    let others = || new.iter().filter(|key| !is_schema(key));
    if let Err(error) = copy(io, from, to, others()).await {
        claim.clear().await?;
        return Err(error);
    }
    // After an error the table may exist, so its files stay.
    let published = publish_schemas(io, from, to, &new).await?;
    if !published {
        delete(io, to, others()).await?;
    }
    claim.release().await;
    if published { Ok(()) } else { Err(occupied()) }
}

/// Copies a table over another. For a few requests in the middle, there is neither.
pub(super) async fn copy_over(io: &FileIo, from: &str, to: &str) -> Result<()> {
    let claim = Claim::take(io, to).await?;
    let new = keys(io, from).await?;
    let data = || new.iter().filter(|key| !is_history(key));
    if let Err(error) = copy(io, from, to, data()).await {
        delete(io, to, data()).await?;
        claim.release().await;
        return Err(error);
    }
    delete(io, to, keys(io, to).await?.iter().filter(|key| is_schema(key))).await?;
    // Listed again now that no commit can start.
    let old = keys(io, to).await?;
    delete(io, to, old.iter().filter(|key| is_history(key))).await?;
    copy(io, from, to, new.iter().filter(|key| is_history(key) && !is_schema(key))).await?;
    let published = publish_schemas(io, from, to, &new).await?;
    let unused = old.iter().filter(|key| !is_history(key) && new.binary_search(key).is_err());
    if let Err(error) = delete(io, to, unused).await {
        tracing::warn!(%error, "files of a replaced table stay behind as orphans");
    }
    claim.release().await;
    if published { Ok(()) } else { Err(Error::conflict(format!("another engine created a table in {to} meanwhile"))) }
}

/// Ends the tables under `dir`. Their other files go when the result is cleared.
pub(super) async fn withdraw(io: &FileIo, dir: &str) -> Result<Claim> {
    let claim = Claim::take(io, dir).await?;
    delete(io, dir, keys(io, dir).await?.iter().filter(|key| is_schema(key))).await?;
    Ok(claim)
}

/// Sorted, and without the claim.
async fn keys(io: &FileIo, dir: &str) -> Result<Vec<String>> {
    let mut keys = io.keys_under(dir).await?;
    keys.retain(|key| key != CLAIM_FILE);
    keys.sort_unstable();
    Ok(keys)
}

/// Not the marker of a folder, nor the hint that a commit can leave when it races with DROP.
fn is_file(key: &str) -> bool {
    !key.is_empty() && !key.ends_with('/') && key != "snapshot/LATEST"
}

fn schema_id(key: &str) -> Option<i64> {
    let (dir, id) = key.rsplit_once("schema/schema-")?;
    id.parse().ok().filter(|_| dir.is_empty() || dir.ends_with('/'))
}

fn is_schema(key: &str) -> bool {
    schema_id(key).is_some()
}

fn is_history(key: &str) -> bool {
    HISTORY_DIRS.iter().any(|dir| key.starts_with(dir))
}

fn copy<'a>(
    io: &FileIo,
    from: &str,
    to: &str,
    keys: impl Iterator<Item = &'a String>,
) -> futures::future::BoxFuture<'static, Result<()>> {
    let copy = |key: &String| {
        let (io, from, to) = (io.clone(), format!("{from}/{key}"), format!("{to}/{key}"));
        async move { io.copy(&from, &to).await }
    };
    let copies: Vec<_> = keys.filter(|key| !key.is_empty() && !key.ends_with('/')).map(copy).collect();
    Box::pin(futures::stream::iter(copies).buffer_unordered(CONCURRENT_COPIES).try_collect())
}

fn delete<'a, 'k>(
    io: &'a FileIo,
    dir: &str,
    keys: impl Iterator<Item = &'k String>,
) -> futures::future::BoxFuture<'a, Result<()>> {
    Box::pin(io.delete_all(keys.map(|key| format!("{dir}/{key}")).collect()))
}

/// The latest first, so that the table never shows an older one. False if that name is taken.
async fn publish_schemas(io: &FileIo, from: &str, to: &str, keys: &[String]) -> Result<bool> {
    let mut schemas: Vec<&String> = keys.iter().filter(|key| is_schema(key)).collect();
    schemas.sort_by_key(|key| std::cmp::Reverse(schema_id(key)));
    for key in schemas {
        if !io.publish(&format!("{to}/{key}"), io.read(&format!("{from}/{key}")).await?).await? {
            return Ok(false);
        }
    }
    Ok(true)
}
