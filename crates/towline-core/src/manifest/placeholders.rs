//! `{{K}}` placeholders. They are filled in after parsing, so no value can change a manifest's shape.

use crate::InputError;
use crate::syntax::names;
use serde_json::Value;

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

pub fn hide(text: &str, is_on: bool) -> (String, Placeholders) {
    if !is_on {
        return (text.to_owned(), Placeholders::default());
    }
    let mut placeholders =
        Placeholders { fence: format!("x{}x", names::derived_id(text).replace('-', "")), found: Vec::new() };
    let (mut hidden, mut rest) = (String::new(), text);
    while let Some(start) = rest.find("{{") {
        hidden.push_str(&rest[..start]);
        let inside = &rest[start + 2..];
        let end = inside.find(['{', '}', '\n']).filter(|end| inside[*end..].starts_with("}}"));
        match end.map(|end| (inside[..end].trim(), end)).filter(|(key, _)| is_key(key)) {
            Some((key, end)) => {
                let is_quoted = hidden.ends_with(['"', '\'']);
                hidden.push_str(&format!("{0}{1}{0}", placeholders.fence, placeholders.found.len()));
                placeholders.found.push((key.to_owned(), is_quoted));
                rest = &inside[end + 2..];
            }
            None => {
                hidden.push('{');
                rest = &rest[start + 1..];
            }
        }
    }
    (hidden + rest, placeholders)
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
    pub fn fill(&self, document: &mut Value, values: &[(&str, &str)]) -> Result<(), InputError> {
        if self.found.is_empty() { Ok(()) } else { self.fill_at(document, values, &mut Vec::new()) }
    }

    fn fill_at(&self, node: &mut Value, values: &[(&str, &str)], path: &mut Vec<String>) -> Result<(), InputError> {
        match node {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.fill_at(item, values, path))?,
            Value::Object(fields) => {
                for (key, mut value) in std::mem::take(fields) {
                    path.push(self.fill_text(&key, values, false)?);
                    self.fill_at(&mut value, values, path)?;
                    fields.insert(path.pop().unwrap_or_default(), value);
                }
            }
            Value::String(text) if text.contains(&self.fence) => {
                let is_in = |fields: &[&str], depth| {
                    path.iter().rev().take(depth).any(|field| fields.contains(&field.as_str()))
                };
                let is_expanded =
                    is_in(&["command", "args", "value"], 1) && is_in(&["containers", "initContainers"], 3);
                let whole =
                    text.strip_prefix(&self.fence).and_then(|rest| rest.strip_suffix(&self.fence)?.parse().ok());
                let is_bare =
                    whole.and_then(|number: usize| self.found.get(number)).is_some_and(|(_, is_quoted)| !is_quoted);
                let filled = self.fill_text(text, values, is_expanded)?;
                let typed = serde_json::from_str::<Value>(&filled)
                    .ok()
                    .filter(|value| (value.is_i64() || value.is_boolean()) && filled.trim() == filled);
                *node = typed.filter(|_| is_bare && !is_in(&TEXT_FIELDS, 2)).unwrap_or(Value::String(filled));
            }
            _ => {}
        }
        Ok(())
    }

    fn fill_text(&self, text: &str, values: &[(&str, &str)], is_expanded: bool) -> Result<String, InputError> {
        let mut filled = String::new();
        for (position, part) in text.split(&self.fence).enumerate() {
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
            let (_, value) = values.iter().rfind(|(name, _)| name == key).ok_or_else(missing)?;
            filled.push_str(&if is_expanded { unexpandable(value) } else { (*value).to_owned() });
        }
        Ok(filled)
    }
}
