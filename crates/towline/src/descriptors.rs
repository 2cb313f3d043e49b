//! Shares out the process's open files, since each log stream and each journal takes one.

use crate::per_process::PerProcess;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

/// More would be hard on the API server, whatever the limit allows.
const MOST_STREAMS: usize = 1000;
const MOST_TURNS: usize = 16;
/// What the soft limit is raised to, where the hard one allows it.
const WANTED: u64 = 32_768;

pub struct Descriptors {
    /// How many logs may be followed at once.
    pub stream_limit: usize,
    pub streams: Semaphore,
    /// For the short reads of a log that has no stream.
    pub turns: Semaphore,
    journals: Semaphore,
}

pub static DESCRIPTORS: PerProcess<Descriptors> = PerProcess::new(|| {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.unwrap_or(WANTED);
    let wanted = maximum.unwrap_or(WANTED).min(WANTED);
    let is_raised = current < wanted && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
    let limit = if is_raised { wanted } else { current.min(WANTED) } as usize;
    // The rest is for requests, watches, the index, and the program around the library.
    let room = limit - (limit / 4).max(96).min(limit * 3 / 4);
    let stream_limit = (room / 2).clamp(1, MOST_STREAMS);
    Descriptors {
        stream_limit,
        streams: Semaphore::new(stream_limit),
        turns: Semaphore::new((room / 4).clamp(1, MOST_TURNS)),
        journals: Semaphore::new(room.saturating_sub(stream_limit).max(1)),
    }
});

impl Descriptors {
    pub fn journal(&self) -> Option<SemaphorePermit<'_>> {
        self.journals.try_acquire().ok()
    }

    pub fn open_streams(&self) -> usize {
        self.stream_limit - self.streams.available_permits()
    }
}
