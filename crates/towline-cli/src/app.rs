//! The program from its arguments to its exit code.

mod completion;
mod dispatch;
mod examples;
mod parser;
mod short_help;

use crate::follow::ResultFile;
use crate::{exit, runtime};
use clap::FromArgMatches;
use clap::error::{ContextKind, ErrorKind};
use parser::Cli;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Runs the command with these arguments, and gives its exit code. `self_command` is the command line
/// that starts this program again, to supervise a local job.
pub fn main(arguments: Vec<OsString>, self_command: Vec<PathBuf>) -> i32 {
    if completion::answer_shell(&arguments) {
        return exit::SUCCESS;
    }
    let cli = match parse(&arguments) {
        Ok(cli) => cli,
        Err(error) => {
            if let Some(path) = result_file_among(&arguments).filter(|_| error.use_stderr()) {
                ResultFile::remove_stale(path);
            }
            // If the help or the error cannot be printed, there is nowhere left to say so.
            print_parse_error(&error).ok();
            return error.exit_code();
        }
    };
    match runtime::block_on(dispatch::execute(cli, self_command)) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: cannot start: {error}");
            exit::NO_CODE
        }
    }
}

/// The value of `--result-file` in a command line that cannot be parsed, unless that is for a dry run.
fn result_file_among(arguments: &[OsString]) -> Option<&Path> {
    let flags: Vec<_> = arguments.iter().map_while(|argument| argument.to_str().filter(|text| *text != "--")).collect();
    if flags.iter().any(|flag| flag.starts_with("--dry-run")) {
        return None;
    }
    let separate = flags.windows(2).find(|pair| pair[0] == "--result-file").map(|pair| pair[1]);
    let joined = flags.iter().find_map(|flag| flag.strip_prefix("--result-file="));
    separate.or(joined).map(Path::new)
}

fn parse(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    let is_plugin = arguments.first().is_some_and(|program| Path::new(program).ends_with("kubectl-towline"));
    let program_name = if is_plugin { "kubectl towline" } else { "towline" };
    let program = || parser::command().bin_name(program_name);
    let asks_for_short_help = || arguments.iter().take_while(|word| *word != "--").any(|word| word == "-h");
    let matches = match program().try_get_matches_from(arguments) {
        Err(error) if error.kind() == ErrorKind::DisplayHelp && asks_for_short_help() => {
            short_help::shorten(program()).try_get_matches_from(arguments)?
        }
        matches => matches?,
    };
    Cli::from_arg_matches(&matches)
}

/// To clap, `--help` and `--version` are errors too.
fn print_parse_error(error: &clap::Error) -> std::io::Result<()> {
    error.print()?;
    if lacks_double_dash(error) {
        writeln!(std::io::stderr(), "hint: the job's command goes after --")?;
    }
    Ok(())
}

/// Whether the error is about a stray word, in a command that takes a job's command after `--`.
fn lacks_double_dash(error: &clap::Error) -> bool {
    let Some(argument) = error.get(ContextKind::InvalidArg) else { return false };
    let is_stray_word = error.kind() == ErrorKind::UnknownArgument && !argument.to_string().starts_with('-');
    is_stray_word && error.to_string().contains("<COMMAND>...")
}
