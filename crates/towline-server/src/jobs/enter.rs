//! Who may get into a job, which gives its secrets, and the record of who has.

use super::containers::containers;
use super::find::find;
use crate::app::App;
use crate::auth::Permissions;
use crate::db::ago;
use crate::error::{Problem, Result};
use crate::model::{Action, Entry, Job};
use crate::policy::NO_ENTERING;
use jiff::Timestamp;
use std::sync::Arc;
use std::time::Duration;
use towline::internal::{Principal, Role, RunningContainer};

/// The connections of one `--sync` or one forwarded port are recorded once in this time.
const REPEATS_COUNT_AS_ONE: Duration = Duration::from_secs(600);

pub async fn find_to_enter(app: &App, caller: &Principal, id: &str) -> Result<Job> {
    let job = find(app, caller, id).await?;
    caller.require_role(Role::Submit, "get into jobs")?;
    if !caller.owns(&job) {
        let (name, submitter) = (&job.report.status.name, &job.submitter);
        return Err(Problem::forbidden(format!(
            "only its submitter {submitter} and administrators may get into job {name}, since that gives its secrets"
        )));
    }
    if !app.config.policy.allows_entering() {
        return Err(Problem::forbidden(NO_ENTERING));
    }
    Ok(job)
}

/// A container that a caller may get into.
pub struct Entrance {
    pub container: Arc<dyn RunningContainer>,
    app: Arc<App>,
    job: Job,
    caller: String,
}

impl Entrance {
    /// `container` is the id of one of those of the job with the id `job`.
    pub async fn find(app: &Arc<App>, caller: &Principal, job: &str, container: &str) -> Result<Self> {
        let job = find_to_enter(app, caller, job).await?;
        let in_pod = containers(app, &job, None, container.split('/').next()).await?;
        let container = in_pod.into_iter().find(|other| other.id() == container).ok_or_else(Problem::gone)?;
        Ok(Self { container, app: app.clone(), job, caller: caller.name.clone() })
    }

    /// It must succeed before the container is asked for anything.
    pub async fn record(&self, action: Action) -> Result<()> {
        let Self { app, job, caller, container } = self;
        let entry = Entry {
            job: job.id.clone(),
            namespace: job.namespace.clone(),
            pod: container.pod().to_owned(),
            by: caller.clone(),
            action,
            at: Timestamp::now(),
        };
        if action.is_repetitive() && app.database.has_entry_since(&entry, ago(REPEATS_COUNT_AS_ONE)).await? {
            return Ok(());
        }
        app.database.add_entry(&entry).await?;
        tracing::info!("{caller} gets into pod {} in namespace {}: {action:?}", entry.pod, entry.namespace);
        Ok(())
    }
}
