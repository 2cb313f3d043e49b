//! Sends files to one pod's agent, and takes its outputs once its command has ended.

use crate::agent::{self, Agent, OutputSource, Syncer, Watch};
use crate::error::{Error, ErrorKind};
use crate::model::Stage;
use crate::notices::Notices;
use crate::task::lock;
use crate::transfer::{DownloadError, FetchTarget, InputArchive, OutputCollector, OutputRequest, send_archive};
use std::sync::Mutex;
use std::time::Duration;
use tokio::sync::Semaphore;
use towline_core::view::{Ending, PodView};
use towline_protocol::Request;

const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// An agent that cannot unpack them fails its job with the reason, so only other failures are told of here.
pub async fn upload(agent: Agent, pod: &PodView, archive: &InputArchive, notices: &Notices) {
    let meter = notices.meter(Stage::Sending, Some(archive.size));
    let mut reader = archive.reader();
    let write = move |sink: &mut dyn std::io::Write| std::io::copy(&mut reader, sink).map(drop);
    match send_archive(agent::start(agent, Request::SendFiles), meter, write).await {
        // It has them from another sender, or has ended.
        Err(error)
            if error.kind() == ErrorKind::NotFound
                || (error.kind() == ErrorKind::Refused && error.reason().is_none()) => {}
        Err(error) => notices.warn(format!("cannot send the files to pod {}: {error}", pod.meta.name)),
        Ok(_) => {}
    }
}

/// A job may run for days, so a pod that is out of reach for a while keeps its claim to be fetched from.
async fn await_end(agent: &Agent, pod: &PodView, notices: &Notices) -> Result<(Watch, Ending), Error> {
    loop {
        let mut watch = Watch::new(agent.clone(), true);
        match watch.ended().await.map_err(Error::from) {
            Ok(ending) => return Ok((watch, ending)),
            Err(error) if error.kind() == ErrorKind::Unknown => {
                let pod = &pod.meta.name;
                let warning = format!("pod {pod} cannot be reached for its outputs, and is tried again: {error}");
                notices.warn_once("out of reach", warning);
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            Err(error) => return Err(error),
        }
    }
}

/// Takes one pod's outputs to a service's store. `give_up` ends the wait for a command that is not going to end.
pub async fn store(
    agent: Agent,
    pod: PodView,
    request: &OutputRequest,
    turns: &Semaphore,
    notices: &Notices,
    give_up: impl Future<Output = ()>,
) {
    let name = &pod.meta.name;
    let ended = tokio::select! {
        ended = await_end(&agent, &pod, notices) => ended,
        () = give_up => return,
    };
    let (mut watch, ending) = match ended {
        Ok(ended) => ended,
        // Whoever fetches from the service is told which outputs did not come.
        Err(error) if error.kind() == ErrorKind::NotFound => return,
        Err(error) => {
            for number in 0..request.fetches.len() as u32 {
                let message = format!("the outputs cannot be fetched from pod {name}: {error}");
                request.keep(name, pod.index, number, Err(DownloadError { is_missing: false, message })).await;
            }
            return;
        }
    };
    if !ending.report.unwrap_or_default().has_run() {
        return watch.close().await;
    }
    let storing = async {
        let _turn = turns.acquire().await;
        for (wanted, number) in request.fetches.iter().zip(0..) {
            let spooled =
                OutputSource { agent: &agent, pod: name, wanted, location: None }.spool(request, notices).await;
            request.keep(name, pod.index, number, spooled).await;
        }
    };
    watch.during(storing).await;
    watch.release().await;
}

/// The fetching from one pod to the caller's folder.
pub struct PodFetch<'a> {
    pub agent: Agent,
    pub pod: PodView,
    pub target: &'a FetchTarget,
    pub collector: &'a Mutex<OutputCollector>,
    pub turns: &'a Semaphore,
    pub notices: &'a Notices,
    /// Whether its task would be tried again after a failure.
    pub has_retries_left: bool,
}

impl PodFetch<'_> {
    /// `give_up` ends the wait for a command that is not going to end.
    pub async fn run(self, give_up: impl Future<Output = ()>) {
        let Self { agent, pod, target, notices, .. } = &self;
        let ended = tokio::select! {
            ended = await_end(agent, pod, notices) => ended,
            never = Syncer::new(target, pod.index, notices).run(agent) => match never {},
            () = give_up => return,
        };
        let (mut watch, report) = match ended {
            Ok((watch, ending)) => (watch, ending.report.unwrap_or_default()),
            // The collector names the outputs that did not come.
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            Err(error) => {
                let problem = format!("the outputs cannot be fetched from pod {}: {error}", pod.meta.name);
                return lock(self.collector).add(pod.index, &pod.meta.name, vec![Err(problem)], false);
            }
        };
        if !report.has_run() {
            return watch.close().await;
        }
        let is_last = !report.was_stopped && (!self.has_retries_left || report.code == 0);
        let has_failed = watch.during(self.fetch_all(is_last)).await;
        // One job can be fetched from again. In an array, or before a retry, holding on would stall the rest.
        if has_failed && pod.index.is_none() && is_last { watch.close().await } else { watch.release().await }
    }

    /// Says whether any path failed that another try might bring.
    async fn fetch_all(&self, is_last: bool) -> bool {
        let Self { agent, pod, target, notices, .. } = self;
        let _turn = self.turns.acquire().await;
        let mut outputs = Vec::new();
        let mut has_failed = false;
        for wanted in &target.fetches {
            let source = OutputSource { agent, pod: &pod.meta.name, wanted, location: None };
            let staged = source.stage(target, pod.index, notices).await;
            has_failed |= staged.as_ref().is_err_and(|error| !error.is_missing);
            outputs.push(staged.map_err(|error| error.message));
        }
        lock(self.collector).add(pod.index, &pod.meta.name, outputs, is_last);
        has_failed
    }
}
