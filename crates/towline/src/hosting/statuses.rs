//! The statuses and events of a job for the time that no tracker has it.

use super::Terms;
use jiff::Timestamp;
use serde_json::{Value, json};
use towline_core::event::Event;
use towline_core::manifest::{for_each_container, kind, meta};
use towline_core::marks;
use towline_core::status::{JobStatus, Kind, Reason, State, Transition, Verdict};
use towline_core::syntax::{duration, names};

pub(super) fn queued_status(object: &mut Value, id: String, submitter: &str, priority: u32) -> JobStatus {
    let (mut status, now) = (JobStatus::default(), Timestamp::now());
    (status.id, status.submitter, status.priority) = (id, submitter.to_owned(), Some(priority));
    (status.name, status.namespace) = (meta(object, "name").to_owned(), meta(object, "namespace").to_owned());
    status.kind = if kind(object) == "Pod" { Kind::Pod } else { Kind::Job };
    (status.state, status.created_at) = (State::Queued, Some(now));
    status.history.push(Transition::new(State::Queued, now));
    let count = |field: &str| object["spec"][field].as_u64().and_then(|count| count.try_into().ok()).unwrap_or(1);
    (status.completions, status.parallelism) = (count("completions"), count("parallelism"));
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    let own = labels.filter(|(name, _)| !name.starts_with("towline.dev/"));
    status.labels = own.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect();
    for_each_container(object, |container| {
        let is_helper = [marks::SETUP_CONTAINER, marks::HOLD_CONTAINER].iter().any(|name| container["name"] == *name);
        status.images.extend(container["image"].as_str().filter(|_| !is_helper).map(str::to_owned));
    });
    status.images.sort();
    status.images.dedup();
    status
}

/// Adds to a tracker's status what the service knew of the job before.
pub fn carry_over(earlier: &JobStatus, status: &mut JobStatus) {
    (status.id, status.submitter) = (earlier.id.clone(), earlier.submitter.clone());
    (status.namespace, status.priority) = (earlier.namespace.clone(), earlier.priority);
    status.created_at = earlier.created_at;
    if let Some(queued) = earlier.history.first() {
        status.history.retain(|change| change.state != State::Queued);
        // A cluster's times are whole seconds, and may so be before the submission.
        status.history.iter_mut().for_each(|change| change.at = change.at.max(queued.at));
        status.history.insert(0, queued.clone());
    }
}

/// The status of a job that ends before anything of it has run.
pub fn end_status(mut status: JobStatus, verdict: Verdict) -> JobStatus {
    let now = Timestamp::now();
    verdict.write_to(&mut status);
    status.finished_at = Some(now);
    status.history.push(Transition::new(status.state, now));
    status
}

/// The end of a job whose start timeout ran out in the queue.
pub fn start_timed_out(terms: &Terms, cause: Option<String>) -> Verdict {
    let allowed = duration::brief(terms.start_timeout.unwrap_or_default());
    let cause = cause.unwrap_or_else(|| "it was still queued".to_owned());
    Verdict::failed(Reason::StartTimeout, format!("the job did not start within {allowed}: {cause}"))
        .hint("raise --priority or --start-timeout")
}

/// The event of a job's queueing, or of an end that came before it was created.
pub fn service_event(job: &JobStatus, state: State) -> Event {
    let id = |state| names::derived_id(&format!("{} towline.job.{state}", job.id));
    let resource = json!({"kind": job.kind, "id": job.id, "name": job.name, "namespace": job.namespace});
    let mut data = json!({"final": state.is_final(), "resource": resource, "related": []});
    if state.is_final() {
        (data["succeeded"], data["exitCode"]) = ((state == State::Succeeded).into(), json!(job.exit_code));
        (data["reason"], data["message"]) = (json!(job.reason), json!(job.message));
    }
    let plural = format!("{}s", job.kind).to_lowercase();
    let event = json!({
        "type": format!("towline.job.{state}"), "specversion": "1.0", "id": id(state), "subject": job.name,
        "source": format!("/towline/namespaces/{}/{plural}/{}", job.namespace, job.name),
        "time": job.finished_at.filter(|_| state.is_final()).or(job.created_at).unwrap_or_default(),
        "follows": state.is_final().then(|| id(State::Queued)), "data": data,
    });
    serde_json::from_value(event).expect("these are an event's fields")
}
