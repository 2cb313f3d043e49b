//! `towline doctor`.

use crate::console::table::Table;
use crate::exit;
use crate::session::Session;
use clap::Args;
use std::collections::HashSet;
use towline::{Check, Error};

#[derive(Debug, Args)]
pub struct Doctor {
    /// Print the smallest Role that runs jobs, and check nothing
    #[arg(long)]
    role: bool,
}

impl Doctor {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        if self.role {
            console.print_manifest(&Check::role());
            return Ok(exit::SUCCESS);
        }
        let client = session.client().await?;
        let checks = client.doctor().await?;
        if console.is_structured() {
            console.print_items(&checks);
        } else {
            console.print(table_of(&checks));
        }

        let mut shown = HashSet::new();
        for hint in checks.iter().filter_map(|check| check.hint.as_deref()) {
            if shown.insert(hint) {
                console.hint(hint);
            }
        }
        let has_failed = checks.iter().any(|check| check.is_required && !check.is_ok);
        Ok(if has_failed { exit::FAILURE } else { exit::SUCCESS })
    }
}

fn table_of(checks: &[Check]) -> String {
    let mut table = Table::with_heading(&["CLUSTER", "CHECK", "RESULT", "DETAIL"]);
    for check in checks {
        let result = match (check.is_ok, check.is_required) {
            (true, _) => "ok",
            (false, true) => "FAILED",
            (false, false) => "limited",
        };
        table.add_row(&[check.cluster.as_str(), &check.name, result, &check.detail]);
    }
    table.render()
}
