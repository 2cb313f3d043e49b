//! `towline cp`.

use crate::exit;
use crate::session::Session;
use clap::Args;
use serde_json::json;
use std::path::{Path, PathBuf};
use towline::{Error, ErrorKind};

#[derive(Debug, Args)]
pub struct Cp {
    /// A local path, or NAME:PATH. A relative PATH starts at the job's working folder
    source: PathBuf,
    /// NAME:PATH, or a local path. If it is a folder, the copy goes into it
    #[arg(value_name = "DEST")]
    destination: PathBuf,
    /// The task, in an array
    #[arg(long, value_name = "N")]
    index: Option<u32>,
}

/// The job and the path in `NAME:PATH`. A local path that has a colon starts with `./` or `/`.
fn in_job(argument: &Path) -> Option<(&str, &str)> {
    let (name, path) = argument.to_str()?.split_once(':')?;
    let bare_name = ["job/", "pod/", "cronjob/"].iter().find_map(|kind| name.strip_prefix(kind)).unwrap_or(name);
    let is_name = !bare_name.is_empty() && !bare_name.contains('/');
    is_name.then_some((name, if path.is_empty() { "." } else { path }))
}

impl Cp {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let (pod, place) = match (in_job(&self.source), in_job(&self.destination)) {
            (Some((name, path)), None) => {
                let container = session.find_container(name, self.index).await?;
                let place = container.copy_from(path, &self.destination).await?;
                (container.pod().to_owned(), place.to_string_lossy().into_owned())
            }
            (None, Some((name, path))) => {
                let container = session.find_container(name, self.index).await?;
                container.copy_to(&self.source, path).await?;
                (container.pod().to_owned(), path.to_owned())
            }
            _ => {
                return Err(Error::new(ErrorKind::Invalid, "exactly one of the two paths must be NAME:PATH")
                    .with_hint("start a local path that has a colon with ./"));
            }
        };
        if session.console.is_structured() {
            session.console.print_item(&json!({"pod": pod, "path": place}));
        }
        Ok(exit::SUCCESS)
    }
}
