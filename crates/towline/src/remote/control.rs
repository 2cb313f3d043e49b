//! Has the service cancel and delete jobs.

use super::api::{Retry, ServiceApi};
use super::service::Remote;
use crate::connection::ControlJobs;
use crate::error::{ErrorKind, Result};
use crate::wire::{CancelQuery, DeleteQuery};
use async_trait::async_trait;
use reqwest::{Method, RequestBuilder, StatusCode};
use towline_core::status::{State, Verdict};
use towline_core::tracker::JobRef;

/// Repeats a request until the service says that it has been carried out.
pub async fn repeat_until_done(api: &ServiceApi, request: impl Fn() -> RequestBuilder) -> Result<()> {
    let mut status = api.send(Retry::Briefly, &request).await?.status();
    while status == StatusCode::ACCEPTED {
        status = match api.send(Retry::Briefly, &request).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            reply => reply?.status(),
        };
    }
    Ok(())
}

#[async_trait]
impl ControlJobs for Remote {
    /// The service enforces a job's own rules, so all that a caller can ask is to cancel.
    async fn stop(&self, job: &JobRef, _: &Verdict) -> Result<()> {
        let api = self.api()?;
        repeat_until_done(api, || api.request(Method::POST, &["jobs", job.id(), "cancel"], &())).await
    }

    async fn begin_stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()> {
        let api = self.api()?;
        if verdict.state == State::Succeeded {
            api.send(Retry::Briefly, || api.request(Method::POST, &["jobs", job.id(), "finish"], &())).await?;
            return Ok(());
        }
        let query = CancelQuery { wait: Some(false) };
        api.send(Retry::Briefly, || api.request(Method::POST, &["jobs", job.id(), "cancel"], &query)).await?;
        Ok(())
    }

    async fn delete(&self, job: &JobRef, purge: bool) -> Result<()> {
        let api = self.api()?;
        let query = DeleteQuery { purge, dry_run: false };
        repeat_until_done(api, || api.request(Method::DELETE, &["jobs", job.id()], &query)).await
    }
}
