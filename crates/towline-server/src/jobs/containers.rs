//! Finds a job's running containers, on any replica.

use crate::app::{App, signal_or_poll};
use crate::error::{Problem, Result};
use crate::model::{Job, Phase};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use towline::internal::{RunningContainer, ask_for_attempts};

const LONGEST_WAIT: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub type Containers = Vec<Arc<dyn RunningContainer>>;

async fn look(
    app: &App,
    job: &Job,
    (index, pod): (Option<u32>, Option<&str>),
    patience: Duration,
) -> Result<Containers> {
    if job.uid.is_empty() {
        return Ok(Vec::new());
    }
    let options = app.database.stored_options(&job.id).await?;
    let host = options.host(&job.report.status);
    let looking = async {
        match options.dealt {
            None => app.backends.containers(&host, index, patience).await,
            Some(_) if job.phase == Phase::Ended => Ok(Vec::new()),
            Some(_) => ask_for_attempts(&*app.backends.kubernetes(&job.cluster).await?, &host, &job.uid, pod).await,
        }
    };
    let silent = |_| Problem::unavailable(format!("cluster {} does not answer", job.cluster));
    let mut found = tokio::time::timeout(patience + app.backends.patience(), looking).await.map_err(silent)??;
    found.retain(|container| {
        (index.is_none() || container.index() == index) && pod.is_none_or(|pod| container.pod() == pod)
    });
    Ok(found)
}

/// Those that run or are kept now: all of them, or those of one task or one pod.
pub async fn containers(app: &App, job: &Job, index: Option<u32>, pod: Option<&str>) -> Result<Containers> {
    look(app, job, (index, pod), Duration::ZERO).await
}

/// The same, after waiting some seconds for one if the job has not ended.
pub async fn await_containers(app: &App, mut job: Job, index: Option<u32>) -> Result<Containers> {
    let mut changes = app.signals.watch_job(&job.id);
    let deadline = Instant::now() + LONGEST_WAIT;
    let mut pause = FIRST_PAUSE;
    loop {
        let left = if job.phase == Phase::Ended { Duration::ZERO } else { deadline.duration_since(Instant::now()) };
        let found = look(app, &job, (index, None), left).await?;
        if !found.is_empty() || left.is_zero() || app.signals.shutdown.is_cancelled() {
            return Ok(found);
        }
        signal_or_poll(changes.changed(), pause.min(deadline.duration_since(Instant::now()))).await;
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        let Some(fresh) = app.database.job(&job.id).await? else { return Ok(Vec::new()) };
        job = fresh;
    }
}
