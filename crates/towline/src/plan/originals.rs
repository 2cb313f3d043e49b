//! Where on this machine the files of earlier jobs came from, so that a copy can tell that they have changed since.

use super::job_files::read_items;
use super::{NO_FILE, Plan};
use crate::error::{Error, Result};
use crate::notices::Notices;
use crate::store::{Hints, Store};
use crate::task::blocking;
use crate::transfer;
use serde::{Deserialize, Serialize};
use towline_core::job_files::TaskTable;

const SEND: &str = "--send";
const EACH: &str = "--each";

/// The values of a flag that gave some digest.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Original {
    /// Where they were typed.
    folder: String,
    typed: Vec<String>,
    /// The same for any other folder.
    portable: Vec<String>,
}

/// What a copy takes over from its source.
pub struct Inherited {
    /// The digest of its files.
    pub files: Option<String>,
    /// The digest of its rows.
    pub rows: Option<String>,
    pub has_outputs: bool,
}

pub struct Originals {
    by_digest: Hints<Original>,
    notices: Notices,
}

fn current_folder() -> String {
    std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned()
}

/// The command that runs the plan's source again with these values of a flag.
fn rerun_command(plan: &Plan, source: &Inherited, flag: &str, values: &[String]) -> String {
    let mut words = vec!["towline", "rerun", plan.spec.from.as_deref().unwrap_or_default()];
    if plan.options.failed == Some(true) {
        words.push("--failed");
    } else if source.has_outputs {
        // The outputs of the earlier runs would be in the way.
        words.push("--force");
    }
    words.extend(values.iter().flat_map(|value| [flag, value]));
    // Only a NUL character cannot be quoted, and no path has one.
    shlex::try_join(words).unwrap_or_default()
}

impl Originals {
    pub fn new(store: &Store, notices: Notices) -> Self {
        Self { by_digest: Hints::new(store.folder(), "sent-files.json"), notices }
    }

    /// Notes what the plan has read.
    pub fn note(&self, plan: &Plan) {
        let files = &plan.context.files;
        if let Some(sent) = files.sent.as_ref().filter(|_| !plan.spec.send.is_empty()) {
            let (typed, portable) = (plan.spec.send.clone(), plan.portable_sends());
            self.by_digest.note(&sent.digest, Original { folder: current_folder(), typed, portable });
        }
        let path = plan.portable_each().filter(|path| path != NO_FILE);
        if let (Some(table), Some(typed), Some(path)) = (&files.table, plan.spec.each.clone(), path) {
            let original = Original { folder: current_folder(), typed: vec![typed], portable: vec![path] };
            self.by_digest.note(&table.digest, original);
        }
    }

    /// The flag's values that gave this digest, as they are to be written here, and whether they still give it.
    async fn look_up(&self, flag: &'static str, digest: &str) -> Option<(Vec<String>, bool)> {
        let Original { folder, typed, portable } = self.by_digest.get(digest)?;
        let values = if folder == current_folder() { typed } else { portable };
        let (paths, notices) = (values.clone(), self.notices.clone());
        let present = blocking(move || match flag {
            SEND => transfer::digest_of(&paths, &notices),
            _ => {
                // A pipe cannot be read twice.
                let file = paths.first().filter(|path| std::path::Path::new(path).is_file())?;
                read_items(file, None).ok().map(|items| TaskTable::of(&items).digest)
            }
        });
        Some((values, present.await? == digest))
    }

    /// Warns if a copy runs with files or rows that are no longer what this machine has.
    pub async fn warn_of_changes(&self, plan: &Plan, source: &Inherited) {
        let inherited = [
            (SEND, "files", source.files.as_deref().filter(|_| plan.spec.send.is_empty())),
            (EACH, "rows", source.rows.as_deref().filter(|_| plan.spec.each.is_none())),
        ];
        for (flag, what, digest) in inherited {
            let Some(digest) = digest else { continue };
            if let Some((values, false)) = self.look_up(flag, digest).await {
                let command = rerun_command(plan, source, flag, &values);
                self.notices.warn(format!(
                    "this runs the {what} that were first sent, and yours have changed since; \
                     send the new ones with `{command}`"
                ));
            }
        }
    }

    /// Has a copy send its source's files from this machine again, if they are here as they were then.
    pub async fn send_again(&self, plan: &mut Plan, source: &Inherited) -> Result<()> {
        let Some(digest) = &source.files else { return Ok(()) };
        match self.look_up(SEND, digest).await {
            Some((values, true)) => plan.edit_spec(|spec| spec.send = values),
            Some((values, false)) => {
                let message = "the cluster no longer has the job's files, and yours have changed since they were sent";
                let command = rerun_command(plan, source, SEND, &values);
                Err(Error::invalid(message).with_hint(format!("send the new ones with `{command}`")))
            }
            None => Ok(()),
        }
    }
}
