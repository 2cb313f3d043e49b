//! Shows what a submission would create.

use super::check::Checked;
use crate::app::App;
use crate::error::{Problem, Result};
use towline::internal::{DryRunMode, DryRunReply, StartJobs, hide_secrets};
use towline::{DryRun, Reason};

pub async fn dry_run(app: &App, checked: Checked, mode: DryRunMode) -> Result<DryRunReply> {
    let Checked { prepared, target, .. } = checked;
    let mut objects = match mode {
        _ if prepared.local.is_some() => app.backends.local().render(&prepared.plan, DryRun::Client).await?,
        DryRunMode::Client => prepared.bundle.objects().cloned().collect(),
        DryRunMode::Server => {
            let Some(up) = app.clusters_for(&target).find(|cluster| app.signals.outage(&cluster.name).is_none()) else {
                return Err(Problem::unavailable("no cluster is up to check the objects").reason(Reason::Unreachable));
            };
            let backend = app.backends.kubernetes(&up.name).await?;
            backend.try_creations(prepared.bundle.objects()).await.map_err(|error| prepared.plan.redact(error))?
        }
    };
    hide_secrets(&mut objects);
    Ok(DryRunReply { objects, warnings: prepared.warnings })
}
