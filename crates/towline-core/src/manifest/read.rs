//! Reads YAML and JSON as kubectl does, within limits.

use super::placeholders;
use crate::InputError;
use crate::limits::{Budget, JsonOutline, MOST_OBJECTS, check_count, size_of};
use crate::object::kind;
use serde_json::Value;

/// The most that a manifest file may hold, in bytes.
pub const LARGEST_FILE: u64 = 8 << 20;
const PARSER_ADVICE: &str = ", set DuplicateKeyPolicy in Options if acceptable";
const DEEPEST: usize = 100;
/// Unoptimised, the YAML parser needs more for `DEEPEST` levels than a caller's thread may have.
const PARSER_STACK: usize = 8 << 20;
/// These two count what aliases expand to.
const MOST_NODES: usize = 500_000;
const MOST_TEXT: usize = 32 << 20;

/// The objects in `text`, with `List`s opened. `{{K}}` is filled in only if there are `values`.
/// Their size is taken from `budget`.
pub fn read(text: &str, values: &[(&str, &str)], budget: &mut Budget) -> Result<Vec<Value>, InputError> {
    let (text, placeholders) = placeholders::hide(text, !values.is_empty())?;
    let values = values.iter().copied().collect();
    placeholders.check_size(&values, budget)?;
    let mut objects = Vec::new();
    for mut document in documents(&text)? {
        placeholders.fill(&mut document, &values, *budget)?;
        open_lists(document, &mut objects, budget)?;
    }
    Ok(objects)
}

fn documents(text: &str) -> Result<Vec<Value>, InputError> {
    if !text.trim_start().starts_with('{') {
        return yaml(text);
    }
    JsonOutline::of(text.as_bytes()).check()?;
    match serde_json::Deserializer::from_str(text).into_iter().take(MOST_NODES + 1).collect::<Result<Vec<_>, _>>() {
        Ok(documents) => check_count(documents.len(), MOST_NODES, "documents").map(|()| documents),
        // YAML's flow style starts with a brace too.
        Err(error) => yaml(text).map_err(|_| InputError::new(format!("it is not valid JSON: {error}"))),
    }
}

fn yaml(text: &str) -> Result<Vec<Value>, InputError> {
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, || parse_yaml(text));
        let parser = parser.map_err(|error| InputError::new(format!("cannot start a thread to read it: {error}")))?;
        parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn parse_yaml(text: &str) -> Result<Vec<Value>, InputError> {
    let mut options = serde_saphyr::Options::default();
    let mut budget = serde_saphyr::Budget::default();
    budget.max_depth = DEEPEST;
    budget.max_nodes = MOST_NODES;
    budget.max_total_scalar_bytes = MOST_TEXT;
    budget.max_documents = MOST_NODES;
    budget.enforce_alias_anchor_ratio = false;
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = MOST_NODES;
    // kubectl reads YAML 1.1. A snippet would quote the file, which may hold secrets.
    options.legacy_octal_numbers = true;
    options.with_snippet = false;
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let message = error.to_string().lines().next().unwrap_or_default().replace(PARSER_ADVICE, "");
        let is_over_limit = ["budget", "limit", "recursion"].iter().any(|word| message.contains(word));
        match error.location().map(|location| location.line() as usize) {
            _ if is_over_limit => InputError::new(format!(
                "it is past the limits of {DEEPEST} levels of nesting, {MOST_NODES} values and {} MiB of text, aliases expanded",
                MOST_TEXT >> 20
            )),
            Some(line) if text.lines().nth(line.saturating_sub(1)).is_some_and(|text| text.trim_start_matches(' ').starts_with('\t')) => {
                InputError::new(format!("line {line} is indented with a tab, which YAML forbids")).hint("indent with spaces")
            }
            _ if text.contains("{{") => InputError::new(message).hint("if {{K}} is a placeholder, give its value with --set K=V"),
            _ => InputError::new(message),
        }
    })
}

fn open_lists(mut document: Value, objects: &mut Vec<Value>, budget: &mut Budget) -> Result<(), InputError> {
    let list_kind = kind(&document).to_owned();
    let version = document["apiVersion"].clone();
    match &mut document {
        Value::Null => {}
        Value::Object(fields) if list_kind.ends_with("List") && fields.contains_key("items") => {
            for mut item in fields["items"].as_array_mut().map(std::mem::take).unwrap_or_default() {
                // The items of a JobList or the like may leave their kind to it.
                if item.is_object() && item.get("kind").is_none() && list_kind != "List" {
                    item["kind"] = list_kind.trim_end_matches("List").into();
                    item["apiVersion"] = version.clone();
                }
                open_lists(item, objects, budget)?;
            }
        }
        Value::Object(_) => {
            budget.spend(1, size_of(&document))?;
            objects.push(document);
            check_count(objects.len(), MOST_OBJECTS, "objects")?;
        }
        _ => return Err(InputError::new(format!("document {} is not an object with fields", objects.len() + 1))),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn read(text: &str, values: &[(&str, &str)]) -> Result<Vec<Value>, InputError> {
        super::read(text, values, &mut Budget::default())
    }

    #[test]
    fn a_value_counts_in_each_place_where_it_is_filled_in() {
        let large = "x".repeat(2 << 20);
        let repeated = format!("a: [{}]", ["'{{V}}'"; 20].join(","));
        let aliased = format!("a: &a '{{{{V}}}}'\nb: [{}]", ["*a"; 20].join(","));
        for text in [repeated, aliased] {
            assert_eq!(read(&text, &[("V", "small")]).unwrap().len(), 1);
            assert!(read(&text, &[("V", &large)]).unwrap_err().message.contains("limit of 32 MiB"));
        }
    }

    #[test]
    fn reads_yaml_as_kubectl_does() {
        let text = "# top\n---\n---\na: &x {mode: 0644, on_: yes, when: 2031-01-01}\nb:\n  <<: *x\n  8080: '0644'\n...\n---\nkind: JobList\napiVersion: v\nitems: [{}]";
        let shared = json!({"mode": 420, "on_": true, "when": "2031-01-01"});
        let mut merged = shared.clone();
        merged["8080"] = "0644".into();
        assert_eq!(
            read(text, &[]).unwrap(),
            [json!({"a": shared, "b": merged}), json!({"kind": "Job", "apiVersion": "v"})]
        );
        assert_eq!(read("{\n\t\"a\": 1}\n{\"a\": 2}", &[]).unwrap(), [json!({"a": 1}), json!({"a": 2})]);
    }

    #[test]
    fn a_repeated_key_is_named_with_its_line() {
        let message = read("image: a\nimage: b\n", &[]).unwrap_err().message;
        assert!(message.contains("image") && message.contains("line 2") && !message.contains("Options"), "{message}");
    }

    #[test]
    fn a_value_stays_one_value() {
        let text = "# {{UNUSED}}\nimage: {{V}}\ntag: 'v{{ V }}'\nparallelism: {{N}}\nquoted: \"{{N}}\"\nvalue: {{N}}\nargs: [{{N}}]\nhelm: '{{ .Values }}'";
        let awkward = "a: b\n- '\"{{N}} #";
        let expected = json!({"image": awkward, "tag": format!("v{awkward}"), "parallelism": 3, "quoted": "3", "value": "3", "args": ["3"], "helm": "{{ .Values }}"});
        assert_eq!(read(text, &[("V", awkward), ("N", "3")]).unwrap(), [expected]);
        assert!(read(text, &[("N", "3")]).unwrap_err().message.contains("{{V}}"));
        assert_eq!(read("a: '{{V}}'", &[]).unwrap(), [json!({"a": "{{V}}"})]);
    }
}
