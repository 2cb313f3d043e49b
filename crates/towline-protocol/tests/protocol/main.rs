//! Sessions over simulated connections, and archives against the `tar` crate.

mod archives;
mod sessions;

/// How many seeds a property is tried with. `scripts/test` asks for more.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..if std::env::var_os("TOWLINE_TEST_THOROUGH").is_some() { usual * 10 } else { usual }
}
