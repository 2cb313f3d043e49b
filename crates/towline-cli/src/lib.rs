//! The `towline` command: flags in, text and an exit code out. All else is the `towline` library.
//!
//! Use it as a program; this crate has no stable interface.

mod cli;
mod commands;
mod completion;
mod console;
mod examples;
mod exit;
mod job_flags;
mod runtime;
mod session;
mod signals;

use clap::FromArgMatches;
use clap::error::{ContextKind, ErrorKind};
use std::ffi::OsString;
use std::io::Write;

/// Runs the command with these arguments, and gives its exit code. `itself` is the command line that
/// starts this program again, to supervise a local job.
pub fn main(arguments: Vec<OsString>, itself: Vec<std::path::PathBuf>) -> i32 {
    if completion::answer(&arguments) {
        return 0;
    }
    let is_plugin = arguments.first().is_some_and(|program| std::path::Path::new(program).ends_with("kubectl-towline"));
    let command = cli::command().bin_name(if is_plugin { "kubectl towline" } else { "towline" });
    let cli = match command.try_get_matches_from(arguments).and_then(|matches| cli::Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error) => {
            error.print().ok();
            let stray = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
            if stray.is_some_and(|word| !word.to_string().starts_with('-'))
                && error.to_string().contains("<COMMAND>...")
            {
                writeln!(std::io::stderr(), "hint: the job's command goes after --").ok();
            }
            return error.exit_code();
        }
    };
    match runtime::run(commands::execute(cli, itself)) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: cannot start: {error}");
            exit::NO_CODE
        }
    }
}
