//! `towline config`.

use crate::console::table::{self, optional, row};
use crate::session::Session;
use clap::Args;
use towline::Error;

#[derive(Debug, Args)]
pub struct Config {}

impl Config {
    pub fn execute(self, session: &Session) -> Result<(), Error> {
        let settings = session.settings()?.describe();
        if session.is_structured() {
            settings.iter().for_each(|setting| session.print_item(setting));
        } else {
            let rows = settings.into_iter().map(|setting| vec![setting.key, optional(setting.value), setting.source]);
            session.console.print(table::render([row(["SETTING", "VALUE", "SOURCE"])].into_iter().chain(rows)));
        }
        Ok(())
    }
}
