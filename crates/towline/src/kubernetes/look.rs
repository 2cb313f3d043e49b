//! Looks at jobs once, with no watch.

use super::Kubernetes;
use super::request::{self, Failure, Request};
use crate::backend::JobName;
use crate::error::{Error, ErrorKind, Result};
use jiff::Timestamp;
use serde_json::{Value, json};
use towline_core::status::{JobStatus, Kind};
use towline_core::syntax::duration;
use towline_core::tracker::{JobRef, Observation, Question, Tracker};
use towline_core::view::{ApiEvent, ApiJob, ApiPod, EventView, JobView, PodView};

/// Beyond this many pods, one list of the namespace's Events is cheaper than one for each.
const FEW_PODS: usize = 3;
const RECENT_EVENTS: usize = 10;

pub fn warnings(namespace: Option<&str>, narrower: &str) -> Request {
    Request::get(request::collection(namespace, "events")).with("fieldSelector", format!("type=Warning{narrower}"))
}

pub fn named(job: &JobRef) -> Request {
    let list = Request::get(request::collection(Some(&job.namespace), request::plural(job.kind)));
    list.with("fieldSelector", format!("metadata.name={}", job.name))
}

/// The list that has the job's pods and few others.
pub fn pods_of(tracker: &Tracker) -> Request {
    let job = tracker.subject();
    if job.kind == Kind::Pod {
        return named(job);
    }
    let selector = tracker.job().map_or_else(|| format!("controller-uid={}", job.uid), |view| view.selector.clone());
    Request::get(request::collection(Some(&job.namespace), "pods")).with("labelSelector", selector)
}

/// Tells the tracker that the Events it has been shown are all that there are.
pub fn settle(tracker: &mut Tracker) {
    tracker.observe(Observation::EvictionsChecked(tracker.pod_uids().map(str::to_owned).collect()));
}

impl Kubernetes {
    pub(super) async fn find_job(&self, name: &JobName) -> Result<Option<JobRef>> {
        let namespace = &self.home.namespace;
        let failed = |failure| self.api.error(&format!("look for {name} in namespace {namespace}"), failure);
        let found = match name {
            JobName::Of(kind, name) => {
                self.meta_of(*kind, namespace, name).await.map_err(failed)?.map(|meta| (*kind, meta))
            }
            JobName::NewestOf(name) => {
                let cron_job: Option<Value> =
                    self.api.get(request::object(namespace, "cronjobs", name)).await.map_err(failed)?;
                let missing = || {
                    Error::new(ErrorKind::NotFound, format!("there is no cronjob {name:?} in namespace {namespace}"))
                };
                let own = self.runs_of(&cron_job.ok_or_else(missing)?).await.map_err(failed)?.map(|job| job.meta);
                own.max_by_key(|meta| (meta.created, meta.name.clone())).map(|meta| (Kind::Job, meta))
            }
        };
        Ok(found.map(|(kind, meta)| self.home.job(kind, &meta.namespace, &meta.name, &meta.uid)))
    }

    /// A CronJob's own Jobs, and the copies of it.
    pub(super) async fn runs_of(&self, cron_job: &Value) -> Result<impl Iterator<Item = JobView> + use<>, Failure> {
        let uid = cron_job["metadata"]["uid"].as_str().map(str::to_owned);
        let all = Request::get(request::collection(Some(&self.home.namespace), "jobs"));
        let (jobs, _) = self.api.list::<ApiJob, JobView>(&all, true).await?;
        Ok(jobs.into_iter().filter(move |job| job.meta.owner == uid))
    }

    pub(super) async fn meta_of(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<towline_core::view::Meta>, Failure> {
        let path = request::object(namespace, request::plural(kind), name);
        Ok(match kind {
            Kind::Pod => self.api.get::<ApiPod>(path).await?.map(|pod| PodView::from(pod).meta),
            _ => self.api.get::<ApiJob>(path).await?.map(|job| JobView::from(job).meta),
        })
    }

    /// The Job as it is. One that has only its name is another job.
    pub(super) async fn observe_job(&self, job: &JobRef) -> Result<Observation, Failure> {
        let found = self.api.get::<ApiJob>(request::object(&job.namespace, "jobs", &job.name)).await?;
        Ok(found
            .map(JobView::from)
            .filter(|view| view.meta.uid == job.uid)
            .map_or(Observation::JobMissing, Observation::Job))
    }

    pub(super) async fn observe_pods(&self, list: &Request) -> Result<Observation, Failure> {
        let (pods, version) = self.api.list::<ApiPod, PodView>(list, true).await?;
        Ok(Observation::Pods(pods, version.parse().ok()))
    }

    pub(super) async fn observe_warnings(&self, list: &Request) -> Result<Vec<Observation>, Failure> {
        match self.api.list::<ApiEvent, EventView>(list, true).await {
            Err(failure) if failure.code() == Some(403) => Ok(vec![Observation::EventsForbidden]),
            listed => Ok(listed?.0.into_iter().map(Observation::Warning).collect()),
        }
    }

    /// Asks the server whether it would take the Job's pod, for a user who may not read Events.
    pub(super) async fn observe_refusal(&self, job: &JobRef) -> Result<Option<Observation>, Failure> {
        let Some(mut found) = self.api.get::<Value>(request::object(&job.namespace, "jobs", &job.name)).await? else {
            return Ok(None);
        };
        let template = &mut found["spec"]["template"];
        let metadata = json!({"generateName": "towline-probe-", "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"].take()});
        let probe = Request::create(request::collection(Some(&job.namespace), "pods"), &pod).dry_run();
        Ok(match self.api.call::<serde::de::IgnoredAny>(&probe).await {
            Err(Failure::Status { code: 400..=428, message, .. }) if !message.contains("cannot create resource") => {
                let (about, now) = (job.uid.clone(), Timestamp::now());
                Some(Observation::Warning(EventView {
                    about,
                    reason: "FailedCreate".into(),
                    message,
                    first: now,
                    last: now,
                    ..EventView::default()
                }))
            }
            _ => None,
        })
    }

    pub(super) async fn look_at(&self, tracker: &mut Tracker) -> Result<(), Failure> {
        let job = tracker.subject().clone();
        if job.kind == Kind::Job {
            tracker.observe(self.observe_job(&job).await?);
        }
        tracker.observe(self.observe_pods(&pods_of(tracker)).await?);
        let mut uids: Vec<_> = tracker
            .pod_uids()
            .chain((job.kind == Kind::Job).then_some(job.uid.as_str()))
            .map(|uid| format!(",involvedObject.uid={uid}"))
            .collect();
        if uids.len() > FEW_PODS + 1 {
            uids = vec![String::new()];
        }
        for narrower in uids {
            self.observe_warnings(&warnings(Some(&job.namespace), &narrower))
                .await?
                .into_iter()
                .for_each(|event| tracker.observe(event));
        }
        settle(tracker);
        if tracker.questions().contains(&Question::Refusal) {
            self.observe_refusal(&job).await?.into_iter().for_each(|refusal| tracker.observe(refusal));
        }
        Ok(())
    }

    pub(super) async fn describe_events(&self, status: &JobStatus) -> Result<Vec<String>, Failure> {
        let last_pods = status
            .attempts
            .iter()
            .rev()
            .take(FEW_PODS)
            .map(|attempt| format!("involvedObject.kind=Pod,involvedObject.name={}", attempt.pod));
        let selectors =
            last_pods.filter(|_| status.kind == Kind::Job).chain([format!("involvedObject.uid={}", status.uid)]);
        let mut events = Vec::new();
        for selector in selectors.collect::<Vec<_>>().into_iter().rev() {
            let list =
                Request::get(request::collection(Some(&status.namespace), "events")).with("fieldSelector", selector);
            events.extend(self.api.list::<ApiEvent, EventView>(&list, true).await?.0);
        }
        events.sort_by_key(|event| event.last);
        let describe = |event: &EventView| {
            let age = duration::brief(std::time::Duration::from_secs(
                Timestamp::now().duration_since(event.last).as_secs().max(0) as u64,
            ));
            format!("{age} ago  {}  {}: {}", event.object, event.reason, event.message.replace(char::is_control, " "))
        };
        Ok(events[events.len().saturating_sub(RECENT_EVENTS)..].iter().map(describe).collect())
    }
}
