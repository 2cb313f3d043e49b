//! What the store keeps beside a dealt job's journal, so that another process can deal in the place of the first.

use crate::model::WARM_UID_PREFIX;
use crate::plan::Plan;
use crate::store::Store;
use crate::transfer::{FetchTarget, ProjectOutputs};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;
use towline_core::InputError;
use towline_core::dealing::{Rules, WarmStart};
use towline_core::render::agent::Workers;
use towline_core::status::JobStatus;
use towline_core::syntax::paths::Fetch;
use towline_core::tracker::{JobRef, Observation, Tracker};
use towline_core::view::{JobView, Meta};
use towline_protocol::work::Assignment;

const EXTENSION: &str = "tasks";

pub fn is_warm_run(uid: &str) -> bool {
    uid.starts_with(WARM_UID_PREFIX)
}

/// It holds no variable's value.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DealtConfig {
    pub rules: Rules,
    /// What workers are told. That of a warm run has its variables, and so is only in its submitter's memory.
    pub assignment: Option<Assignment>,
    /// The seconds between SIGTERM and SIGKILL.
    pub grace: u64,
    pub outputs: Outputs,
    pub warm: Option<WarmConfig>,
}

/// The options for fetching.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outputs {
    pub fetches: Vec<Fetch>,
    /// The submitter's folder.
    pub base: OsString,
    pub overwrites: bool,
    pub sync: Option<u64>,
    pub project: ProjectOutputs,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WarmConfig {
    pub host: JobRef,
    /// The run as the Job that it would be.
    pub view: JobView,
    pub start: WarmStart,
    /// Whether its submitter takes the command's streams.
    pub is_attached: bool,
}

impl Outputs {
    fn of(plan: &Plan) -> Self {
        Self {
            fetches: plan.options.fetch.clone(),
            base: std::env::current_dir().unwrap_or_default().into(),
            overwrites: plan.overwrites_outputs(),
            sync: plan.options.sync,
            project: plan.project_outputs.clone(),
        }
    }

    /// With `is_second_try`, an earlier dealer may have put some of the files there.
    pub fn target(&self, is_second_try: bool) -> Option<FetchTarget> {
        let target = FetchTarget::new(self.fetches.clone(), self.base.as_ref(), self.overwrites || is_second_try);
        target.map(|target| target.synced_every(self.sync).in_project(self.project.clone()))
    }
}

fn warm_rules(plan: &Plan, now: Timestamp) -> Rules {
    let options = &plan.options;
    let deadline = |seconds| Some((now.checked_add(Duration::from_secs(seconds)).ok()?, seconds));
    // Stdin can be read only once.
    let may_repeat = options.stdin != Some(true);
    Rules {
        workers: 1,
        slots: 1,
        retries: options.retries.filter(|_| may_repeat).unwrap_or(0),
        survives_disruptions: may_repeat && options.survive_disruptions.or(options.spot) == Some(true),
        fetches: !options.fetch.is_empty(),
        task_deadline: options.task_deadline,
        deadline: options.deadline.and_then(deadline),
        ..Rules::default()
    }
}

fn warm_view(plan: &Plan, now: Timestamp) -> JobView {
    let meta = Meta {
        created: now,
        labels: plan.options.label.iter().cloned().collect(),
        runner: Some(plan.context.runner.clone()),
        related: plan.options.related.clone(),
        command: plan.shown_command(),
        ..Meta::default()
    };
    JobView {
        meta,
        images: plan.options.image.iter().cloned().collect(),
        completions: 1,
        parallelism: 1,
        ..JobView::default()
    }
}

impl DealtConfig {
    /// For the job that is this object, if that has workers.
    pub fn for_workers(plan: &Plan, object: &Value) -> Result<Option<Self>, InputError> {
        let Some(workers) = Workers::on(object) else { return Ok(None) };
        let (rules, assignment) = workers.dealing(object, &plan.options)?;
        let (grace, assignment) = (assignment.grace, Some(assignment));
        Ok(Some(Self { rules, assignment, grace, outputs: Outputs::of(plan), warm: None }))
    }

    /// For a warm run, which [`Self::place_run`] then gives its name and its pod.
    pub fn for_warm_run(plan: &Plan, assignment: &Assignment, now: Timestamp) -> Self {
        let warm = WarmConfig {
            host: JobRef::default(),
            view: warm_view(plan, now),
            start: WarmStart { has_new_pod: false, has_setup: assignment.setup.is_some() },
            is_attached: assignment.attached,
        };
        let (rules, outputs) = (warm_rules(plan, now), Outputs::of(plan));
        Self { rules, assignment: None, grace: assignment.grace, outputs, warm: Some(warm) }
    }

    /// Says which job a warm run is, and which Job has its pod. Gives its first status.
    pub fn place_run(&mut self, run: &JobRef, host: JobRef, has_new_pod: bool) -> JobStatus {
        let warm = self.warm.get_or_insert_default();
        warm.host = host;
        warm.start.has_new_pod = has_new_pod;
        let meta = &mut warm.view.meta;
        meta.name = run.name.clone();
        meta.namespace = run.namespace.clone();
        meta.uid = run.uid.clone();
        let mut tracker = Tracker::new(run.clone(), &Default::default());
        tracker.observe(Observation::Job(warm.view.clone()));
        tracker.observe(Observation::Pods(Vec::new(), None));
        tracker.into_status(Timestamp::now()).unwrap_or_default()
    }

    /// The Job that has the pods, if that is not the job itself.
    pub fn warm_host(&self) -> Option<&JobRef> {
        self.warm.as_ref().map(|warm| &warm.host)
    }

    /// None for a job that was not dealt from this store.
    pub fn read(store: &Store, uid: &str) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(store.journal_path(uid, EXTENSION)).ok()?).ok()
    }

    pub fn is_there(store: &Store, uid: &str) -> bool {
        store.journal_path(uid, EXTENSION).exists()
    }

    pub fn write(&self, store: &Store, uid: &str) -> io::Result<()> {
        let path = store.journal_path(uid, EXTENSION);
        let mut file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        file.write_all(&serde_json::to_vec(self)?)
    }
}
