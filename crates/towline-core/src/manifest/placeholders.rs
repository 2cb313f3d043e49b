//! `{{K}}` placeholders. They are filled in after parsing, so no value can change a manifest's shape.

use crate::InputError;
use crate::limits::{Budget, check_count};
use crate::syntax::names;
use serde_json::Value;
use std::collections::HashMap;

const MOST_PLACEHOLDERS: usize = 200_000;
/// No whole number is longer.
const LONGEST_TYPED: usize = 20;

/// The values of placeholders, by their keys.
pub type Values<'a> = HashMap<&'a str, &'a str>;

/// Fields that take text, or lists or maps of it, even where a value reads as a number.
const TEXT_FIELDS: [&str; 15] = [
    "value",
    "values",
    "args",
    "command",
    "name",
    "generateName",
    "namespace",
    "image",
    "labels",
    "annotations",
    "data",
    "stringData",
    "nodeSelector",
    "matchLabels",
    "subPath",
];

/// The placeholders of one file, which stand in its text as plain words while it is parsed.
#[derive(Default)]
pub struct Placeholders {
    /// No file holds this by chance. Each word is it, a number, and it again.
    fence: String,
    /// Each one's key, and whether it stood in quotes.
    found: Vec<(String, bool)>,
}

pub fn hide(text: &str, is_on: bool) -> Result<(String, Placeholders), InputError> {
    if !is_on {
        return Ok((text.to_owned(), Placeholders::default()));
    }
    let mut placeholders =
        Placeholders { fence: format!("x{}x", names::derived_id(text).replace('-', "")), found: Vec::new() };
    let mut hidden = String::new();
    let mut rest = text;
    while let Some(start) = rest.find("{{") {
        hidden.push_str(&rest[..start]);
        let inside = &rest[start + 2..];
        let end = inside.find(['{', '}', '\n']).filter(|end| inside[*end..].starts_with("}}"));
        match end.map(|end| (inside[..end].trim(), end)).filter(|(key, _)| is_key(key)) {
            Some((key, end)) => {
                let is_quoted = hidden.ends_with(['"', '\'']);
                hidden.push_str(&format!("{0}{1}{0}", placeholders.fence, placeholders.found.len()));
                placeholders.found.push((key.to_owned(), is_quoted));
                check_count(placeholders.found.len(), MOST_PLACEHOLDERS, "placeholders")?;
                rest = &inside[end + 2..];
            }
            None => {
                hidden.push('{');
                rest = &rest[start + 1..];
            }
        }
    }
    Ok((hidden + rest, placeholders))
}

pub fn is_key(text: &str) -> bool {
    !text.starts_with(['.', '-']) && names::variable(text).is_ok()
}

/// Keeps the kubelet from expanding what a value holds, and changes no `$` that it would leave alone.
fn unexpandable(value: &str) -> String {
    let escape = |part: &str| part.split_once(')').is_some_and(|(name, _)| names::variable(name).is_ok());
    if value.contains("$$") {
        return value.replace('$', "$$");
    }
    let mut parts = value.split("$(");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + if escape(part) { "$$(" } else { "$(" } + part)
}

impl Placeholders {
    /// Refuses values that would take more than `budget` in all their places.
    pub fn check_size(&self, values: &Values<'_>, budget: &Budget) -> Result<(), InputError> {
        let used = self.found.iter().filter_map(|(key, _)| values.get(key.as_str()));
        budget.check(1, used.map(|value| value.len()).sum())
    }

    /// Aliases may have repeated a placeholder, so each value is counted against `budget` once more.
    pub fn fill(&self, document: &mut Value, values: &Values<'_>, budget: Budget) -> Result<(), InputError> {
        if self.found.is_empty() {
            return Ok(());
        }
        Filling { fence: &self.fence, found: &self.found, values, budget, path: Vec::new() }.fill(document)
    }
}

/// The filling of one document.
struct Filling<'a> {
    fence: &'a str,
    found: &'a [(String, bool)],
    values: &'a Values<'a>,
    budget: Budget,
    /// The fields that lead to the present node.
    path: Vec<String>,
}

impl Filling<'_> {
    /// Whether one of the last `depth` fields of the path is among these.
    fn is_in(&self, fields: &[&str], depth: usize) -> bool {
        self.path.iter().rev().take(depth).any(|field| fields.contains(&field.as_str()))
    }

    /// Whether `text` is one placeholder that stood in no quotes.
    fn is_bare(&self, text: &str) -> bool {
        let number = text.strip_prefix(self.fence).and_then(|rest| rest.strip_suffix(self.fence)?.parse().ok());
        number.and_then(|number: usize| self.found.get(number)).is_some_and(|(_, is_quoted)| !is_quoted)
    }

    fn fill(&mut self, node: &mut Value) -> Result<(), InputError> {
        match node {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.fill(item))?,
            Value::Object(fields) => {
                for (key, mut value) in std::mem::take(fields) {
                    let key = self.fill_text(&key, false)?;
                    self.path.push(key);
                    self.fill(&mut value)?;
                    fields.insert(self.path.pop().unwrap_or_default(), value);
                }
            }
            Value::String(text) if text.contains(self.fence) => {
                let is_expanded =
                    self.is_in(&["command", "args", "value"], 1) && self.is_in(&["containers", "initContainers"], 3);
                let filled = self.fill_text(text, is_expanded)?;
                let may_be_typed = self.is_bare(text) && !self.is_in(&TEXT_FIELDS, 2);
                *node = typed(&filled).filter(|_| may_be_typed).unwrap_or(Value::String(filled));
            }
            _ => {}
        }
        Ok(())
    }

    fn fill_text(&mut self, text: &str, is_expanded: bool) -> Result<String, InputError> {
        let mut filled = String::new();
        for (position, part) in text.split(self.fence).enumerate() {
            let Some((key, _)) =
                part.parse().ok().filter(|_| position % 2 == 1).and_then(|number: usize| self.found.get(number))
            else {
                filled.push_str(part);
                continue;
            };
            let missing = || {
                InputError::new(format!("the placeholder {{{{{key}}}}} has no value"))
                    .hint(format!("pass --set {key}=VALUE"))
            };
            let value = self.values.get(key.as_str()).ok_or_else(missing)?;
            self.budget.spend(1, value.len())?;
            filled.push_str(&if is_expanded { unexpandable(value) } else { (*value).to_owned() });
        }
        Ok(filled)
    }
}

/// The whole number or the boolean that `text` spells exactly.
fn typed(text: &str) -> Option<Value> {
    let text = Some(text).filter(|text| text.len() <= LONGEST_TYPED && text.trim() == *text)?;
    serde_json::from_str(text).ok().filter(|value: &Value| value.is_i64() || value.is_boolean())
}
