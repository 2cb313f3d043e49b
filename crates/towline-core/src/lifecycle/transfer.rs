//! When to try a transfer of files again, and when to give it up.

use super::failure::Failure;
use std::time::{Duration, Instant};

/// How often a transfer is tried at the least.
const FEWEST_TRIES: u32 = 4;

/// What follows a try that failed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    /// Try again as in any outage of the API server.
    RideOut,
    /// Try again after a short pause.
    Pause,
    /// The failure stands.
    GiveUp,
}

/// The tries of one transfer.
#[derive(Debug)]
pub struct TransferTries {
    patience: Duration,
    failures: u32,
    helper_failures: u32,
    /// Since when the API server has answered, and yet the pod has been out of reach.
    out_of_reach_since: Option<Instant>,
}

impl TransferTries {
    /// `patience` is how long a node may be out of reach, as it is while its kubelet restarts.
    pub fn new(patience: Duration) -> Self {
        Self { patience, failures: 0, helper_failures: 0, out_of_reach_since: None }
    }

    /// Takes in a failure, and whether the API server answers other requests.
    pub fn failed(&mut self, failure: &Failure, server_answers: bool, now: Instant) -> Step {
        if !server_answers {
            self.out_of_reach_since = None;
            return Step::RideOut;
        }
        self.failures += 1;
        // A kubelet that has just started knows no pods for a while.
        let is_out_of_reach = failure.is_transient() || (failure.code() == Some(404) && !failure.is_absence());
        let is_hopeless = if is_out_of_reach {
            let since = *self.out_of_reach_since.get_or_insert(now);
            self.failures >= FEWEST_TRIES && now.duration_since(since) >= self.patience
        } else {
            self.helper_failures += 1;
            self.helper_failures >= FEWEST_TRIES
        };
        if is_hopeless { Step::GiveUp } else { Step::Pause }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    /// The second of the try that is given up, with one try each second.
    fn gives_up_at(failure: impl Fn(u64) -> (Failure, bool)) -> Option<u64> {
        let (mut tries, start) = (TransferTries::new(PATIENCE), Instant::now());
        (0..1000).find(|second| {
            let (failure, server_answers) = failure(*second);
            tries.failed(&failure, server_answers, start + Duration::from_secs(*second)) == Step::GiveUp
        })
    }

    #[test]
    fn only_an_outage_of_the_api_server_is_waited_out_without_end() {
        assert_eq!(gives_up_at(|_| (Failure::status(400, "tar: read error"), true)), Some(3));
        assert_eq!(gives_up_at(|_| (Failure::status(500, "error dialing backend"), true)), Some(60));
        assert_eq!(gives_up_at(|_| (Failure::status(404, "pod does not exist"), true)), Some(60));
        assert_eq!(gives_up_at(|_| (Failure::broken("silence"), true)), Some(60));
        assert_eq!(gives_up_at(|_| (Failure::broken("silence"), false)), None);
        assert_eq!(gives_up_at(|second| (Failure::broken("silence"), !(30..500).contains(&second))), Some(560));
    }
}
