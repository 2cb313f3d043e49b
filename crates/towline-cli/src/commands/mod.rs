//! One module for each command.

pub mod attach;
pub mod config;
pub mod doctor;
pub mod events;
pub mod fetch;
pub mod list;
pub mod logs;
pub mod man;
pub mod prune;
mod reference;
pub mod remove;
pub mod rerun;
mod result_file;
pub mod run;
pub mod serve;
pub mod show;
mod stream;
pub mod submit;
pub mod token;
pub mod wait;

use crate::cli::{Cli, Command};
use crate::console::Console;
use crate::exit;
use crate::session::Session;
use crate::signals::Signals;
use std::time::Duration;
use towline::Error;

/// How long a signal leaves for the last words, in case the terminal is stuck.
const LAST_WORDS: Duration = Duration::from_millis(300);

pub async fn execute(cli: Cli, itself: Vec<std::path::PathBuf>) -> i32 {
    if matches!(cli.command, Command::Supervise) {
        return towline::supervise().await.map_or(exit::FAILURE, |()| 0);
    }
    if cli.global.verbose > 0 {
        log_requests();
    }
    let mut signals = Signals::listen();
    let session = Session { console: Console::open(&cli.global), global: cli.global, itself };
    let reports_on_jobs =
        matches!(cli.command, Command::Run(_) | Command::Rerun(_) | Command::Attach(_) | Command::Wait(_));
    let ending = match cli.command {
        Command::Run(run) => run.execute(&session, &mut signals).await,
        Command::Rerun(rerun) => rerun.into_run().execute(&session, &mut signals).await,
        Command::Serve(serve) => serve.execute(&session, &mut signals).await,
        command => tokio::select! {
            code = dispatch(command, &session) => Ok(code.unwrap_or_else(|error| {
                session.console.error(&error);
                exit::plain(&error)
            })),
            code = signals.next() => Err(code),
        },
    };
    let (Ok(code) | Err(code)) = ending;
    tokio::select! {
        () = session.console.flush() => {}
        () = tokio::time::sleep(LAST_WORDS), if ending.is_err() => {}
        code = signals.next() => return code,
    }
    match code {
        0 if session.console.lost_output() => {
            if reports_on_jobs {
                exit::NO_CODE
            } else {
                exit::FAILURE
            }
        }
        code => code,
    }
}

async fn dispatch(command: Command, session: &Session) -> Result<i32, Error> {
    match command {
        Command::Attach(attach) => return Ok(attach.execute(session).await),
        Command::Wait(wait) => return Ok(wait.execute(session).await),
        Command::Cancel(targets) => return targets.cancel(session).await,
        Command::Delete(delete) => return delete.execute(session).await,
        Command::List(list) => return list.execute(session).await,
        Command::Doctor(doctor) => return doctor.execute(session).await,
        Command::Submit(submit) => submit.execute(session).await?,
        Command::Logs(logs) => logs.execute(session).await?,
        Command::Show(show) => show.execute(session).await?,
        Command::Events(events) => events.execute(session).await?,
        Command::Fetch(fetch) => fetch.execute(session).await?,
        Command::Prune(prune) => prune.execute(session).await?,
        Command::Token(token) => token.execute(session).await?,
        Command::Config(config) => config.execute(session)?,
        Command::Reference => session.console.print(reference::render()),
        Command::Completions { shell } => session.console.print(crate::completion::script(shell)),
        Command::Man(man) => man.execute(session)?,
        Command::Run(_) | Command::Rerun(_) | Command::Serve(_) | Command::Supervise => {
            unreachable!("they handle signals themselves")
        }
    }
    Ok(0)
}

/// Only Towline's own records are shown: its libraries' may hold bodies and headers.
fn log_requests() {
    use tracing_subscriber::filter::Targets;
    use tracing_subscriber::prelude::*;
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("towline", tracing::Level::DEBUG))
        .try_init()
        .ok();
}
