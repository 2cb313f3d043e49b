//! `-h`, which shows only the options that most people need. `--help` has them all.

use clap::{Arg, Command};

const COMMON_JOB_OPTIONS: [&str; 10] =
    ["image", "env", "cpu", "memory", "gpu", "each", "warm", "send", "fetch", "filename"];
const COMMON_GLOBAL_FLAGS: [&str; 3] = ["namespace", "local", "output"];

pub fn shorten(program: Command) -> Command {
    let program = program.mut_args(|flag| keep_if_among(flag, &COMMON_GLOBAL_FLAGS));
    let program = program.after_help("`towline --help` shows all options.");
    program.mut_subcommands(|command| {
        let pointer = format!("`towline {} --help` shows all options.", command.get_name());
        let takes_job_options = command.get_arguments().any(|flag| flag.get_id() == "image");
        let command = command.after_help(pointer);
        if takes_job_options { command.mut_args(|flag| keep_if_among(flag, &COMMON_JOB_OPTIONS)) } else { command }
    })
}

/// So few need no headings.
fn keep_if_among(flag: Arg, common: &[&str]) -> Arg {
    if flag.is_positional() || common.contains(&flag.get_id().as_str()) {
        flag.help_heading(None)
    } else {
        flag.hide(true)
    }
}
