//! Submits by SQS, for a caller that reaches neither a cluster nor the service.

use super::sqs_queue::SqsQueue;
use crate::error::{Error, Result};
use crate::plan::{CallOptions, Plan};
use crate::settings::{Settings, Target};
use crate::wire::SqsSubmission;
use serde::Serialize;
use towline_core::JobSpec;
use towline_core::object::title;
use towline_core::option::Property;

/// What SQS takes at most, in bytes, attributes included. A queue may be set to take less.
const LARGEST_MESSAGE: usize = 1 << 20;
const ATTRIBUTES: usize = 100;

/// A message that SQS has taken.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Enqueued {
    /// The id that a service gives the job.
    pub job_id: String,
    /// The id that SQS gave the message.
    pub message_id: String,
    /// The objects in it, as `kind/name`.
    pub resources: Vec<String>,
    /// What the sender should know.
    pub warnings: Vec<String>,
}

/// Sends the job's objects to the queue at `url`, or else to that of the cluster that the settings name.
/// With neither, it does nothing.
pub async fn enqueue(settings: &Settings, url: Option<&str>, spec: JobSpec) -> Result<Option<Enqueued>> {
    let cluster = match settings.target() {
        Ok(Target::One(cluster)) if !settings.is_local() && !settings.uses_service() => cluster,
        _ => Default::default(),
    };
    let Some(url) = url.or(cluster.sqs.as_deref()) else { return Ok(None) };
    SqsQueue::check(url)?;
    let priority = spec.priority.or(settings.job_defaults.priority).unwrap_or_default();
    let blame = settings.blame_for(&spec);
    let call = CallOptions { is_detached: true, sends_only_objects: true, ..CallOptions::default() };
    let mut plan = Plan::read(spec, call, settings).await.map_err(blame)?;
    plan.check_kept_pods()?;
    plan.load_job_files(None, &settings.notices).await?;
    let unsendable = [
        (settings.is_local(), "--local"),
        (plan.spec.from.is_some(), "--from, which needs a cluster to read from"),
        (!plan.context.secrets.is_empty(), "--secret, whose values would lie in the queue as they are"),
        (plan.context.files.is_streamed(), "a --send that is too large for a Secret"),
    ];
    if let Some((_, option)) = unsendable.into_iter().find(|(is_used, _)| *is_used) {
        return Err(Error::invalid(format!("a submission by SQS cannot have {option}")).with_hint("use --service"));
    }
    let namespace = settings.namespace.as_deref().unwrap_or("default");
    plan.place(namespace, settings);
    let bundle = plan.bundle()?;
    let job_id = plan.context.submission.clone();
    let submission = SqsSubmission {
        job_id: job_id.clone(),
        manifests: bundle.objects().cloned().collect(),
        namespace: Some(namespace.to_owned()),
        priority: Some(priority),
        submitted_at: Some(jiff::Timestamp::now()),
    };
    let body = serde_json::to_string(&submission).map_err(|error| Error::invalid(error.to_string()))?;
    if body.len() + ATTRIBUTES > LARGEST_MESSAGE {
        let sizes = format!("{} KiB, and SQS takes at most {} KiB", body.len().div_ceil(1024), LARGEST_MESSAGE >> 10);
        return Err(
            Error::invalid(format!("the submission is too large for SQS: it is {sizes}")).with_hint("use --service")
        );
    }
    let queue = SqsQueue::open(url, cluster.region.as_deref(), settings).await;
    let message_id = queue.send(body, &job_id, namespace, priority).await?;
    let mut warnings = bundle.warnings.clone();
    let lost = plan.options.flags(|option| option.has(Property::Enforced));
    warnings.extend(lost.iter().map(|flag| format!("{flag} has no effect, since a message holds only the objects")));
    Ok(Some(Enqueued { job_id, message_id, resources: bundle.objects().map(title).collect(), warnings }))
}
