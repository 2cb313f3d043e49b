//! Observes a job as it is now.

use super::{agent, lists};
use crate::kubernetes::http::{Api, Failure, Request, confirm_cluster, request};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::sync::Arc;
use towline_core::status::Kind;
use towline_core::tracker::{JobRef, Observation, Question, Tracker};
use towline_core::view::{ApiEvent, ApiJob, ApiPod, EventView, JobView, PodView};

/// Beyond this many objects, one list of the namespace's Events is cheaper than one for each.
const FEW_OBJECTS: usize = 4;

/// Shows the tracker its job, the pods and their warnings.
pub async fn take(api: &Arc<Api>, tracker: &mut Tracker) -> Result<(), Failure> {
    let subject = tracker.subject().clone();
    if subject.kind == Kind::Job {
        tracker.observe(job(api, &subject, tracker.cluster_id()).await?);
    }
    // A Job that is there, or is known to be gone, has shown which cluster this is.
    let cluster_id = tracker.cluster_id().filter(|_| subject.kind == Kind::Pod);
    tracker.observe(pods(api, &lists::pods_of(tracker), cluster_id).await?);
    let staying: Vec<_> = tracker.pods_that_may_end_unseen().cloned().collect();
    for (uid, ending) in agent::unseen_endings(api, &staying).await {
        tracker.observe(Observation::CommandEnded(uid, ending));
    }
    for list in warning_lists(tracker) {
        for warning in warnings(api, &list).await? {
            tracker.observe(warning);
        }
    }
    mark_evictions_checked(tracker);
    if tracker.questions().contains(&Question::Refusal)
        && let Some(refusal) = refusal(api, &subject).await?
    {
        tracker.observe(refusal);
    }
    Ok(())
}

fn warning_lists(tracker: &Tracker) -> Vec<Request> {
    let job = tracker.subject();
    let mut uids: Vec<_> = tracker.pod_uids().collect();
    if job.kind == Kind::Job {
        uids.push(&job.uid);
    }
    let namespace = Some(job.namespace.as_str());
    if uids.len() > FEW_OBJECTS {
        return vec![lists::warnings(namespace, "")];
    }
    uids.iter().map(|uid| lists::warnings(namespace, &format!(",involvedObject.uid={uid}"))).collect()
}

/// Tells the tracker that the Events it has been shown are all that there are.
pub fn mark_evictions_checked(tracker: &mut Tracker) {
    let uids = tracker.pod_uids().map(str::to_owned).collect();
    tracker.observe(Observation::EvictionsChecked(uids));
}

/// The Job as it is. One that has only its name is another job, and only its own cluster can say that it is gone.
pub async fn job(api: &Api, job: &JobRef, cluster_id: Option<&str>) -> Result<Observation, Failure> {
    let found = api.get::<ApiJob>(request::object(&job.namespace, "jobs", &job.name)).await?;
    match found.map(JobView::from) {
        Some(view) if view.meta.uid == job.uid => Ok(Observation::Job(view)),
        _ => confirm_cluster(api, cluster_id).await.map(|()| Observation::JobMissing),
    }
}

/// The job's pods, as the cluster with this identity lists them.
pub async fn pods(api: &Api, list: &Request, cluster_id: Option<&str>) -> Result<Observation, Failure> {
    let (pods, version) = api.list::<ApiPod, PodView>(list, true).await?;
    // A bare Pod is listed by its name, which another cluster may have too.
    if pods.iter().all(|pod| pod.meta.owner.is_none()) {
        confirm_cluster(api, cluster_id).await?;
    }
    Ok(Observation::Pods(pods, version.parse().ok()))
}

pub async fn warnings(api: &Api, list: &Request) -> Result<Vec<Observation>, Failure> {
    match api.list::<ApiEvent, EventView>(list, true).await {
        Ok((events, _)) => Ok(events.into_iter().map(Observation::Warning).collect()),
        Err(failure) if failure.code() == Some(403) => Ok(vec![Observation::EventsForbidden]),
        Err(failure) => Err(failure),
    }
}

/// Asks the server whether it would take the Job's pod, for a user who may not read Events.
pub async fn refusal(api: &Api, job: &JobRef) -> Result<Option<Observation>, Failure> {
    let Some(mut found) = api.get::<Value>(request::object(&job.namespace, "jobs", &job.name)).await? else {
        return Ok(None);
    };
    let template = &mut found["spec"]["template"];
    let metadata = json!({
        "generateName": "towline-probe-",
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
    });
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"].take()});
    let probe = Request::create(request::collection(Some(&job.namespace), "pods"), &pod).dry_run();
    let message = match api.call::<IgnoredAny>(&probe).await {
        Err(Failure::Status { code: 400..=428, message, .. }) if !message.contains("cannot create resource") => message,
        // Any other failure is about the user or the connection, and says nothing of the pod.
        _ => return Ok(None),
    };
    let now = Timestamp::now();
    let about = job.uid.clone();
    let event =
        EventView { about, reason: "FailedCreate".into(), message, first: now, last: now, ..EventView::default() };
    Ok(Some(Observation::Warning(event)))
}
