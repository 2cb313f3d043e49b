//! The job options as flags, made from their one definition in the core.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use serde_json::{Map, Value, json};
use towline::JobSpec;
use towline_core::option::{Definition, Shape};
use towline_core::spec::OPTIONS;

const SHORT_FLAGS: [(&str, char); 5] = [("env", 'e'), ("label", 'l'), ("filename", 'f'), ("stdin", 'i'), ("tty", 't')];

#[derive(Debug, Clone)]
pub struct JobFlags {
    pub spec: JobSpec,
}

impl Args for JobFlags {
    fn augment_args(command: Command) -> Command {
        let job_command = Arg::new("command")
            .value_name("COMMAND")
            .num_args(1..)
            .last(true)
            .help("The program and its arguments, after --. It replaces the image's entrypoint");
        let flags = OPTIONS.iter().map(|(group, value_name, definition)| flag_for(definition, group, value_name));
        command.arg(job_command).args(flags)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn flag_for(definition: &Definition, heading: &'static str, value_name: &'static str) -> Arg {
    let id = definition.field;
    let short = SHORT_FLAGS.iter().find(|(field, _)| *field == id).map(|(_, short)| *short);
    let flag = Arg::new(id).long(definition.key()).short(short).help(definition.help).help_heading(heading);
    // A flag that overrides itself may be repeated, and its last value counts.
    match definition.shape {
        Shape::Text => flag.value_name(value_name).overrides_with(id),
        Shape::Count => {
            flag.value_name(value_name).value_parser(value_parser!(u32)).allow_negative_numbers(true).overrides_with(id)
        }
        Shape::List => flag.value_name(value_name).action(ArgAction::Append),
        // `--spot=false` turns off what a profile turned on.
        Shape::Switch => flag
            .value_name("BOOL")
            .value_parser(value_parser!(bool))
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .hide_possible_values(true)
            .overrides_with(id),
    }
}

impl FromArgMatches for JobFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut fields = Map::new();
        fields.insert("command".to_owned(), value_of(matches, "command", Shape::List));
        for (_, _, definition) in OPTIONS {
            fields.insert(definition.key(), value_of(matches, definition.field, definition.shape));
        }
        match serde_json::from_value(Value::Object(fields)) {
            Ok(spec) => Ok(Self { spec }),
            Err(error) => Err(clap::Error::raw(ErrorKind::InvalidValue, error)),
        }
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn value_of(matches: &ArgMatches, id: &str, shape: Shape) -> Value {
    match shape {
        Shape::Text => json!(matches.get_one::<String>(id)),
        Shape::Count => json!(matches.get_one::<u32>(id)),
        Shape::Switch => json!(matches.get_one::<bool>(id)),
        Shape::List => matches.get_many::<String>(id).unwrap_or_default().cloned().collect(),
    }
}
