//! What an option is, so that flags, settings, builders and the reference share one definition.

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

/// The description of one option or setting.
#[derive(Debug, Clone, Copy)]
pub struct Definition {
    /// Its name, with underscores.
    pub field: &'static str,
    /// What it takes.
    pub shape: Shape,
    /// Who may set it.
    pub scope: Scope,
    /// What it does.
    pub help: &'static str,
}

impl Definition {
    /// Its name in flags and files.
    pub fn key(&self) -> String {
        self.field.replace('_', "-")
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

/// Declares `JobSpec` from one line for each option.
macro_rules! job_options {
    ($($group:literal { $($field:ident: $shape:ident, $scope:ident, $value:literal, $help:literal;)* })*) => {
        /// What to run and how. Each option is written as its flag is, and is checked on submission.
        #[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
        #[non_exhaustive]
        pub struct JobSpec {
            /// The program and its arguments. It replaces the image's entrypoint.
            pub command: Vec<String>,
            $($(#[doc = $help] pub $field: $crate::option::field_type!($shape),)*)*
        }

        /// Every job option, with its group and the name of its value.
        pub const OPTIONS: &[(&str, &str, Definition)] = &[$($((
            $group,
            $value,
            Definition { field: stringify!($field), shape: Shape::$shape, scope: Scope::$scope, help: $help },
        ),)*)*];

        impl JobSpec {
            $($($crate::option::builder_method!($shape $field $help);)*)*
        }

        /// `lower` with everything that `upper` sets. Lists add up.
        pub fn overlay(mut lower: JobSpec, upper: JobSpec) -> JobSpec {
            if !upper.command.is_empty() {
                lower.command = upper.command;
            }
            $($(lower.$field.overlay(upper.$field);)*)*
            lower
        }

        /// The flags that `spec` sets, without their dashes.
        pub fn options_set(spec: &JobSpec) -> Vec<String> {
            let fields = [$($((stringify!($field), spec.$field.is_set()),)*)*];
            fields.iter().filter(|(_, is_set)| *is_set).map(|(field, _)| field.replace('_', "-")).collect()
        }
    };
}

macro_rules! field_type {
    (Text) => { Option<String> };
    (Count) => { Option<u32> };
    (Switch) => { Option<bool> };
    (List) => { Vec<String> };
}

pub(crate) use {builder_method, field_type, job_options};
