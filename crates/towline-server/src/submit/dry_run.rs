//! Shows what a submission would create.

use super::check::Checked;
use super::prepared::Prepared;
use crate::app::App;
use crate::error::{Problem, Result};
use serde_json::Value;
use towline::internal::{DryRunMode, DryRunReply, StartJobs, hide_secrets};
use towline::{DryRun, Reason};

/// As without a service, the agent is shown only if it is asked for.
fn shown_objects(prepared: &Prepared) -> Result<Vec<Value>> {
    if let Some(warm) = &prepared.warm {
        return Ok(vec![warm.host.clone()]);
    }
    let mut bundle = prepared.bundle.clone();
    for workload in &mut bundle.workloads {
        prepared.plan.show_agent(&mut workload.document.object)?;
    }
    Ok(bundle.objects().cloned().collect())
}

pub async fn dry_run(app: &App, checked: Checked, mode: DryRunMode) -> Result<DryRunReply> {
    let Checked { prepared, target, .. } = checked;
    let mut objects = match mode {
        _ if prepared.local.is_some() => app.backends.local().render(&prepared.plan, DryRun::Client).await?,
        DryRunMode::Client => shown_objects(&prepared)?,
        DryRunMode::Server => {
            let Some(up) = app.clusters_for(&target).find(|cluster| app.signals.outage(&cluster.name).is_none()) else {
                return Err(Problem::unavailable("no cluster is up to check the objects").reason(Reason::Unreachable));
            };
            let backend = app.backends.kubernetes(&up.name).await?;
            backend
                .try_creations(shown_objects(&prepared)?.iter())
                .await
                .map_err(|error| prepared.plan.redact(error))?
        }
    };
    hide_secrets(&mut objects);
    Ok(DryRunReply { objects, warnings: prepared.warnings })
}
