//! How much one submission may come to, once its placeholders, options and patches have been put into its objects.
//!
//! A size counts text by its bytes and adds a fixed amount for each value, so that it follows the memory that is used.

use crate::InputError;
use serde_json::Value;

/// The default limit on a submission's size.
pub const LARGEST_SUBMISSION: usize = 32 << 20;
/// The most objects in one submission.
pub const MOST_OBJECTS: usize = 10_000;
/// The most patches in one submission.
pub const MOST_PATCHES: usize = 100;
/// The most containers in one pod.
pub const MOST_CONTAINERS: usize = 1000;
/// What each value adds to a size, beyond its text.
pub const VALUE_SIZE: usize = 64;
const MOST_JSON_VALUES: usize = 1_000_000;
const MOST_JSON_COLLECTIONS: usize = 200_000;

/// The size of a value, with all that it holds.
pub fn size_of(value: &Value) -> usize {
    let contents = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_of).sum(),
        Value::Object(fields) => fields.iter().map(|(name, value)| name.len() + size_of(value)).sum(),
        _ => 0,
    };
    VALUE_SIZE + contents
}

/// Refuses more than `most` of `what`.
pub fn check_count(count: usize, most: usize, what: &str) -> Result<(), InputError> {
    if count > most {
        return Err(InputError::new(format!("there are more {what} than the limit of {most}")));
    }
    Ok(())
}

/// The room that a submission has left.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    limit: usize,
    used: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(LARGEST_SUBMISSION)
    }
}

impl Budget {
    /// One of which nothing is used.
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0 }
    }

    /// How much has been spent.
    pub fn used(&self) -> usize {
        self.used
    }

    /// Fails unless there is room for `count` things of this size.
    pub fn check(&self, count: usize, size: usize) -> Result<(), InputError> {
        if self.used.saturating_add(count.saturating_mul(size)) <= self.limit {
            return Ok(());
        }
        let limit = self.limit as f64 / f64::from(1 << 20);
        Err(InputError::new(format!("the submission expands to more than the limit of {limit} MiB"))
            .hint("split it, or put large values in a ConfigMap or in files to --send"))
    }

    /// Takes that room, or fails.
    pub fn spend(&mut self, count: usize, size: usize) -> Result<(), InputError> {
        self.check(count, size)?;
        self.used += count * size;
        Ok(())
    }
}

/// What JSON text would become, found without building anything.
#[derive(Debug, Default, PartialEq)]
pub struct JsonOutline {
    /// Its deepest nesting.
    pub depth: usize,
    /// Its objects and lists.
    collections: usize,
    /// The values in those, with an empty one counted as having one.
    values: usize,
}

impl JsonOutline {
    /// The outline of `json`, which need not be valid.
    pub fn of(json: &[u8]) -> Self {
        let mut outline = Self::default();
        let mut depth = 0_usize;
        let mut in_text = false;
        let mut is_escaped = false;
        for byte in json {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = true,
                b'"' => in_text = !in_text,
                _ if in_text => {}
                b'{' | b'[' => {
                    depth += 1;
                    outline.depth = outline.depth.max(depth);
                    outline.collections += 1;
                    outline.values += 1;
                }
                b'}' | b']' => depth = depth.saturating_sub(1),
                b',' => outline.values += 1,
                _ => {}
            }
        }
        outline
    }

    /// Refuses text that would take too much memory to parse.
    pub fn check(&self) -> Result<(), InputError> {
        check_count(self.collections, MOST_JSON_COLLECTIONS, "objects and lists in the JSON")?;
        check_count(self.values, MOST_JSON_VALUES, "values in the JSON")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_size_counts_text_names_and_each_value() {
        assert_eq!(size_of(&json!({"ab": ["cde", 1]})), 4 * VALUE_SIZE + 5);
    }

    #[test]
    fn a_budget_can_be_used_up_but_not_passed() {
        let mut budget = Budget::new(1 << 20);
        assert_eq!(budget.spend(1 << 10, 1 << 10), Ok(()));
        let refusal = budget.spend(1, 1).unwrap_err();
        assert_eq!(refusal.message, "the submission expands to more than the limit of 1 MiB");
        assert!(Budget::default().check(usize::MAX, usize::MAX).is_err());
    }

    #[test]
    fn an_outline_ignores_what_is_in_quotes() {
        let outline = JsonOutline::of(br#"{"a": [1, {"b": "[,\"{"}], "c": 2}"#);
        assert_eq!(outline, JsonOutline { depth: 3, collections: 3, values: 5 });
    }
}
