//! Whether a job has ended, and how.

use super::injected::OwnEnding;
use super::pod::PodRecord;
use super::presence::Presence;
use super::state::Tracker;
use super::wording::with_detail;
use crate::status::{Kind, Reason, State, Verdict};
use crate::syntax::duration;
use crate::view::{Condition, JobView, Meta, Phase};
use jiff::{SignedDuration, Timestamp};
use std::time::Duration;

/// How long the garbage collector gets to start on a deleted Job's pods before they count as orphans.
const ORPHAN_WAIT: SignedDuration = SignedDuration::from_secs(10);

/// The least that the Job controller waits before it tries again.
const RETRY_BACKOFF: SignedDuration = SignedDuration::from_secs(10);

impl Tracker {
    /// The job's outcome, as soon as it is certain.
    pub(super) fn outcome(&self) -> Option<Verdict> {
        if self.pods.needing_eviction_check().next().is_some() || self.needs_pod_list() {
            return None;
        }
        if self.subject.kind == Kind::Pod {
            let Some(pod) = self.pods.all().first() else { return Some(vanished()) };
            let ending = pod.ending()?;
            return match stop_verdict(&pod.view.meta) {
                Some(verdict) if ending.state == State::Cancelled => Some(verdict),
                _ => Some(ending),
            };
        }
        let Some(job) = self.job() else { return self.once_pods_are_over(vanished) };
        match self.own_ending(job) {
            Some(OwnEnding::Pod(verdict)) => return Some(self.with_attempt_count(verdict)),
            Some(OwnEnding::AllTasks) => {
                return Some(self.failed_by_tasks(job).unwrap_or(Verdict::plain(State::Succeeded)));
            }
            None => {}
        }
        if let Some(verdict) = self.decided_by_pod(job) {
            return Some(verdict);
        }
        let is_deleted = job.meta.deleted.is_some() || self.job.presence() == Presence::Deleted;
        if let Some(conclusion) = job.conclusion()
            && (!is_deleted || self.ended_before_deletion(job, conclusion))
        {
            return Some(if job.complete.is_some() { self.completed(job) } else { self.failed(job, conclusion) });
        }
        if !is_deleted && self.job.presence() == Presence::Present {
            return None;
        }
        self.once_pods_are_over(|| match (stop_verdict(&job.meta), &job.failing) {
            (Some(verdict), _) => verdict,
            (None, Some(failing)) if job.meta.deleted.is_none_or(|deleted| failing.since < deleted) => {
                self.failed(job, failing)
            }
            // Within one second, only its pods could tell whether its end or its deletion came first.
            (None, _) if job.conclusion().is_some() && self.pods.counts().cancelled == 0 => vanished(),
            (None, _) if is_deleted => {
                Verdict::new(State::Cancelled, Reason::Deleted, "someone deleted the job before it ended")
            }
            (None, _) => vanished(),
        })
    }

    /// The pods of a deleted Job may still write on their way out, unless they were orphaned.
    fn once_pods_are_over(&self, verdict: impl FnOnce() -> Verdict) -> Option<Verdict> {
        let Some(active) = self.pods.active().next() else { return Some(verdict()) };
        let are_orphans = self.suspects_orphans && self.pods.active().all(|pod| pod.view.meta.deleted.is_none());
        if !are_orphans {
            return None;
        }
        let orphan = &active.view.meta.name;
        Some(verdict().hint(format!("its pod {orphan} was left running; remove it with `towline delete pod/{orphan}`")))
    }

    /// Pods that outlast their Job may only seem to, through a watch that lags, so they are listed again.
    pub(super) fn check_for_orphans(&mut self, now: Timestamp) {
        if !self.is_gone() || self.suspects_orphans {
            return;
        }
        let gone_since = *self.gone_since.get_or_insert(now);
        if now.duration_since(gone_since) >= ORPHAN_WAIT {
            self.suspects_orphans = true;
            self.pods_listed_after_end = false;
        }
    }

    /// Whether the Job is further along than what is known of its pods, whose watch may lag.
    pub(super) fn needs_pod_list(&self) -> bool {
        let Some(job) = self.job() else { return false };
        if self.pods_listed_after_end {
            return false;
        }
        match job.conclusion() {
            Some(_) => self.pods.active().next().is_some() || self.unseen_pods() > 0,
            None => self.job.presence() != Presence::Present,
        }
    }

    /// A plain Job follows its pod by a second or two, and there is no need to wait for it.
    fn decided_by_pod(&self, job: &JobView) -> Option<Verdict> {
        // A Job does not end while its pod holds outputs, and nothing that comes later undoes the work.
        let is_held = self.pods.all().last().is_some_and(|pod| pod.view.has_holder()) && job.indexed.is_none();
        let has_no_rules = job.deadline.is_none() && !job.has_failure_rules && !job.has_success_policy;
        let is_plain = job.is_single() && (has_no_rules || is_held);
        let is_undisturbed = !job.suspended && job.meta.deleted.is_none() && self.job.presence() == Presence::Present;
        let ended_alone = |pod: &PodRecord| pod.view.is_terminal() && !pod.is_disrupted() && pod.view.reason.is_empty();
        // The controller names the failure a moment before it concludes, and the verdict must hold meanwhile.
        let fails_otherwise = job.failing.as_deref().is_some_and(|failing| failing.reason != "BackoffLimitExceeded");
        if !is_plain || !is_undisturbed || fails_otherwise || !self.pods.all().iter().all(ended_alone) {
            return None;
        }
        let verdict = self.pods.all().last()?.ending()?;
        let is_last = verdict.state == State::Succeeded || self.pod_count() > job.retries as usize;
        is_last.then(|| self.with_attempt_count(verdict))
    }

    /// The controller goes on counting pods while a Job is being deleted, and may still conclude it.
    fn ended_before_deletion(&self, job: &JobView, conclusion: &Condition) -> bool {
        let decided = job.failing.as_deref().unwrap_or(conclusion).since;
        let Some(deleted) = job.meta.deleted.filter(|deleted| *deleted <= decided) else { return true };
        let counts = self.pods.counts();
        match job.complete {
            Some(_) if counts.cancelled == 0 => {
                self.pods.all().last().is_some_and(|pod| pod.view.phase == Phase::Succeeded || pod.eviction.is_some())
            }
            Some(_) => counts.succeeded >= successes_needed(job),
            None => counts.failed > job.retries || (deleted == decided && conclusion.reason != "BackoffLimitExceeded"),
        }
    }

    fn completed(&self, job: &JobView) -> Verdict {
        let counted =
            self.pods.all().iter().filter(|pod| pod.view.phase == Phase::Succeeded).filter_map(PodRecord::ending);
        let (clean, cut): (Vec<_>, Vec<_>) = counted.partition(|verdict| verdict.state == State::Succeeded);

        let really_succeeded = (job.succeeded as usize).saturating_sub(cut.len()).max(clean.len());
        if really_succeeded < successes_needed(job) as usize
            && let Some(verdict) = cut.into_iter().next()
        {
            let cause = verdict.message.unwrap_or_default();
            let message = format!("{cause}; it exited with 0 when told to stop, so Kubernetes calls the Job complete");
            return Verdict::failed(verdict.reason.unwrap_or(Reason::Evicted), message)
                .hint("Kubernetes starts no new attempt after exit code 0: make the command exit with another code on SIGTERM");
        }
        if !job.is_single() {
            return Verdict::plain(State::Succeeded);
        }
        if let Some(verdict) = clean.into_iter().next_back() {
            return verdict;
        }
        // A pod last seen under orders to stop may be the very one that the Job counted.
        let unseen = |pod: &&PodRecord| !pod.view.is_terminal() && pod.was_cut_short();
        if let Some(pod) = self.pods.all().iter().rev().find(unseen) {
            let message = format!(
                "Kubernetes calls the Job complete, but pod {} was told to stop and nobody saw it end",
                pod.view.meta.name
            );
            return Verdict::new(State::Lost, Reason::Vanished, message).hint(LOOK_FIRST);
        }
        Verdict::plain(State::Succeeded)
    }

    fn failed(&self, job: &JobView, conclusion: &Condition) -> Verdict {
        if conclusion.reason == "DeadlineExceeded" {
            let deadline = duration::brief(Duration::from_secs(job.deadline.unwrap_or_default()));
            let started = self.pods.first_start().is_some();
            let when = if started || self.pod_count() == 0 { "" } else { " before it could start" };
            return Verdict::failed(
                Reason::DeadlineExceeded,
                format!("the job ran past its deadline of {deadline}{when}"),
            )
            .hint("raise --deadline; it spans waiting and all attempts");
        }
        if let Some(verdict) = self.failed_by_tasks(job) {
            return verdict;
        }
        let failure = |pod: &PodRecord| {
            let verdict = match pod.ending() {
                Some(ending) if ending.state == State::Failed => ending,
                Some(ending) if ending.state != State::Succeeded => pod.failure_before_deletion().unwrap_or(ending),
                _ => pod.failure_before_deletion()?,
            };
            Some((pod.view.index, verdict))
        };
        let mut failures: Vec<_> = self.pods.all().iter().rev().filter_map(failure).collect();
        // Beside a failed pod, a parallel Job has those that the controller stopped because of it.
        if !job.is_single() {
            failures.sort_by_key(|(index, verdict)| (verdict.state != State::Failed, *index));
        }
        // With pods missing, the last one seen is the last attempt only if no retry could have followed it.
        let decided = job.failing.as_deref().unwrap_or(conclusion).since;
        let last_end = self.pods.all().last().and_then(|pod| pod.view.finished());
        let all_seen = self.pod_count() >= job.failed as usize
            || !job.is_single()
            || last_end.is_some_and(|end| decided.duration_since(end) < RETRY_BACKOFF);
        match failures.into_iter().next().filter(|(_, verdict)| verdict.state != State::Lost && all_seen) {
            Some((_, verdict)) => self.with_attempt_count(Verdict { state: State::Failed, ..verdict }),
            None => {
                let message = "the job failed, and its last pod is gone, with its exit code".to_owned();
                Verdict::failed(Reason::Error, with_detail(message, &conclusion.message))
            }
        }
    }

    /// An array ends as its lowest failed task did.
    fn failed_by_tasks(&self, job: &JobView) -> Option<Verdict> {
        job.indexed.as_ref()?;
        let failed = self.pods.tasks().failed_indexes(self.job_facts(job, true));
        let index = *failed.first()?;
        let verdict = self.pods.tasks().failed_pod(index).and_then(|position| self.pods.all()[position].ending());
        let verdict = verdict.unwrap_or_else(|| Verdict::failed(Reason::Error, "its pod is gone, with its exit code"));
        Some(match job.has_workers() {
            true => Verdict { state: State::Failed, ..verdict },
            false => verdict.for_array(index, failed.len(), job.completions as usize),
        })
    }

    fn with_attempt_count(&self, mut verdict: Verdict) -> Verdict {
        let attempts: u64 = self.pods.all().iter().map(|pod| u64::from(pod.attempts())).sum();
        if verdict.state == State::Failed && attempts > 1 && self.job().is_some_and(JobView::is_single) {
            verdict.message = verdict.message.map(|message| format!("{message} (after {attempts} attempts)"));
        }
        verdict
    }
}

fn vanished() -> Verdict {
    Verdict::new(State::Lost, Reason::Vanished, "the job is gone, and nobody saw how it ended").hint(LOOK_FIRST)
}

fn successes_needed(job: &JobView) -> u32 {
    if job.has_success_policy { 1 } else { job.completions }
}

const LOOK_FIRST: &str = "it may have done its work: look before you run it again";

/// Why Towline deleted the object, if it did.
fn stop_verdict(meta: &Meta) -> Option<Verdict> {
    meta.stop.as_deref().cloned().filter(|verdict| verdict.state.is_final() && verdict.exit_code.is_some())
}
