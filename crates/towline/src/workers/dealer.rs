//! The loop of a dealt job's writer: it takes in news, stores what follows from that, and only then gives orders.

use super::durability::{Durability, OrderGate};
use super::fetching::Fetching;
use super::host::Host;
use super::job::{DealtJob, saved_changes};
use super::link::{LinkNews, Preparation};
use super::links::{Claim, Links};
use crate::backend::Emission;
use crate::error::Result;
use crate::follow::Recorder;
use crate::store::frame::{Frame, Note};
use crate::task::until;
use crate::transfer::{OutputRequest, fetched_notice};
use futures::future::OptionFuture;
use jiff::Timestamp;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, Interval, MissedTickBehavior};
use towline_core::dealing::{Dealing, Dismissal, Step};
use towline_core::status::{Notice, Reason, State, Verdict};
use towline_protocol::work::{Assignment, Order, Ticket};

/// How often it looks for the order to stop.
const TICK: Duration = Duration::from_millis(50);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// Each status is stored, and lists the failed tasks. So changes gather for this long, and this much for each of those.
const STATUS_INTERVAL: Duration = Duration::from_millis(250);
const STATUS_INTERVAL_FOR_A_FAILURE: Duration = Duration::from_micros(50);
/// How long a job that is done waits for its pods to end, and for those that are still starting.
const LAST_WAIT: Duration = Duration::from_secs(3);

/// What a dealer is to do, and what only the job's submitter can give it.
#[derive(Default)]
pub struct Commission {
    /// Whether it only takes in what has happened, and starts no task.
    pub is_present_only: bool,
    pub marks_caught_up: bool,
    pub assignment: Option<Assignment>,
    pub preparation: Option<Preparation>,
    pub claim: Option<Claim>,
    /// What the job's followers are told first.
    pub notices: Vec<Notice>,
    /// A service has these two: its journals are copied elsewhere, and it keeps outputs for its callers.
    pub durability: Option<Durability>,
    pub output_request: Option<Arc<OutputRequest>>,
}

enum News {
    Link(Arc<str>, LinkNews),
    Fetched(Ticket, Option<String>),
    Host(Emission),
    Time,
}

struct Dealer<'a> {
    job: &'a DealtJob,
    recorder: Recorder,
    dealing: Dealing,
    host: Host<'a>,
    links: Links,
    gate: Option<OrderGate>,
    fetching: Option<Fetching>,
    assignment: Option<Assignment>,
    is_present_only: bool,
    marks_caught_up: bool,
    /// The pods whose ends the dealing knows of.
    ended_pods: HashSet<String>,
    /// Once the dealing is done, with the end of the wait for the pods.
    ending: Option<(Dismissal, Instant)>,
    ticks: Interval,
    started: Instant,
    last_heartbeat: Instant,
    last_status: Option<Instant>,
    has_new_status: bool,
}

/// Deals until the job has ended, or for the present only, until its workers have told all that has happened.
pub async fn deal(job: &DealtJob, mut recorder: Recorder, commission: Commission) -> Result<()> {
    recorder.update_writer(|writer| writer.with_logs = true);
    let mut host = Host::new(job, &mut recorder);
    if recorder.tracker.result().is_some() {
        return host.finish(&mut recorder).await;
    }
    let Commission {
        is_present_only,
        marks_caught_up,
        assignment,
        preparation,
        claim,
        notices,
        durability,
        output_request,
    } = commission;
    recorder.add_frame(Frame { notes: notices.into_iter().map(Note::Notice).collect(), ..Frame::default() });
    let mut links = Links::new(preparation, durability.clone());
    match claim {
        // Most warm runs are over before a watch of their pod would have begun.
        Some(claim) => links.adopt(job, claim),
        None if is_present_only => host.look(&mut recorder).await?,
        None => host.observe(&recorder),
    }
    let dealing = job.replay();
    let fetching = Fetching::new(job, output_request, dealing.running());
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut dealer = Dealer {
        job,
        recorder,
        dealing,
        host,
        links,
        gate: durability.map(OrderGate::new),
        fetching: fetching.filter(|_| !is_present_only),
        assignment: assignment.or_else(|| job.config.assignment.clone()),
        is_present_only,
        marks_caught_up,
        ended_pods: HashSet::new(),
        ending: None,
        ticks,
        started: Instant::now(),
        last_heartbeat: Instant::now(),
        last_status: None,
        has_new_status: false,
    };
    dealer.begin();
    dealer.run().await
}

impl Dealer<'_> {
    fn begin(&mut self) {
        if self.job.config.warm.as_ref().is_some_and(|warm| warm.is_attached) {
            self.dealing.tell_of_setup();
        }
        if self.job.is_journal_cut() {
            let message = "its client has gone, and the store had no room for what that knew of the job";
            self.dealing.stop(Verdict::new(State::Lost, Reason::Vanished, message));
        }
        if self.assignment.is_none() && !self.dealing.has_dealt() {
            self.dealing.stop(Verdict::failed(Reason::ClientLost, "its client went away before the command was sent"));
        }
        self.look_for_stop();
        self.see_pods();
    }

    async fn run(mut self) -> Result<()> {
        loop {
            self.act().await;
            if self.ending.is_none() && self.dealing.is_done() {
                self.begin_ending().await;
            }
            let has_caught_up = self.has_caught_up();
            match &self.ending {
                Some(_) if self.has_ended() => return self.conclude().await,
                Some(_) => {}
                None if self.is_present_only && has_caught_up => {
                    self.record_status().await;
                    return Ok(());
                }
                None if self.status_due().is_some_and(|due| due <= Instant::now()) => self.record_status().await,
                None => {}
            }
            if has_caught_up && std::mem::take(&mut self.marks_caught_up) {
                self.recorder.mark_caught_up().await;
            }
            let news = self.next().await?;
            self.take(news);
            while let Ok((pod, news)) = self.links.news.try_recv() {
                self.take_from_link(pod, news);
            }
        }
    }

    fn has_caught_up(&self) -> bool {
        let has_waited = self.started.elapsed() >= self.job.settings.timeouts.request;
        has_waited || (self.host.tracker(&self.recorder).is_informed() && self.links.have_caught_up())
    }

    async fn next(&mut self) -> Result<News> {
        let status_due = self.status_due().filter(|_| self.ending.is_none());
        let fetched = OptionFuture::from(self.fetching.as_mut().map(Fetching::next));
        Ok(tokio::select! {
            Some((pod, news)) = self.links.news.recv() => News::Link(pod, news),
            Some(Some((ticket, problem))) = fetched => News::Fetched(ticket, problem),
            emission = self.host.next(&self.recorder) => News::Host(emission?),
            _ = self.ticks.tick() => News::Time,
            () = until(status_due) => News::Time,
        })
    }

    fn take(&mut self, news: News) {
        match news {
            News::Link(pod, news) => self.take_from_link(pod, news),
            News::Fetched(ticket, problem) => self.dealing.fetched(ticket, problem),
            News::Host(emission) => {
                // What a worker has told before its end counts first.
                while let Ok((pod, news)) = self.links.news.try_recv() {
                    self.take_from_link(pod, news);
                }
                let is_output = matches!(emission, Emission::Output(_));
                self.host.take(emission, &mut self.recorder);
                if !is_output {
                    self.see_pods();
                }
            }
            News::Time => self.take_time(),
        }
    }

    fn take_time(&mut self) {
        self.look_for_stop();
        if self.last_heartbeat.elapsed() < HEARTBEAT_INTERVAL {
            return;
        }
        self.last_heartbeat = Instant::now();
        self.recorder.heartbeat();
        if let Some(gate) = &mut self.gate {
            gate.make_due();
        }
        let outage = self.host.outage();
        self.recorder.update_writer(|writer| writer.outage = outage);
        self.host.observe(&self.recorder);
        self.host.advance(&mut self.recorder);
        self.see_pods();
    }

    fn look_for_stop(&mut self) {
        if let Some(verdict) = self.job.requested_stop() {
            self.dealing.stop(verdict);
        }
    }

    /// Links to the pods that run, and tells the dealing of those that have ended.
    fn see_pods(&mut self) {
        let tracker = self.host.tracker(&self.recorder);
        if !tracker.is_informed() {
            return;
        }
        let now = Timestamp::now();
        self.has_new_status = true;
        for (pod, ending) in tracker.pods_with_endings() {
            let uid = &pod.meta.uid;
            let position = self.dealing.worker_in(uid).map(|(_, position)| position);
            let is_wanted = position.is_some() || !self.is_present_only || self.ending.is_some();
            match ending {
                Some(ending) if self.ended_pods.insert(uid.clone()) => {
                    self.links.remove(uid);
                    self.dealing.pod_ended(uid, &ending, tracker.is_stopping_its_pods(), now);
                }
                None if is_wanted && pod.runs_agent() && !self.links.has(uid) => {
                    self.links.open(self.job, pod, position, self.dealing.has_dealt_to(uid))
                }
                _ => {}
            }
        }
        let seen: HashSet<_> = tracker.pod_uids().collect();
        let unseen = self.dealing.workers().map(|(_, pod)| pod.uid.clone());
        for uid in unseen.filter(|uid| !seen.contains(uid.as_str())).collect::<Vec<_>>() {
            self.dealing.pod_ended(&uid, &Verdict::plain(State::Lost), false, now);
        }
        if let Some(verdict) = tracker.outcome_of_pods() {
            self.dealing.job_ended(verdict, now);
        }
    }

    fn take_from_link(&mut self, pod: Arc<str>, news: LinkNews) {
        let Some(link) = self.links.note(&pod, &news) else { return };
        let now = Timestamp::now();
        match (news, &mut self.ending, link.worker) {
            (LinkNews::Opened(..), Some((dismissal, _)), _) => link.send(dismissal.order.clone()),
            (LinkNews::Over, Some((dismissal, _)), _) => dismissal.note_taken(link.index),
            (_, Some(_), _) => {}
            (LinkNews::Opened(backlog, _), ..) => {
                // Only a client that has sent the assignment counts as attending the job.
                if let Some(assignment) = self.assignment.clone().filter(|_| !self.is_present_only) {
                    link.send(Order::Assign(assignment));
                }
                let worker = self.dealing.opened(link.pod.clone(), backlog.start, now);
                self.links.name_worker(pod, worker);
            }
            (LinkNews::Ready(is_ready), _, Some(worker)) => self.dealing.set_ready(worker, is_ready),
            (LinkNews::Events(events, position), _, Some(worker)) => {
                self.dealing.take_events(worker, events, position, now)
            }
            (LinkNews::Unprepared(cause), ..) => {
                let message = format!("the job's files could not be put in pod {}: {cause}", link.pod.name);
                let hint = "check the paths of --send; a path that only root may write is mounted if you name --user";
                self.dealing.stop(Verdict::failed(Reason::SendFailed, message).hint(hint));
            }
            (LinkNews::Over, ..) => {
                if let Some((worker, _)) = self.dealing.worker_in(&pod) {
                    self.dealing.forgotten_by(worker, now);
                }
            }
            (news @ (LinkNews::Trouble(_) | LinkNews::Gone), _, worker) => {
                if let LinkNews::Trouble(cause) = news {
                    let warning = format!("pod {} cannot be reached, and is tried again: {cause}", link.pod.name);
                    self.job.settings.notices.warn_once("out of reach", warning);
                }
                worker.into_iter().for_each(|worker| self.dealing.set_ready(worker, false));
                self.host.observe(&self.recorder);
            }
            (LinkNews::Ready(_) | LinkNews::Events(..), _, None) => {}
        }
    }

    /// Deals what can be dealt, stores the step, and carries it out.
    async fn act(&mut self) {
        if !self.is_present_only {
            self.dealing.deal(Timestamp::now());
        }
        let Step { changes, output, gaps, notices, mut orders, started, to_fetch } = self.dealing.take_step();
        let notes = gaps.into_iter().map(Note::Gap).chain(notices.into_iter().map(Note::Notice)).collect();
        self.has_new_status |= !changes.is_empty();
        let output_size = output.iter().map(|output| output.records().0.len()).sum();
        self.recorder.add_frame(Frame { output, notes, saved: saved_changes(&changes) });
        let had_journal = !self.recorder.has_given_up();
        self.recorder.flush().await;
        if had_journal && self.recorder.has_given_up() {
            self.job.mark_journal_cut();
        }
        if let Some(gate) = &mut self.gate {
            orders = gate.pass(orders, output_size).await;
        }
        let may_be_given = |order: &Order| !self.is_present_only || !matches!(order, Order::Start { .. });
        for (worker, order) in orders.into_iter().filter(|(_, order)| may_be_given(order)) {
            self.links.of_worker(worker).into_iter().for_each(|link| link.send(order.clone()));
        }
        let Some(fetching) = &mut self.fetching else { return };
        for attempt in &started {
            self.links.of_worker(attempt.worker).into_iter().for_each(|link| fetching.sync(attempt, &link.agent));
        }
        for attempt in &to_fetch {
            let link = self.links.of_worker(attempt.worker);
            link.into_iter().for_each(|link| fetching.fetch(attempt, &link.agent, &link.pod.name));
        }
        changes.iter().filter_map(|change| change.ended_attempt()).for_each(|ticket| fetching.forget(ticket));
    }

    fn status_due(&self) -> Option<Instant> {
        let interval = STATUS_INTERVAL + STATUS_INTERVAL_FOR_A_FAILURE * self.dealing.failed_tasks() as u32;
        self.has_new_status.then(|| self.last_status.map_or(self.started, |last| last + interval))
    }

    async fn record_status(&mut self) {
        let now = Timestamp::now();
        let host = self.host.tracker(&self.recorder);
        let of_pods = host.is_informed().then(|| host.progress(now));
        let step = self.recorder.tracker.step_through(now, |status| self.dealing.interim_report(status, of_pods));
        self.recorder.commit_step(step).await;
        self.has_new_status = false;
        self.last_status = Some(Instant::now());
    }

    async fn begin_ending(&mut self) {
        if let Some(gate) = &self.gate {
            gate.durability.confirm().await;
        }
        let dismissal = Dismissal::new(&self.dealing, self.job.config.warm.as_ref().map(|warm| warm.start));
        self.links.send_to_all(&dismissal.order);
        self.ending = Some((dismissal, Instant::now() + LAST_WAIT));
        if self.job.config.warm.is_none() {
            self.host.observe(&self.recorder);
        }
        self.see_pods();
    }

    fn has_ended(&self) -> bool {
        self.ending.as_ref().is_some_and(|(dismissal, deadline)| {
            let is_over = !self.links.is_any_alive() && dismissal.is_over(self.host.tracker(&self.recorder));
            is_over || *deadline <= Instant::now()
        })
    }

    async fn conclude(mut self) -> Result<()> {
        // The outcome can be recorded only for a job that has been seen.
        while !self.recorder.tracker.is_informed() {
            let emission = self.host.next(&self.recorder).await?;
            self.host.take(emission, &mut self.recorder);
        }
        if self.ending.as_ref().is_some_and(|(dismissal, _)| dismissal.must_end_host(self.host.tracker(&self.recorder)))
            && let Err(error) = self.host.end(&self.dealing.verdict()).await
        {
            self.job.settings.notices.warn(format!("{error}; the job's pods end by themselves after --idle"));
        }
        let places = self.fetching.as_ref().map_or(&[][..], |fetching| &fetching.places);
        let notes = fetched_notice(places).into_iter().map(Note::Notice).collect();
        self.recorder.add_frame(Frame { notes, ..Frame::default() });
        let now = Timestamp::now();
        let step = self.recorder.tracker.step_through(now, |status| self.dealing.final_report(status, now));
        self.recorder.commit_step(step).await;
        self.host.finish(&mut self.recorder).await
    }
}
