//! The names that jobs are given.

use crate::JobOptions;
use crate::syntax::names;

const SUFFIX_LENGTH: usize = 5;
/// Long enough that two keys, or two submissions, never share a name.
pub(super) const UNIQUE_SUFFIX_LENGTH: usize = 12;
/// Leaves an array's name room for the longest suffix, and for the index that its pods add.
const LONGEST_ARRAY_STEM: usize = 44;

/// The name that `options` ask for. Without an exact name or a key, `submission` makes it unique.
pub fn job_name(options: &JobOptions, submission: &str) -> String {
    let generated = || generated_name(options, options.prefix.as_deref(), options.key.as_deref(), submission);
    options.name.clone().unwrap_or_else(generated)
}

/// A name that starts with `prefix`, else with the key, the image or the command.
pub fn generated_name(options: &JobOptions, prefix: Option<&str>, key: Option<&str>, submission: &str) -> String {
    let is_array = options.array.is_some() || options.each.is_some();
    let program = options.image.as_ref().or(options.command.first());
    let program = program.and_then(|text| text.split([' ', '@']).next()?.rsplit('/').next()?.split(':').next());
    let stem = prefix.or(key).or(program).unwrap_or_default();
    let stem = names::made_valid(stem, if is_array { LONGEST_ARRAY_STEM } else { usize::MAX });
    match key {
        Some(key) => names::with_suffix(&stem, key, UNIQUE_SUFFIX_LENGTH),
        None => names::with_suffix(&stem, submission, SUFFIX_LENGTH),
    }
}

/// `name` with a fresh suffix, for when it is taken.
pub fn renamed(name: &str, seed: &str) -> String {
    names::with_suffix(name, seed, SUFFIX_LENGTH)
}
