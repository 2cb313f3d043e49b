//! Whether a job has ended, and how.

use super::ending::with_detail;
use super::pod::PodMemo;
use super::{Presence, Tracker};
use crate::status::{Kind, Reason, State, Verdict, exit};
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
        if self.pods.iter().any(PodMemo::needs_clearing) || self.needs_pod_list() {
            return None;
        }
        if self.subject.kind == Kind::Pod {
            let Some(pod) = self.pods.first() else { return Some(self.vanished()) };
            let ending = pod.ending()?;
            return Some(if ending.state == State::Cancelled {
                stop_verdict(&pod.view.meta).unwrap_or(ending)
            } else {
                ending
            });
        }
        let Some(job) = self.job() else { return self.once_pods_are_over(self.vanished()) };
        if let Some(verdict) = self.decided_by_pod(job) {
            return Some(verdict);
        }
        let is_deleted = job.meta.deleted.is_some() || self.job.presence == Presence::Deleted;
        if let Some(conclusion) =
            job.conclusion().filter(|conclusion| !is_deleted || self.ended_before_deletion(job, conclusion))
        {
            return Some(if job.complete.is_some() { self.completed(job) } else { self.failed(job, conclusion) });
        }
        if !is_deleted && self.job.presence == Presence::Present {
            return None;
        }
        self.once_pods_are_over(match (stop_verdict(&job.meta), &job.failing) {
            (Some(verdict), _) => verdict,
            (None, Some(failing)) if job.meta.deleted.is_none_or(|deleted| failing.since < deleted) => {
                self.failed(job, failing)
            }
            // Within one second, only its pods could tell whether its end or its deletion came first.
            (None, _) if job.conclusion().is_some() && self.pods_that_ended(State::Cancelled) == 0 => self.vanished(),
            (None, _) if is_deleted => {
                Verdict::new(State::Cancelled, Reason::Deleted, "someone deleted the job before it ended")
            }
            (None, _) => self.vanished(),
        })
    }

    /// The pods of a deleted Job may still write on their way out, unless they were orphaned.
    fn once_pods_are_over(&self, verdict: Verdict) -> Option<Verdict> {
        let mut running = self.pods.iter().filter(|pod| !pod.is_over());
        let Some(orphan) = running.clone().next().map(|pod| &pod.view.meta.name) else { return Some(verdict) };
        let are_orphans = self.suspects_orphans && running.all(|pod| pod.view.meta.deleted.is_none());
        are_orphans.then(|| {
            verdict.hint(format!("its pod {orphan} was left running; remove it with `towline delete pod/{orphan}`"))
        })
    }

    /// Pods that outlast their Job may only seem to, through a watch that lags, so they are listed again.
    pub(super) fn look_out_for_orphans(&mut self, now: Timestamp) {
        if self.is_gone()
            && now.duration_since(*self.gone_since.get_or_insert(now)) >= ORPHAN_WAIT
            && !self.suspects_orphans
        {
            (self.suspects_orphans, self.pods_confirmed) = (true, false);
        }
    }

    /// Whether the Job is further along than what is known of its pods, whose watch may lag.
    pub(super) fn needs_pod_list(&self) -> bool {
        let Some(job) = self.job().filter(|_| !self.pods_confirmed) else { return false };
        let over = self.pods.iter().filter(|pod| pod.is_over()).count();
        match job.conclusion() {
            Some(_) => over < self.pods.len() || over < job.succeeded.saturating_add(job.failed) as usize,
            None => self.job.presence != Presence::Present,
        }
    }

    /// A plain Job follows its pod by a second or two, and there is no need to wait for it.
    fn decided_by_pod(&self, job: &JobView) -> Option<Verdict> {
        // A Job does not end while its pod holds outputs, and nothing that comes later undoes the work.
        let is_held = self.pods.last().is_some_and(|pod| pod.view.has_holder()) && job.indexed.is_none();
        let has_no_rules = job.deadline.is_none() && !job.has_failure_rules && !job.has_success_policy;
        let is_plain = job.is_single() && (has_no_rules || is_held);
        let is_calm = !job.suspended && job.meta.deleted.is_none() && self.job.presence == Presence::Present;
        let ended_alone = |pod: &PodMemo| pod.view.is_terminal() && !pod.is_disrupted() && pod.view.reason.is_empty();
        // The controller names the failure a moment before it concludes, and the verdict must hold meanwhile.
        let fails_otherwise = job.failing.as_deref().is_some_and(|failing| failing.reason != "BackoffLimitExceeded");
        if !is_plain || !is_calm || fails_otherwise || !self.pods.iter().all(ended_alone) {
            return None;
        }
        let verdict = self.pods.last()?.ending()?;
        let is_last = verdict.state == State::Succeeded || self.pods.len() > job.retries as usize;
        is_last.then(|| self.after_attempts(verdict))
    }

    fn pods_that_ended(&self, state: State) -> usize {
        self.pods.iter().filter(|pod| pod.ending().is_some_and(|ending| ending.state == state)).count()
    }

    /// The controller goes on counting pods while a Job is being deleted, and may still conclude it.
    fn ended_before_deletion(&self, job: &JobView, conclusion: &Condition) -> bool {
        let decided = job.failing.as_deref().unwrap_or(conclusion).since;
        let Some(deleted) = job.meta.deleted.filter(|deleted| *deleted <= decided) else { return true };
        let count = |state| self.pods_that_ended(state);
        match job.complete {
            Some(_) if count(State::Cancelled) == 0 => {
                self.pods.last().is_some_and(|pod| pod.view.phase == Phase::Succeeded || pod.eviction.is_some())
            }
            Some(_) => count(State::Succeeded) >= if job.has_success_policy { 1 } else { job.completions as usize },
            None => {
                count(State::Failed) > job.retries as usize
                    || (deleted == decided && conclusion.reason != "BackoffLimitExceeded")
            }
        }
    }

    fn completed(&self, job: &JobView) -> Verdict {
        let counted = self.pods.iter().filter(|pod| pod.view.phase == Phase::Succeeded).filter_map(PodMemo::ending);
        let (clean, cut): (Vec<_>, Vec<_>) = counted.partition(|verdict| verdict.state == State::Succeeded);
        let needed = if job.has_success_policy { 1 } else { job.completions as usize };
        let really_succeeded = (job.succeeded as usize).saturating_sub(cut.len()).max(clean.len());
        if let Some(verdict) = cut.into_iter().next().filter(|_| really_succeeded < needed) {
            let cause = verdict.message.unwrap_or_default();
            let message = format!("{cause}; it exited with 0 when told to stop, so Kubernetes calls the Job complete");
            return Verdict::failed(verdict.reason.unwrap_or(Reason::Evicted), message)
                .hint("Kubernetes starts no new attempt after exit code 0: make the command exit with another code on SIGTERM");
        }
        // A pod last seen under orders to stop may be the very one that the Job counted.
        let unseen = |pod: &&PodMemo| !pod.view.is_terminal() && pod.was_cut_short();
        if let Some(pod) = self.pods.iter().rev().find(unseen).filter(|_| job.is_single() && clean.is_empty()) {
            let message = format!(
                "Kubernetes calls the Job complete, but pod {} was told to stop and nobody saw it end",
                pod.view.meta.name
            );
            return Verdict::new(State::Lost, Reason::Vanished, message).hint(LOOK_FIRST);
        }
        clean.into_iter().next_back().filter(|_| job.is_single()).unwrap_or(Verdict::plain(State::Succeeded))
    }

    fn failed(&self, job: &JobView, conclusion: &Condition) -> Verdict {
        if conclusion.reason == "DeadlineExceeded" {
            let deadline = duration::brief(Duration::from_secs(job.deadline.unwrap_or_default()));
            let started = self.pods.iter().any(|pod| pod.view.started().is_some());
            let when = if started || self.pods.is_empty() { "" } else { " before it could start" };
            return Verdict::failed(
                Reason::DeadlineExceeded,
                format!("the job ran past its deadline of {deadline}{when}"),
            )
            .hint("raise --deadline; it spans waiting and all attempts");
        }
        if let Some(verdict) = self.failed_by_tasks(job) {
            return verdict;
        }
        let failure = |pod: &PodMemo| {
            let ending = pod.ending().filter(|ending| ending.state != State::Succeeded);
            let is_own = ending.as_ref().is_some_and(|ending| ending.state == State::Failed);
            Some((pod.view.index, if is_own { ending } else { pod.failure_before_deletion().or(ending) }?))
        };
        let mut failures: Vec<_> = self.pods.iter().rev().filter_map(failure).collect();
        // Beside a failed pod, a parallel Job has those that the controller stopped because of it.
        if !job.is_single() {
            failures.sort_by_key(|(index, verdict)| (verdict.state != State::Failed, *index));
        }
        // With pods missing, the last one seen is the last attempt only if no retry could have followed it.
        let decided = job.failing.as_deref().unwrap_or(conclusion).since;
        let last_end = self.pods.last().and_then(|pod| pod.view.finished());
        let all_seen = self.pods.len() >= job.failed as usize
            || !job.is_single()
            || last_end.is_some_and(|end| decided.duration_since(end) < RETRY_BACKOFF);
        match failures.into_iter().next().filter(|(_, verdict)| verdict.state != State::Lost && all_seen) {
            Some((_, verdict)) => self.after_attempts(Verdict { state: State::Failed, ..verdict }),
            None => {
                let message = "the job failed, and its last pod is gone, with its exit code".to_owned();
                Verdict::failed(Reason::Error, with_detail(message, &conclusion.message))
            }
        }
    }

    /// An array ends as its lowest failed task did.
    fn failed_by_tasks(&self, job: &JobView) -> Option<Verdict> {
        let failed = job.indexed.as_ref().map(|_| self.failed_tasks(job))?;
        let (index, last_pod) = failed.first()?;
        let verdict = last_pod.and_then(|position| self.pods[position].ending());
        let verdict = verdict.unwrap_or_else(|| Verdict::failed(Reason::Error, "its pod is gone, with its exit code"));
        let cause = verdict.message.as_deref().unwrap_or_default();
        let message = format!("{} of {} tasks failed; in task {index}, {cause}", failed.len(), job.completions);
        let exit_code = verdict.exit_code.filter(|_| verdict.state != State::Lost).or(Some(exit::NO_CODE));
        Some(Verdict { state: State::Failed, message: Some(message), exit_code, ..verdict })
    }

    fn after_attempts(&self, mut verdict: Verdict) -> Verdict {
        let attempts: u32 = self.pods.iter().map(PodMemo::attempts).sum();
        if verdict.state == State::Failed && attempts > 1 && self.job().is_some_and(JobView::is_single) {
            verdict.message = verdict.message.map(|message| format!("{message} (after {attempts} attempts)"));
        }
        verdict
    }

    fn vanished(&self) -> Verdict {
        Verdict::new(State::Lost, Reason::Vanished, "the job is gone, and nobody saw how it ended").hint(LOOK_FIRST)
    }
}

const LOOK_FIRST: &str = "it may have done its work: look before you run it again";

/// Why Towline deleted the object, if it did.
fn stop_verdict(meta: &Meta) -> Option<Verdict> {
    meta.stop.as_deref().cloned().filter(|verdict| verdict.state.is_final() && verdict.exit_code.is_some())
}
