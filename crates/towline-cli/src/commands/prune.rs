//! `towline prune`.

use crate::cli::parse_duration;
use crate::session::Session;
use clap::Args;
use std::time::Duration;
use towline::{Error, PruneOptions};
use towline_core::syntax::quantity;

#[derive(Debug, Args)]
pub struct Prune {
    /// Remove the jobs that nothing has followed for this long (default: the setting keep-for)
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Then remove the oldest until the rest fit in this size (default: the setting keep-size)
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| quantity::bytes(text).map(|bytes| bytes as u64))]
    max_size: Option<u64>,
    /// Only count
    #[arg(long)]
    dry_run: bool,
}

impl Prune {
    pub async fn execute(self, session: &Session) -> Result<(), Error> {
        let mut options = PruneOptions::default().dry_run(self.dry_run);
        options = self.older_than.into_iter().fold(options, PruneOptions::older_than);
        options = self.max_size.into_iter().fold(options, PruneOptions::max_bytes);
        let pruned = session.client().await?.prune(options).await?;
        let amount = |jobs: u64, bytes: u64| {
            format!("{jobs} job{} ({:.1} MiB)", if jobs == 1 { "" } else { "s" }, bytes as f64 / f64::from(1 << 20))
        };
        let (removed, kept) = (amount(pruned.removed, pruned.freed_bytes), amount(pruned.kept, pruned.kept_bytes));
        match (session.is_structured(), self.dry_run) {
            (true, _) => session.print_item(&pruned),
            (false, true) => session.console.print(format!("would remove {removed} and keep {kept}\n")),
            (false, false) => session.console.print(format!("removed {removed}, kept {kept}\n")),
        }
        Ok(())
    }
}
