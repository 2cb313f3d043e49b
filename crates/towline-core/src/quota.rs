//! Reads a ResourceQuota's refusal, and says whether and how long to wait for room.

use crate::syntax::quantity;
use std::time::Duration;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What a quota has no room for.
#[derive(Debug, Clone, PartialEq)]
pub struct Shortage {
    /// The resources, as the quota names them.
    resources: Vec<String>,
    /// Says which request is above all that the quota allows, if one is.
    excess: Option<String>,
}

/// A refusal without the name of the object, which for a Job's pod changes at each try.
pub fn cause_of_refusal(message: &str) -> &str {
    let parts = message.split_once("is forbidden: ").or(message.split_once("Error creating: "));
    parts.map_or(message, |(_, cause)| cause)
}

/// The `resource=amount` pairs that follow `heading`.
fn amounts<'a>(message: &'a str, heading: &str) -> Vec<(&'a str, &'a str)> {
    let rest = message.split_once(heading).map_or("", |(_, rest)| rest);
    let list = rest.split([' ', ';', ')']).next().unwrap_or_default();
    list.split(',').filter_map(|pair| pair.split_once('=')).collect()
}

impl Shortage {
    /// The shortage that a message of the server reports, if it reports one.
    pub fn parse(message: &str) -> Option<Self> {
        let (_, report) = message.split_once("exceeded quota")?;
        let requested = amounts(report, "requested: ");
        let mut excess = None;
        for (resource, limit) in amounts(report, "limited: ") {
            let Some((_, wanted)) = requested.iter().find(|(name, _)| *name == resource) else { continue };
            // A quota of 0 is how a namespace is paused, so that is waited out.
            let whole = quantity::value(limit).filter(|whole| *whole > 0.0);
            if whole.is_some() && quantity::value(wanted) > whole {
                excess =
                    Some(format!("it asks for {wanted} of {resource}, which is more than the whole quota of {limit}"));
            }
        }
        Some(Self { resources: requested.iter().map(|(name, _)| (*name).to_owned()).collect(), excess })
    }

    /// Says which request is above the whole quota, so that no other job's end can make room for it.
    pub fn excess(&self) -> Option<&str> {
        self.excess.as_deref()
    }

    /// Whether there can be room without a change to the job.
    pub fn may_pass(&self) -> bool {
        self.excess.is_none()
    }

    /// Whether CPU or memory is short.
    pub fn is_of_compute(&self) -> bool {
        self.resources.iter().any(|name| name.ends_with("cpu") || name.ends_with("memory"))
    }

    /// What the user can do about it.
    pub fn hint(&self) -> &'static str {
        if self.excess.is_some() {
            "ask for less, or have the quota raised; see `kubectl describe quota`"
        } else if self.resources.iter().any(|name| name.starts_with("count/") || name == "secrets") {
            "finished jobs count too: remove them with `towline delete --state succeeded --older-than 1d`, and give new ones a shorter --ttl"
        } else {
            "it starts once there is room; see `kubectl describe quota`"
        }
    }
}

/// How long to pause before asking for room again, after `waited`. None once the start timeout has run out.
pub fn next_pause(waited: Duration, start_timeout: Option<Duration>) -> Option<Duration> {
    let pause = (waited / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    let left = start_timeout.map_or(pause, |allowed| allowed.saturating_sub(waited));
    (!left.is_zero()).then_some(pause.min(left))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shortage(requested: &str, limited: &str) -> Shortage {
        let message = format!("exceeded quota: team, requested: {requested}, used: {limited}, limited: {limited}");
        Shortage::parse(&message).unwrap()
    }

    #[test]
    fn only_a_request_above_the_whole_quota_will_not_pass() {
        assert!(shortage("requests.cpu=500m", "requests.cpu=1").may_pass());
        assert!(shortage("pods=1", "pods=0").may_pass());
        let large = shortage("limits.memory=2Gi,pods=1", "limits.memory=1500Mi,pods=3");
        let excess = "it asks for 2Gi of limits.memory, which is more than the whole quota of 1500Mi";
        assert_eq!(large.excess(), Some(excess));
        assert_eq!(Shortage::parse("failed quota: team: must specify limits.cpu"), None);
    }

    #[test]
    fn the_pauses_add_up_to_the_start_timeout() {
        let allowed = Duration::from_secs(100);
        let mut waited = Duration::ZERO;
        while let Some(pause) = next_pause(waited, Some(allowed)) {
            assert!(pause <= LONGEST_PAUSE);
            waited += pause;
        }
        assert_eq!(waited, allowed);
        assert_eq!(next_pause(Duration::MAX, None), Some(LONGEST_PAUSE));
    }
}
