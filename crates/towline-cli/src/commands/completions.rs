//! `towline completions`.

use crate::exit;
use crate::session::Session;
use clap::Args;
use clap_complete::Shell;
use clap_complete::env::Shells;
use towline::{Error, ErrorKind};

/// The script sets this variable when it runs Towline to ask for candidates.
pub const REQUEST_VARIABLE: &str = "_TOWLINE_COMPLETE";

#[derive(Debug, Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn execute(self, session: &Session) -> Result<i32, Error> {
        let shells = Shells::builtins();
        let Some(completer) = shells.completer(&self.shell.to_string()) else {
            return Err(Error::new(ErrorKind::Invalid, format!("there is no completion for {}", self.shell)));
        };
        let mut script = Vec::new();
        // Writing to a vector cannot fail.
        completer.write_registration(REQUEST_VARIABLE, "towline", "towline", "towline", &mut script).ok();
        session.console.print(script);
        Ok(exit::SUCCESS)
    }
}
