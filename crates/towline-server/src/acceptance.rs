//! Queues a checked submission once, whatever is retried and whoever wants the same name.

use crate::access::Principal;
use crate::app::App;
use crate::db::{self, Admission, Entry, JobFilter, NewJob, Receipt};
use crate::problem::{Problem, Result};
use crate::submission::Checked;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use towline::{JobStatus, Reason};
use towline_core::status::Report;
use utoipa::ToSchema;

/// How often a name may be found taken again, by racing submissions, before giving up.
const MOST_RACES: usize = 8;

/// What a submission did.
#[derive(Serialize, ToSchema)]
pub struct Accepted {
    #[schema(value_type = Vec<crate::api::JobDocument>)]
    pub jobs: Vec<JobStatus>,
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(skip)]
    pub is_repeat: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Summary {
    /// The ids of its jobs.
    pub ids: Vec<String>,
    /// Those of them that it queued, and did not find by `key` or `if-exists`.
    pub created: Vec<String>,
    /// The objects that it is going to create, as `kind/name`.
    pub resources: Vec<String>,
    pub warnings: Vec<String>,
}

/// A caller's idempotency key, and the digest of what came with it.
pub struct Key {
    name: String,
    digest: String,
}

impl App {
    pub fn key(&self, scope: &str, key: &[u8], body: &[&[u8]]) -> Key {
        let name = self.vault.digest([scope.as_bytes(), b"\n", key].concat());
        Key { name, digest: self.vault.digest(body.join(&b'\n')) }
    }

    /// Queues a submission, and returns once that is durable.
    pub async fn accept(&self, caller: &Principal, checked: Result<Checked>, key: Option<Key>) -> Result<Accepted> {
        let refusal = match checked {
            Ok(checked) => match self.enqueue(caller, checked, key.as_ref()).await {
                Ok(accepted) => return Ok(accepted),
                Err(refusal) => refusal,
            },
            Err(refusal) => refusal,
        };
        // A retry may be refused for what its first try did, such as taking the name.
        let Some(key) = key else { return Err(refusal) };
        match self.database.receipt(&key.name).await? {
            Some(receipt) => self.repeat(&key.digest, receipt).await,
            None => Err(refusal),
        }
    }

    async fn repeat(&self, digest: &str, receipt: Receipt) -> Result<Accepted> {
        if receipt.digest != digest {
            return Err(Problem::invalid("this idempotency key has been used for another submission"));
        }
        let summary: Summary = serde_json::from_str(&receipt.reply).map_err(std::io::Error::from)?;
        let mut jobs = Vec::new();
        for id in &summary.ids {
            jobs.extend(self.database.job(id).await?.map(|job| self.status_of(&job)));
        }
        Ok(Accepted { jobs, summary, is_repeat: true })
    }

    async fn enqueue(&self, caller: &Principal, checked: Checked, key: Option<&Key>) -> Result<Accepted> {
        for _ in 0..MOST_RACES {
            let (jobs, accepted) = self.settle_names(caller, &checked).await?;
            let reply = serde_json::json!(accepted.summary).to_string();
            let receipt = key.map(|key| Receipt { name: key.name.clone(), digest: key.digest.clone(), reply });
            match self.intake.admit(Entry { jobs, receipt }).await? {
                Admission::Taken => {}
                Admission::Repeated(receipt) => return self.repeat(key.map_or("", |key| &key.digest), receipt).await,
                Admission::QueueIsFull => {
                    let detail = format!("the queue is at its limit of {} jobs", self.config.limits.queue_length);
                    return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, detail).reason(Reason::QuotaExceeded));
                }
                Admission::Queued => {
                    self.metrics.accepted.inc_by(accepted.summary.created.len() as u64);
                    self.signals.dispatcher.notify_one();
                    return Ok(accepted);
                }
            }
        }
        Err(Problem::new(StatusCode::CONFLICT, "another job has this one's name or id").reason(Reason::AlreadyExists))
    }

    /// Applies `key` and `if-exists` to the jobs that the service has, and gives the rows to add.
    async fn settle_names(&self, caller: &Principal, checked: &Checked) -> Result<(Vec<NewJob>, Accepted)> {
        let Checked { prepared, asked, target } = checked;
        let (ids, created, resources) = Default::default();
        let mut summary = Summary { ids, created, resources, warnings: prepared.warnings.clone() };
        let (mut rows, mut jobs) = (Vec::new(), Vec::new());
        for mut job in prepared.jobs(&caller.name) {
            // The digest of the work covers variables' values, which could be guessed back from it.
            job.terms.work = job.terms.work.map(|work| self.vault.digest(work));
            let filter = JobFilter::named(&job.status.namespace, job.status.kind, &job.status.name);
            let existing = if job.has_fixed_name { self.namesake(filter, asked).await? } else { None };
            if let Some(existing) = existing {
                let terms = self.database.terms(&existing.id).await?;
                let counts = !existing.is_deleted || (terms.key.is_some() && terms.key == job.terms.key);
                let status = self.status_of(&existing);
                if counts && job.meet(&terms, &status, &mut summary.warnings)? {
                    jobs.push(status);
                    continue;
                }
            }
            if let Some(place) = self.places_for(target).find(|place| place.name == *target) {
                (job.status.cluster, job.status.region) = (place.name.clone(), place.region.clone());
            } else if !target.is_empty() {
                job.status.region = Some(target.clone());
            }
            summary.created.push(job.status.id.clone());
            for resource in job.resources() {
                summary.resources.extend((!summary.resources.contains(&resource)).then_some(resource));
            }
            jobs.push(job.status.clone());
            rows.push(NewJob {
                payload: self.vault.seal(&job.status.id, &job.launch)?,
                start_by: job.terms.start_timeout.map(|timeout| db::now() + timeout.as_millis() as i64),
                report: Report { status: job.status, ..Report::default() },
                target: target.clone(),
                has_fixed_name: job.has_fixed_name,
                terms: job.terms,
            });
        }
        summary.ids = jobs.iter().map(|job| job.id.clone()).collect();
        Ok((rows, Accepted { jobs, summary, is_repeat: false }))
    }
}
