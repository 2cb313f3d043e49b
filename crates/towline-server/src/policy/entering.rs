//! The options that are of use only to someone who may get into the job.

use crate::config::Policy;
use towline::internal::Plan;

pub const NO_ENTERING: &str = "the service's policy lets nobody into a running job (policy.enter)";

/// Each of those that the plan has, if nobody may.
pub fn entering_violations(policy: &Policy, plan: &Plan) -> Vec<String> {
    let options = &plan.options;
    let ways_in = [
        (options.stdin == Some(true), "--stdin"),
        (options.tty == Some(true) && plan.call.shows_terminal, "--tty"),
        (!options.port.is_empty(), "--port"),
        (options.sync.is_some(), "--sync"),
        (options.keep_failed.is_some(), "--keep-failed"),
        (plan.call.is_pool, "a pool"),
    ];
    let refused = ways_in.into_iter().filter(|(is_used, _)| *is_used && !policy.allows_entering());
    refused.map(|(_, way)| format!("{way} needs a way into the job (policy.enter)")).collect()
}
