//! An array's indexes, and the table of its tasks' variables.
//!
//! The table has a line for each task, which `printf %b` turns into a shell's `export`. So a pod with no agent can
//! read it too.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

/// How a single quote is written within single quotes.
const QUOTE: &str = "'\"'\"'";

/// The index at a position in ranges such as `1,4-6`.
pub fn nth_index(ranges: &str, mut position: u32) -> Option<u32> {
    for range in ranges.split(',') {
        // An array with a step has thousands of single indexes, which need not be read to be counted.
        if position > 0 && !range.bytes().any(|byte| byte == b'-') {
            position -= 1;
            continue;
        }
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first: u32 = first.parse().ok()?;
        let further = last.parse::<u32>().ok()?.checked_sub(first)?;
        if position <= further {
            return Some(first + position);
        }
        position -= further + 1;
    }
    None
}

/// A task's line, without its newline.
pub fn write_row<'a>(variables: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let line: String = variables.map(|(name, value)| format!(" {name}='{}'", value.replace('\'', QUOTE))).collect();
    format!("export{}", line.replace('\\', "\\\\").replace('\n', "\\n"))
}

/// The variables in such a line.
pub fn read_row(line: &str) -> Option<Vec<(String, String)>> {
    let mut variables = Vec::new();
    let mut rest = line.strip_prefix("export")?;
    while let Some(assignment) = rest.strip_prefix(' ') {
        let (name, quoted) = assignment.split_once("='")?;
        let mut value = String::new();
        rest = quoted;
        loop {
            let (plain, special) = rest.split_at(rest.find(['\'', '\\'])?);
            value.push_str(plain);
            let escapes = [(QUOTE, '\''), ("\\\\", '\\'), ("\\n", '\n')];
            let escape = escapes.iter().find_map(|(written, meant)| Some((special.strip_prefix(written)?, *meant)));
            let Some((after, meant)) = escape else {
                rest = special.strip_prefix('\'')?;
                break;
            };
            value.push(meant);
            rest = after;
        }
        variables.push((name.into(), value));
    }
    rest.is_empty().then_some(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_are_read_as_they_were_written() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut value = || -> String {
                (0..random.usize(..8))
                    .map(|_| random.choice(['\'', '"', '\\', 'n', '\n', ' ', '=', 'é']).unwrap())
                    .collect()
            };
            let variables = vec![("A".to_owned(), value()), ("b_2".to_owned(), value())];
            let line = write_row(variables.iter().map(|(name, value)| (name.as_str(), value.as_str())));
            assert!(!line.contains('\n'));
            assert_eq!(read_row(&line), Some(variables), "seed {seed}");
        }
    }

    #[test]
    fn a_position_gives_its_index() {
        let found: Vec<_> = (0..6).map(|position| nth_index("1,4-6,9", position)).collect();
        assert_eq!(found, [Some(1), Some(4), Some(5), Some(6), Some(9), None]);
        assert_eq!(nth_index("0-4294967295", u32::MAX), Some(u32::MAX));
        assert_eq!(nth_index("5-1", 0), None);
    }
}
