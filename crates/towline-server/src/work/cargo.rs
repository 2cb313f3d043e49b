//! Moves a job's files between the log store and the library's courier.

use super::tolerate;
use crate::app::App;
use crate::blobs;
use crate::problem::{Problem, Result};
use futures::TryStreamExt;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use towline::hosting::{Depot, Parked, Upload};

/// An upload in a file that has no name. None if the log store has lost it; the pods then say so.
pub async fn spool(app: &App, upload: &Upload) -> Result<Option<File>> {
    let Some(archive) = app.blobs.read(&blobs::upload_path(&upload.name)).await? else { return Ok(None) };
    let (mut chunks, mut file) =
        (archive.into_stream(), tokio::fs::File::from(tempfile::tempfile_in(app.host.scratch())?));
    while let Some(chunk) = chunks.try_next().await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(Some(file.into_std().await))
}

pub struct JobDepot {
    pub app: Arc<App>,
    pub job: String,
}

impl JobDepot {
    async fn try_to_keep(&self, parked: &Parked, archive: Option<&mut tokio::fs::File>) -> Result<()> {
        if let Some(archive) = archive {
            archive.rewind().await?;
            let chunks = ReaderStream::with_capacity(archive, 256 << 10).map_err(Problem::from);
            self.app.blobs.write(blobs::output_path(&self.job, &parked.pod, parked.number), chunks).await?;
        }
        Ok(self.app.database.park(&self.job, parked).await?)
    }
}

#[async_trait::async_trait]
impl Depot for JobDepot {
    fn scratch(&self) -> &Path {
        self.app.host.scratch()
    }

    async fn keep(&self, mut parked: Parked, mut archive: Option<File>) {
        let limit = self.app.config.limits.files_size as u64;
        if archive.take_if(|file| file.metadata().is_ok_and(|file| file.len() > limit)).is_some() {
            parked.problem = Some(format!("an output is larger than the service's limit of {limit} bytes"));
        }
        let mut archive = archive.map(tokio::fs::File::from);
        while tolerate("keeping an output", self.try_to_keep(&parked, archive.as_mut()).await).is_none() {
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        }
    }
}
