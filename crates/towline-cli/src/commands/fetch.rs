//! `towline fetch`.

use crate::session::Session;
use clap::Args;
use std::path::PathBuf;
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
    pub async fn execute(self, session: &Session) -> Result<(), Error> {
        let job = session.client().await?.job(&self.name).await?;
        session.console.progress(Some(format!("waiting for job {} to end", job.name())));
        let here = std::env::current_dir().unwrap_or_default();
        for place in job.fetch(&self.folder, self.force).await? {
            let shown =
                place.strip_prefix(&here).ok().filter(|inside| *inside != "").unwrap_or(&place).to_string_lossy();
            match session.is_structured() {
                true => session.print_item(&serde_json::json!({"job": job.name(), "path": shown})),
                false => session.console.print(format!("{shown}\n")),
            }
        }
        Ok(())
    }
}
