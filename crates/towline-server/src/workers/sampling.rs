//! Notes what a running job uses, for the page's chart.

use crate::app::App;
use crate::error::Result;
use crate::model::Job;
use futures::future::join_all;
use jiff::Timestamp;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use towline::State;
use towline::internal::{SessionError, agent_status};
use towline_core::tracker::JobRef;

/// Most jobs are over before this, and cost the cluster nothing.
const FIRST_PAUSE: Duration = Duration::from_secs(3);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
/// An interval is this part of the job's age, so that a day gives some 400 samples.
const AGE_IN_INTERVALS: u32 = 60;
const MOST_PODS_ASKED: usize = 4;
/// Listing the pods of a wider job again and again would burden its cluster.
const MOST_ACTIVE_PODS: u32 = 500;

/// Each sample is an exec, so a replica with many jobs takes fewer.
static TURNS: Semaphore = Semaphore::const_new(4);

/// `host` has the pods of the job with this id. It ends if they cannot be measured.
pub async fn run(app: Arc<App>, id: String, host: JobRef) {
    let mut pause = FIRST_PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        let _turn = TURNS.acquire().await;
        let Ok(Some(job)) = app.database.job(&id).await else { continue };
        let status = &job.report.status;
        if status.state != State::Running {
            continue;
        }
        match tokio::time::timeout(app.backends.patience(), sample(&app, &job, &host)).await {
            Ok(Ok(ControlFlow::Break(()))) => return,
            Ok(Err(problem)) => tracing::debug!("job {id} was not sampled: {problem}"),
            Ok(Ok(ControlFlow::Continue(()))) | Err(_) => {}
        }
        let age = status.started_at.map(|started| Timestamp::now().duration_since(started).unsigned_abs());
        pause = SHORTEST_INTERVAL.max(age.unwrap_or_default() / AGE_IN_INTERVALS);
    }
}

async fn sample(app: &App, job: &Job, host: &JobRef) -> Result<ControlFlow<()>> {
    if job.report.status.active > MOST_ACTIVE_PODS && job.report.open_tasks.is_none() {
        return Ok(ControlFlow::Continue(()));
    }
    let running = app.backends.containers(host, None, Duration::ZERO).await?;
    let agents: Vec<_> = running.iter().filter_map(|container| container.agent()).take(MOST_PODS_ASKED).collect();
    let has_no_agent = agents.is_empty() && !running.is_empty();
    let answers = join_all(agents.into_iter().map(agent_status)).await;
    let is_forbidden = |answer: &_| matches!(answer, Err(SessionError::Failed(failure)) if failure.code() == Some(403));
    if has_no_agent || answers.iter().any(is_forbidden) {
        return Ok(ControlFlow::Break(()));
    }
    let usages = || answers.iter().flatten().map(|(usage, _)| usage);
    let millicpus = usages().map(|usage| usage.millicpus).max();
    if let Some((millicpus, memory)) = millicpus.zip(usages().map(|usage| usage.memory_bytes).max()) {
        app.database.add_sample(&job.id, millicpus, memory).await?;
    }
    Ok(ControlFlow::Continue(()))
}
