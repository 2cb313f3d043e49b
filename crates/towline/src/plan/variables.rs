//! Reads the variables that a job takes from files and from its caller.

use crate::files;
use towline_core::syntax::{env_file, names};
use towline_core::{InputError, JobSpec};

pub fn read_secrets(spec: &JobSpec) -> Result<Vec<(String, String)>, InputError> {
    let secrets = spec.secret.iter().map(|name| match name.split_once('=') {
        Some((name, _)) => {
            Err(InputError::new(format!("{name} must come with no value, which others could read in the process list"))
                .hint(format!("export {name}, and pass --secret {name}")))
        }
        None => from_caller(name),
    });
    secrets.collect::<Result<_, _>>().map_err(|error| error.within("--secret"))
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

pub fn read_variables(spec: &JobSpec) -> Result<Vec<(String, String)>, InputError> {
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

/// The options of `spec` that the functions above read.
pub fn options_of(spec: &JobSpec) -> JobSpec {
    towline_core::spec::select(spec, |option| ["env", "env_file", "secret"].contains(&option.field))
}
