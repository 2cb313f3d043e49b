//! What every command works with.

use crate::cli::{Format, Global};
use crate::console::Console;
use towline::{Client, Error, JobHandle, Settings, SettingsBuilder};

pub struct Session {
    pub global: Global,
    pub console: Console,
    /// The command line that starts this program.
    pub itself: Vec<std::path::PathBuf>,
}

impl Session {
    /// The settings that the flags give.
    pub fn flags(&self) -> SettingsBuilder {
        let Global { namespace, kubeconfig, context, cluster, service, local, profile, .. } = &self.global;
        let local = &local.map(|local| local.to_string());
        let flags = [
            ("namespace", namespace),
            ("kubeconfig", kubeconfig),
            ("context", context),
            ("cluster", cluster),
            ("service", service),
            ("local", local),
        ];
        let mut settings = profile.iter().fold(Settings::builder(), |settings, name| settings.profile(name));
        for (key, value) in flags.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?))) {
            settings = settings.set(key, value);
        }
        settings
    }

    pub fn settings(&self) -> Result<Settings, Error> {
        let mut settings = self.flags();
        if !self.itself.is_empty() {
            settings = settings.supervisor([&self.itself[..], &["supervise".into()]].concat());
        }
        let (console, meter) = (self.console.clone(), self.console.clone());
        settings
            .on_transfer(move |transfer| meter.transfer(transfer))
            .on_notice(move |notice| console.notice(notice))
            .load()
    }

    pub async fn client(&self) -> Result<Client, Error> {
        Ok(Client::new(self.settings()?).await)
    }

    /// Finds a job, and says so if only the store has it.
    pub async fn find(&self, client: &Client, name: &str) -> Result<JobHandle, Error> {
        let job = client.job(name).await?;
        if job.is_history() {
            self.console.info(format!("job {} has been deleted, so this is from the store", job.name()));
        }
        Ok(job)
    }

    /// Whether stdout is for programs.
    pub fn is_structured(&self) -> bool {
        matches!(self.global.output, Some(Format::Json | Format::Yaml))
    }

    /// Prints one item of a list or stream as JSON or YAML.
    pub fn print_item(&self, item: &impl serde::Serialize) {
        let mut bytes = Vec::new();
        crate::console::write_item(&mut bytes, self.global.output, item);
        self.console.print(bytes);
    }
}
