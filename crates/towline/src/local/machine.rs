//! What the parts of the local backend share.

use super::config::LocalJobConfig;
use super::workspace::Workspace;
use crate::error::Result;
use crate::model::{ClusterInfo, LOCAL};
use crate::notices::Notices;
use crate::settings::Settings;
use crate::store::{Record, Store};
use async_trait::async_trait;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use towline_core::status::{JobStatus, Kind, Verdict};

/// Starts supervisors, and knows those that this process has started.
#[async_trait]
pub trait Supervisors: Send + Sync {
    /// Gives the job's first status, once that is in the store.
    async fn start(&self, config: LocalJobConfig) -> Result<JobStatus>;

    fn is_running(&self, uid: &str) -> bool;

    /// Tells a job's supervisor to end it, and says whether it is one of this process's.
    fn stop(&self, uid: &str, verdict: &Verdict) -> bool;
}

/// This machine, as a place that runs jobs.
pub struct Local {
    pub(super) info: ClusterInfo,
    pub(super) store: Arc<Store>,
    pub(super) notices: Notices,
    pub(super) supervisors: Arc<dyn Supervisors>,
    /// The folders of the jobs that this process is to fetch from, by UID.
    pub(super) workspaces: Mutex<HashMap<String, Workspace>>,
}

impl Local {
    pub fn new(settings: &Settings, store: Arc<Store>, supervisors: Arc<dyn Supervisors>) -> Self {
        let namespace = settings.namespace.clone().unwrap_or_else(|| "default".to_owned());
        let info = ClusterInfo { address: LOCAL.to_owned(), cluster: LOCAL.to_owned(), region: None, namespace };
        Self { info, store, notices: settings.notices.clone(), supervisors, workspaces: Mutex::default() }
    }

    /// The local jobs that have had this name, newest first. A store that cannot be read has none.
    pub(super) async fn records_named(&self, name: &str) -> impl Iterator<Item = Record> + use<> {
        let records = self.store.records(Some(&self.info.namespace), Some((Kind::Job, name))).await;
        records.unwrap_or_default().into_iter().rev().filter(|record| record.address == LOCAL)
    }

    /// The job that has this name now.
    pub(super) async fn current(&self, name: &str) -> Option<Record> {
        self.records_named(name).await.find(|record| !record.is_deleted)
    }

    /// Whether something still writes the job's journal.
    pub(super) fn is_supervised(&self, uid: &str) -> bool {
        let is_locked = || self.store.existing_journal(uid).is_some_and(|journal| !journal.try_lock().unwrap_or(true));
        self.supervisors.is_running(uid) || is_locked()
    }
}
