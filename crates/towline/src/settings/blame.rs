//! A job's defaults are checked with the job, as if they were flags. This says which setting was at fault.

use super::source::{Entry, texts};
use super::values::{Settings, job_options};
use crate::error::{Error, ErrorKind};
use towline_core::option::{Definition, Property};
use towline_core::{JobOptions, JobSpec, quoted, spec};

/// Whether this entry by itself causes an error with this message.
fn causes(entry: &Entry, message: &str) -> bool {
    let own_options = job_options(std::slice::from_ref(entry)).ok();
    let is_same_error =
        own_options.is_some_and(|spec| JobOptions::parse(&spec).is_err_and(|error| error.message == message));
    let is_named = |text: &String| match entry.definition.field {
        "env" | "secret" => {
            let name = text.split('=').next().unwrap_or_default();
            message.contains(&quoted(name)) || message.contains(&format!("the variable {name} "))
        }
        _ => entry.definition.has(Property::Path) && message.starts_with(&format!("{text}: ")),
    };
    is_same_error || texts(&entry.value).iter().any(is_named)
}

impl Settings {
    /// What puts a setting's file and key into an error of the job that `spec` describes, if it is about one.
    pub(crate) fn blame_for<'a>(&'a self, spec: &JobSpec) -> impl FnOnce(Error) -> Error + use<'a> {
        let given: Vec<_> = spec::given(spec).collect();
        move |error| match error.kind() {
            ErrorKind::Invalid => error.map_message(|message| self.with_source(&message, &given).unwrap_or(message)),
            _ => error,
        }
    }

    fn with_source(&self, message: &str, given: &[&Definition]) -> Option<String> {
        let cause_in = |entry: &Entry| message.strip_prefix(&format!("--{}: ", entry.definition.key()));
        let is_about = |entry: &&Entry| cause_in(entry).is_some() || entry.definition.has(Property::Path);
        let only_from_settings = |entry: &&Entry| given.iter().all(|option| option.field != entry.definition.field);
        let candidates = self.entries.iter().rev().filter(is_about);
        let entry = (candidates.clone().find(|entry| causes(entry, message)))
            .or_else(|| candidates.filter(only_from_settings).find(|entry| cause_in(entry).is_some()))?;
        Some(format!("{}: {}", entry.place(), cause_in(entry).unwrap_or(message)))
    }
}
