//! What a submission's jobs are going to be with the agent, which is added only when they are created.

use crate::error::Result;
use jiff::Timestamp;
use serde_json::Value;
use towline::internal::{AgentRequest, DealtConfig, Plan, WarmHost};
use towline_core::manifest::bundle::Bundle;
use towline_core::render::agent::awaits_client;
use towline_protocol::work::Assignment;

/// For one of a submission's jobs.
#[derive(Default)]
pub struct WithAgent {
    /// The Job or Pod as it will be; none if it gets no agent, or is a warm run.
    pub preview: Option<Value>,
    pub dealt: Option<DealtConfig>,
    pub awaits_client: bool,
}

/// What a warm run needs.
pub struct WarmRun {
    /// The Job of its pod, in case one has to be started.
    pub host: Value,
    pub agent: AgentRequest,
    pub assignment: Assignment,
    pub recipe: Value,
}

/// One for each of the bundle's jobs.
pub fn preview_jobs(plan: &Plan, bundle: &Bundle) -> Result<Vec<WithAgent>> {
    let mut jobs = Vec::new();
    for workload in &bundle.workloads {
        let mut job = WithAgent::default();
        if let Some(preview) = plan.preview_agent(&workload.document.object)? {
            job.dealt = DealtConfig::for_workers(plan, &preview)?;
            job.awaits_client = awaits_client(&preview, &plan.options, plan.call.shows_terminal);
            job.preview = Some(preview);
        }
        jobs.push(job);
    }
    Ok(jobs)
}

/// For a warm run with this name.
pub async fn prepare_warm_run(plan: &Plan, name: &str) -> Result<(WithAgent, WarmRun)> {
    let WarmHost { plan: host_plan, assignment } = plan.warm_host(name).await?;
    let host = host_plan.bundle()?.workloads.remove(0).document.object;
    host_plan.check_agent_fits(&host)?;
    let dealt = Some(DealtConfig::for_warm_run(plan, &assignment, Timestamp::now()));
    let job = WithAgent { preview: None, dealt, awaits_client: assignment.attached };
    Ok((job, WarmRun { host, agent: host_plan.agent_request(), assignment, recipe: plan.warm_recipe(name)? }))
}
