//! `towline shell`, which is `run -it` with a shell as its command.

use crate::args::RunFlags;
use clap::Args;
use towline::internal::START_SHELL;

#[derive(Debug, Args)]
#[group(skip)]
#[command(mut_arg("command", |flag| flag.help("Another shell, after --. The default is bash if the image has it, else sh")))]
pub struct Shell {
    #[command(flatten)]
    flags: RunFlags,
}

impl Shell {
    pub fn into_run_flags(mut self) -> RunFlags {
        let spec = &mut self.flags.job.spec;
        spec.stdin.get_or_insert(true);
        // With a script on stdin, prompts and echoes would only be in the way.
        spec.tty.get_or_insert(std::io::IsTerminal::is_terminal(&std::io::stdin()));
        if spec.command.is_empty() {
            spec.command = START_SHELL.map(str::to_owned).into();
            spec.shell = Some(false);
            spec.keep_entrypoint = Some(false);
        }
        self.flags
    }
}
