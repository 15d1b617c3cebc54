//! The same disk as a store across a network, where a request that timed out can still arrive.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use paimon_storage::io::{DirEntry, FileSink, FileStatus, LocalStore, Store, StoreKind};
use paimon_storage::{Error, ErrorKind, Result};

use super::device::Mount;

#[derive(Debug)]
pub struct Network {
    pub files: LocalStore,
    pub mount: Mount,
}

#[async_trait]
impl Store for Network {
    fn kind(&self) -> StoreKind {
        StoreKind::Remote
    }

    async fn publish(&self, path: &str, content: Bytes, ready: BoxFuture<'_, Result<()>>) -> Result<bool> {
        ready.await?;
        let (files, path) = (self.files.clone(), path.to_owned());
        let request = async move { files.publish(&path, content, Box::pin(async { Ok(()) })).await };
        let Some(millis) = self.mount.lateness() else { return request.await };
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            request.await
        });
        Err(Error::new(ErrorKind::Io, "the request timed out"))
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        self.files.read(path).await
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.files.read_range(path, range).await
    }

    async fn status(&self, path: &str) -> Result<Option<FileStatus>> {
        self.files.status(path).await
    }

    async fn list(&self, dir: &str) -> Result<Vec<DirEntry>> {
        self.files.list(dir).await
    }

    async fn create(&self, path: &str) -> Result<Box<dyn FileSink>> {
        self.files.create(path).await
    }

    async fn replace(&self, path: &str, content: Bytes, durable: bool) -> Result<()> {
        self.files.replace(path, content, durable).await
    }

    async fn create_dir(&self, dir: &str) -> Result<()> {
        self.files.create_dir(dir).await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.files.rename(from, to).await
    }

    async fn move_into(&self, path: &str, dir: &str, name: &str) -> Result<bool> {
        self.files.move_into(path, dir, name).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.files.delete(path).await
    }

    async fn delete_dir(&self, dir: &str) -> Result<()> {
        self.files.delete_dir(dir).await
    }
}
