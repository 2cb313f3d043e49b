//! Parsers for the values of flags.

use std::time::Duration;
use towline::State;
use towline_core::syntax::{choice, duration, quantity};

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    duration::parse(text).map_err(|error| error.message)
}

/// A number of bytes, such as `2Gi`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let bytes = quantity::bytes(text).map_err(|error| error.to_string())?;
    Ok(bytes as u64)
}

pub fn parse_state(text: &str) -> Result<State, String> {
    let name = choice(text, &State::NAMES).map_err(|error| error.message)?;
    serde_json::from_value(name.into()).map_err(|error| error.to_string())
}
