//! The job options as flags, made from their one definition in the core.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use serde_json::{Map, Value, json};
use towline::JobSpec;
use towline_core::option::Shape;
use towline_core::spec::OPTIONS;

const SHORT_FLAGS: [(&str, char); 3] = [("env", 'e'), ("label", 'l'), ("filename", 'f')];

#[derive(Debug, Clone)]
pub struct JobFlags(pub JobSpec);

impl Args for JobFlags {
    fn augment_args(command: Command) -> Command {
        let words = Arg::new("command").value_name("COMMAND").num_args(1..).last(true);
        let words = words.help("The program and its arguments, after --. It replaces the image's entrypoint");
        let flags = OPTIONS.iter().map(|(group, value_name, definition)| {
            let short = SHORT_FLAGS.iter().find(|(field, _)| *field == definition.field).map(|(_, short)| *short);
            let flag = Arg::new(definition.field)
                .long(definition.key())
                .short(short)
                .help(definition.help)
                .help_heading(*group);
            match definition.shape {
                Shape::Text => flag.value_name(*value_name).overrides_with(definition.field),
                Shape::Count => flag
                    .value_name(*value_name)
                    .value_parser(value_parser!(u32))
                    .allow_negative_numbers(true)
                    .overrides_with(definition.field),
                Shape::List => flag.value_name(*value_name).action(ArgAction::Append),
                // `--spot=false` turns off what a profile turned on.
                Shape::Switch => {
                    let flag = flag
                        .value_parser(value_parser!(bool))
                        .num_args(0..=1)
                        .require_equals(true)
                        .default_missing_value("true");
                    flag.value_name("BOOL").hide_possible_values(true).overrides_with(definition.field)
                }
            }
        });
        command.arg(words).args(flags)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for JobFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let list = |field| json!(matches.get_many::<String>(field).unwrap_or_default().collect::<Vec<_>>());
        let mut fields = Map::from_iter([("command".to_owned(), list("command"))]);
        for (_, _, definition) in OPTIONS {
            let value = match definition.shape {
                Shape::Text => json!(matches.get_one::<String>(definition.field)),
                Shape::Count => json!(matches.get_one::<u32>(definition.field)),
                Shape::Switch => json!(matches.get_one::<bool>(definition.field)),
                Shape::List => list(definition.field),
            };
            fields.insert(definition.key(), value);
        }
        serde_json::from_value(Value::Object(fields))
            .map(Self)
            .map_err(|error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, error))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
