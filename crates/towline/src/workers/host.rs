//! Follows the Job that has a dealt job's pods, and ends it when its workers cannot.

use super::job::DealtJob;
use crate::backend::{Emission, InspectJobs, ObserveJobs, Observer, Step, StopJobs};
use crate::error::Result;
use crate::follow::{Recorder, recording};
use crate::model::{FollowScope, Logs};
use serde_json::json;
use towline_core::status::{State, Verdict};
use towline_core::tracker::{Observation, Tracker};

/// The logs of workers have the output of their setup. A warm pod's is empty.
fn scope(job: &DealtJob, to_end: bool) -> FollowScope {
    let logs = if job.config.warm.is_some() { Logs::Skip } else { Logs::StoreOnly };
    FollowScope { to_end, logs, log_fraction: None, index: None, marks_caught_up: false }
}

pub struct Host<'a> {
    job: &'a DealtJob,
    /// None if the host is the job itself, whose recorder has its tracker.
    own_tracker: Option<Tracker>,
    observer: Option<Box<dyn Observer + 'a>>,
}

impl<'a> Host<'a> {
    /// Gives the recorder of a warm run that run as a Job with no pods.
    pub fn new(job: &'a DealtJob, recorder: &mut Recorder) -> Self {
        let own_tracker = job.config.warm.as_ref().map(|warm| {
            recorder.tracker.observe(Observation::Job(warm.view.clone()));
            recorder.tracker.observe(Observation::Pods(Vec::new(), None));
            let mut tracker = Tracker::new(warm.host.clone(), &Default::default());
            tracker.set_cluster_id(recorder.tracker.cluster_id().map(str::to_owned));
            tracker
        });
        Self { job, own_tracker, observer: None }
    }

    pub fn tracker<'t>(&'t self, recorder: &'t Recorder) -> &'t Tracker {
        self.own_tracker.as_ref().unwrap_or(&recorder.tracker)
    }

    /// Looks at it once, and records its logs so far.
    pub async fn look(&mut self, recorder: &mut Recorder) -> Result<()> {
        let cluster = &*self.job.cluster;
        cluster.snapshot(self.own_tracker.as_mut().unwrap_or(&mut recorder.tracker)).await?;
        if self.own_tracker.is_none() {
            recording::read_logs_to_present(cluster, recorder, scope(self.job, false)).await?;
            recorder.tracker.repeat_all_runs();
        }
        Ok(())
    }

    /// Follows it from now on, unless that has begun.
    pub fn observe(&mut self, recorder: &Recorder) {
        if self.observer.is_none() {
            self.observer = Some(self.job.cluster.observe(self.tracker(recorder), scope(self.job, true)));
        }
    }

    /// It may be dropped and called again at any point.
    pub async fn next(&mut self, recorder: &Recorder) -> Result<Emission> {
        match &mut self.observer {
            Some(observer) => observer.next(self.own_tracker.as_ref().unwrap_or(&recorder.tracker)).await,
            None => std::future::pending().await,
        }
    }

    pub fn take(&mut self, emission: Emission, recorder: &mut Recorder) {
        match (&mut self.own_tracker, emission) {
            (Some(tracker), Emission::Observations(seen)) => seen.into_iter().for_each(|it| tracker.observe(it)),
            (Some(_), Emission::Output(_)) => {}
            // The backend has warned of a log that it could not read.
            (None, emission) => drop(recording::take(emission, recorder)),
        }
        self.advance(recorder);
    }

    /// Starts the requests and log reads that are due.
    pub fn advance(&mut self, recorder: &mut Recorder) {
        let Some(observer) = &mut self.observer else { return };
        match &self.own_tracker {
            Some(tracker) => {
                observer.advance(Step { tracker, changed_runs: Vec::new(), position_of: &|_| Default::default() })
            }
            None => recording::advance(&mut **observer, recorder),
        };
    }

    pub fn outage(&self) -> Option<String> {
        self.observer.as_ref()?.outage()
    }

    /// Ends the Job. One that has failed stays, since `rerun --failed` reads its tasks and files.
    pub async fn end(&mut self, verdict: &Verdict) -> Result<()> {
        let (cluster, host) = (&self.job.cluster, self.job.host());
        if verdict.state == State::Failed && self.own_tracker.is_none() {
            let deadline = json!({"metadata": {"uid": host.uid}, "spec": {"activeDeadlineSeconds": 1}});
            if cluster.patch(host, &deadline).await.is_ok() {
                return Ok(());
            }
        }
        cluster.begin_stop(host, verdict).await
    }

    /// Reads the rest of its logs for a job that has its outcome, and completes the journal.
    pub async fn finish(mut self, recorder: &mut Recorder) -> Result<()> {
        if self.own_tracker.is_some() {
            recorder.complete().await;
            return Ok(());
        }
        self.observe(recorder);
        let Some(observer) = self.observer else { return Ok(()) };
        recording::to_end(observer, recorder, true, self.job.settings.timeouts.stall).await
    }
}
