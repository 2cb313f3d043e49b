//! Lists jobs, keeping no more of each than its status needs.

use crate::kubernetes::http::{Failure, Request, request};
use crate::kubernetes::objects::{ClusterClient, agent, lists, snapshot};
use crate::model::ListOptions;
use jiff::Timestamp;
use std::collections::HashMap;
use towline_core::marks;
use towline_core::status::{JobStatus, Kind};
use towline_core::tracker::{Observation, Tracker};
use towline_core::view::{ApiEvent, ApiJob, ApiPod, Ending, EventView, JobView, PodView};

/// The warnings by the UID that they are about; none if they may not be read.
type Warnings = Option<HashMap<String, Vec<EventView>>>;

pub async fn list_jobs(cluster: &ClusterClient, options: &ListOptions) -> Result<Vec<JobStatus>, Failure> {
    let namespace = if options.all_namespaces { None } else { Some(cluster.info.namespace.as_str()) };
    let list =
        |plural, selector: &str| Request::get(request::collection(namespace, plural)).with("labelSelector", selector);
    let boxed = |job: ApiJob| Box::new(JobView::from(job));
    let (jobs, _) = cluster.api.list_as(&list("jobs", &options.selector), true, boxed).await?;
    let mut statuses = Vec::with_capacity(jobs.len());
    // The runs in a warm pod are jobs, and the pod is not.
    let is_a_job = |job: &JobView| !job.meta.labels.contains_key(marks::WARM);
    let mut open: HashMap<_, _> =
        jobs.into_iter().filter(|job| is_a_job(job)).map(|job| (job.meta.uid.clone(), (job, Vec::new()))).collect();
    let mut warnings = list_warnings(cluster, namespace).await?;
    if !open.is_empty() {
        let take_in = |pod: ApiPod| {
            let pod = PodView::from(pod);
            let Some(owner) = pod.meta.owner.clone() else { return };
            let Some((job, pods)) = open.get_mut(&owner) else { return };
            if pods.is_empty() {
                pods.reserve_exact(1);
            }
            pods.push(pod);
            if ended_with_one_pod(job)
                && let Some((job, pods)) = open.remove(&owner)
            {
                statuses.extend(status_from(cluster, Some(*job), pods, &mut warnings, &mut HashMap::new()));
            }
        };
        cluster.api.list_as(&list("pods", "controller-uid"), true, take_in).await?;
    }
    // Of the pods with no Job, only those that Towline made are jobs.
    let bare = [marks::RUNNER, "!controller-uid", &options.selector].join(",");
    let (bare, _) = cluster.api.list::<ApiPod, PodView>(&list("pods", bare.trim_end_matches(',')), true).await?;
    let pods = open.values().flat_map(|(_, pods)| pods).chain(&bare);
    let staying: Vec<_> = pods.filter(|pod| pod.may_end_unseen()).cloned().collect();
    let mut endings = agent::unseen_endings(&cluster.api, &staying).await;
    for (job, pods) in open.into_values() {
        statuses.extend(status_from(cluster, Some(*job), pods, &mut warnings, &mut endings));
    }
    for pod in bare {
        statuses.extend(status_from(cluster, None, vec![pod], &mut warnings, &mut endings));
    }
    statuses.sort_unstable_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    Ok(statuses)
}

/// A Job that has ended has counted its pods, so with its only one both can leave memory.
fn ended_with_one_pod(job: &JobView) -> bool {
    job.is_single() && job.conclusion().is_some() && job.succeeded + job.failed == 1 && !job.has_failure_rules
}

async fn list_warnings(cluster: &ClusterClient, namespace: Option<&str>) -> Result<Warnings, Failure> {
    let mut warnings: HashMap<_, Vec<_>> = HashMap::new();
    // A pod's own condition says why it is not scheduled.
    let list = lists::warnings(namespace, ",reason!=FailedScheduling");
    let file = |event: ApiEvent| {
        let event = EventView::from(event);
        warnings.entry(event.about.clone()).or_insert_with(|| Vec::with_capacity(1)).push(event);
    };
    match cluster.api.list_as(&list, true, file).await {
        Err(failure) if failure.code() == Some(403) => Ok(None),
        listed => listed.map(|_| Some(warnings)),
    }
}

/// The status of a Job with these pods, or of a bare Pod.
fn status_from(
    cluster: &ClusterClient,
    job: Option<JobView>,
    pods: Vec<PodView>,
    warnings: &mut Warnings,
    endings: &mut HashMap<String, Ending>,
) -> Option<JobStatus> {
    let (kind, meta) = match &job {
        Some(job) => (Kind::Job, &job.meta),
        None => (Kind::Pod, &pods.first()?.meta),
    };
    let subject = cluster.info.job(kind, &meta.namespace, &meta.name, &meta.uid);
    let uids = pods.iter().map(|pod| &pod.meta.uid).chain([&meta.uid]);
    let own_warnings: Vec<_> = uids.filter_map(|uid| warnings.as_mut()?.remove(uid)).flatten().collect();
    let mut tracker = Tracker::new(subject, &Default::default());
    if let Some(job) = job {
        tracker.observe(Observation::Job(job));
    }
    let own_endings: Vec<_> = pods.iter().filter_map(|pod| endings.remove_entry(&pod.meta.uid)).collect();
    tracker.observe(Observation::Pods(pods, None));
    for (uid, ending) in own_endings {
        tracker.observe(Observation::CommandEnded(uid, ending));
    }
    for warning in own_warnings {
        tracker.observe(Observation::Warning(warning));
    }
    if warnings.is_none() {
        tracker.observe(Observation::EventsForbidden);
    }
    snapshot::mark_evictions_checked(&mut tracker);
    tracker.into_status(Timestamp::now())
}
