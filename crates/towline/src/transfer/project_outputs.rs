//! The rules for the outputs that a project's `towline.toml` names, whichever command fetches them.

use crate::project;
use crate::settings::Settings;
use crate::store::Hints;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use towline_core::InputError;
use towline_core::syntax::paths::Fetch;

const NOTES: &str = "project-outputs.json";

/// It is empty outside a project.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectOutputs {
    folder: PathBuf,
    /// With absolute destinations.
    fetches: Vec<Fetch>,
    /// The destinations that an earlier run was allowed to fill, and that the next may therefore overwrite.
    claimed: Vec<PathBuf>,
    store_folder: Option<PathBuf>,
}

impl ProjectOutputs {
    pub fn of(settings: &Settings) -> Self {
        let values = settings.project_values("fetch");
        let Some((folder, _)) = values.first() else { return Self::default() };
        let fetches: Vec<_> = values.iter().filter_map(|(_, text)| Fetch::parse(text).ok()).collect();
        let store_folder = settings.state_dir().filter(|folder| folder.to_str().is_some());
        let notes = Hints::<bool>::new(store_folder.as_deref(), NOTES);
        let destinations = fetches.iter().map(|fetch| &fetch.destination);
        let claimed = destinations.filter(|destination| notes.get(destination).is_some()).map(PathBuf::from).collect();
        Self { folder: folder.to_path_buf(), fetches, claimed, store_folder }
    }

    /// Whether the project's file asks for this path of the job.
    pub fn names(&self, fetch: &Fetch) -> bool {
        self.fetches.iter().any(|own| own.path.text == fetch.path.text)
    }

    /// Fails if `place` is one of the project's, and a link takes it elsewhere.
    pub fn check(&self, place: &Path) -> Result<(), InputError> {
        if self.fetches.iter().any(|fetch| place.starts_with(&fetch.destination)) {
            return project::check_stays_inside(&self.folder, place);
        }
        Ok(())
    }

    pub fn may_overwrite(&self, place: &Path) -> bool {
        self.claimed.iter().any(|destination| place.starts_with(destination))
    }

    /// Notes that a destination holds nothing of the user's, or that the user has given it up with `--force`.
    pub fn claim(&self, destination: &Path) {
        if let Some(fetch) = self.fetches.iter().find(|fetch| Path::new(&fetch.destination) == destination) {
            Hints::new(self.store_folder.as_deref(), NOTES).note(&fetch.destination, true);
        }
    }
}
