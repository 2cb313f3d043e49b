//! Durations as people write them: `90s`, `1h30m`, `3d`.

use crate::InputError;
use std::time::Duration;

const DAY: u64 = 86_400;
/// Kubernetes holds some durations as 32-bit seconds.
const LONGEST: Duration = Duration::from_secs(i32::MAX as u64);

/// Reads a duration. A number needs its unit, except for zero.
pub fn parse(text: &str) -> Result<Duration, InputError> {
    let malformed = || InputError::expected(text, "a duration such as 90s, 1h30m or 3d");
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    if !text.starts_with(|c: char| c.is_ascii_digit()) || text.contains(':') || text.ends_with("ago") {
        return Err(malformed());
    }
    let span: jiff::Span = text.parse().map_err(|_| malformed())?;
    let signed = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).map_err(|_| malformed())?;
    match Duration::try_from(signed) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        _ => Err(InputError::expected(text, "a duration of at most 68 years")),
    }
}

/// Reads a duration as whole seconds, rounded up.
pub fn seconds(text: &str) -> Result<u64, InputError> {
    parse(text).map(|duration| duration.as_secs() + u64::from(duration.subsec_nanos() > 0))
}

/// Writes a duration with its two largest units, as kubectl's tables do.
pub fn brief(duration: Duration) -> String {
    let total = duration.as_secs();
    let (large, large_unit, small, small_unit) = match total {
        0 if !duration.is_zero() => return format!("{}ms", duration.as_millis()),
        0..60 => return format!("{total}s"),
        60..3600 => (total / 60, 'm', total % 60, 's'),
        3600..DAY => (total / 3600, 'h', total % 3600 / 60, 'm'),
        _ => (total / DAY, 'd', total % DAY / 3600, 'h'),
    };
    match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit}{small}{small_unit}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_the_documented_forms() {
        for (text, expected) in [("90s", 90), ("1h30m", 5400), ("3d", 259_200), ("0", 0), ("1.5s", 2)] {
            assert_eq!(seconds(text), Ok(expected), "{text}");
        }
        let written = [59, 90, 5400, 259_200].map(|total| brief(Duration::from_secs(total)));
        assert_eq!(written, ["59s", "1m30s", "1h30m", "3d"]);
    }

    #[test]
    fn refuses_what_is_ambiguous_or_too_long() {
        for text in ["", "90", "-5s", "5s ago", "1mo", "1:30", "1:30:00", "99999d", "99999999999999999999s"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
