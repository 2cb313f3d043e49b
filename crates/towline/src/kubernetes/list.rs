//! Lists jobs, keeping no more of each than its status needs.

use super::request::{self, Failure, Request};
use super::{Kubernetes, look};
use crate::client::ListOptions;
use jiff::Timestamp;
use std::collections::HashMap;
use towline_core::marks;
use towline_core::status::{JobStatus, Kind};
use towline_core::tracker::{Observation, Tracker};
use towline_core::view::{ApiEvent, ApiJob, ApiPod, EventView, JobView, PodView};

/// The warnings by the UID that they are about; none if they may not be read.
type Warnings = Option<HashMap<String, Vec<EventView>>>;

impl Kubernetes {
    pub(super) async fn list_jobs(&self, options: &ListOptions) -> Result<Vec<JobStatus>, Failure> {
        let namespace = (!options.all_namespaces).then_some(self.home.namespace.as_str());
        let list = |plural, selector: &str| {
            Request::get(request::collection(namespace, plural)).with("labelSelector", selector)
        };
        let boxed = |job: ApiJob| Box::new(JobView::from(job));
        let (jobs, _) = self.api.list_as(&list("jobs", &options.selector), true, boxed).await?;
        let mut statuses = Vec::with_capacity(jobs.len());
        let mut open: HashMap<_, _> = jobs.into_iter().map(|job| (job.meta.uid.clone(), (job, Vec::new()))).collect();
        let mut warnings = self.list_warnings(namespace).await?;
        if !open.is_empty() {
            let take_in = |pod: ApiPod| {
                let pod = PodView::from(pod);
                let owner = pod.meta.owner.clone()?;
                let (job, pods) = open.get_mut(&owner)?;
                pods.reserve_exact(usize::from(pods.is_empty()));
                pods.push(pod);
                // A Job that has ended has counted its pods, so with the last of them both can go.
                if job.is_single()
                    && job.conclusion().is_some()
                    && job.succeeded + job.failed == 1
                    && !job.has_failure_rules
                {
                    let (job, pods) = open.remove(&owner)?;
                    statuses.extend(self.status_from(Some(*job), pods, &mut warnings));
                }
                Some(())
            };
            self.api.list_as(&list("pods", "controller-uid"), true, take_in).await?;
        }
        statuses.extend(open.into_values().filter_map(|(job, pods)| self.status_from(Some(*job), pods, &mut warnings)));
        // Of the pods with no Job, only those that Towline made are jobs.
        let bare = [marks::RUNNER, "!controller-uid", &options.selector].join(",");
        let (bare, _) = self.api.list::<ApiPod, PodView>(&list("pods", bare.trim_end_matches(',')), true).await?;
        statuses.extend(bare.into_iter().filter_map(|pod| self.status_from(None, vec![pod], &mut warnings)));
        statuses.sort_unstable_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        Ok(statuses)
    }

    async fn list_warnings(&self, namespace: Option<&str>) -> Result<Warnings, Failure> {
        let mut warnings: HashMap<_, Vec<_>> = HashMap::new();
        // A pod's own condition says why it is not scheduled.
        let list = look::warnings(namespace, ",reason!=FailedScheduling");
        let file = |event: ApiEvent| {
            let event = EventView::from(event);
            warnings.entry(event.about.clone()).or_insert_with(|| Vec::with_capacity(1)).push(event);
        };
        match self.api.list_as(&list, true, file).await {
            Err(failure) if failure.code() == Some(403) => Ok(None),
            listed => listed.map(|_| Some(warnings)),
        }
    }

    /// The status of a Job with these pods, or of a bare Pod.
    fn status_from(&self, job: Option<JobView>, pods: Vec<PodView>, warnings: &mut Warnings) -> Option<JobStatus> {
        let (kind, meta) = match &job {
            Some(job) => (Kind::Job, &job.meta),
            None => (Kind::Pod, &pods.first()?.meta),
        };
        let mut tracker =
            Tracker::new(self.home.job(kind, &meta.namespace, &meta.name, &meta.uid), &Default::default());
        let uids = pods.iter().map(|pod| &pod.meta.uid).chain([&meta.uid]);
        let about: Vec<_> = uids.filter_map(|uid| warnings.as_mut()?.remove(uid)).flatten().collect();
        let seen = job.map(Observation::Job).into_iter().chain([Observation::Pods(pods, None)]);
        let seen = seen.chain(about.into_iter().map(Observation::Warning));
        seen.chain(warnings.is_none().then_some(Observation::EventsForbidden)).for_each(|seen| tracker.observe(seen));
        look::settle(&mut tracker);
        tracker.into_status(Timestamp::now())
    }
}
