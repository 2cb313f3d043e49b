//! What an option is, so that flags, settings, builders, parsers and the reference share one definition.

use crate::InputError;

/// The kind of value that an option takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// One string.
    Text,
    /// A whole number.
    Count,
    /// On or off.
    Switch,
    /// Strings that add up across flags, profiles and files.
    List,
}

/// The least trusted place that may set an option.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Also a project's `towline.toml`, which may come from a stranger.
    Project,
    /// The user's own config file and variables.
    User,
    /// Only the call that starts the job.
    Call,
}

/// Something that is true of some options, and that other code must treat them by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Property {
    /// It means the same for a process, so a local job honours it or does not need it.
    Local,
    /// A local job's recipe keeps it as it was written, for `rerun`.
    Repeated,
    /// It names files or variables of the caller, so a service is sent their contents instead.
    ReadByCaller,
    /// The submitter carries it out, and no object holds it. So a message to SQS loses it.
    Enforced,
    /// Its default applies to manifests and copies too, since it changes nothing that they say.
    AlwaysDefaulted,
    /// It has a meaning for manifests that hold no Job or Pod.
    WithoutJob,
    /// Its values may hold commas, so a variable gives one on each line.
    OnePerLine,
    /// In a config file, it is a path relative to that file.
    Path,
    /// Only the agent in the pod can carry it out.
    NeedsAgent,
    /// It has a say in how the agent is added, which a service does only when it creates the job.
    ShapesAgent,
    /// It concerns one run, and not the warm pod that the run is in.
    PerRun,
    /// Its value is never shown.
    Confidential,
}

/// The description of one option or setting.
#[derive(Debug, Clone, Copy)]
pub struct Definition {
    /// Its name, with underscores.
    pub field: &'static str,
    /// What it takes.
    pub shape: Shape,
    /// Who may set it.
    pub scope: Scope,
    /// What else is true of it.
    pub properties: &'static [Property],
    /// What it does.
    pub help: &'static str,
}

impl Definition {
    /// Its name in flags and files.
    pub fn key(&self) -> String {
        self.field.replace('_', "-")
    }

    /// Whether this is true of it.
    pub fn has(&self, property: Property) -> bool {
        self.properties.contains(&property)
    }
}

/// The value of an option, which a more specific layer can add to or replace.
pub(crate) trait Layered {
    fn is_set(&self) -> bool;
    fn overlay(&mut self, upper: Self);
}

impl<T> Layered for Option<T> {
    fn is_set(&self) -> bool {
        self.is_some()
    }

    fn overlay(&mut self, upper: Self) {
        if upper.is_some() {
            *self = upper;
        }
    }
}

impl Layered for Vec<String> {
    fn is_set(&self) -> bool {
        !self.is_empty()
    }

    fn overlay(&mut self, upper: Self) {
        self.extend(upper);
    }
}

macro_rules! builder_method {
    (Text $field:ident $help:literal) => {
        #[doc = $help]
        pub fn $field(mut self, value: impl Into<String>) -> Self {
            self.$field = Some(value.into());
            self
        }
    };
    (Count $field:ident $help:literal) => {
        #[doc = $help]
        pub fn $field(mut self, value: u32) -> Self {
            self.$field = Some(value);
            self
        }
    };
    (Switch $field:ident $help:literal) => {
        #[doc = $help]
        pub fn $field(mut self, on: bool) -> Self {
            self.$field = Some(on);
            self
        }
    };
    (List $field:ident $help:literal) => {
        #[doc = $help]
        #[doc = "\n\nEach call adds one."]
        pub fn $field(mut self, value: impl Into<String>) -> Self {
            self.$field.push(value.into());
            self
        }
    };
}

/// Reads one value, naming the option's flag in its error.
pub(crate) fn parse_value<Written, T>(
    field: &str,
    value: Written,
    parse: impl FnOnce(Written) -> Result<T, InputError>,
) -> Result<T, InputError> {
    parse(value).map_err(|error| error.within(format_args!("--{}", field.replace('_', "-"))))
}

/// Declares `JobSpec` and `JobOptions` from one entry for each option:
///
/// `name: Shape[(Type = parser)], Scope, [Properties], "VALUE", "help";`
///
/// An option with no parser keeps the type that it is written in.
macro_rules! job_options {
    ($($group:literal { $(
        $field:ident: $shape:ident $(($type:ty = $parser:expr))?, $scope:ident, [$($property:ident),*],
        $value:literal, $help:literal;
    )* })*) => {
        /// What to run and how. Each option is written as its flag is, and is checked on submission.
        #[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
        #[non_exhaustive]
        pub struct JobSpec {
            /// The program and its arguments. It replaces the image's entrypoint.
            pub command: Vec<String>,
            $($(#[doc = $help] pub $field: $crate::option::field_type!($shape),)*)*
        }

        /// A [`JobSpec`] with every option checked, and read into its type.
        #[derive(Clone, Default)]
        pub struct JobOptions {
            /// The program and its arguments, as they were written.
            pub command: Vec<String>,
            /// The options that were set.
            pub given: Vec<&'static Definition>,
            /// Those of them that are not switches turned off.
            pub in_effect: Vec<&'static Definition>,
            $($(#[doc = $help] pub $field: $crate::option::field_type!($shape $($type)?),)*)*
        }

        /// Every job option, with its group and the name of its value.
        pub static OPTIONS: &[(&str, &str, Definition)] = &[$($((
            $group,
            $value,
            Definition {
                field: stringify!($field),
                shape: Shape::$shape,
                scope: Scope::$scope,
                properties: &[$(Property::$property),*],
                help: $help,
            },
        ),)*)*];

        impl JobSpec {
            $($($crate::option::builder_method!($shape $field $help);)*)*
        }

        fn parse_each(spec: &JobSpec) -> Result<JobOptions, InputError> {
            Ok(JobOptions {
                command: spec.command.clone(),
                given: given(spec).collect(),
                in_effect: in_effect(spec).collect(),
                $($($field: $crate::option::parse_field!(spec, $shape $field $($parser)?),)*)*
            })
        }

        /// `lower` with everything that `upper` sets. Lists add up.
        pub fn overlay(mut lower: JobSpec, upper: JobSpec) -> JobSpec {
            if !upper.command.is_empty() {
                lower.command = upper.command;
            }
            $($(lower.$field.overlay(upper.$field);)*)*
            lower
        }

        /// The options that `spec` sets.
        pub fn given(spec: &JobSpec) -> impl Iterator<Item = &'static Definition> + use<> {
            let are_set = [$($(spec.$field.is_set(),)*)*];
            OPTIONS.iter().zip(are_set).filter(|(_, is_set)| *is_set).map(|((_, _, option), _)| option)
        }

        /// The same without the switches that it turns off.
        pub fn in_effect(spec: &JobSpec) -> impl Iterator<Item = &'static Definition> + use<> {
            let are_on = [$($($crate::option::is_on!($shape spec.$field),)*)*];
            OPTIONS.iter().zip(are_on).filter(|(_, is_on)| *is_on).map(|((_, _, option), _)| option)
        }

        /// The options of `spec` that `keep` picks, with no command.
        pub fn select(spec: &JobSpec, keep: impl Fn(&Definition) -> bool) -> JobSpec {
            let mut are_kept = OPTIONS.iter().map(|(_, _, option)| keep(option));
            let mut selected = JobSpec::default();
            $($(if are_kept.next() == Some(true) {
                selected.$field.clone_from(&spec.$field);
            })*)*
            selected
        }
    };
}

macro_rules! field_type {
    (Text) => { Option<String> };
    (Count) => { Option<u32> };
    (Switch) => { Option<bool> };
    (List) => { Vec<String> };
    (List $type:ty) => { Vec<$type> };
    ($shape:ident $type:ty) => { Option<$type> };
}

macro_rules! is_on {
    (Switch $value:expr) => {
        $value == Some(true)
    };
    ($shape:ident $value:expr) => {
        $value.is_set()
    };
}

macro_rules! parse_field {
    ($spec:ident, $shape:ident $field:ident) => {
        Clone::clone(&$spec.$field)
    };
    ($spec:ident, Text $field:ident $parser:expr) => {
        $spec.$field.as_deref().map(|text| parse_value(stringify!($field), text, $parser)).transpose()?
    };
    ($spec:ident, Count $field:ident $parser:expr) => {
        $spec.$field.map(|count| parse_value(stringify!($field), count, $parser)).transpose()?
    };
    ($spec:ident, List $field:ident $parser:expr) => {
        $spec
            .$field
            .iter()
            .map(|text| parse_value(stringify!($field), text.as_str(), $parser))
            .collect::<Result<_, _>>()?
    };
}

pub(crate) use {builder_method, field_type, is_on, job_options, parse_field};
