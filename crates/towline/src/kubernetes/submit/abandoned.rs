//! Finds out whether a job's submitter was killed before it had created the job's Secrets.

use crate::kubernetes::http::{Api, Request, request};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::Instant;
use towline_core::lifecycle::collision::{SECRET_DELAY, awaited_secrets};
use towline_core::status::JobStatus;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A dry run tells that with the right to create Secrets, which a submitter has, and none to read them.
async fn is_missing(api: &Api, namespace: &str, name: &str) -> bool {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
    let creating = Request::create(request::collection(Some(namespace), "secrets"), &secret);
    api.call::<IgnoredAny>(&creating.dry_run()).await.is_ok()
}

/// Whether `job` waits for a Secret that nobody is going to create. If it is new, that takes a moment to tell.
pub async fn is_abandoned(api: &Api, job: &Value, status: &JobStatus) -> bool {
    let age = status.created_at.and_then(|created| Timestamp::now().duration_since(created).try_into().ok());
    let deadline = Instant::now() + SECRET_DELAY.saturating_sub(age.unwrap_or_default());
    for name in awaited_secrets(job, status) {
        while is_missing(api, &status.namespace, &name).await {
            if Instant::now() >= deadline {
                return true;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
    false
}
