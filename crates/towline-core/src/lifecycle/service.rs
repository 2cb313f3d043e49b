//! The statuses and events that a service gives a job, beyond those of its tracker.

use super::admission::RESTRICTED_NOTICE;
use crate::event::{Event, EventData};
use crate::object::{for_each_container, kind, meta};
use crate::quota::{Shortage, cause_of_refusal};
use crate::status::{JobStatus, Kind, Reason, State, Transition, Verdict};
use crate::syntax::{duration, names};
use crate::{marks, quoted};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A job that starts sooner than this needs no word about the queue.
const USUAL_WAIT: SignedDuration = SignedDuration::from_secs(1);
/// How long a watch may still show a job as it was before its release.
const RELEASE_LAG: Duration = Duration::from_secs(10);

/// The status of a Job or Pod that has just joined the queue. The object is not changed.
pub fn queued_status(object: &mut Value, id: String, submitter: &str, priority: u32, now: Timestamp) -> JobStatus {
    let images = own_images(object);
    let count = |field: &str| object["spec"][field].as_u64().and_then(|count| count.try_into().ok()).unwrap_or(1);
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    let own_labels = labels.filter(|(name, _)| !name.starts_with("towline.dev/"));
    JobStatus {
        id,
        submitter: submitter.to_owned(),
        priority: Some(priority),
        name: meta(object, "name").to_owned(),
        namespace: meta(object, "namespace").to_owned(),
        kind: if kind(object) == "Pod" { Kind::Pod } else { Kind::Job },
        state: State::Queued,
        created_at: Some(now),
        history: vec![Transition::new(State::Queued, now)],
        completions: count("completions"),
        parallelism: count("parallelism"),
        labels: own_labels.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect(),
        images,
        ..JobStatus::default()
    }
}

fn own_images(object: &mut Value) -> Vec<String> {
    let mut images = Vec::new();
    for_each_container(object, |container| {
        let is_helper = marks::HELPERS.iter().any(|name| container["name"] == *name);
        if !is_helper && let Some(image) = container["image"].as_str() {
            images.push(image.to_owned());
        }
    });
    images.sort();
    images.dedup();
    images
}

/// A cluster that a queued job may run on.
#[derive(Debug, Clone)]
pub struct Candidate<'a> {
    /// Its name.
    pub name: &'a str,
    /// Why it is down, if it is.
    pub outage: Option<String>,
}

/// Says in a queued job's status why it waits. `candidates` are the clusters that its `target` stands for.
pub fn explain_wait(status: &mut JobStatus, target: &str, candidates: &[Candidate<'_>], now: Timestamp) {
    let describe =
        |cluster: &Candidate<'_>| Some(format!("cluster {} is down ({})", cluster.name, cluster.outage.as_ref()?));
    if candidates.is_empty() {
        status.message = Some(format!("the service no longer has the cluster {}", quoted(target)));
    } else if let Some(outages) = candidates.iter().map(describe).collect::<Option<Vec<_>>>() {
        Verdict::new(State::Queued, Reason::Unreachable, outages.join("; "))
            .hint("the job stays queued, and starts once the cluster answers")
            .write_to(status);
    } else {
        let has_waited = status.created_at.is_some_and(|created| now.duration_since(created) > USUAL_WAIT);
        status.message = has_waited.then(|| "the job waits for its turn in the queue".to_owned());
    }
}

/// Says in a queued job's status that a job of its namespace could not be created, in the words of `refusal`.
pub fn explain_refusal(status: &mut JobStatus, refusal: &str) {
    if let Some(shortage) = Shortage::parse(refusal) {
        let message = format!("the namespace's quota has no room: {}", cause_of_refusal(refusal));
        Verdict::new(State::Queued, Reason::QuotaExceeded, message).hint(shortage.hint()).write_to(status);
    } else if status.reason.is_none() {
        Verdict::new(State::Queued, Reason::Unreachable, format!("no job can be created in its namespace: {refusal}"))
            .hint("the job stays queued, and is tried again")
            .write_to(status);
    }
}

/// Says in an active job's status that its cluster does not answer.
pub fn warn_of_outage(status: &mut JobStatus, cluster: &str, cause: &str) {
    status.warnings.push(format!("cluster {cluster} is down, so this may be out of date: {cause}"));
}

/// Adds to a tracker's status what the service knew of the job before.
pub fn carry_over(earlier: &JobStatus, status: &mut JobStatus) {
    status.id = earlier.id.clone();
    status.submitter = earlier.submitter.clone();
    status.namespace = earlier.namespace.clone();
    status.priority = earlier.priority;
    status.created_at = earlier.created_at;
    if status.command.is_empty() {
        status.command = earlier.command.clone();
    }
    for notice in earlier.warnings.iter().filter(|warning| warning.starts_with(RESTRICTED_NOTICE)) {
        if !status.warnings.contains(notice) {
            status.warnings.push(notice.clone());
        }
    }
    if let Some(queued) = earlier.history.first() {
        status.history.retain(|change| change.state != State::Queued);
        // A cluster's times are whole seconds, and so may be before the submission.
        for change in &mut status.history {
            change.at = change.at.max(queued.at);
        }
        status.history.insert(0, queued.clone());
    }
}

/// The status of a job that ends before anything of it has run.
pub fn end_unstarted(mut status: JobStatus, verdict: Verdict, now: Timestamp) -> JobStatus {
    verdict.write_to(&mut status);
    status.finished_at = Some(now);
    status.history.push(Transition::new(status.state, now));
    status
}

/// The end of a job whose start timeout ran out in the queue.
pub fn start_timed_out(start_timeout: Option<Duration>, cause: Option<String>) -> Verdict {
    let allowed = duration::brief(start_timeout.unwrap_or_default());
    let cause = cause.unwrap_or_else(|| "it was still queued".to_owned());
    Verdict::failed(Reason::StartTimeout, format!("the job did not start within {allowed}: {cause}"))
        .hint("raise --priority or --start-timeout")
}

/// The end of a job that is deleted while another cluster answers in place of its own.
pub fn given_up_unseen(cluster: &str) -> Verdict {
    let message =
        format!("the job was deleted while another cluster answered as {cluster}, so it may still be running");
    Verdict::new(State::Lost, Reason::Vanished, message).hint("look for it on the cluster that it was started on")
}

/// A cluster's final answer that it will not create or release a job.
#[derive(Debug, Clone)]
pub struct Rejection<'a> {
    /// Whether it found fault with the objects themselves.
    pub is_invalid: bool,
    /// The reason, where the error has one.
    pub reason: Option<Reason>,
    /// What went wrong.
    pub message: String,
    /// What to try.
    pub hint: Option<&'a str>,
}

impl Rejection<'_> {
    /// The end of the job.
    pub fn verdict(self) -> Verdict {
        let fallback = if self.is_invalid { Reason::Invalid } else { Reason::Forbidden };
        Verdict { hint: self.hint.map(str::to_owned), ..Verdict::failed(self.reason.unwrap_or(fallback), self.message) }
    }
}

/// The service creates each job suspended. For a while after its release, that is not worth a word.
#[derive(Debug, Clone, Copy)]
pub struct OwnSuspension {
    hidden_until: Instant,
}

impl OwnSuspension {
    /// For a job that is followed from `now`. If its user asked for a suspended job, nothing is hidden.
    pub fn new(stays_suspended: bool, now: Instant) -> Self {
        Self { hidden_until: if stays_suspended { now } else { now + RELEASE_LAG } }
    }

    /// Shows the job as pending, if its suspension is the service's own.
    pub fn hide(&self, status: &mut JobStatus, now: Instant) {
        if status.reason == Some(Reason::Suspended) && status.started_at.is_none() && now < self.hidden_until {
            Verdict::plain(State::Pending).write_to(status);
        }
    }
}

/// The event of a job's queueing, or of an end that came before it was created.
pub fn event(job: &JobStatus, state: State) -> Event {
    let id = |state: State| names::derived_id(&format!("{} towline.job.{state}", job.id));
    let resource = BTreeMap::from([
        ("kind".to_owned(), job.kind.to_string()),
        ("id".to_owned(), job.id.clone()),
        ("name".to_owned(), job.name.clone()),
        ("namespace".to_owned(), job.namespace.clone()),
    ]);
    let is_final = state.is_final();
    let ended = is_final.then_some(job);
    let plural = format!("{}s", job.kind).to_lowercase();
    Event {
        kind: format!("towline.job.{state}"),
        specversion: "1.0".to_owned(),
        id: id(state),
        source: format!("/towline/namespaces/{}/{plural}/{}", job.namespace, job.name),
        subject: job.name.clone(),
        time: ended.and_then(|job| job.finished_at).or(job.created_at).unwrap_or_default(),
        follows: is_final.then(|| id(State::Queued)),
        data: EventData {
            is_final,
            succeeded: is_final.then_some(state == State::Succeeded),
            exit_code: ended.and_then(|job| job.exit_code),
            reason: ended.and_then(|job| job.reason),
            message: ended.and_then(|job| job.message.clone()),
            resource,
            related: Vec::new(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn queued() -> JobStatus {
        let containers = json!([{"name": "main", "image": "ours"}, {"name": marks::HOLD_CONTAINER, "image": "helper"}]);
        let mut job = json!({
            "kind": "Job",
            "metadata": {"name": "train", "namespace": "ml", "labels": {"team": "a", "towline.dev/runner": "r"}},
            "spec": {"completions": 3, "template": {"spec": {"containers": containers}}},
        });
        queued_status(&mut job, "id".into(), "ana", 7, at(100))
    }

    #[test]
    fn a_queued_job_shows_only_what_its_user_gave_it() {
        let status = queued();
        assert_eq!(status.images, ["ours"]);
        assert_eq!(status.labels.keys().collect::<Vec<_>>(), ["team"]);
        assert_eq!((status.completions, status.parallelism), (3, 1));
    }

    #[test]
    fn a_wait_is_blamed_on_an_outage_only_if_every_cluster_is_down() {
        let up = Candidate { name: "a", outage: None };
        let down = Candidate { name: "b", outage: Some("refused".into()) };
        let explain = |candidates: &[Candidate<'_>], second| {
            let mut status = queued();
            explain_wait(&mut status, "b", candidates, at(second));
            status.message
        };
        let mixed = [up, down.clone()];
        assert_eq!(explain(&mixed, 100), None);
        assert_eq!(explain(&mixed, 102).unwrap(), "the job waits for its turn in the queue");
        assert_eq!(explain(&[down], 100).unwrap(), "cluster b is down (refused)");
        assert_eq!(explain(&[], 100).unwrap(), "the service no longer has the cluster \"b\"");
    }

    #[test]
    fn history_starts_in_the_queue_and_never_goes_back() {
        let history = vec![Transition::new(State::Pending, at(99)), Transition::new(State::Running, at(105))];
        let mut status = JobStatus { history, ..JobStatus::default() };
        carry_over(&queued(), &mut status);
        let history: Vec<_> = status.history.iter().map(|change| (change.state, change.at.as_second())).collect();
        assert_eq!(history, [(State::Queued, 100), (State::Pending, 100), (State::Running, 105)]);
    }

    #[test]
    fn an_end_in_the_queue_follows_the_event_of_queueing() {
        let ended = end_unstarted(queued(), start_timed_out(Some(Duration::from_secs(5)), None), at(105));
        let first = event(&ended, State::Queued);
        let last = event(&ended, ended.state);
        assert_eq!(first, event(&queued(), State::Queued));
        assert_eq!(last.follows, Some(first.id));
        assert_eq!(last.time, at(105));
        let data = json!({
            "final": true, "succeeded": false, "exitCode": 124, "reason": "StartTimeout", "related": [],
            "message": "the job did not start within 5s: it was still queued",
            "resource": {"kind": "Job", "id": "id", "name": "train", "namespace": "ml"},
        });
        assert_eq!(json!(last.data), data);
    }

    #[test]
    fn a_rejection_keeps_the_clusters_own_reason() {
        let reason =
            |is_invalid, reason| Rejection { is_invalid, reason, message: String::new(), hint: None }.verdict().reason;
        assert_eq!(reason(true, None), Some(Reason::Invalid));
        assert_eq!(reason(false, None), Some(Reason::Forbidden));
        assert_eq!(reason(false, Some(Reason::QuotaExceeded)), Some(Reason::QuotaExceeded));
    }

    #[test]
    fn only_the_services_own_suspension_is_hidden() {
        let start = Instant::now();
        let is_hidden = |stays_suspended, after| {
            let mut status = JobStatus { reason: Some(Reason::Suspended), ..JobStatus::default() };
            OwnSuspension::new(stays_suspended, start).hide(&mut status, start + after);
            status.reason.is_none()
        };
        assert!(is_hidden(false, Duration::ZERO));
        assert!(!is_hidden(false, RELEASE_LAG));
        assert!(!is_hidden(true, Duration::ZERO));
    }
}
