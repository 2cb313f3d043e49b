//! Works out what follows from the observations so far.

use super::history::Change;
use super::state::{LastReport, Tracker};
use crate::event::Event;
use crate::status::{JobStatus, Notice, Report, Verdict};
use jiff::Timestamp;

/// Each report is stored, so one with all the attempts of a large array would make a journal quadratic.
const LATEST_ATTEMPTS: usize = 100;
const ALL_ATTEMPTS: usize = usize::MAX;

/// What a step brought to light.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Changes {
    /// Lifecycle events, in order.
    pub events: Vec<Event>,
    /// Things to tell the user.
    pub notices: Vec<Notice>,
    /// The job's status, if it has changed.
    pub report: Option<Report>,
}

impl Tracker {
    /// Works out what follows from all observations so far. The report lists every attempt, so to
    /// follow a job, use [`Self::step_with_latest_attempts`].
    pub fn step(&mut self, now: Timestamp) -> Changes {
        self.step_listing(ALL_ATTEMPTS, now)
    }

    /// As [`Self::step`], but a report that is not final lists only the latest 100 attempts. Its cost
    /// grows with the changed pods, the active pods and the failed tasks, and not with all the pods.
    pub fn step_with_latest_attempts(&mut self, now: Timestamp) -> Changes {
        self.step_listing(LATEST_ATTEMPTS, now)
    }

    /// The status that [`Self::step`] would report, at far less cost, for a tracker that is needed no more.
    pub fn into_status(mut self, now: Timestamp) -> Option<JobStatus> {
        if self.result().is_some() || !self.is_informed() {
            return self.job.into_result();
        }
        let (report, _) = self.evaluate(ALL_ATTEMPTS, now);
        Some(report.status)
    }

    /// As [`Self::step`], for a job whose outcome its pods do not decide. `complete` is given its status with no
    /// outcome and no attempts, and makes the report of that.
    pub fn step_through(&mut self, now: Timestamp, complete: impl FnOnce(JobStatus) -> Report) -> Changes {
        self.step_by(now, |tracker| {
            let mut report = complete(tracker.status(Verdict::default(), 0, now));
            if report.status.state.is_final() {
                report.status.held_by = tracker.held_by();
            }
            tracker.with_history(report, now)
        })
    }

    fn step_listing(&mut self, most_attempts: usize, now: Timestamp) -> Changes {
        self.step_by(now, |tracker| tracker.evaluate(most_attempts, now))
    }

    fn step_by(&mut self, now: Timestamp, evaluate: impl FnOnce(&mut Self) -> (Report, Vec<Change>)) -> Changes {
        let mut changes = Changes::default();
        if !self.is_informed() || matches!(self.last_report, LastReport::Final) {
            return changes;
        }
        if let Some(status) = self.result() {
            changes.report = Some(status.clone().into());
            self.last_report = LastReport::Final;
            return changes;
        }
        self.check_for_orphans(now);
        let (report, new_history) = evaluate(self);
        for change in new_history {
            if let Some(notice) = self.retry_notice(&change) {
                changes.notices.push(notice);
            }
            changes.events.push(self.event_for(change, &report.status));
        }
        if report.status.state.is_final() {
            self.job.set_result(report.status.clone());
            self.last_report = LastReport::Final;
            changes.report = Some(report);
        } else if !matches!(&self.last_report, LastReport::Interim(last) if **last == report) {
            self.last_report = LastReport::Interim(Box::new(report.clone()));
            changes.report = Some(report);
        }
        changes
    }

    /// The job's report, and what it adds to the history of the job and its pods.
    fn evaluate(&mut self, most_attempts: usize, now: Timestamp) -> (Report, Vec<Change>) {
        let mut report = Report::default();
        if let Some(outcome) = self.outcome() {
            report.status = self.status(outcome, ALL_ATTEMPTS, now);
        } else {
            let (verdict, standstill) = self.progress(now);
            report.status = self.status(verdict, most_attempts, now);
            report.standstill = standstill;
        }
        self.with_history(report, now)
    }

    fn with_history(&mut self, mut report: Report, now: Timestamp) -> (Report, Vec<Change>) {
        if report.status.state.is_final() {
            self.fill_in_from_earlier(&mut report.status);
        }
        let new_history = self.update_history(&report.status, now);
        report.status.history = self.job.history().to_vec();
        (report, new_history)
    }

    fn fill_in_from_earlier(&mut self, status: &mut JobStatus) {
        let Some(earlier) = self.earlier_status.take() else { return };
        if earlier.state.is_final() {
            *status = *earlier;
        } else if status.created_at.is_none() {
            status.created_at = earlier.created_at;
            status.labels = earlier.labels;
            status.images = earlier.images;
            status.command = earlier.command;
        }
    }
}
