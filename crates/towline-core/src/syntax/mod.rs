//! Parsers for the small languages that options are written in.

pub mod duration;
pub mod env_file;
pub mod indexes;
pub mod items;
pub mod names;
pub mod paths;
pub mod placement;
pub mod quantity;
pub mod selector;
pub mod text;
pub mod values;
pub mod volume;

use crate::InputError;

/// Returns the one of `choices` that `value` spells, in any case.
pub fn choice<'a>(value: &str, choices: &[&'a str]) -> Result<&'a str, InputError> {
    let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(value));
    found.copied().ok_or_else(|| InputError::expected(value, &format!("one of {}", choices.join(", "))))
}
