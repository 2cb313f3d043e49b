//! `towline man`.

use crate::session::Session;
use clap::{Args, Command};
use std::path::PathBuf;
use towline::{Error, ErrorKind};

#[derive(Debug, Args)]
pub struct Man {
    /// Write a page for each command there, and print nothing
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

/// A page has no place for what comes before the help, so the examples go at its end.
fn for_pages(command: Command) -> Command {
    let examples = command.get_before_help().cloned();
    examples.into_iter().fold(command, Command::after_long_help).mut_subcommands(for_pages)
}

impl Man {
    pub fn execute(self, session: &Session) -> Result<(), Error> {
        let command = for_pages(crate::cli::command());
        let Some(folder) = self.folder else {
            let mut page = Vec::new();
            clap_mangen::Man::new(command).render(&mut page).ok();
            session.console.print(page);
            return Ok(());
        };
        let written = std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(command, &folder));
        written
            .map_err(|error| Error::new(ErrorKind::Refused, format!("cannot write in {}: {error}", folder.display())))
    }
}
