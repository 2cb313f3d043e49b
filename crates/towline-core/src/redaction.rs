//! Keeps the values of a submission's variables out of what is stored and shown.

use std::collections::HashSet;
use std::sync::OnceLock;

/// Hiding shorter values would garble messages, and hide nothing of worth.
const SHORTEST: usize = 4;
/// A longer value is known by its start, which bounds the time for finding it.
const LONGEST_PATTERN: usize = 128;
/// Each status has the command, and a list has thousands of those.
const LONGEST_COMMAND: usize = 4096;

/// Values that may be secret.
#[derive(Default)]
pub struct Values {
    /// Each as it was given, and as a pod's spec has it.
    spellings: HashSet<String>,
    /// What to search for: sorted, and none is the start of another.
    patterns: OnceLock<Vec<Box<[u8]>>>,
}

impl FromIterator<String> for Values {
    fn from_iter<Given: IntoIterator<Item = String>>(values: Given) -> Self {
        let mut spellings = HashSet::new();
        for value in values.into_iter().filter(|value| value.len() >= SHORTEST) {
            if value.contains('$') {
                spellings.insert(value.replace('$', "$$"));
            }
            spellings.insert(value);
        }
        Self { spellings, patterns: OnceLock::new() }
    }
}

impl Values {
    /// Whether `text` repeats one of them, and so must not be stored either.
    pub fn occur_in(&self, text: &str) -> bool {
        if self.spellings.is_empty() || text.len() < SHORTEST {
            return false;
        }
        // An automaton would search faster, but takes seconds and hundreds of megabytes to build for many values.
        let patterns = self.patterns.get_or_init(|| self.sorted_patterns());
        let starts_with_pattern = |rest: &[u8]| {
            let after = patterns.partition_point(|pattern| **pattern <= *rest);
            patterns[..after].last().is_some_and(|pattern| rest.starts_with(pattern))
        };
        (0..text.len()).any(|start| starts_with_pattern(&text.as_bytes()[start..]))
    }

    /// What a status may say of a command: nothing if it repeats a value, and of a long one only its start.
    pub fn shown_command(&self, command: Vec<String>) -> Vec<String> {
        if command.iter().any(|word| self.occur_in(word)) {
            return Vec::new();
        }
        let mut shown = Vec::new();
        let mut room = LONGEST_COMMAND;
        for word in command {
            let Some(left) = room.checked_sub(word.len() + 1) else {
                shown.push(format!("{}…", &word[..word.floor_char_boundary(room)]));
                break;
            };
            room = left;
            shown.push(word);
        }
        shown
    }

    fn sorted_patterns(&self) -> Vec<Box<[u8]>> {
        let pattern = |value: &String| value.as_bytes()[..value.len().min(LONGEST_PATTERN)].into();
        let mut patterns: Vec<Box<[u8]>> = self.spellings.iter().map(pattern).collect();
        patterns.sort_unstable();
        patterns.dedup_by(|later, earlier| later.starts_with(earlier));
        patterns
    }

    /// Takes them out of a message, in the places where a server quotes a field's value.
    pub fn hide_in(&self, message: &str) -> String {
        let mut shown = String::new();
        let mut rest = message;
        while let Some(quote) = rest.find('"') {
            shown.push_str(&rest[..quote]);
            rest = &rest[quote..];
            let follows_name = shown.ends_with("value: ") || shown.ends_with("\":");
            let mut texts = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            if follows_name && texts.next().is_some_and(|text| text.is_ok_and(|text| self.spellings.contains(&text))) {
                shown.push_str("\"…\"");
                rest = &rest[texts.byte_offset()..];
            } else {
                shown.push('"');
                rest = &rest[1..];
            }
        }
        shown + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(texts: &[&str]) -> Values {
        texts.iter().map(|text| (*text).to_owned()).collect()
    }

    #[test]
    fn a_value_is_found_in_either_spelling_unless_it_is_short() {
        let values = values(&["pa$s", "abc"]);
        assert!(values.occur_in("--password=pa$s") && values.occur_in("pa$$s!"));
        assert!(!values.occur_in("abcdef pas"));
    }

    #[test]
    fn the_search_agrees_with_looking_for_each_value() {
        let mut found = 0;
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut word = |longest| {
                (0..random.usize(SHORTEST..longest)).map(|_| random.choice(['a', 'b', 'é']).unwrap()).collect()
            };
            let given: Vec<String> = (0..12).map(|_| word(8)).collect();
            let text: String = word(30);
            let expected = given.iter().any(|value| text.contains(value));
            assert_eq!(given.into_iter().collect::<Values>().occur_in(&text), expected, "seed {seed}");
            found += usize::from(expected);
        }
        assert!((200..1800).contains(&found), "{found}");
    }

    #[test]
    fn a_command_is_shown_unless_it_repeats_a_value_and_a_long_one_is_cut() {
        let shown =
            |words: &[&str]| values(&["hunter2"]).shown_command(words.iter().map(|&word| word.into()).collect());
        assert_eq!(shown(&["login", "ana"]), ["login", "ana"]);
        assert_eq!(shown(&["login", "ana:hunter2"]), [""; 0]);
        assert_eq!(shown(&["sh", &"é".repeat(5000), "more"]), ["sh".to_owned(), "é".repeat(2046) + "…"]);
    }

    #[test]
    fn only_quoted_values_are_hidden() {
        let values = values(&["hunter\"2", "main"]);
        let message = r#"container "main": Invalid value: "hunter\"2": in {"value":"hunter\"2","other":"kept"} "#;
        assert_eq!(
            values.hide_in(message),
            r#"container "main": Invalid value: "…": in {"value":"…","other":"kept"} "#
        );
    }
}
