//! `towline prune`.

use crate::args::{parse_duration, parse_size};
use crate::exit;
use crate::session::Session;
use clap::Args;
use std::time::Duration;
use towline::{Error, PruneOptions};

const MEBIBYTE: f64 = 1024.0 * 1024.0;

#[derive(Debug, Args)]
pub struct Prune {
    /// Remove the jobs that nothing has followed for this long (default: the setting keep-for)
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Then remove the oldest until the rest fit in this size (default: the setting keep-size)
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    /// Only count
    #[arg(long)]
    dry_run: bool,
}

impl Prune {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let client = session.client().await?;
        let pruned = client.prune(self.options()).await?;
        let removed = amount(pruned.removed, pruned.freed_bytes);
        let kept = amount(pruned.kept, pruned.kept_bytes);
        if console.is_structured() {
            console.print_item(&pruned);
        } else if self.dry_run {
            console.print_line(format!("would remove {removed} and keep {kept}"));
        } else {
            console.print_line(format!("removed {removed}, kept {kept}"));
        }
        Ok(exit::SUCCESS)
    }

    fn options(&self) -> PruneOptions {
        let mut options = PruneOptions::default().dry_run(self.dry_run);
        if let Some(age) = self.older_than {
            options = options.older_than(age);
        }
        if let Some(bytes) = self.max_size {
            options = options.max_bytes(bytes);
        }
        options
    }
}

/// Such as `3 jobs (1.5 MiB)`.
fn amount(jobs: u64, bytes: u64) -> String {
    let noun = if jobs == 1 { "job" } else { "jobs" };
    let mebibytes = bytes as f64 / MEBIBYTE;
    format!("{jobs} {noun} ({mebibytes:.1} MiB)")
}
