//! The `towline` command: flags in, text and an exit code out. All else is the `towline` library.

mod cli;
mod commands;
mod console;
mod exit;
mod job_flags;
mod runtime;
mod session;
mod signals;

use clap::Parser;
use clap::error::{ContextKind, ErrorKind};
use std::ffi::OsString;
use std::io::Write;

/// Runs the command with these arguments, and gives its exit code. `itself` is the command line that
/// starts this program again, to supervise a local job.
pub fn main(arguments: Vec<OsString>, itself: Vec<std::path::PathBuf>) -> i32 {
    let cli = match cli::Cli::try_parse_from(arguments) {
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
