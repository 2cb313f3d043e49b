//! The flags that every command takes.

use crate::console::Location;
use crate::format::Format;
use clap::{Args, ColorChoice};
use towline::{Settings, SettingsBuilder};

#[derive(Debug, Args)]
#[command(next_help_heading = "Everywhere", next_display_order = 1000)]
pub struct GlobalFlags {
    /// The namespace
    #[arg(short, long, global = true, value_name = "NAME", overrides_with = "namespace")]
    pub namespace: Option<String>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "PATH")]
    pub kubeconfig: Option<String>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// A cluster or region from the config file; `auto` picks the least busy that fits the job
    #[arg(long, global = true, value_name = "NAME")]
    pub cluster: Option<String>,
    /// Go through this service, with the token in TOWLINE_TOKEN
    #[arg(long, global = true, value_name = "URL")]
    pub service: Option<String>,
    /// Use this machine, and no cluster; with a service, its machine
    #[arg(long, global = true, value_name = "BOOL", hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub local: Option<bool>,
    /// Apply a profile from the config file; profiles combine
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Vec<String>,
    /// The output's format; lists and streams in JSON are JSON Lines, and only `tasks` has CSV
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// Say nothing but warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Also say each request
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
}

impl GlobalFlags {
    /// Those of them that say where jobs are.
    pub fn location(&self) -> Location {
        let mut location = Location::default();
        let flags = [
            ("-n", &self.namespace),
            ("--kubeconfig", &self.kubeconfig),
            ("--context", &self.context),
            ("--cluster", &self.cluster),
            ("--service", &self.service),
        ];
        for (flag, value) in flags {
            if let Some(value) = value {
                location.set(flag, value);
            }
        }
        for name in &self.profile {
            location.add("--profile", Some(name));
        }
        if let Some(is_local) = self.local {
            location.add(if is_local { "--local" } else { "--local=false" }, None);
        }
        location
    }

    /// The settings that these flags give.
    pub fn settings(&self) -> SettingsBuilder {
        let mut settings = Settings::builder();
        for name in &self.profile {
            settings = settings.profile(name);
        }
        let local = self.local.map(|local| local.to_string());
        let flags = [
            ("namespace", &self.namespace),
            ("kubeconfig", &self.kubeconfig),
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("service", &self.service),
            ("local", &local),
        ];
        for (key, value) in flags {
            if let Some(value) = value {
                settings = settings.set(key, value);
            }
        }
        settings
    }
}
