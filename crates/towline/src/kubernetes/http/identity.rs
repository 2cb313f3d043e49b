//! Tells one cluster from another that answers at the same address.
//!
//! Each reply names the UID of the priority level that served it. For `/livez`, which anyone may ask for, that
//! is the level `exempt`, which is made with the cluster. So this needs no rights, and is the same for all users.

use super::api::Api;
use super::request::Request;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use towline_core::lifecycle::failure::Failure;

const HEADER: &str = "x-kubernetes-pf-prioritylevel-uid";
/// How long an answer serves for further jobs.
const MEMORY: Duration = Duration::from_secs(5);
/// A job is not kept waiting for longer than this.
const PATIENCE: Duration = Duration::from_secs(2);

/// The identity of the cluster that answers now; none if it does not show any.
async fn ask(api: &Api) -> Result<Option<String>, Failure> {
    let (head, body) = match api.open(&Request::get("/livez".into())).await {
        Ok(reply) => reply.into_parts(),
        Err(failure) if failure.is_transient() => return Err(failure),
        Err(_) => return Ok(None),
    };
    // A connection can be used again once its reply has been read.
    api.read_all(body).await?;
    Ok(served_by(&head.headers))
}

/// What served a reply. It stays the same for like requests of one user to one cluster.
pub fn served_by(headers: &http::HeaderMap) -> Option<String> {
    headers.get(HEADER).and_then(|uid| uid.to_str().ok()).map(str::to_owned)
}

/// Fails unless the cluster that answers now is `own`, or either is unknown.
pub async fn confirm_cluster(api: &Api, own: Option<&str>) -> Result<(), Failure> {
    if own.is_none() {
        return Ok(());
    }
    Failure::unless_same_cluster(own, ask(api).await?.as_deref())
}

/// The identity to note for jobs that have just been seen.
#[derive(Default)]
pub struct RecentIdentity(Mutex<Option<(Option<String>, Instant)>>);

impl RecentIdentity {
    pub async fn get(&self, api: &Api) -> Option<String> {
        let mut recent = self.0.lock().await;
        if let Some((id, _)) = recent.as_ref().filter(|(_, asked)| asked.elapsed() < MEMORY) {
            return id.clone();
        }
        // A job whose cluster is unknown is judged by the address alone.
        let id = timeout(PATIENCE, ask(api)).await.ok().and_then(Result::ok).flatten();
        *recent = Some((id.clone(), Instant::now()));
        id
    }
}
