//! `towline man`.

use crate::exit;
use crate::session::Session;
use clap::{Args, Command};
use std::io;
use std::path::{Path, PathBuf};
use towline::{Error, ErrorKind};

#[derive(Debug, Args)]
pub struct Man {
    /// Write a page for each command there, and print nothing
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl Man {
    /// `program` is the whole command line, which the pages describe.
    pub fn execute(self, session: &Session, program: Command) -> Result<i32, Error> {
        let program = with_examples_at_end(program);
        if let Some(folder) = self.folder {
            write_pages(program, &folder).map_err(|error| {
                Error::new(ErrorKind::Refused, format!("cannot write in {}: {error}", folder.display()))
            })?;
        } else {
            let mut page = Vec::new();
            // Writing to a vector cannot fail.
            clap_mangen::Man::new(program).render(&mut page).ok();
            session.console.print(page);
        }
        Ok(exit::SUCCESS)
    }
}

/// A page has no place for what comes before the help, which is where the examples are.
fn with_examples_at_end(mut command: Command) -> Command {
    if let Some(examples) = command.get_before_help().cloned() {
        command = command.after_long_help(examples);
    }
    command.mut_subcommands(with_examples_at_end)
}

fn write_pages(program: Command, folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(program, folder)
}
