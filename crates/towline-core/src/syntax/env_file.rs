//! Env files. Nothing in a value is expanded, and errors name lines, never values.

use super::names;
use crate::InputError;

/// Reads `KEY=VALUE` lines. A bare `KEY` has no value: it takes the caller's.
pub fn parse(text: &str) -> Result<Vec<(String, Option<String>)>, InputError> {
    let mut variables = Vec::new();
    let mut lines = text.split('\n').zip(1..);
    while let Some((line, number)) = lines.next() {
        let problem = |message: &str| InputError::new(format!("line {number} {message}"));
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let line = line.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(line);
        let (key, value) = line.split_once('=').map_or((line, None), |(key, value)| (key, Some(value)));
        let key = names::variable(key.trim()).map_err(|_| {
            problem("is not KEY=VALUE with a key of letters, digits and _").hint("quote a value that spans lines")
        })?;
        let value = match value.map(|value| (value, value.trim_start().chars().next())) {
            Some((value, Some(quote @ ('"' | '\'')))) => {
                let later = lines.by_ref().map(|(line, _)| line);
                Some(unquote(quote, &value.trim_start()[1..], later).map_err(problem)?)
            }
            Some((value, _)) => Some(without_comment(value).trim().to_owned()),
            None => None,
        };
        variables.push((key.to_owned(), value));
    }
    Ok(variables)
}

fn without_comment(value: &str) -> &str {
    let comment = [" #", "\t#"].iter().filter_map(|mark| value.find(mark)).min();
    &value[..comment.unwrap_or(value.len())]
}

fn unquote<'a>(quote: char, first: &'a str, later: impl Iterator<Item = &'a str>) -> Result<String, &'static str> {
    let mut value = String::new();
    for line in std::iter::once(first).chain(later) {
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            match character {
                _ if character == quote => {
                    let rest = characters.as_str().trim();
                    let ends_here = rest.is_empty() || rest.starts_with('#');
                    return if ends_here { Ok(value) } else { Err("has text after its closing quote") };
                }
                '\\' if quote == '"' => match characters.next() {
                    Some('n') => value.push('\n'),
                    Some(escaped @ ('"' | '\\' | '$')) => value.push(escaped),
                    other => value.extend(Some('\\').into_iter().chain(other)),
                },
                _ => value.push(character),
            }
        }
        value.push('\n');
    }
    Err("opens a quote that is never closed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_forms_people_write() {
        let text = "# note\n\nexport A=1\n B = two words # why\nC='$x \\n'\nD=\"a\\n\\\"b\nc\" # why\nE=\nF\nG=a#b=c";
        let read = parse(text).unwrap();
        let read: Vec<_> = read.iter().map(|(key, value)| (key.as_str(), value.as_deref())).collect();
        let values = [Some("1"), Some("two words"), Some("$x \\n"), Some("a\n\"b\nc"), Some(""), None, Some("a#b=c")];
        assert_eq!(read, ["A", "B", "C", "D", "E", "F", "G"].into_iter().zip(values).collect::<Vec<_>>());
    }

    #[test]
    fn errors_name_the_line_and_keep_the_value_out() {
        for text in ["A=1\nhunter2 x", "A=1\nB=\"hunter2", "A=1\nB='x'hunter2"] {
            let message = parse(text).unwrap_err().message;
            assert!(message.starts_with("line 2") && !message.contains("hunter2"), "{message}");
        }
    }
}
