//! What the store keeps beside a dealt job's journal, so that another process can deal in the place of the first.

use crate::model::WARM_UID_PREFIX;
use crate::plan::Plan;
use crate::store::Store;
use crate::transfer::FetchTarget;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use towline_core::dealing::{Rules, WarmStart};
use towline_core::syntax::paths::Fetch;
use towline_core::tracker::JobRef;
use towline_core::view::JobView;
use towline_protocol::work::Assignment;

const EXTENSION: &str = "tasks";

pub fn is_warm_run(uid: &str) -> bool {
    uid.starts_with(WARM_UID_PREFIX)
}

/// It holds no variable's value.
#[derive(Default, Serialize, Deserialize)]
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
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outputs {
    pub fetches: Vec<Fetch>,
    /// The submitter's folder.
    pub base: OsString,
    pub overwrites: bool,
    pub sync: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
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
    pub fn of(plan: &Plan) -> Self {
        Self {
            fetches: plan.options.fetch.clone(),
            base: std::env::current_dir().unwrap_or_default().into(),
            overwrites: plan.options.force == Some(true),
            sync: plan.options.sync,
        }
    }

    /// With `is_second_try`, an earlier dealer may have put some of the files there.
    pub fn target(&self, is_second_try: bool) -> Option<FetchTarget> {
        let target = FetchTarget::new(self.fetches.clone(), self.base.as_ref(), self.overwrites || is_second_try);
        target.map(|target| target.synced_every(self.sync))
    }
}

impl DealtConfig {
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
