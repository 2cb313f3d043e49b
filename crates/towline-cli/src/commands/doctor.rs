//! `towline doctor`.

use crate::cli::Format;
use crate::console::table::{self, row};
use crate::console::write_item;
use crate::exit;
use crate::session::Session;
use clap::Args;
use towline::{Check, Error};

#[derive(Debug, Args)]
pub struct Doctor {
    /// Print the smallest Role that runs jobs, and check nothing
    #[arg(long)]
    role: bool,
}

impl Doctor {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        if self.role {
            let mut text = Vec::new();
            write_item(
                &mut text,
                session.global.output.filter(|_| session.is_structured()).or(Some(Format::Yaml)),
                &Check::role(),
            );
            session.console.print(text);
            return Ok(0);
        }
        let checks = session.client().await?.doctor().await?;
        if session.is_structured() {
            checks.iter().for_each(|check| session.print_item(check));
        } else {
            let result = |check: &Check| match (check.is_ok, check.is_required) {
                (true, _) => "ok",
                (false, true) => "FAILED",
                (false, false) => "limited",
            };
            let rows = checks.iter().map(|check| row([&check.cluster, &check.name, result(check), &check.detail]));
            session
                .console
                .print(table::render([row(["CLUSTER", "CHECK", "RESULT", "DETAIL"])].into_iter().chain(rows)));
        }
        let mut failed = checks.iter().filter(|check| check.is_required && !check.is_ok).peekable();
        let code = if failed.peek().is_some() { exit::FAILURE } else { 0 };
        session.console.hint(
            failed
                .any(|check| check.detail.starts_with("may not"))
                .then_some("`towline doctor --role` prints a Role to ask your administrator for"),
        );
        Ok(code)
    }
}
