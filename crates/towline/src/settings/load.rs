//! Finds the sources of settings, and stacks them.

use super::source::{self, Entry, File};
use super::values::{Settings, base_folder};
use crate::error::Result;
use crate::notices::{Listener, Notices, TransferListener};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use towline_core::option::Scope;
use towline_core::status::Notice;
use towline_core::{InputError, quoted};

/// Chooses what [`Settings`] has beyond the files and the environment.
#[derive(Default)]
#[must_use]
pub struct SettingsBuilder {
    overrides: Vec<(String, String)>,
    profiles: Vec<String>,
    listener: Option<Listener>,
    transfer_listener: Option<TransferListener>,
    supervisor: Option<Vec<PathBuf>>,
}

impl SettingsBuilder {
    /// Sets any setting as its flag would, over all other sources.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.overrides.push((key.into(), value.into()));
        self
    }

    /// Applies a profile from the config files. Later ones win.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.profiles.push(name.into());
        self
    }

    /// Receives what concerns the whole client, such as an outage. Without it, that goes to `tracing`.
    pub fn on_notice(mut self, listener: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        self.listener = Some(Arc::new(listener));
        self
    }

    /// Receives the progress of the files that are sent and fetched.
    pub fn on_transfer(mut self, listener: impl Fn(&crate::Transfer) + Send + Sync + 'static) -> Self {
        self.transfer_listener = Some(Arc::new(listener));
        self
    }

    /// Names a command that calls [`crate::supervise`], so that local jobs outlive this process.
    #[doc(hidden)]
    pub fn supervisor(mut self, command: Vec<PathBuf>) -> Self {
        self.supervisor = Some(command);
        self
    }

    /// Reads the config files and the `TOWLINE_*` variables.
    pub fn load(self) -> Result<Settings> {
        let mut notices = Notices::new(self.listener);
        notices.transfer_listener = self.transfer_listener;
        let user = base_folder("XDG_CONFIG_HOME", ".config")
            .map(|folder| folder.join("config.toml"))
            .filter(|path| path.exists());
        let sources = [user.map(|path| (path, Scope::User)), project_file(&notices).map(|path| (path, Scope::Project))];
        let files = sources.iter().flatten().map(|(path, trust)| source::from_file(path, *trust));
        let files: Vec<File> = files.collect::<Result<_, _>>()?;
        let environment = source::from_environment()?;

        let mut entries: Vec<Entry> = files.iter().flat_map(|file| file.entries.clone()).collect();
        let standing = entries.iter().chain(&environment).filter(|entry| entry.definition.field == "profile");
        let standing: Vec<String> = standing.flat_map(|entry| source::texts(&entry.value)).collect();
        entries.extend(profiles(&files, &standing)?);
        entries.extend(environment);
        let explicit_from = entries.len();
        entries.extend(profiles(&files, &self.profiles)?);
        for (key, text) in &self.overrides {
            entries.push(source::from_text(key, text, format!("--{key}"))?);
        }
        let clusters = files.into_iter().flat_map(|file| file.clusters).collect();
        Settings::from_entries(entries, explicit_from, clusters, notices, self.supervisor)
    }
}

fn project_file(notices: &Notices) -> Option<PathBuf> {
    let folder = std::env::current_dir().ok()?;
    let me = rustix::process::geteuid().as_raw();
    folder.ancestors().map(|folder| folder.join("towline.toml")).find(|path| {
        let (Ok(link), Ok(file)) = (path.symlink_metadata(), path.metadata()) else { return false };
        let is_mine = link.uid() == me && file.uid() == me;
        if !is_mine {
            notices.warn(format!("{} is ignored, because another user owns it", path.display()));
        }
        is_mine && file.is_file()
    })
}

fn profiles(files: &[File], names: &[String]) -> Result<Vec<Entry>, InputError> {
    let mut entries = Vec::new();
    for name in names.iter().flat_map(|names| names.split(',')) {
        let found: Vec<_> = files.iter().filter_map(|file| file.profiles.get(name)).collect();
        if found.is_empty() {
            let known: Vec<_> = files.iter().flat_map(|file| file.profiles.keys().map(String::as_str)).collect();
            return Err(InputError::new(format!("there is no profile {}", quoted(name))).hint(
                match known.as_slice() {
                    [] => "define it as [profiles.NAME] in your towline/config.toml".to_owned(),
                    known => format!("the profiles are: {}", known.join(", ")),
                },
            ));
        }
        entries.extend(found.into_iter().flatten().cloned());
    }
    match entries.iter().find(|entry| entry.definition.field == "profile") {
        Some(entry) => Err(InputError::new("a profile cannot name other profiles").within(&entry.origin)),
        None => Ok(entries),
    }
}

impl Settings {
    /// Starts settings that flags or code may add to.
    pub fn builder() -> SettingsBuilder {
        SettingsBuilder::default()
    }
}
