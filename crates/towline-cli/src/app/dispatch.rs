//! Runs the chosen command, and turns the way it ended into an exit code.

use super::parser::{self, Cli, Command, Mode};
use crate::commands::{reference, run, supervise};
use crate::exit::{self, Ending};
use crate::format::Format;
use crate::logging;
use crate::session::Session;
use crate::signals::Signals;
use futures::FutureExt;
use std::path::PathBuf;
use std::time::Duration;
use towline::{Error, ErrorKind};

/// How long an interrupted command waits for its last messages to be written, since the terminal may be stuck.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(300);

pub async fn execute(cli: Cli, self_command: Vec<PathBuf>) -> i32 {
    let command = match cli.mode {
        Mode::Command(command) => *command,
        Mode::Supervise => return supervise::execute().await,
    };
    if cli.global.verbose > 0 {
        logging::init(tracing::Level::DEBUG);
    }
    let mut signals = Signals::listen();
    let session = Session::new(cli.global, self_command);
    let code_if_output_is_lost = if exits_as_job_did(&command) { exit::NO_CODE } else { exit::FAILURE };

    let ending = match run_command(command, &session, &mut signals).await {
        Ok(ending) => ending,
        Err(error) => {
            session.console.error(&error);
            Ending::Finished(exit::of_command_error(&error))
        }
    };

    tokio::select! {
        () = session.console.flush() => {}
        () = tokio::time::sleep(FLUSH_TIMEOUT), if matches!(ending, Ending::Interrupted(_)) => {}
        code = signals.next() => return code,
    }
    match ending.code() {
        exit::SUCCESS if session.console.has_lost_output() => code_if_output_is_lost,
        code => code,
    }
}

/// Such a command cannot exit with 1 for a failure of its own, which would pass for the job's code.
fn exits_as_job_did(command: &Command) -> bool {
    matches!(
        command,
        Command::Run(_)
            | Command::Rerun(_)
            | Command::Shell(_)
            | Command::Exec(_)
            | Command::Attach(_)
            | Command::Wait(_)
    )
}

async fn run_command(command: Command, session: &Session, signals: &mut Signals) -> Result<Ending, Error> {
    if session.console.format() == Some(Format::Csv) && !matches!(command, Command::Tasks(_)) {
        return Err(Error::new(ErrorKind::Invalid, "only the command tasks prints CSV").with_hint("use -o json"));
    }
    let work = match command {
        // These have something to stop before they leave, so they handle signals themselves.
        Command::Run(run) => return run.execute(session, signals).await,
        Command::Rerun(rerun) => return run::Run::from(rerun.into_run_flags()).execute(session, signals).await,
        Command::Shell(shell) => return run::Run::from(shell.into_run_flags()).execute(session, signals).await,
        Command::Exec(exec) => return Ok(exec.execute(session, signals).await),
        Command::Serve(serve) => return serve.execute(session, signals).await,

        Command::Submit(submit) => submit.execute(session).boxed_local(),
        Command::Attach(attach) => attach.execute(session).boxed_local(),
        Command::Logs(logs) => logs.execute(session).boxed_local(),
        Command::Wait(wait) => wait.execute(session).boxed_local(),
        Command::Show(show) => show.execute(session).boxed_local(),
        Command::List(list) => list.execute(session).boxed_local(),
        Command::Tasks(tasks) => tasks.execute(session).boxed_local(),
        Command::Events(events) => events.execute(session).boxed_local(),
        Command::Cancel(cancel) => cancel.execute(session).boxed_local(),
        Command::Delete(delete) => delete.execute(session).boxed_local(),
        Command::Fetch(fetch) => fetch.execute(session).boxed_local(),
        Command::Cp(cp) => cp.execute(session).boxed_local(),
        Command::PortForward(forward) => forward.execute(session).boxed_local(),
        Command::Top(top) => top.execute(session).boxed_local(),
        Command::Warm(warm) => warm.execute(session).boxed_local(),
        Command::Token(token) => token.execute(session).boxed_local(),
        Command::Doctor(doctor) => doctor.execute(session).boxed_local(),
        Command::Prune(prune) => prune.execute(session).boxed_local(),

        // These wait for nothing.
        Command::Config(config) => return config.execute(session).map(Ending::Finished),
        Command::Completions(completions) => return completions.execute(session).map(Ending::Finished),
        Command::Man(man) => return man.execute(session, parser::command()).map(Ending::Finished),
        Command::Reference => return Ok(Ending::Finished(reference::execute(session, parser::command()))),
    };
    tokio::select! {
        code = work => code.map(Ending::Finished),
        code = signals.next() => Ok(Ending::Interrupted(code)),
    }
}
