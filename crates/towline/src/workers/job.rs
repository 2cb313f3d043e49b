//! One dealt job, with its cluster and its files in the store.

use super::config::DealtConfig;
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::kubernetes::Kubernetes;
use crate::settings::Settings;
use crate::store::Store;
use crate::store::frame::Saved;
use jiff::Timestamp;
use std::sync::Arc;
use towline_core::dealing::{Change, Dealing};
use towline_core::status::Verdict;
use towline_core::tracker::JobRef;

/// Each frame has its own changes under this key, and not all of them so far.
const CHANGES_KEY: &str = "dealing";

#[derive(Clone)]
pub struct DealtJob {
    pub(super) reference: JobRef,
    pub(super) config: Arc<DealtConfig>,
    pub(super) cluster: Arc<Kubernetes>,
    pub(super) store: Arc<Store>,
    pub(super) settings: Settings,
}

/// What a frame saves for these changes.
pub fn saved_changes(changes: &[Change]) -> Saved {
    (!changes.is_empty()).then(|| (CHANGES_KEY.to_owned(), serde_json::json!(changes))).into_iter().collect()
}

impl DealtJob {
    /// Whether this store has a job's tasks.
    pub fn is_in(store: &Store, uid: &str) -> bool {
        DealtConfig::is_there(store, uid)
    }

    /// None unless it has.
    pub fn open(job: &JobRef, cluster: Arc<Kubernetes>, store: Arc<Store>, settings: Settings) -> Option<Self> {
        let config = Arc::new(DealtConfig::read(&store, &job.uid)?);
        Some(Self { reference: job.clone(), config, cluster, store, settings })
    }

    /// Puts a job's configuration in the store.
    pub fn record(
        reference: JobRef,
        config: DealtConfig,
        cluster: Arc<Kubernetes>,
        store: Arc<Store>,
        settings: Settings,
    ) -> Result<Self> {
        config.write(&store, &reference.uid).map_err(|error| {
            let message = format!("cannot record the tasks of job {}: {}", reference.name, plain(&error));
            Error::new(ErrorKind::Store, message)
        })?;
        Ok(Self { reference, config: Arc::new(config), cluster, store, settings })
    }

    /// The Job that has its pods.
    pub(super) fn host(&self) -> &JobRef {
        self.config.warm.as_ref().map_or(&self.reference, |warm| &warm.host)
    }

    /// Its dealing as far as the journal has it.
    pub(super) fn replay(&self) -> Dealing {
        let journal = self.store.existing_journal(&self.reference.uid);
        let frames = journal.into_iter().flat_map(|journal| journal.reader().saved_values(CHANGES_KEY));
        let changes = frames.filter_map(|changes| serde_json::from_value::<Vec<Change>>(changes).ok()).flatten();
        Dealing::resume(&self.reference.name, self.config.rules.clone(), changes, Timestamp::now())
    }

    /// Leaves the order to stop for its dealer, in whichever process that is or is going to be.
    pub(super) fn request_stop(&self, verdict: &Verdict) -> Result<()> {
        let path = self.store.journal_path(&self.reference.uid, "stop");
        std::fs::write(path, serde_json::json!(verdict).to_string()).map_err(|error| {
            Error::new(ErrorKind::Store, format!("cannot tell job {} to stop: {}", self.reference.name, plain(&error)))
        })
    }

    pub(super) fn requested_stop(&self) -> Option<Verdict> {
        // One that is half written is read at the next look.
        serde_json::from_slice(&std::fs::read(self.store.journal_path(&self.reference.uid, "stop")).ok()?).ok()
    }

    /// Notes that the journal lacks what was dealt from now on. An empty file fits on a full disk.
    pub(super) fn mark_journal_cut(&self) {
        if let Err(error) = std::fs::File::create(self.store.journal_path(&self.reference.uid, "cut")) {
            self.store.warn(&plain(&error));
        }
    }

    pub(super) fn is_journal_cut(&self) -> bool {
        self.store.journal_path(&self.reference.uid, "cut").exists()
    }
}
