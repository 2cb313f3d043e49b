//! Where the words go that concern the whole client, such as an outage, and not one job.

use crate::model::{Stage, Transfer};
use crate::task::lock;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use towline_core::status::Notice;

pub type Listener = Arc<dyn Fn(&Notice) + Send + Sync>;
pub type TransferListener = Arc<dyn Fn(&Transfer) + Send + Sync>;

/// What follows the warning of an outage.
pub const RECOVERED: &str = "the cluster answers again";
/// A transfer is reported each time that it has got this much further.
const METER_STEP: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct Notices {
    listener: Option<Listener>,
    pub transfer_listener: Option<TransferListener>,
    told: Arc<Mutex<HashSet<&'static str>>>,
}

impl Notices {
    pub fn new(listener: Option<Listener>) -> Self {
        Self { listener, ..Self::default() }
    }

    pub fn tell(&self, notice: Notice) {
        match &self.listener {
            Some(listener) => listener(&notice),
            None if notice.is_warning => tracing::warn!("{}", notice.message),
            None => tracing::info!("{}", notice.message),
        }
    }

    pub fn info(&self, message: impl Into<String>) {
        self.tell(Notice::info(message));
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.tell(Notice::warning(message));
    }

    pub fn meter(&self, stage: Stage, total: Option<u64>) -> Meter {
        Meter { listener: self.transfer_listener.clone(), transfer: Transfer { stage, done: 0, total } }
    }

    /// Warns the first time that `topic` comes up.
    pub fn warn_once(&self, topic: &'static str, message: impl Into<String>) {
        if lock(&self.told).insert(topic) {
            self.warn(message);
        }
    }
}

/// Reports how far a transfer has got, and its end when it is dropped.
pub struct Meter {
    listener: Option<TransferListener>,
    transfer: Transfer,
}

impl Meter {
    pub fn add(&mut self, bytes: usize) {
        self.reach(self.transfer.done + bytes as u64);
    }

    pub fn reach(&mut self, done: u64) {
        if std::mem::replace(&mut self.transfer.done, done) / METER_STEP != done / METER_STEP {
            self.report();
        }
    }

    fn report(&self) {
        if let Some(listener) = &self.listener {
            listener(&self.transfer);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.transfer.total = Some(self.transfer.done);
        self.report();
    }
}
