//! Parses the JSON that callers send, by HTTP or SQS.

use crate::error::{Problem, Result};
use serde::de::DeserializeOwned;
use towline_core::limits::JsonOutline;

pub fn parse_json<T: DeserializeOwned>(json: &[u8], max_nesting: usize) -> Result<T> {
    let outline = JsonOutline::of(json);
    if outline.depth > max_nesting {
        return Err(Problem::invalid(format!("the body is nested deeper than the limit of {max_nesting} levels")));
    }
    outline.check()?;
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(Problem::invalid("the body is not a JSON object"));
    }
    let mut source = serde_json::Deserializer::from_slice(json);
    let value = serde_path_to_error::deserialize(&mut source).map_err(|error| {
        // The parser quotes a misplaced string, which may be a variable's value.
        let cause = error.inner().to_string();
        let expected = cause.rsplit_once(", expected ").filter(|_| cause.starts_with("invalid"));
        let cause = expected.map_or(cause.clone(), |(_, expected)| format!("expected {expected}"));
        Problem::invalid(format!("the body is not valid at {:.200}: {cause:.1000}", error.path().to_string()))
    })?;
    source.end().map_err(|error| Problem::invalid(format!("the body is not valid JSON: {error}")))?;
    Ok(value)
}
