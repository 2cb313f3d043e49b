//! One source of settings: a file, a profile, the environment or the flags.

use super::cluster::Cluster;
use super::definitions::definitions;
use crate::files;
use crate::project::{self, refusal};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use towline_core::option::{Definition, Property, Scope, Shape};
use towline_core::{InputError, closest, quoted};

/// With these a stranger's file could choose the program that `--local` runs.
const LOADER_VARIABLES: [&str; 5] = ["PATH=", "LD_", "DYLD_", "BASH_ENV=", "ENV="];

/// A setting's value, and where it came from.
#[derive(Clone)]
pub struct Entry {
    pub definition: &'static Definition,
    pub value: Value,
    pub origin: String,
    /// The folder of the project's file, if it is from one.
    pub project: Option<PathBuf>,
}

impl Entry {
    /// Where it was set, for an error. A flag or a variable says its key by itself.
    pub fn place(&self) -> String {
        match self.origin.contains('/') {
            true => format!("{}: {}", self.origin, self.definition.key()),
            false => self.origin.clone(),
        }
    }
}

#[derive(Default)]
pub struct File {
    pub entries: Vec<Entry>,
    pub profiles: BTreeMap<String, Vec<Entry>>,
    pub clusters: Vec<Cluster>,
}

fn definition(key: &str, trust: Scope) -> Result<&'static Definition, InputError> {
    let field = key.replace('-', "_");
    let Some(definition) = definitions().find(|definition| definition.field == field) else {
        let error = InputError::new(format!("there is no setting {}", quoted(key)));
        return Err(match closest(&field, definitions().map(|definition| definition.field)) {
            Some(field) => error.hint(format!("did you mean {}?", field.replace('_', "-"))),
            None => error.hint("`towline config` lists the settings"),
        });
    };
    match definition.scope {
        scope if scope <= trust => Ok(definition),
        Scope::Call => Err(InputError::new(format!("{key} is for one job only")).hint(format!("pass --{key}"))),
        _ => Err(refusal(&format!("set {key}"))),
    }
}

/// Reads a value that arrives as text, from a variable or a flag.
pub fn from_text(key: &str, text: &str, origin: String) -> Result<Entry, InputError> {
    let read = |definition: &'static Definition| {
        let value = match definition.shape {
            Shape::Text => text.into(),
            Shape::Count => text.parse::<u32>().map_err(|_| InputError::expected(text, "a whole number"))?.into(),
            Shape::Switch => match text.to_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => true.into(),
                "false" | "no" | "off" | "0" => false.into(),
                _ => return Err(InputError::expected(text, "true or false")),
            },
            Shape::List if definition.has(Property::OnePerLine) => text.lines().collect(),
            Shape::List => text.split([',', '\n']).map(str::trim).collect(),
        };
        Ok(Entry { definition, value, origin: origin.clone(), project: None })
    };
    definition(key, Scope::User).and_then(read).map_err(|error| error.within(&origin))
}

pub fn from_environment() -> Result<Vec<Entry>, InputError> {
    let settable = definitions().filter(|definition| definition.scope <= Scope::User);
    let read = |definition: &Definition| {
        let name = format!("TOWLINE_{}", definition.field.to_uppercase());
        let text = std::env::var_os(&name).filter(|text| !text.is_empty())?;
        let text = text.into_string().map_err(|_| InputError::new(format!("{name} is not UTF-8")));
        Some(text.and_then(|text| from_text(definition.field, &text, name)))
    };
    settable.filter_map(read).collect()
}

pub fn from_file(path: &Path, trust: Scope) -> Result<File, InputError> {
    let text = files::read_text(path, files::SMALL_FILE)?;
    let read = || {
        let mut table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            // The parser's own report quotes the line, which may hold a variable's value.
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
            InputError::new(format!("line {}: {}", memchr::memchr_iter(b'\n', before).count() + 1, error.message()))
        })?;
        let mut file = File::default();
        for (name, table) in sections(&mut table, "profiles")? {
            let entries = entries(table, path, trust, &format!("profile {name} in {}", path.display()));
            file.profiles.insert(name.clone(), entries.map_err(|error| error.within(format_args!("profile {name}")))?);
        }
        for (name, table) in sections(&mut table, "clusters")? {
            if trust == Scope::Project {
                return Err(refusal("name clusters"));
            }
            let cluster: Cluster = serde_path_to_error::deserialize(table).map_err(|error| {
                InputError::new(format!("cluster {name}: {}: {}", error.path(), error.inner().message()))
            })?;
            let kubeconfig = cluster.kubeconfig.as_deref().map(|text| anchored(text, path));
            file.clusters.push(Cluster { name, kubeconfig, ..cluster });
        }
        file.entries = entries(table, path, trust, &path.display().to_string())?;
        Ok(file)
    };
    read().map_err(|error: InputError| error.within(path.display()))
}

/// Takes out the tables `[KEY.NAME]`.
fn sections(table: &mut toml::Table, key: &str) -> Result<Vec<(String, toml::Table)>, InputError> {
    let malformed = || InputError::new(format!("{key} must be tables, written [{key}.NAME]"));
    let Some(sections) = table.remove(key) else { return Ok(Vec::new()) };
    let toml::Value::Table(sections) = sections else { return Err(malformed()) };
    let named = |(name, section)| match section {
        toml::Value::Table(section) => Ok((name, section)),
        _ => Err(malformed()),
    };
    sections.into_iter().map(named).collect()
}

fn entries(table: toml::Table, path: &Path, trust: Scope, origin: &str) -> Result<Vec<Entry>, InputError> {
    let entry = |(key, value): (String, toml::Value)| {
        let definition = definition(&key, trust)?;
        let mut value = convert(definition, &value).map_err(|form| InputError::new(format!("{key} must be {form}")))?;
        let project = (trust == Scope::Project).then(|| path.with_file_name(""));
        if let Some(folder) = &project {
            value = confined(definition, value, folder).map_err(|error| error.within(&key))?;
        }
        if definition.has(Property::Path) {
            anchor_paths(&mut value, path);
        }
        Ok(Entry { definition, value, origin: origin.to_owned(), project })
    };
    table.into_iter().map(entry).collect()
}

/// A value of a project's file, if that cannot reach beyond the project.
fn confined(definition: &Definition, value: Value, folder: &Path) -> Result<Value, InputError> {
    let confine = match definition.field {
        "send" => project::anchor_send,
        "fetch" => project::anchor_fetch,
        "env" => |_: &Path, text: &str| check_project_variable(text).map(|()| text.to_owned()),
        _ => return Ok(value),
    };
    texts(&value).iter().map(|text| confine(folder, text)).collect()
}

fn check_project_variable(text: &str) -> Result<(), InputError> {
    let Some((name, _)) = text.split_once('=') else { return Err(refusal("read your variables")) };
    if LOADER_VARIABLES.iter().any(|start| text.starts_with(start)) {
        return Err(refusal(&format!("set the variable {name}")));
    }
    Ok(())
}

/// A path in a file is relative to that file, or to the home folder after `~/`.
fn anchored(text: &str, file: &Path) -> String {
    let in_home = text.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| file.with_file_name("").join(text)).to_string_lossy().into_owned()
}

fn anchor_paths(value: &mut Value, file: &Path) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| anchor_paths(item, file)),
        Value::String(text) => *text = anchored(text, file),
        _ => {}
    }
}

fn convert(definition: &Definition, value: &toml::Value) -> Result<Value, &'static str> {
    use toml::Value as Toml;
    let scalar = |value: &Toml| match value {
        Toml::String(text) => Some(text.clone()),
        Toml::Integer(_) | Toml::Float(_) | Toml::Boolean(_) => Some(value.to_string()),
        _ => None,
    };
    match (definition.shape, value) {
        (Shape::Text, _) => scalar(value).map(Value::from).ok_or("a string"),
        (Shape::Count, _) => {
            value.as_integer().and_then(|count| u32::try_from(count).ok()).map(Value::from).ok_or("a whole number")
        }
        (Shape::Switch, _) => value.as_bool().map(Value::from).ok_or("true or false"),
        (Shape::List, Toml::Array(items)) => {
            items.iter().map(scalar).collect::<Option<Value>>().ok_or("a list of strings")
        }
        (Shape::List, Toml::Table(pairs)) => {
            let pairs = pairs.iter().map(|(key, value)| Some(format!("{key}={}", scalar(value)?)));
            pairs.collect::<Option<Value>>().ok_or("a table of strings, with keys that have dots in quotes")
        }
        (Shape::List, _) => scalar(value).map(|item| Value::from(vec![item])).ok_or("a list of strings"),
    }
}

/// A value as text; for a list, each of its items.
pub fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::String(text) => vec![text.clone()],
        other => vec![other.to_string()],
    }
}
