//! The supervisors that this process has started.

use super::supervisor::{self, Supervisor};
use super::supervisor_process;
use crate::error::Result;
use crate::local::{LocalJobConfig, Supervisors};
use crate::store::Store;
use crate::store::frame::Frame;
use crate::task::lock;
use async_trait::async_trait;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use tokio::sync::mpsc;
use towline_core::status::{JobStatus, Verdict};

/// For the `towline` command each is a process, so that its job outlives the command. Otherwise it is a task.
pub struct OwnSupervisors {
    store: Arc<Store>,
    /// The command that makes a process a supervisor.
    command: Option<Vec<PathBuf>>,
    by_uid: Mutex<HashMap<String, Supervisor>>,
}

impl OwnSupervisors {
    pub fn new(store: Arc<Store>, command: Option<Vec<PathBuf>>) -> Self {
        Self { store, command, by_uid: Mutex::default() }
    }

    pub(super) fn take_unstored(&self, uid: &str) -> Option<mpsc::Receiver<Frame>> {
        lock(&self.by_uid).get_mut(uid)?.unstored.take()
    }
}

#[async_trait]
impl Supervisors for OwnSupervisors {
    async fn start(&self, config: LocalJobConfig) -> Result<JobStatus> {
        let uid = config.job.uid.clone();
        let (status, supervisor) = match (&self.command, self.store.folder()) {
            (Some(command), Some(folder)) => {
                supervisor_process::start(command, config, folder, self.store.retention).await?
            }
            _ => supervisor::start(config, self.store.clone()).await?,
        };
        let mut by_uid = lock(&self.by_uid);
        by_uid.retain(|_, earlier| {
            let has_unread_frames = earlier.unstored.as_ref().is_some_and(|frames| !frames.is_empty());
            !earlier.stop.is_closed() || has_unread_frames
        });
        by_uid.insert(uid, supervisor);
        Ok(status)
    }

    fn is_running(&self, uid: &str) -> bool {
        lock(&self.by_uid).get(uid).is_some_and(|supervisor| !supervisor.stop.is_closed())
    }

    fn stop(&self, uid: &str, verdict: &Verdict) -> bool {
        let by_uid = lock(&self.by_uid);
        let Some(supervisor) = by_uid.get(uid) else { return false };
        // It fails only if the supervisor has been told already, or has ended.
        supervisor.stop.try_send(verdict.clone()).ok();
        true
    }
}
