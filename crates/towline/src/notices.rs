//! Where the words go that concern the whole client, such as an outage, and not one job.

use crate::task::lock;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use towline_core::status::Notice;

pub type Listener = Arc<dyn Fn(&Notice) + Send + Sync>;

#[derive(Clone, Default)]
pub struct Notices {
    listener: Option<Listener>,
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

    /// Warns the first time that `topic` comes up.
    pub fn warn_once(&self, topic: &'static str, message: impl Into<String>) {
        if lock(&self.told).insert(topic) {
            self.warn(message);
        }
    }
}
