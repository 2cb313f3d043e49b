//! A job description with everything read that it takes from this machine.

use crate::error::{Error, Result};
use crate::files;
use crate::settings::Settings;
use crate::task::unique_id;
use std::sync::LazyLock;
use towline_core::render::{self, Context, Lifetime};
use towline_core::syntax::{env_file, names};
use towline_core::{InputError, JobSpec};

static RUNNER: LazyLock<String> = LazyLock::new(unique_id);
/// Hiding shorter values would garble messages, and hide nothing of worth.
const SHORTEST_HIDDEN: usize = 4;

/// What marks the jobs that this process builds.
pub fn runner() -> &'static str {
    &RUNNER
}

#[derive(Clone)]
pub struct Plan {
    /// The description, over the defaults of the settings.
    pub spec: JobSpec,
    pub name: String,
    pub context: Context,
    pub lifetime: Lifetime,
}

impl Plan {
    pub fn new(spec: JobSpec, settings: &Settings, namespace: &str) -> Result<Self> {
        // Each layer is read by itself, so that a caller's env file wins over a default's value.
        let mut variables = read_variables(&settings.job_defaults)?;
        variables.extend(read_variables(&spec)?);
        let spec = towline_core::spec::overlay(settings.job_defaults.clone(), spec);
        let secrets = spec.secret.iter().map(|name| match name.split_once('=') {
            Some((name, _)) => Err(InputError::new(format!(
                "{name} must come with no value, which others could read in the process list"
            ))
            .hint(format!("export {name}, and pass --secret {name}"))),
            None => from_caller(name),
        });
        let context = Context {
            namespace: namespace.to_owned(),
            submission: unique_id(),
            runner: runner().to_owned(),
            variables,
            secrets: secrets.collect::<Result<_, _>>().map_err(|error| error.within("--secret"))?,
            namespace_variable: settings.text("namespace_variable"),
            pod_labels: settings.identity_labels(namespace),
        };
        let name = render::job_name(&spec, &context.submission)?;
        Ok(Self { lifetime: Lifetime::of(&spec)?, spec, name, context })
    }

    /// Whether the caller chose the name, so that another job may have it.
    pub fn has_fixed_name(&self) -> bool {
        self.spec.name.is_some() || self.spec.key.is_some()
    }

    /// Takes the values of variables out of an error, in case the server quoted one.
    pub fn redact(&self, error: Error) -> Error {
        let values = self.context.variables.iter().chain(&self.context.secrets).map(|(_, value)| value);
        let hide = |message: String, value: &String| {
            let quoted = serde_json::json!(value.replace('$', "$$")).to_string();
            message.replace(&quoted, "\"…\"").replace(&format!("\"{value}\""), "\"…\"")
        };
        error.map_message(|message| values.filter(|value| value.len() >= SHORTEST_HIDDEN).fold(message, hide))
    }
}

fn from_caller(name: &str) -> Result<(String, String), InputError> {
    match std::env::var(names::variable(name)?) {
        Ok(value) => Ok((name.to_owned(), value)),
        Err(std::env::VarError::NotPresent) => {
            Err(InputError::new(format!("the variable {name} is not set")).hint(format!("export {name} first")))
        }
        Err(std::env::VarError::NotUnicode(_)) => Err(InputError::new(format!("the value of {name} is not UTF-8"))),
    }
}

fn read_variables(spec: &JobSpec) -> Result<Vec<(String, String)>, InputError> {
    let mut variables = Vec::new();
    for path in &spec.env_file {
        let text = files::read_text(path.as_ref(), files::SMALL_FILE)?;
        for (name, value) in env_file::parse(&text).map_err(|error| error.within(path))? {
            let variable = value.map_or_else(|| from_caller(&name), |value| Ok((name.clone(), value)));
            // A bare word may be a stray piece of a value, so it is not repeated.
            variables.push(variable.map_err(|_| {
                InputError::new(format!("{path}: a line has a name with no `=`, and no variable of that name is set"))
            })?);
        }
    }
    for text in &spec.env {
        let variable = match text.split_once('=') {
            Some((name, value)) if value.contains('\0') => {
                Err(InputError::new(format!("the value of {name} holds a NUL character")))
            }
            Some((name, value)) => names::variable(name).map(|name| (name.to_owned(), value.to_owned())),
            None => from_caller(text),
        };
        variables.push(variable.map_err(|error| error.within("--env"))?);
    }
    Ok(variables)
}
