//! The backend that runs jobs as processes on this machine.
//!
//! Each job has a supervisor, which runs its attempts and writes its journal. For the `towline`
//! command that is a process of its own, so the job outlives the command; else it is a task.

mod attempt;
mod detached;
mod orders;
mod supervisor;
mod tasks;
mod workspace;

pub use detached::supervise;
pub use orders::{plan_again, recipe};

use crate::backend::{Backend, Collision, Home, JobName, Reach, Started, Submitted, resolve_collision};
use crate::client::{DryRun, ListOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::notices::Notices;
use crate::plan::Plan;
use crate::recorder::Recorder;
use crate::settings::Settings;
use crate::store::frame::Frame;
use crate::store::{Record, Store};
use crate::task::{lock, unique_id};
use crate::transfer::{Carried, Collection, Ended, Errands, Parcel, final_status};
use async_trait::async_trait;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use supervisor::{Orders, Supervised};
use tokio::sync::mpsc;
use towline_core::render;
use towline_core::status::{JobStatus, Kind, State, Verdict, last_attempts};
use towline_core::syntax::route::Fetch;
use towline_core::tracker::{JobRef, Observation, Tracker};

pub const ADDRESS: &str = "local";
const UID_PREFIX: &str = "local-";

pub fn is_local(job: &JobRef) -> bool {
    job.uid.starts_with(UID_PREFIX)
}

pub struct Local {
    home: Home,
    store: Arc<Store>,
    notices: Notices,
    supervisor: Option<Vec<PathBuf>>,
    /// The folders of the jobs that this process is to fetch from, by UID.
    workspaces: Mutex<HashMap<String, workspace::Workspace>>,
    /// The jobs that this process started, by UID.
    own: Mutex<HashMap<String, Supervised>>,
}

impl Local {
    pub fn new(settings: &Settings, store: Arc<Store>) -> Self {
        let namespace = settings.namespace.clone().unwrap_or_else(|| "default".to_owned());
        let home = Home { address: ADDRESS.to_owned(), cluster: ADDRESS.to_owned(), region: None, namespace };
        Self {
            home,
            store,
            notices: settings.notices.clone(),
            workspaces: Mutex::default(),
            supervisor: settings.supervisor.clone(),
            own: Mutex::default(),
        }
    }

    async fn current(&self, name: &str) -> Option<Record> {
        let records = self.store.records(Some(&self.home.namespace), Some((Kind::Job, name))).await.ok()?;
        records.into_iter().rfind(|record| record.address == ADDRESS && !record.is_deleted)
    }

    async fn stored_options(&self, job: &JobRef) -> towline_core::JobSpec {
        let recipe = self.store.record(&job.uid).await.and_then(|record| record.origin.recipe);
        orders::stored_options(&recipe.unwrap_or_default())
    }

    /// Whether something still writes the job's journal.
    fn is_supervised(&self, uid: &str) -> bool {
        let is_running_here = lock(&self.own).get(uid).is_some_and(|job| !job.stop.is_closed());
        is_running_here || self.store.existing_journal(uid).is_some_and(|journal| !journal.try_lock().unwrap_or(true))
    }
}

fn observe_end_of_supervisor(tracker: &mut Tracker) {
    tracker.observe(Observation::JobMissing);
    tracker.observe(Observation::Pods(Vec::new(), None));
    tracker.observe(Observation::EvictionsChecked(tracker.pod_uids().map(str::to_owned).collect()));
}

#[async_trait]
impl Backend for Local {
    fn home(&self) -> &Home {
        &self.home
    }

    async fn render(&self, plan: &Plan, _: DryRun) -> Result<Vec<serde_json::Value>> {
        let Orders { job, command, folder, variables, retries, deadline, .. } =
            self.orders(plan, &render::job_name(&plan.spec, &plan.context.submission)?)?;
        let variables: Vec<_> = variables.iter().map(|(name, _)| name).collect();
        Ok(vec![serde_json::json!({
            "kind": "LocalJob", "name": job.name, "command": command, "workdir": folder.to_string_lossy(),
            "variables": variables, "retries": retries, "deadlineSeconds": deadline,
        })])
    }

    async fn submit(&self, plan: &Plan) -> Result<Submitted> {
        let name = render::job_name(&plan.spec, &plan.context.submission)?;
        let has_fixed_name = plan.spec.name.is_some() || plan.spec.key.is_some();
        let mut orders = self.orders(plan, &name)?;
        let mut submitted = Submitted::default();
        let ignored = orders::ignored_options(&plan.spec);
        if !ignored.is_empty() {
            submitted.warnings.push(format!("a local job cannot honour {}", ignored.join(", ")));
        }
        // Two submissions of one name take turns, as the API server would make them.
        let turn = self.store.folder().filter(|_| has_fixed_name).map(|folder| folder.join("names.lock"));
        let _turn = match turn {
            Some(path) => Some(crate::store::take_turn(&path, Duration::from_secs(30)).await.map_err(|error| {
                Error::new(ErrorKind::Store, format!("cannot check whether the name is free: {}", plain(&error)))
            })?),
            None => None,
        };
        if let Some(Record { mut status, origin, .. }) = self.current(&name).await {
            if !status.state.is_final() && !self.is_supervised(&status.uid) {
                status.state = State::Lost;
            }
            match has_fixed_name
                .then(|| resolve_collision(plan.lifetime.if_exists, &orders.origin, &origin, &status))
                .transpose()?
            {
                Some(Collision::Adopt) => {
                    return Ok(Submitted { jobs: vec![Started { status, origin, is_new: false }], ..submitted });
                }
                Some(Collision::Replace) => self.store.mark_deleted(&status.uid).await?,
                Some(Collision::Rename) | None => {
                    orders = self.orders(plan, &render::renamed(&name, &unique_id()))?;
                    submitted
                        .warnings
                        .push(format!("job {:?} is still active, so this one is named {}", name, orders.job.name));
                }
            }
        }
        if let Some(workspace) = orders.workspace.clone() {
            lock(&self.workspaces).extend(workspace.keeps_outputs.then(|| (orders.job.uid.clone(), workspace.clone())));
            let archive = plan.parcel.as_ref().map(Parcel::reader);
            let created =
                tokio::task::spawn_blocking(move || workspace.create(archive)).await.map_err(std::io::Error::other);
            created.flatten().map_err(|error| {
                Error::new(ErrorKind::Store, format!("cannot keep the job's files: {}", plain(&error)))
            })?;
        }
        let (origin, job) = (orders.origin.clone(), orders.job.clone());
        let supervised = match self.supervisor.as_ref().zip(self.store.folder()) {
            Some((command, folder)) => detached::start(command, orders, folder, &self.store).await?,
            None => supervisor::start(orders, self.store.clone()).await,
        };
        submitted.resources.push(format!("job/{}", job.name));
        submitted.jobs.push(Started { status: supervised.status.clone(), origin, is_new: true });
        let mut own = lock(&self.own);
        own.retain(|_, job| !job.stop.is_closed() || job.unstored.as_ref().is_some_and(|frames| !frames.is_empty()));
        own.insert(job.uid, supervised);
        Ok(submitted)
    }

    async fn find(&self, name: &JobName) -> Result<Option<JobRef>> {
        let JobName::Of(Kind::Job, name) = name else { return Ok(None) };
        Ok(self.current(name).await.map(|record| (&record.status).into()))
    }

    async fn look(&self, tracker: &mut Tracker) -> Result<()> {
        let uid = tracker.subject().uid.clone();
        if !self.is_supervised(&uid) && self.store.folder().is_some() {
            // The supervisor may have written the outcome since the tracker was read.
            if let Some(record) = self.store.record(&uid).await.filter(|record| record.status.state.is_final()) {
                tracker.remember(record.status);
            }
            observe_end_of_supervisor(tracker);
        }
        Ok(())
    }

    async fn list(&self, options: &ListOptions) -> Result<Vec<JobStatus>> {
        let records = self.store.records((!options.all_namespaces).then_some(&self.home.namespace), None).await?;
        Ok(records
            .into_iter()
            .filter(|record| record.address == ADDRESS && !record.is_deleted)
            .map(|record| record.status)
            .collect())
    }

    /// Only a job whose supervisor is gone is followed by anyone else.
    async fn follow(&self, recorder: &mut Recorder, _: Reach) -> Result<()> {
        observe_end_of_supervisor(&mut recorder.tracker);
        recorder.update_writer(|writer| writer.with_logs = true);
        supervisor::report_unstored_output(recorder);
        recorder.complete().await;
        Ok(())
    }

    /// Nothing holds up a local task, so its outputs wait until the whole job has ended.
    async fn carry(&self, job: &JobRef, errands: Errands, mut ended: Ended) -> Result<Carried> {
        let status = final_status(&mut ended).await.unwrap_or_default();
        let stored = self.workspace(&self.stored_options(job).await, &job.uid);
        let workspace = lock(&self.workspaces).remove(&job.uid).or(stored);
        let Some((workspace, landing)) = workspace.zip(errands.landing) else { return Ok(Carried::default()) };
        let mut collection = Collection::new(self.notices.clone());
        let collecting = tokio::task::spawn_blocking(move || {
            let ended = last_attempts(&status).into_values().filter(|attempt| attempt.state != State::Cancelled);
            ended.for_each(|attempt| workspace.collect(attempt, &landing, &mut collection));
            collection.close(&status)
        });
        collecting.await.map_err(|error| Error::new(ErrorKind::Store, error.to_string()))
    }

    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>> {
        Ok(towline_core::cargo::fetches(&self.stored_options(job).await)?.iter().map(Fetch::confined).collect())
    }

    async fn begin_removal(&self, job: &JobRef, verdict: Option<&Verdict>) -> Result<()> {
        let Some(verdict) = verdict else { return Ok(()) };
        let written = std::fs::write(self.store.journal_path(&job.uid, "stop"), serde_json::json!(verdict).to_string());
        match lock(&self.own).get(&job.uid) {
            Some(own) => drop(own.stop.try_send(verdict.clone())),
            None => written.map_err(|error| {
                Error::new(ErrorKind::Store, format!("cannot tell job {} to stop: {}", job.name, plain(&error)))
            })?,
        }
        Ok(())
    }

    async fn await_removal(&self, job: &JobRef) -> Result<()> {
        while self.is_supervised(&job.uid) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        std::fs::remove_file(self.store.journal_path(&job.uid, "stop")).ok();
        Ok(())
    }

    fn records_itself(&self) -> bool {
        true
    }

    fn take_unstored(&self, job: &JobRef) -> Option<mpsc::Receiver<Frame>> {
        lock(&self.own).get_mut(&job.uid)?.unstored.take()
    }
}
