//! Creates an object exactly once, whatever becomes of the requests.
//!
//! After a lost reply, or if its name is taken, the object is read, and adopted if it bears this submission's id.

use super::failure::Failure;
use crate::marks;
use crate::quota::Shortage;
use serde_json::Value;
use std::time::{Duration, Instant};

/// No job can start, end and be deleted faster than this.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

/// The request to send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    /// Create the object.
    Create,
    /// Read the object that has its name.
    Read,
}

/// What follows a request that failed.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Send the next request at once.
    Continue,
    /// Send it after a pause. The cluster is well, but the namespace is not ready.
    Pause,
    /// Send it after the wait that the failure calls for.
    BackOff,
    /// The object is there and is this submission's, although it cannot be read.
    Exists,
    /// It may or may not have been created, for this cause.
    Unknown(String),
    /// Nothing has the object's name, and a quota has no room for it. This is the quota's refusal.
    NoRoom(Failure),
    /// The failure stands.
    Failed,
}

/// The creation of one object.
#[derive(Debug)]
pub struct Creation {
    submission: Option<String>,
    is_secret: bool,
    ttl: Option<Duration>,
    patience: Duration,
    start: Instant,
    request: Request,
    sent: Instant,
    /// When the first request went out that may have created the object unseen.
    unanswered_since: Option<Instant>,
    /// A quota's refusal, while the object is being read.
    no_room: Option<Failure>,
}

fn submission(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][marks::SUBMISSION].as_str()
}

impl Creation {
    /// `patience` is how long to keep trying a server that does not do what is asked.
    pub fn new(object: &Value, patience: Duration, now: Instant) -> Self {
        Self {
            submission: submission(object).map(str::to_owned),
            is_secret: object["kind"] == "Secret",
            ttl: object["spec"]["ttlSecondsAfterFinished"].as_u64().map(Duration::from_secs),
            patience,
            start: now,
            request: Request::Create,
            sent: now,
            unanswered_since: None,
            no_room: None,
        }
    }

    /// What to send now.
    pub fn send(&mut self, now: Instant) -> Request {
        self.sent = now;
        self.request
    }

    /// Whether the object of a good reply is this submission's. If not, the name is taken.
    pub fn is_ours(&self, found: &Value) -> bool {
        self.request == Request::Create || submission(found) == self.submission.as_deref()
    }

    /// Takes in the failure of the last request.
    pub fn failed(&mut self, failure: &Failure, now: Instant) -> Step {
        let is_patient = now.duration_since(self.start) < self.patience;
        let code = failure.code();
        let may_not_read = code == Some(403) && (self.is_secret || self.no_room.is_some());
        if self.request == Request::Read && (failure.is_absence() || may_not_read) {
            return self.not_found(now);
        }
        match code {
            _ if failure.is_denial() && self.unanswered_since.is_none() => Step::Failed,
            // A Secret's name is this submission's alone, and the user may have no right to read it.
            _ if failure.is_name_taken() && self.is_secret => Step::Exists,
            _ if failure.is_name_taken() && is_patient => {
                self.request = Request::Read;
                Step::Continue
            }
            _ if is_patient && (code == Some(409) || failure.is_quota_unsettled()) => Step::Pause,
            // A quota is checked before the name, and what fills it may be this very object or one to replace.
            Some(403) if Shortage::parse(&failure.to_string()).is_some() => {
                self.no_room = Some(failure.clone());
                self.request = Request::Read;
                Step::Continue
            }
            Some(403) if is_patient && failure.to_string().contains("serviceaccount \"default\" not found") => {
                Step::Pause
            }
            _ => self.retry_or_give_up(failure, now),
        }
    }

    fn not_found(&mut self, now: Instant) -> Step {
        if let (Some(since), Some(ttl)) = (self.unanswered_since, self.ttl)
            && now.duration_since(since) > ttl.saturating_add(SHORTEST_LIFE)
        {
            return Step::Unknown("its reply was lost, and with so short a --ttl it may have run and gone".into());
        }
        self.request = Request::Create;
        self.no_room.take().map_or(Step::Continue, Step::NoRoom)
    }

    fn retry_or_give_up(&mut self, failure: &Failure, now: Instant) -> Step {
        if self.request == Request::Create && failure.is_ambiguous() {
            self.unanswered_since.get_or_insert(self.sent);
            self.request = Request::Read;
        }
        let Some(since) = self.unanswered_since else {
            let is_worth_retrying = failure.is_worth_retrying(now.duration_since(self.start), self.patience);
            return if is_worth_retrying { Step::BackOff } else { Step::Failed };
        };
        let may_pass = failure.is_transient() || failure.code() == Some(401);
        if may_pass && now.duration_since(since) < self.patience {
            Step::BackOff
        } else if self.request == Request::Read || failure.is_transient() {
            Step::Unknown(failure.to_string())
        } else {
            Step::Failed
        }
    }
}
