//! HDFS. A file is published by a rename, which the NameNode refuses if the target exists.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use parking_lot::Mutex;

use super::upload::{Target, Upload};
use super::{Settings, temporary_beside};
use crate::io::store::{DirEntry, FileSink, FileStatus, Store, StoreKind};
use crate::io::{runtime, split_root};
use crate::{Error, ErrorKind, Result};

const DEFAULT_PORT: u16 = 8020;
/// Hadoop's own defaults keep trying a dead NameNode for minutes.
const DEFAULTS: [(&str, &str); 3] = [
    ("dfs.client.failover.max.attempts", "6"),
    ("dfs.client.failover.sleep.base.millis", "50"),
    ("dfs.client.failover.sleep.max.millis", "500"),
];
/// A DataNode that stalls is given up for another only after a minute.
const TRANSFER_PATIENCE: u32 = 12;

#[derive(Clone)]
pub(super) struct Hdfs(Arc<Cluster>);

struct Cluster {
    root: String,
    settings: Settings,
    client: Mutex<Client>,
    /// For a call to the NameNode, with its failovers.
    deadline: Duration,
    umask: u32,
}

fn connect(root: &str, settings: &Settings, shuffled: bool) -> Result<Client> {
    let authority = root.split_once("://").map_or("", |(_, authority)| authority);
    let is_name_service = settings.get(&format!("dfs.ha.namenodes.{authority}")).is_some();
    let needs_port = root.starts_with("hdfs:") && !authority.is_empty() && !authority.contains(':') && !is_name_service;
    let url = if needs_port { format!("{root}:{DEFAULT_PORT}") } else { format!("{root}/") };
    let defaults = DEFAULTS.into_iter().filter(|(key, _)| settings.get(key).is_none());
    let mut config: Vec<(String, String)> = defaults.map(|(key, value)| (key.into(), value.into())).collect();
    config.extend_from_slice(settings.given());
    if shuffled {
        config.push((format!("dfs.client.failover.random.order.{authority}"), "true".into()));
    }
    let mut builder =
        ClientBuilder::new().with_url(url).with_config(config).with_io_runtime(runtime::handle()?.clone());
    if let Some(dir) = &settings.conf_dir {
        builder = builder.with_config_dir(dir.to_string_lossy());
    }
    if let Some(principal) = settings.get("security.kerberos.login.principal") {
        builder = builder.with_kerberos_principal(principal);
    }
    if let Some(keytab) = settings.get("security.kerberos.login.keytab") {
        builder = builder.with_kerberos_keytab(keytab);
    }
    builder.build().map_err(|error| explain("use", root, &error))
}

impl Hdfs {
    pub fn new(root: &str, settings: &Settings) -> Result<Self> {
        let umask = u32::from_str_radix(settings.get("fs.permissions.umask-mode").unwrap_or("022"), 8)
            .map_err(|_| Error::unsupported("'fs.permissions.umask-mode' must be in octal, such as 022"))?;
        let (client, deadline) = (Mutex::new(connect(root, settings, false)?), settings.timeout()? * 2);
        Ok(Self(Arc::new(Cluster { root: root.to_owned(), settings: settings.clone(), client, deadline, umask })))
    }

    /// `patience` counts deadlines.
    async fn call<T: Send + 'static, F: Future<Output = hdfs_native::Result<T>> + Send + 'static>(
        &self,
        (action, patience): (&str, u32),
        path: &str,
        work: impl FnOnce(Client, String) -> F,
    ) -> Result<T> {
        let (cluster, client) = (self.0.clone(), self.0.client.lock().clone());
        let work = work(client, inner(path));
        let outcome = runtime::run(async move { Ok(cluster.in_time(patience, work).await) }).await?;
        outcome.map_err(|error| explain(action, path, &error))
    }

    async fn read_part(&self, path: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let open = |client: Client, path: String| async move { if_present(client.read(&path).await) };
            let Some(file) = self.call(("read", 1), path, open).await? else { return Ok(None) };
            let size = file.file_length();
            let Range { start, end } = range.as_ref().map_or(0..size, |range| range.start as usize..range.end as usize);
            if end > size {
                return Err(Error::corrupt(format!("file {path} has {size} bytes, fewer than the table records")));
            }
            let read = |_, _| async move { file.read_range(start, end - start).await };
            match self.call(("read", TRANSFER_PATIENCE), path, read).await {
                // The file may have been replaced or deleted since the NameNode said where its blocks are.
                Err(error) if error.kind() == ErrorKind::Io && attempts < 3 => {}
                outcome => return outcome.map(Some),
            }
        }
    }

    /// Writes `content` under a temporary name and, once `ready` succeeds, renames it. False if the name is taken.
    async fn write_and_rename(
        &self,
        path: &str,
        content: Bytes,
        ready: impl Future<Output = Result<()>>,
        overwrite: bool,
    ) -> Result<bool> {
        let temporary = temporary_beside(path);
        let mut file = NewFile { hdfs: self.clone(), path: temporary.clone(), writer: None };
        let (written, ready) = futures::join!(runtime::run(async move { file.close(content).await }), ready);
        let from = inner(&temporary);
        let rename = |client: Client, to: String| async move {
            match client.rename(&from, &to, overwrite).await {
                Err(HdfsError::AlreadyExists(_)) => Ok(false),
                other => other.map(|()| true),
            }
        };
        let outcome = match ready.and(written) {
            Ok(()) => self.call(("create", 1), path, rename).await,
            Err(error) => Err(error),
        };
        if !matches!(outcome, Ok(true)) {
            // Orphan removal takes one that stays.
            let _ = self.delete(&temporary).await;
        }
        outcome
    }
}

impl Cluster {
    async fn in_time<T>(
        &self,
        patience: u32,
        work: impl Future<Output = hdfs_native::Result<T>>,
    ) -> hdfs_native::Result<T> {
        if let Ok(outcome) = tokio::time::timeout(self.deadline * patience, work).await {
            return outcome;
        }
        // The client never leaves a NameNode that is silent, so the next call gets one that may start elsewhere.
        if let Ok(client) = connect(&self.root, &self.settings, true) {
            *self.client.lock() = client;
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, "it did not answer in time").into())
    }
}

fn inner(path: &str) -> String {
    format!("/{}", split_root(path).1.trim_matches('/'))
}

#[async_trait]
impl Store for Hdfs {
    fn kind(&self) -> StoreKind {
        StoreKind::Remote
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        self.read_part(path, None).await
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.read_part(path, Some(range)).await
    }

    async fn status(&self, path: &str) -> Result<Option<FileStatus>> {
        let ask = |client: Client, path: String| async move { if_present(client.get_file_info(&path).await) };
        let found = self.call(("inspect", 1), path, ask).await?.filter(|found| found.isdir || !path.ends_with('/'));
        Ok(found.map(|found| FileStatus {
            bytes: found.length as u64,
            modified_millis: found.modification_time as i64,
            is_file: !found.isdir,
        }))
    }

    async fn list(&self, dir: &str) -> Result<Vec<DirEntry>> {
        let cluster = self.0.clone();
        self.call(("list", TRANSFER_PATIENCE), dir, |client, dir| async move {
            let (listing, mut entries) = (client.list_status_iter(&dir, false), Vec::new());
            while let Some(Some(entry)) =
                if_present(cluster.in_time(1, async { listing.next().await.transpose() }).await)?
            {
                // A file lists itself.
                if entry.path.trim_end_matches('/') != dir {
                    let name = entry.path.rsplit('/').next().unwrap_or_default().to_owned();
                    entries.push(DirEntry { name, is_dir: entry.isdir });
                }
            }
            Ok(entries)
        })
        .await
    }

    async fn create(&self, path: &str) -> Result<Box<dyn FileSink>> {
        Upload::start(NewFile { hdfs: self.clone(), path: path.to_owned(), writer: None })
    }

    async fn publish(&self, path: &str, content: Bytes, ready: BoxFuture<'_, Result<()>>) -> Result<bool> {
        self.write_and_rename(path, content, ready, false).await
    }

    async fn replace(&self, path: &str, content: Bytes, _: bool) -> Result<()> {
        self.write_and_rename(path, content, async { Ok(()) }, true).await.map(drop)
    }

    async fn create_dir(&self, dir: &str) -> Result<()> {
        let mode = 0o777 & !self.0.umask;
        self.call(("create", 1), dir, |client, dir| async move { client.mkdirs(&dir, mode, true).await }).await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let to = inner(to);
        self.call(("rename", 1), from, |client, from| async move { client.rename(&from, &to, false).await }).await
    }

    async fn move_into(&self, path: &str, dir: &str, name: &str) -> Result<bool> {
        let (dir, to, mode) = (inner(dir), inner(&format!("{dir}/{name}")), 0o777 & !self.0.umask);
        self.call(("move", 1), path, |client, from| async move {
            if if_present(client.rename(&from, &to, false).await)?.is_some() {
                return Ok(true);
            }
            // Either the file or the folder is absent.
            if_present(client.mkdirs(&dir, mode, false).await)?;
            Ok(if_present(client.rename(&from, &to, false).await)?.is_some())
        })
        .await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.call(("delete", 1), path, |client, path| async move { client.delete(&path, false).await.map(drop) }).await
    }

    async fn delete_dir(&self, dir: &str) -> Result<()> {
        let delete = |client: Client, dir: String| async move { client.delete(&dir, true).await.map(drop) };
        self.call(("delete", TRANSFER_PATIENCE), dir, delete).await
    }
}

struct NewFile {
    hdfs: Hdfs,
    path: String,
    writer: Option<FileWriter>,
}

impl NewFile {
    async fn write(&mut self, content: Bytes, is_last: bool) -> hdfs_native::Result<()> {
        let cluster = &self.hdfs.0;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                let (client, options) = (cluster.client.lock().clone(), WriteOptions::default());
                let options = options.permission(0o666 & !cluster.umask);
                none.insert(cluster.in_time(1, client.create(&inner(&self.path), options)).await?)
            }
        };
        let write = async {
            writer.write_bytes(content).await?;
            if is_last { writer.close().await } else { Ok(()) }
        };
        cluster.in_time(TRANSFER_PATIENCE, write).await
    }
}

#[async_trait]
impl Target for NewFile {
    async fn send(&mut self, part: Bytes) -> Result<()> {
        self.write(part, false).await.map_err(|error| explain("write", &self.path, &error))
    }

    async fn close(&mut self, rest: Bytes) -> Result<()> {
        self.write(rest, true).await.map_err(|error| explain("write", &self.path, &error))
    }

    async fn abort(&mut self) {
        if self.writer.take().is_some()
            && let Err(error) = self.hdfs.delete(&self.path).await
        {
            tracing::warn!(%error, "an unfinished file stays behind");
        }
    }
}

fn if_present<T>(outcome: hdfs_native::Result<T>) -> hdfs_native::Result<Option<T>> {
    match outcome {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        Err(HdfsError::RPCError(class, _)) if class.ends_with(".FileNotFoundException") => Ok(None),
        other => other.map(Some),
    }
}

fn explain(action: &str, path: &str, error: &HdfsError) -> Error {
    let kind = match error {
        HdfsError::RPCError(class, _) | HdfsError::FatalRPCError(class, _) => match class.rsplit('.').next() {
            Some("AccessControlException" | "AuthorizationException" | "SaslException") => ErrorKind::PermissionDenied,
            Some(class) if class.ends_with("QuotaExceededException") => ErrorKind::ResourceExhausted,
            Some("InvalidPathException" | "FSLimitException$PathComponentTooLongException") => ErrorKind::InvalidInput,
            _ => ErrorKind::Io,
        },
        HdfsError::SASLError(_) | HdfsError::GSSAPIError(..) | HdfsError::NoSASLMechanism => {
            ErrorKind::PermissionDenied
        }
        HdfsError::InvalidArgument(_) | HdfsError::InvalidPath(_) | HdfsError::UrlParseError(_) => {
            ErrorKind::InvalidInput
        }
        HdfsError::UnsupportedFeature(_) | HdfsError::UnsupportedErasureCodingPolicy(_) => ErrorKind::Unsupported,
        HdfsError::ChecksumError => ErrorKind::Corrupt,
        _ => ErrorKind::Io,
    };
    // Java's stack trace follows the first line.
    Error::new(kind, format!("cannot {action} {path}: {}", error.to_string().lines().next().unwrap_or_default()))
}

impl std::fmt::Debug for Hdfs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Hdfs").field(&self.0.root).finish()
    }
}
