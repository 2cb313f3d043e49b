//! The log store: objects that never change, in a folder or in S3, under their job's id.

use crate::db::SegmentRow;
use crate::error;
use crate::private_files::create_private_folder;
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetResult, ObjectStore, ObjectStoreExt, Result};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;

pub struct LogStore {
    store: Arc<dyn ObjectStore>,
    /// How long output is gathered for one segment. S3 charges for each.
    pub segment_interval: Duration,
}

fn segment_path(job: &str, segment: SegmentRow) -> Path {
    Path::from_iter(["jobs", job, &format!("{:016}-{}.log", segment.start, segment.epoch)])
}

fn mark_path(service: &str) -> Path {
    Path::from_iter(["services", service])
}

pub fn output_path(job: &str, pod: &str, number: u32) -> Path {
    Path::from_iter(["jobs", job, &format!("{pod}.{number}.tar")])
}

pub fn tasks_path(job: &str) -> Path {
    Path::from_iter(["jobs", job, "tasks"])
}

pub fn upload_path(name: &str) -> Path {
    Path::from_iter(["uploads", name])
}

#[cfg(feature = "aws")]
fn bucket(location: &str) -> Result<Arc<dyn ObjectStore>, String> {
    let (bucket, prefix) = location.split_once('/').unwrap_or((location, ""));
    // Only an endpoint that the user has named with http: is reached without TLS.
    let store = object_store::aws::AmazonS3Builder::from_env().with_allow_http(true).with_bucket_name(bucket).build();
    Ok(Arc::new(object_store::prefix::PrefixStore::new(store.map_err(|error| error.to_string())?, prefix)))
}

#[cfg(not(feature = "aws"))]
fn bucket(_: &str) -> Result<Arc<dyn ObjectStore>, String> {
    Err("this build of Towline lacks the feature aws".to_owned())
}

impl LogStore {
    /// Opens a folder or `s3://BUCKET/PREFIX`, and checks that it can be written.
    pub async fn open(location: &str) -> Result<Self, String> {
        let log_store = match location.split_once("://") {
            Some(("s3", location)) => Self { store: bucket(location)?, segment_interval: Duration::from_secs(1) },
            Some(_) => return Err("it is neither a folder nor s3://BUCKET/PREFIX".to_owned()),
            None => {
                create_private_folder(location.as_ref()).map_err(|error| error.to_string())?;
                let folder = LocalFileSystem::new_with_prefix(location).map_err(|error| error.to_string())?;
                let store = Arc::new(folder.with_fsync(true).with_automatic_cleanup(true));
                Self { store, segment_interval: Duration::from_millis(100) }
            }
        };
        log_store.store.put(&Path::from("format"), "1".into()).await.map_err(|error| error.to_string())?;
        Ok(log_store)
    }

    /// Notes that the service with this id keeps its output here.
    pub async fn mark(&self, service: &str) -> Result<()> {
        self.store.put(&mark_path(service), "".into()).await?;
        Ok(())
    }

    pub async fn is_marked(&self, service: &str) -> Result<bool> {
        Ok(self.read(&mark_path(service)).await?.is_some())
    }

    pub async fn put_segment(&self, job: &str, segment: SegmentRow, bytes: Vec<u8>) -> Result<()> {
        self.put(&segment_path(job, segment), bytes).await
    }

    pub async fn put(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        self.store.put(path, bytes.into()).await?;
        Ok(())
    }

    /// What is there of a segment, which is nothing if it has been lost.
    pub async fn segment(&self, job: &str, segment: SegmentRow) -> Result<Bytes> {
        match self.read(&segment_path(job, segment)).await? {
            Some(found) => found.bytes().await,
            None => Ok(Bytes::new()),
        }
    }

    /// Stores a stream of any size. If it fails, nothing of it stays.
    pub async fn write(&self, path: Path, chunks: impl Stream<Item = error::Result<Bytes>>) -> error::Result<()> {
        let mut writer = BufWriter::new(self.store.clone(), path).with_max_concurrency(2);
        let mut chunks = std::pin::pin!(chunks);
        while let Some(chunk) = chunks.next().await {
            let written = match chunk {
                Ok(bytes) => writer.put(bytes).await.map_err(Into::into),
                Err(problem) => Err(problem),
            };
            if let Err(problem) = written {
                if let Err(error) = writer.abort().await {
                    tracing::warn!("the parts of a failed upload are left in the log store: {error}");
                }
                return Err(problem);
            }
        }
        Ok(writer.shutdown().await?)
    }

    pub async fn read(&self, path: &Path) -> Result<Option<GetResult>> {
        match self.store.get(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    /// The names of the uploads that were made before this time.
    pub async fn uploads_before(&self, time: i64) -> Result<Vec<String>> {
        let all: Vec<_> = self.store.list(Some(&Path::from("uploads"))).try_collect().await?;
        let old = all.into_iter().filter(|object| object.last_modified.timestamp_millis() < time);
        Ok(old.filter_map(|object| object.location.filename().map(str::to_owned)).collect())
    }

    pub async fn delete_upload(&self, name: &str) -> Result<()> {
        match self.store.delete(&upload_path(name)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => deleted,
        }
    }

    /// Removes all that is kept of a job, also what former holders uploaded in vain.
    pub async fn delete_job(&self, job: &str) -> Result<()> {
        let paths = self.store.list(Some(&Path::from_iter(["jobs", job]))).map_ok(|object| object.location);
        let mut removals = self.store.delete_stream(paths.boxed());
        while let Some(removal) = removals.next().await {
            match removal {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
