//! Frees the places of kept pods that have ended, and ends the warm pods of revoked tokens.

use super::task::log_failure;
use crate::app::App;
use crate::error::Result;
use crate::jobs::warm_pods;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use towline_core::marks;
use towline_core::view::PodView;

const POLL: Duration = Duration::from_secs(2);

pub async fn run(app: Arc<App>, cluster: String) {
    loop {
        tokio::time::sleep(POLL).await;
        if app.signals.is_up(&cluster) {
            log_failure(format!("looking at the kept pods of {cluster}"), sweep(&app, &cluster).await);
        }
    }
}

async fn sweep(app: &App, cluster: &str) -> Result<()> {
    // The rows are read before the pods are listed, so none can be judged by too old a list.
    let idle = app.database.idle_pods(cluster).await?;
    if idle.is_empty() {
        return Ok(());
    }
    let tokens = app.database.tokens().await?;
    let revoked: HashSet<_> =
        tokens.into_iter().filter(|token| token.revoked_at.is_some()).map(|token| token.principal.name).collect();
    let backend = app.backends.kubernetes(cluster).await?;
    for of_namespace in idle.chunk_by(|one, next| one.namespace == next.namespace) {
        // A namespace that cannot be listed must not keep the places of the others.
        let listed = backend.pods(&of_namespace[0].namespace, marks::AGENT).await;
        let Some(pods) = log_failure("listing kept pods", listed) else { continue };
        let alive = pods.into_iter().filter(PodView::is_alive);
        let alive: HashSet<_> = alive.map(|pod| pod.meta.owner.unwrap_or(pod.meta.uid)).collect();
        for pod in of_namespace {
            if alive.contains(&pod.uid) && !(pod.is_warm() && revoked.contains(&pod.submitter)) {
                continue;
            }
            // Its Job might start another pod, which nothing would count.
            if pod.is_warm() {
                backend.delete_in_background(&warm_pods::locate(app, pod).await?.1).await?;
            }
            app.database.forget_kept_pod(&pod.uid).await?;
            app.signals.dispatcher.notify_one();
        }
    }
    Ok(())
}
