//! Brings what `--fetch` names from an agent: all of it at the end, and its changes before that.

use super::connector::Agent;
use super::streams::start;
use crate::error::ErrorKind;
use crate::model::Stage;
use crate::notices::Notices;
use crate::process::Process;
use crate::transfer::{
    DownloadError, FetchTarget, OutputRequest, Piped, Spooled, Staged, receive_archive, receive_output,
};
use std::io::Read;
use towline_core::syntax::paths::Fetch;
use towline_protocol::{Exit, Request};

/// How often a fetch starts anew after outages that outlast its session.
const MOST_SESSIONS: usize = 3;

fn path_in_pod(wanted: &Fetch) -> String {
    if wanted.path.text.is_empty() { "." } else { &wanted.path.text }.to_owned()
}

/// One fetched path in one pod.
pub struct OutputSource<'a> {
    pub agent: &'a Agent,
    pub pod: &'a str,
    pub wanted: &'a Fetch,
    /// Where it is, if not where its own text says.
    pub location: Option<String>,
}

impl OutputSource<'_> {
    /// Unpacks it beside its place, as that of the task with `index`.
    pub async fn stage(
        &self,
        target: &FetchTarget,
        index: Option<u32>,
        notices: &Notices,
    ) -> Result<Staged, DownloadError> {
        let (target, wanted) = (target.clone(), self.wanted.clone());
        let stage = move |archive: &mut dyn Read| target.stage(&wanted, index, archive);
        self.download(|process| {
            receive_archive(process, Vec::new(), notices.meter(Stage::Fetching, None), stage.clone())
        })
        .await
    }

    /// Writes its archive to a file, for a store.
    pub async fn spool(&self, request: &OutputRequest, notices: &Notices) -> Result<Spooled, DownloadError> {
        let receive = |process| {
            let spool = request.spooler();
            receive_output(process, Vec::new(), notices.meter(Stage::Fetching, None), move |archive| spool(archive))
        };
        self.download(receive).await
    }

    async fn download<T, Receiving>(&self, receive: impl Fn(Process) -> Receiving) -> Result<T, DownloadError>
    where
        Receiving: Future<Output = crate::error::Result<Piped<T>>>,
    {
        let path = path_in_pod(self.wanted);
        let request = Request::Pack { path: self.location.clone().unwrap_or_else(|| path.clone()) };
        let mut sessions = 0;
        let cause = loop {
            sessions += 1;
            match receive(start(self.agent.clone(), request.clone())).await {
                Ok(received) if received.code == i32::from(Exit::MISSING) => {
                    return Err(DownloadError { is_missing: true, message: format!("it wrote no {path} to fetch") });
                }
                Ok(received) => match received.into_result() {
                    Ok((value, _)) => return Ok(value),
                    Err(cause) => break cause,
                },
                Err(error) if error.kind() == ErrorKind::TimedOut && sessions < MOST_SESSIONS => {}
                Err(error) => break error.to_string(),
            }
        };
        let message = format!("{path} cannot be fetched from pod {}: {cause}", self.pod);
        Err(DownloadError { is_missing: false, message })
    }
}

/// Keeps a recent copy of one task's outputs.
pub struct Syncer<'a> {
    target: &'a FetchTarget,
    index: Option<u32>,
    notices: &'a Notices,
    /// For each fetch, its path in the job and the fingerprints of the files that are here.
    paths: Vec<(String, Vec<u8>)>,
}

impl<'a> Syncer<'a> {
    pub fn new(target: &'a FetchTarget, index: Option<u32>, notices: &'a Notices) -> Self {
        let paths = target.fetches.iter().map(|wanted| (path_in_pod(wanted), Vec::new())).collect();
        Self { target, index, notices, paths }
    }

    /// For a job whose files are elsewhere than their paths say.
    pub fn located_by(mut self, locate: impl Fn(&Fetch) -> String) -> Self {
        self.paths = self.target.fetches.iter().map(|wanted| (locate(wanted), Vec::new())).collect();
        self
    }

    /// Copies the changes as often as the target says. It never ends.
    pub async fn run(mut self, agent: &Agent) -> std::convert::Infallible {
        loop {
            crate::task::until(self.target.sync.and_then(|every| tokio::time::Instant::now().checked_add(every))).await;
            self.copy_changes(agent).await;
        }
    }

    pub async fn copy_changes(&mut self, agent: &Agent) {
        for (wanted, (path, known)) in self.target.fetches.iter().zip(&mut self.paths) {
            let process = start(agent.clone(), Request::PackChanges { path: path.clone() });
            let (target, fetch, index) = (self.target.clone(), wanted.clone(), self.index);
            let stage = move |archive: &mut dyn Read| target.stage_if_any(&fetch, index, archive);
            let meter = self.notices.meter(Stage::Fetching, None);
            let copied = match receive_archive(process, known.clone(), meter, stage).await {
                Ok(received) if received.code == i32::from(Exit::MISSING) => continue,
                Ok(received) => received.into_result(),
                Err(error) if error.kind() == ErrorKind::NotFound => return,
                Err(error) => Err(error.to_string()),
            };
            let placed = copied.and_then(|(staged, fingerprints)| {
                staged.map_or(Ok(()), Staged::commit_for_now)?;
                *known = fingerprints;
                Ok(())
            });
            if let Err(cause) = placed {
                self.notices.warn_once("sync", format!("--sync cannot copy {path}, and will try again: {cause}"));
            }
        }
    }
}
