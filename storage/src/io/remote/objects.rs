//! S3, OSS, GCS and Azure. A file is published by a conditional PUT.

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use opendal::layers::{RetryEvent, RetryLayer, TimeoutLayer};
use opendal::{ErrorKind as Fault, Metadata, Operator, Writer};
use tokio::sync::OnceCell;

use super::services::Service;
use super::upload::{PART_BYTES, Target, Upload};
use super::{Settings, temporary_beside};
use crate::io::store::{DirEntry, FileSink, FileStatus, Store, StoreKind};
use crate::io::{runtime, split_root};
use crate::{Error, ErrorKind, Result};

const RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// An upload shows no progress until it ends, so one above this size gets longer.
const SMALL_BYTES: usize = 256 << 10;
const PATIENCE: u32 = 24;
const CONCURRENT_DELETES: usize = 32;

#[derive(Clone)]
pub(super) struct ObjectStore(Arc<Bucket>);

struct Bucket {
    /// Never retries.
    once: Operator,
    quick: Operator,
    patient: Operator,
    /// For a question that takes one small answer, with all its retries.
    deadline: Duration,
    copies_at_once: bool,
    deletes_in_batches: bool,
    secrets: Vec<String>,
    honours_conditions: OnceCell<bool>,
}

impl ObjectStore {
    pub fn new(root: &str, settings: &Settings) -> Result<Self> {
        static TRANSPORT: LazyLock<()> = LazyLock::new(opendal::install_default);
        LazyLock::force(&TRANSPORT);
        let (service, timeout) = (Service::of(root, settings)?, settings.timeout()?);
        let secrets = service.secrets();
        let plain = service.operator().map_err(|error| explain("use", root, &error, &secrets))?;
        let limited = |time| plain.clone().layer(TimeoutLayer::new().with_timeout(time).with_io_timeout(time));
        let retries = RetryLayer::new()
            .with_max_times(RETRIES as usize)
            .with_min_delay(FIRST_PAUSE)
            .with_jitter()
            // The library's own log line has the URL, which can hold a token.
            .with_notify(|_: RetryEvent<'_>| tracing::debug!("a request to an object store is tried again"));
        Ok(Self(Arc::new(Bucket {
            once: limited(timeout),
            quick: limited(timeout).layer(retries.clone()),
            patient: limited(timeout * PATIENCE).layer(retries),
            deadline: timeout * 2,
            copies_at_once: service.copies_at_once,
            deletes_in_batches: service.deletes_in_batches,
            secrets,
            honours_conditions: OnceCell::new(),
        })))
    }

    async fn call<T: Send + 'static, F: Future<Output = opendal::Result<T>> + Send + 'static>(
        &self,
        action: &str,
        path: &str,
        work: impl FnOnce(Arc<Bucket>, String) -> F,
    ) -> Result<T> {
        let work = work(self.0.clone(), key(path)?);
        runtime::handle()?.spawn(work).await?.map_err(|error| explain(action, path, &error, &self.0.secrets))
    }
}

fn key(path: &str) -> Result<String> {
    // The library would trim it, and reach another file.
    if path.ends_with(char::is_whitespace) {
        return Err(Error::invalid(format!("a name on an object store cannot end with a space, as '{path}' does")));
    }
    Ok(split_root(path).1.to_owned())
}

fn as_dir(dir: &str) -> String {
    format!("{}/", dir.trim_end_matches('/'))
}

impl Bucket {
    async fn in_time<T>(&self, work: impl Future<Output = opendal::Result<T>>) -> opendal::Result<T> {
        let late = |_| opendal::Error::new(Fault::Unexpected, "the store did not answer in time");
        tokio::time::timeout(self.deadline, work).await.map_err(late)?
    }

    async fn put(&self, key: &str, content: Bytes) -> opendal::Result<()> {
        let operator = if content.len() > SMALL_BYTES { &self.patient } else { &self.quick };
        operator.write(key, content).await.map(drop)
    }

    async fn put_if_absent(&self, key: &str, content: Bytes) -> opendal::Result<bool> {
        let mut attempt = 0;
        loop {
            let Err(error) = self.once.write_with(key, content.clone()).if_not_exists(true).await else {
                return Ok(true);
            };
            match error.kind() {
                Fault::ConditionNotMatch | Fault::AlreadyExists if attempt == 0 => return Ok(false),
                // An earlier attempt may have arrived although its answer did not.
                Fault::ConditionNotMatch | Fault::AlreadyExists => {
                    return Ok(self.quick.read(key).await?.to_bytes() == content);
                }
                kind if (error.is_temporary() || kind == Fault::Conflict) && attempt < RETRIES => {}
                _ => return Err(error),
            }
            tokio::time::sleep(FIRST_PAUSE * (1 << attempt)).await;
            attempt += 1;
        }
    }

    /// Some clones of S3 take the condition and write anyway, and so does OSS once a bucket has versions.
    async fn probe(&self, key: &str) -> opendal::Result<bool> {
        self.put(key, Bytes::from_static(b"first")).await?;
        let overwritten = self.put_if_absent(key, Bytes::from_static(b"second")).await;
        // Orphan removal takes one that stays.
        let _ = self.quick.delete(key).await;
        match overwritten {
            Err(error) if error.message().contains("NotImplemented") => Ok(false),
            other => other.map(|overwritten| !overwritten),
        }
    }

    async fn entries(&self, dir: &str, recursive: bool) -> opendal::Result<Vec<opendal::Entry>> {
        let mut lister = self.quick.lister_with(dir).recursive(recursive).await?;
        let mut entries = Vec::new();
        while let Some(entry) = self.in_time(lister.try_next()).await? {
            entries.push(entry);
        }
        Ok(entries)
    }

    async fn delete_all(&self, keys: Vec<String>) -> opendal::Result<()> {
        if self.deletes_in_batches {
            return self.patient.delete_iter(keys).await;
        }
        let operator = self.quick.clone();
        let delete = move |key: String| {
            let operator = operator.clone();
            async move { operator.delete(&key).await }
        };
        futures::stream::iter(keys).map(delete).buffer_unordered(CONCURRENT_DELETES).boxed().try_collect().await
    }

    async fn copy(&self, from: &str, to: &str) -> opendal::Result<()> {
        if self.copies_at_once {
            return self.patient.copy(from, to).await.map(drop);
        }
        let size = self.quick.stat(from).await?.content_length();
        let mut writer = self.patient.writer_with(to).chunk(PART_BYTES).await?;
        for start in (0..size).step_by(PART_BYTES) {
            writer.write(self.quick.read_with(from).range(start..size.min(start + PART_BYTES as u64)).await?).await?;
        }
        writer.close().await.map(drop)
    }
}

#[async_trait]
impl Store for ObjectStore {
    fn kind(&self) -> StoreKind {
        StoreKind::Objects
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        let read = self.call("read", path, |bucket, key| async move { if_present(bucket.quick.read(&key).await) });
        Ok(read.await?.map(|content| content.to_bytes()))
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let read = |bucket: Arc<Bucket>, key: String| async move {
            if_present(bucket.quick.read_with(&key).range(range).await)
        };
        Ok(self.call("read", path, read).await?.map(|content| content.to_bytes()))
    }

    async fn status(&self, path: &str) -> Result<Option<FileStatus>> {
        let stat =
            |bucket: Arc<Bucket>, key: String| async move { if_present(bucket.in_time(bucket.quick.stat(&key)).await) };
        Ok(self.call("inspect", path, stat).await?.as_ref().map(status_of))
    }

    async fn list(&self, dir: &str) -> Result<Vec<DirEntry>> {
        self.call("list", &as_dir(dir), |bucket, key| async move {
            let entries = bucket.entries(&key, false).await?;
            let children = entries.iter().filter(|entry| entry.path().trim_matches('/') != key.trim_matches('/'));
            let entry = |entry: &opendal::Entry| DirEntry {
                name: entry.name().trim_end_matches('/').to_owned(),
                is_dir: entry.metadata().is_dir(),
            };
            Ok(children.map(entry).collect())
        })
        .await
    }

    async fn keys_under(&self, dir: &str) -> Result<Vec<String>> {
        self.call("list", &as_dir(dir), |bucket, key| async move {
            let entries = bucket.entries(&key, true).await?;
            Ok(entries.iter().filter_map(|entry| entry.path().strip_prefix(&key[1..])).map(str::to_owned).collect())
        })
        .await
    }

    async fn create(&self, path: &str) -> Result<Box<dyn FileSink>> {
        Upload::start(NewObject { bucket: self.0.clone(), key: key(path)?, path: path.to_owned(), parts: None })
    }

    async fn publish(&self, path: &str, content: Bytes, ready: BoxFuture<'_, Result<()>>) -> Result<bool> {
        ready.await?;
        self.call("create", path, |bucket, key| async move { bucket.put_if_absent(&key, content).await }).await
    }

    async fn publishes_safely(&self, path: &str) -> Result<bool> {
        let probe = |bucket: Arc<Bucket>, key: String| async move { bucket.probe(&temporary_beside(&key)).await };
        self.0.honours_conditions.get_or_try_init(|| self.call("create", path, probe)).await.copied()
    }

    async fn replace(&self, path: &str, content: Bytes, durable: bool) -> Result<()> {
        self.call("replace", path, |bucket, key| async move {
            // A hint is not worth waiting for: GCS takes one write of a name each second.
            if durable { bucket.put(&key, content).await } else { bucket.once.write(&key, content).await.map(drop) }
        })
        .await
    }

    async fn copy(&self, from: &str, to: &str) -> Result<()> {
        let to = key(to)?;
        self.call("copy", from, |bucket, from| async move { bucket.copy(&from, &to).await }).await
    }

    /// Writes an empty object whose key ends with a slash, as Hadoop does.
    async fn create_dir(&self, dir: &str) -> Result<()> {
        let create =
            |bucket: Arc<Bucket>, key: String| async move { bucket.in_time(bucket.quick.create_dir(&key)).await };
        self.call("create", &as_dir(dir), create).await
    }

    async fn rename(&self, from: &str, _: &str) -> Result<()> {
        Err(Error::unsupported(format!("cannot rename {from}: an object store has no atomic rename")))
    }

    /// For a moment the file is in both places.
    async fn move_into(&self, path: &str, dir: &str, name: &str) -> Result<bool> {
        let Some(content) = self.read(path).await? else { return Ok(false) };
        self.replace(&format!("{dir}/{name}"), content, true).await?;
        self.delete(path).await.map(|()| true)
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.call("delete", path, |bucket, key| async move { bucket.quick.delete(&key).await }).await
    }

    async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        let keys = paths.iter().map(|path| key(path)).collect::<Result<Vec<_>>>()?;
        let Some(first) = paths.first() else { return Ok(()) };
        self.call("delete", first, |bucket, _| async move { bucket.delete_all(keys).await }).await
    }

    async fn delete_dir(&self, dir: &str) -> Result<()> {
        self.call("delete", &as_dir(dir), |bucket, key| async move {
            let keys: Vec<String> = bucket.entries(&key, true).await?.iter().map(|entry| entry.path().into()).collect();
            bucket.delete_all(keys).await
        })
        .await
    }
}

/// One PUT if it is small, and otherwise a multipart upload.
struct NewObject {
    bucket: Arc<Bucket>,
    key: String,
    path: String,
    parts: Option<Writer>,
}

impl NewObject {
    async fn write(&mut self, content: Bytes, is_last: bool) -> opendal::Result<()> {
        let parts = match &mut self.parts {
            Some(parts) => parts,
            None if is_last => return self.bucket.put(&self.key, content).await,
            none => none.insert(self.bucket.patient.writer_with(&self.key).chunk(PART_BYTES).concurrent(2).await?),
        };
        parts.write(content).await?;
        if is_last {
            parts.close().await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Target for NewObject {
    async fn send(&mut self, part: Bytes) -> Result<()> {
        self.write(part, false).await.map_err(|error| explain("write", &self.path, &error, &self.bucket.secrets))
    }

    async fn close(&mut self, rest: Bytes) -> Result<()> {
        self.write(rest, true).await.map_err(|error| explain("write", &self.path, &error, &self.bucket.secrets))
    }

    async fn abort(&mut self) {
        if let Some(parts) = &mut self.parts
            && parts.abort().await.is_err()
        {
            tracing::warn!(path = self.path, "the parts of an unfinished upload stay behind");
        }
    }
}

fn status_of(metadata: &Metadata) -> FileStatus {
    let modified_millis = metadata.last_modified().map_or(0, |time| time.into_inner().as_millisecond());
    FileStatus { bytes: metadata.content_length(), modified_millis, is_file: metadata.is_file() }
}

fn if_present<T>(outcome: opendal::Result<T>) -> opendal::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == Fault::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Leaves out the library's context, whose URLs can hold tokens.
fn explain(action: &str, path: &str, error: &opendal::Error, secrets: &[String]) -> Error {
    let sources = std::iter::successors(std::error::Error::source(error), |source| source.source());
    let mut cause = match (error.message(), sources.last()) {
        ("", None) => error.kind().to_string(),
        (message, None) => message.to_owned(),
        (message, Some(root)) => {
            let root =
                root.downcast_ref().map_or_else(|| root.to_string(), |root: &opendal::Error| root.message().into());
            format!("{message}: {root}")
        }
    };
    for secret in secrets {
        cause = cause.replace(secret, "(hidden)");
    }
    let (kind, hint) = match error.kind() {
        Fault::PermissionDenied => (ErrorKind::PermissionDenied, ""),
        Fault::ConfigInvalid => (ErrorKind::InvalidInput, ""),
        Fault::RangeNotSatisfied => (ErrorKind::Corrupt, ". The file is shorter than the table records"),
        _ if cause.starts_with("reader got too little") => {
            (ErrorKind::Corrupt, ". The file is shorter than the table records")
        }
        _ if cause.contains("PermanentRedirect") || cause.contains("AuthorizationHeaderMalformed") => {
            (ErrorKind::InvalidInput, ". Set 's3.region' to the bucket's region")
        }
        _ => (ErrorKind::Io, ""),
    };
    Error::new(kind, format!("cannot {action} {path}: {cause:.500}{hint}"))
}

impl std::fmt::Debug for ObjectStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ObjectStore").finish_non_exhaustive()
    }
}
