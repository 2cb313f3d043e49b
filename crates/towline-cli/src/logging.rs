//! Towline's own log, on stderr.

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Shows Towline's records from this level up. Those of its libraries may hold bodies and headers, and stay hidden.
pub fn init(level: tracing::Level) {
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let own_records = Targets::new().with_target("towline", level);
    // This fails only if a logger is set already. The first one stays, so `--verbose` wins over `serve`'s level.
    tracing_subscriber::registry().with(lines).with(own_records).try_init().ok();
}
