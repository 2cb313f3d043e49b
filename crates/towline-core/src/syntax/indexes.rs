//! The indexes of an array's tasks, written as `0-99`, `1,4,7-9` or `0-100:5`.

use crate::InputError;

/// Kubernetes counts retries by index for no more than this.
pub const MOST_TASKS: usize = 100_000;

/// The value of `--array`.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Array {
    /// Sorted and unique; none if only a limit was given.
    pub indexes: Option<Vec<u32>>,
    /// How many tasks may run at once.
    pub at_once: Option<u32>,
}

fn number(text: &str) -> Option<u32> {
    let digits = Some(text.trim()).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
    digits.parse::<i32>().ok().map(i32::unsigned_abs)
}

fn span(text: &str) -> Option<(u32, u32, u32)> {
    let (range, step) = text.split_once(':').unwrap_or((text, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    Some((number(first)?, number(last)?, number(step)?)).filter(|(first, last, step)| first <= last && *step > 0)
}

/// The indexes and the limit of `--array`, as they were written.
pub fn split_limit(text: &str) -> (&str, Option<&str>) {
    text.split_once('%').map_or((text, None), |(indexes, limit)| (indexes, Some(limit)))
}

/// The `--array` of a copy: what `own` says of the indexes and the limit, and else what its source said.
pub fn inherit(own: &str, source: &str) -> String {
    let (own_indexes, own_limit) = split_limit(own);
    let (source_indexes, source_limit) = split_limit(source);
    let indexes = if own_indexes.is_empty() { source_indexes } else { own_indexes };
    match own_limit.or(source_limit) {
        Some(limit) => format!("{indexes}%{limit}"),
        None => indexes.to_owned(),
    }
}

/// Reads `INDEXES`, `INDEXES%LIMIT` or `%LIMIT`.
pub fn array(text: &str) -> Result<Array, InputError> {
    let (indexes, limit) = split_limit(text);
    let at_once = limit.map(|limit| {
        number(limit).filter(|limit| *limit > 0).ok_or_else(|| InputError::expected(limit, "a limit of 1 or more"))
    });
    let indexes = (!indexes.is_empty() || limit.is_none()).then(|| parse(indexes));
    Ok(Array { indexes: indexes.transpose()?, at_once: at_once.transpose()? })
}

/// Reads indexes, and gives them sorted and unique.
pub fn parse(text: &str) -> Result<Vec<u32>, InputError> {
    let mut indexes = Vec::new();
    for part in text.split(',') {
        let (first, last, step) =
            span(part).ok_or_else(|| InputError::expected(part, "an index or a range, such as 7, 0-99 or 0-100:5"))?;
        indexes.extend((first..=last).step_by(step as usize).take(MOST_TASKS + 1));
        if indexes.len() > MOST_TASKS {
            return Err(InputError::new(format!("that is more than the limit of {MOST_TASKS} tasks"))
                .hint("split it, or let each task do several items"));
        }
    }
    indexes.sort_unstable();
    indexes.dedup();
    Ok(indexes)
}

/// Writes sorted indexes as ranges.
pub fn write(indexes: &[u32]) -> String {
    let ranges = indexes.chunk_by(|before, next| before.checked_add(1) == Some(*next)).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_steps_and_limits_are_read_and_written_back() {
        let Array { indexes, at_once } = array("9,1-3,2,20-26:3%4").unwrap();
        let text = write(&indexes.unwrap());
        assert_eq!((text.as_str(), at_once), ("1-3,9,20,23,26", Some(4)));
        let found: Vec<_> = (0..9).map_while(|position| towline_protocol::tasks::nth_index(&text, position)).collect();
        assert_eq!(found, [1, 2, 3, 9, 20, 23, 26]);
        assert_eq!(array("%5").unwrap(), Array { indexes: None, at_once: Some(5) });
    }

    #[test]
    fn nonsense_and_huge_ranges_are_refused() {
        for text in ["", "5-1", "-1", "1-", "a", "1,,2", "0-9%0", "0-9%", "0-9:0", "0-2147483647", "4294967296"] {
            assert!(array(text).is_err(), "{text}");
        }
    }
}
