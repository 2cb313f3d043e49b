//! Removes the suspended objects that a former lease holder created in a cluster, and never recorded.

use super::task::log_failure;
use crate::app::App;
use crate::db::ago;
use crate::error::Result;
use crate::model::{Job, Phase};
use std::sync::Arc;
use std::time::Duration;

/// Namespaces that have had no job for this long are not searched.
const RECENT: Duration = Duration::from_secs(86_400);

pub async fn run(app: Arc<App>, cluster: String) {
    loop {
        tokio::time::sleep(app.config.lease).await;
        if app.signals.is_up(&cluster) {
            log_failure(format!("sweeping {cluster}"), remove_orphans(&app, &cluster).await);
        }
    }
}

async fn remove_orphans(app: &App, cluster: &str) -> Result<()> {
    let namespaces = app.database.namespaces_since(ago(RECENT)).await?;
    // The objects are listed before their rows are read, so none can be judged by too old a row.
    for object in app.backends.held_objects(cluster, &namespaces).await? {
        let is_wanted = |job: Job| job.uid == object.uid || (job.uid.is_empty() && job.phase != Phase::Ended);
        let job = app.database.job(&object.id).await?;
        // The Job of a warm pod bears the id of the run that it was started for.
        let is_host = app.database.kept_pod_of(&object.id, cluster).await?.is_some_and(|pod| pod.uid == object.uid);
        if !is_host && !job.is_some_and(is_wanted) {
            app.backends.remove(&(&object).into()).await?;
            app.metrics.orphans.inc();
            tracing::info!("swept the stray {} from namespace {} of {cluster}", object.name, object.namespace);
        }
    }
    Ok(())
}
