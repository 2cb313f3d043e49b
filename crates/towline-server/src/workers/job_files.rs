//! Moves a job's files between the log store and the scratch folder, where its pods' transfers use them.

use super::task::log_failure;
use crate::app::App;
use crate::error::{Problem, Result};
use crate::log_store;
use crate::model::Upload;
use futures::TryStreamExt;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use towline::internal::{OutputStore, StoredOutput};

/// An upload in a file that has no name. None if the log store has lost it; the pods then say so.
pub async fn download_upload(app: &App, upload: &Upload) -> Result<Option<File>> {
    let Some(archive) = app.log_store.read(&log_store::upload_path(&upload.name)).await? else { return Ok(None) };
    let mut chunks = archive.into_stream();
    let mut file = tokio::fs::File::from(tempfile::tempfile_in(app.backends.scratch())?);
    while let Some(chunk) = chunks.try_next().await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(Some(file.into_std().await))
}

pub struct JobOutputs {
    pub app: Arc<App>,
    pub job: String,
}

impl JobOutputs {
    async fn try_to_keep(&self, output: &StoredOutput, archive: Option<&mut tokio::fs::File>) -> Result<()> {
        if let Some(archive) = archive {
            archive.rewind().await?;
            let chunks = ReaderStream::with_capacity(archive, 256 << 10).map_err(Problem::from);
            self.app.log_store.write(log_store::output_path(&self.job, &output.pod, output.number), chunks).await?;
        }
        Ok(self.app.database.put_output(&self.job, output).await?)
    }
}

#[async_trait::async_trait]
impl OutputStore for JobOutputs {
    fn scratch(&self) -> &Path {
        self.app.backends.scratch()
    }

    fn largest(&self) -> u64 {
        self.app.config.limits.files_size as u64
    }

    async fn keep(&self, output: StoredOutput, archive: Option<File>) {
        let mut archive = archive.map(tokio::fs::File::from);
        while log_failure("keeping an output", self.try_to_keep(&output, archive.as_mut()).await).is_none() {
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        }
    }
}
