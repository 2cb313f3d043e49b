//! What a service needs of a client, beyond what its users do.

use super::{Client, JobHandle, Service};
use crate::backend::Started;
use crate::settings::Settings;
use crate::transfer::Errands;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use towline_core::render::Lifetime;

impl Client {
    pub(crate) fn over(service: Arc<dyn Service>, settings: &Settings) -> Self {
        let planning = Arc::new(Semaphore::new(settings.create_limit * 2));
        Self { service, notices: settings.notices.clone(), tally: Arc::default(), planning }
    }

    /// The handle that a job's submitter has, for a job that was submitted `age` ago.
    pub(crate) fn adopt(
        &self,
        started: Started,
        lifetime: Lifetime,
        errands: Option<Errands>,
        age: Duration,
    ) -> JobHandle {
        let mut handle = JobHandle::submitted(self, started, lifetime, errands);
        if let Some(ownership) = handle.ownership.as_mut().and_then(Arc::get_mut) {
            ownership.since = ownership.since.checked_sub(age).unwrap_or(ownership.since);
        }
        handle
    }
}
