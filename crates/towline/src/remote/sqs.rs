//! Submits by SQS, for a caller that reaches neither a cluster nor the service.

use crate::error::{Error, Result};
use crate::hosting::Queue;
use crate::plan::{Extras, Plan};
use crate::settings::{Settings, Target};
use serde::Serialize;
use serde_json::json;
use towline_core::JobSpec;
use towline_core::manifest::title;

/// What SQS takes at most, in bytes, attributes included. A queue may be set to take less.
const LARGEST_MESSAGE: usize = 1 << 20;
const ATTRIBUTES: usize = 100;
const NOT_IN_A_MESSAGE: [&str; 5] = ["if-exists", "start-timeout", "sidecars", "log-fraction", "create-namespace"];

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
    Queue::check(url)?;
    let priority = spec.priority.or(settings.job_defaults.priority).unwrap_or_default();
    let mut plan = Plan::new(spec, Extras { is_detached: true, ..Extras::default() }, settings)?;
    plan.load_cargo(None, &settings.notices).await?;
    let unsendable = [
        (settings.is_local(), "--local"),
        (plan.spec.from.is_some(), "--from, which needs a cluster to read from"),
        (!plan.context.secrets.is_empty(), "--secret, whose values would lie in the queue as they are"),
        (plan.context.cargo.is_streamed(), "a --send that is too large for a Secret"),
    ];
    if let Some((_, option)) = unsendable.into_iter().find(|(is_used, _)| *is_used) {
        return Err(Error::invalid(format!("a submission by SQS cannot have {option}")).with_hint("use --service"));
    }
    let namespace = settings.namespace.as_deref().unwrap_or("default");
    plan.place(namespace, settings);
    let (bundle, job_id) = (plan.bundle()?, plan.context.submission.clone());
    let manifests: Vec<_> = bundle.objects().collect();
    let body = json!({
        "job_id": job_id, "manifests": manifests, "namespace": namespace, "priority": priority,
        "submitted_at": jiff::Timestamp::now(),
    })
    .to_string();
    if body.len() + ATTRIBUTES > LARGEST_MESSAGE {
        let sizes = format!("{} KiB, and SQS takes at most {} KiB", body.len().div_ceil(1024), LARGEST_MESSAGE >> 10);
        return Err(
            Error::invalid(format!("the submission is too large for SQS: it is {sizes}")).with_hint("use --service")
        );
    }
    let queue = Queue::open(url, cluster.region.as_deref(), settings.timeouts).await;
    let message_id = queue.send(body, &job_id, priority).await?;
    let mut warnings = bundle.warnings.clone();
    let is_lost = |option: &String| NOT_IN_A_MESSAGE.contains(&option.as_str());
    let lost = towline_core::spec::options_set(&plan.spec).into_iter().filter(is_lost);
    warnings.extend(lost.map(|option| format!("--{option} has no effect, since a message holds only the objects")));
    Ok(Some(Enqueued { job_id, message_id, resources: manifests.into_iter().map(title).collect(), warnings }))
}
