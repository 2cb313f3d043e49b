//! `towline fetch`.

use crate::session::Session;
use crate::{exit, lookup};
use clap::Args;
use serde_json::json;
use std::path::{Path, PathBuf};
use towline::Error;

#[derive(Debug, Args)]
pub struct Fetch {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME
    name: String,
    /// The folder that the job's destinations start at
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Overwrite files that are there
    #[arg(long)]
    force: bool,
}

impl Fetch {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let client = session.client().await?;
        let job = lookup::named(&client, &self.name).await?;
        console.set_status(&format!("waiting for job {} to end", job.name()));
        // If the current folder is not known, paths are printed whole.
        let current_folder = std::env::current_dir().unwrap_or_default();
        for path in job.fetch(&self.folder, self.force).await? {
            let path = relative_if_inside(&path, &current_folder).to_string_lossy();
            if console.is_structured() {
                console.print_item(&json!({"job": job.name(), "path": path}));
            } else {
                console.print_line(path);
            }
        }
        Ok(exit::SUCCESS)
    }
}

fn relative_if_inside<'a>(path: &'a Path, folder: &Path) -> &'a Path {
    match path.strip_prefix(folder) {
        Ok(relative) if relative != "" => relative,
        _ => path,
    }
}
