//! `towline exec`. The first signal goes to the command, and the second leaves.

use crate::exit::{self, Ending};
use crate::session::Session;
use crate::signals::Signals;
use crate::streams::{self, Streams};
use crate::terminal;
use clap::Args;
use std::pin::pin;
use towline::{Error, Process};

#[derive(Debug, Args)]
pub struct Exec {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME
    name: String,
    /// The program and its arguments, after --
    #[arg(value_name = "COMMAND", last = true, required = true)]
    command: Vec<String>,
    /// Connect stdin to it
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Give it a terminal
    #[arg(short, long)]
    tty: bool,
    /// The task, in an array
    #[arg(long, value_name = "N")]
    index: Option<u32>,
}

impl Exec {
    pub async fn execute(self, session: &Session, signals: &mut Signals) -> Ending {
        let console = &session.console;
        let started = tokio::select! {
            started = self.start(session) => started,
            code = signals.next() => return Ending::Interrupted(code),
        };
        let process = match started {
            Ok(process) => process,
            Err(error) => {
                console.error(&error);
                return Ending::Finished(exit::of_start_error(&error));
            }
        };
        if !self.stdin {
            streams::warn_of_unread_stdin(console);
        }
        let control = process.control.clone();
        let mut running = pin!(Streams { stdin: self.stdin, tty: self.tty }.connect(console, process));
        let signal_code = tokio::select! {
            ended = &mut running => return Ending::Finished(ended.unwrap_or_else(|error| self.cut_short(session, &error))),
            code = signals.next() => code,
        };
        control.signal((signal_code - 128) as u8);
        tokio::select! {
            ended = running => Ending::Finished(ended.unwrap_or(signal_code)),
            code = signals.next() => {
                streams::hang_up(&control).await;
                Ending::Interrupted(code)
            }
        }
    }

    async fn start(&self, session: &Session) -> Result<Process, Error> {
        let container = session.find_container(&self.name, self.index).await?;
        let (columns, rows) = terminal::size();
        if self.tty {
            container.exec_in_terminal(&self.command, columns, rows).await
        } else {
            container.exec(&self.command).await
        }
    }

    fn cut_short(&self, session: &Session, error: &Error) -> i32 {
        let mut explained = Error::new(error.kind(), format!("the command in {} has no exit code: {error}", self.name));
        if let Some(hint) = error.hint() {
            explained = explained.with_hint(hint);
        }
        session.console.error(&explained);
        if error.kind() == towline::ErrorKind::Unknown { exit::UNKNOWN } else { exit::NO_CODE }
    }
}
