//! The loop that takes a backend's observations and output to the tracker and the journal.

use super::recorder::Recorder;
use crate::backend::{BATCH_BYTES, Emission, ObserveJobs, Observer, OutputBatch, Step};
use crate::error::Result;
use crate::model::FollowScope;
use crate::store::frame::Note;
use crate::task::{shared_ticks, until};
use jiff::Timestamp;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use tokio::time::Instant;
use towline_core::tracker::Tracker;

/// Up to this many pods, each batch of output is written at once.
const FEW_LOGS: usize = 8;
/// How long the output of more pods gathers for one frame.
const FRAME_INTERVAL: Duration = Duration::from_millis(100);
/// Up to this many pods or jobs, each change and each second is worth a step of the tracker.
const FEW: usize = 32;
/// Each step may store a status. So in a large array, changes gather between steps for this long a pod.
const STEP_INTERVAL_FOR_A_POD: Duration = Duration::from_millis(2);
const LONGEST_STEP_INTERVAL: Duration = Duration::from_secs(1);
/// How often a step is taken among many pods or jobs when only the clock has moved.
const IDLE_STEP_INTERVAL: Duration = Duration::from_secs(5);

/// Records the job as it is now, with the output that it has so far.
pub async fn to_present(backend: &dyn ObserveJobs, recorder: &mut Recorder, scope: FollowScope) -> Result<()> {
    backend.snapshot(&mut recorder.tracker).await?;
    recorder.commit().await;
    read_logs_to_present(backend, recorder, scope).await?;
    if recorder.tracker.result().is_some() {
        complete(recorder, scope.reads_logs()).await;
    }
    Ok(())
}

/// Records the output so far of the pods that the tracker knows.
pub async fn read_logs_to_present(
    backend: &dyn ObserveJobs,
    recorder: &mut Recorder,
    scope: FollowScope,
) -> Result<()> {
    let mut observer = backend.observe(&recorder.tracker, scope);
    while !advance(&mut *observer, recorder) {
        loop {
            let emission = observer.next(&recorder.tracker).await?;
            let taken = take(emission, recorder);
            recorder.flush().await;
            recorder.heartbeat();
            if let Taken::EndOfLog(end) = taken {
                break end?;
            }
        }
    }
    Ok(())
}

/// Records the job until it has ended and its output has been read. The journal's other readers take its
/// writer for stalled after `stall_timeout` with no sign of life.
pub async fn to_end(
    mut observer: Box<dyn Observer + '_>,
    recorder: &mut Recorder,
    reads_logs: bool,
    stall_timeout: Duration,
) -> Result<()> {
    let _counted = Recording::begin();
    // Another observer may have read up to the present before this one.
    recorder.tracker.repeat_all_runs();
    let mut heartbeat = shared_ticks(Duration::from_secs(1).min(stall_timeout / 3));
    let mut last_step = Instant::now();
    let mut step_at = None;
    let mut flush_at = None;
    loop {
        tokio::select! {
            emission = observer.next(&recorder.tracker) => match take(emission?, recorder) {
                Taken::Output if recorder.tracker.pod_count() > FEW_LOGS && recorder.unflushed_output() < BATCH_BYTES => {
                    flush_at.get_or_insert_with(|| Instant::now() + FRAME_INTERVAL);
                    continue;
                }
                Taken::Output => {
                    recorder.flush().await;
                    continue;
                }
                // The backend has warned of a log that it could not read, and the job is followed without it.
                Taken::Observations | Taken::EndOfLog(_) => {}
            },
            () = until(flush_at) => {
                flush_at = None;
                recorder.flush().await;
                continue;
            }
            () = until(step_at) => {}
            _ = heartbeat.tick() => {
                recorder.heartbeat();
                recorder.update_writer(|writer| writer.outage = observer.outage());
                let is_crowded = recorder.tracker.pod_count().max(Recording::count()) > FEW;
                if is_crowded && last_step.elapsed() < IDLE_STEP_INTERVAL {
                    continue;
                }
            }
        }
        let due = last_step + step_interval(&recorder.tracker);
        if due > Instant::now() {
            step_at = Some(due);
            continue;
        }
        step_at = None;
        recorder.commit().await;
        if advance(&mut *observer, recorder) && recorder.tracker.result().is_some() {
            complete(recorder, reads_logs).await;
            return Ok(());
        }
        last_step = Instant::now();
    }
}

fn step_interval(tracker: &Tracker) -> Duration {
    let pods = tracker.pod_count().saturating_sub(FEW);
    STEP_INTERVAL_FOR_A_POD.saturating_mul(pods as u32).min(LONGEST_STEP_INTERVAL)
}

/// Says whether all output that there is has been emitted.
pub fn advance(observer: &mut dyn Observer, recorder: &mut Recorder) -> bool {
    let changed_runs = recorder.tracker.take_changed_runs();
    observer.advance(Step { tracker: &recorder.tracker, changed_runs, position_of: &|key| recorder.position(key) })
}

/// What an emission was.
pub enum Taken {
    Observations,
    Output,
    EndOfLog(Result<()>),
}

/// Gives an emission to the tracker, or adds it to the next frame.
pub fn take(emission: Emission, recorder: &mut Recorder) -> Taken {
    let OutputBatch { source, deliveries, position, end } = match emission {
        Emission::Output(batch) => *batch,
        Emission::Observations(observations) => {
            for observation in observations {
                recorder.tracker.observe(observation);
            }
            return Taken::Observations;
        }
    };
    recorder.add_output(&source, deliveries, position);
    let Some(end) = end else { return Taken::Output };
    if end.is_err() {
        // A later follower with more rights or luck should read the cluster, and not trust this journal.
        recorder.update_writer(|writer| writer.with_logs = false);
    }
    Taken::EndOfLog(end)
}

async fn complete(recorder: &mut Recorder, reads_logs: bool) {
    if reads_logs && let Some(gap) = recorder.tracker.unread_output(Timestamp::now()) {
        recorder.note_once("unread", Note::Gap(gap));
    }
    recorder.complete().await;
}

/// Counts the jobs that this process is recording.
struct Recording;

static RECORDINGS: AtomicUsize = AtomicUsize::new(0);

impl Recording {
    fn begin() -> Self {
        RECORDINGS.fetch_add(1, Ordering::Relaxed);
        Self
    }

    fn count() -> usize {
        RECORDINGS.load(Ordering::Relaxed)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        RECORDINGS.fetch_sub(1, Ordering::Relaxed);
    }
}
