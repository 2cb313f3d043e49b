//! What every command works with: the global flags, the console, and a client made from them.

use crate::args::GlobalFlags;
use crate::console::{Console, ConsoleOptions};
use crate::lookup;
use std::path::PathBuf;
use towline::{Client, Container, Error, JobHandle, Settings};

pub struct Session {
    pub global: GlobalFlags,
    pub console: Console,
    /// The command line that starts this program. It is empty if that is not known.
    self_command: Vec<PathBuf>,
}

impl Session {
    pub fn new(global: GlobalFlags, self_command: Vec<PathBuf>) -> Self {
        let console = Console::open(ConsoleOptions {
            format: global.output,
            colour: global.color,
            is_quiet: global.quiet,
            is_verbose: global.verbose > 0,
            location: global.location(),
        });
        Self { global, console, self_command }
    }

    /// The command line that starts the supervisor of a local job.
    pub fn supervisor_command(&self) -> Vec<PathBuf> {
        let mut command = self.self_command.clone();
        command.push("supervise".into());
        command
    }

    /// Loads the settings, with the library's notices and transfers going to the console.
    pub fn settings(&self) -> Result<Settings, Error> {
        let mut settings = self.global.settings();
        if !self.self_command.is_empty() {
            settings = settings.supervisor(self.supervisor_command());
        }
        let console = self.console.clone();
        settings = settings.on_transfer(move |transfer| console.show_transfer(transfer));
        let console = self.console.clone();
        settings = settings.on_notice(move |notice| console.notice(notice));
        let settings = settings.load()?;
        self.console.location().namespace = settings.namespace().map(str::to_owned);
        Ok(settings)
    }

    pub async fn client(&self) -> Result<Client, Error> {
        let settings = self.settings()?;
        Ok(Client::new(settings).await)
    }

    /// Finds a job, or with no name the user's latest, and says so if only the store has it.
    pub async fn find_job(&self, client: &Client, name: Option<&str>) -> Result<JobHandle, Error> {
        lookup::named_or_latest(&self.console, client, name).await
    }

    /// Finds a job's running container, and waits for one that is starting.
    pub async fn find_container(&self, name: &str, index: Option<u32>) -> Result<Container, Error> {
        let job = lookup::named(&self.client().await?, name).await?;
        self.console.set_status(&format!("waiting for job {} to run", job.name()));
        let container = job.container(index).await;
        self.console.clear_status();
        container
    }
}
