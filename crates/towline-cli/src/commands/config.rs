//! `towline config`.

use crate::console::table::{Table, or_empty};
use crate::exit;
use crate::session::Session;
use clap::Args;
use towline::Error;

#[derive(Debug, Args)]
pub struct Config {}

impl Config {
    pub fn execute(self, session: &Session) -> Result<i32, Error> {
        let settings = session.settings()?.describe();
        if session.console.is_structured() {
            session.console.print_items(&settings);
        } else {
            let mut table = Table::with_heading(&["SETTING", "VALUE", "SOURCE"]);
            for setting in settings {
                table.add_row(&[setting.key, or_empty(setting.value), setting.source]);
            }
            session.console.print(table.render());
        }
        Ok(exit::SUCCESS)
    }
}
