//! Small files with what earlier jobs have found out.
//!
//! They are only hints. If a file is lost or two processes race, a job may be started twice once more, or a notice
//! be left out.

use crate::task::lock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use towline_core::lifecycle::agent::EarlierGuess;

const MOST_KEPT: usize = 256;

/// By key; the latest last.
type Entries<T> = Vec<(String, T)>;

/// What became of the guesses for jobs' agents, by a digest of the cluster, the image and the placement.
pub type Guesses = Hints<EarlierGuess>;

pub struct Hints<T> {
    file: Option<PathBuf>,
    /// None until the file has been read.
    entries: Mutex<Option<Entries<T>>>,
}

fn write(file: &Path, entries: &impl Serialize) -> io::Result<()> {
    let new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    std::fs::write(&new, serde_json::to_vec(entries)?)?;
    Ok(new.persist(file).map(drop)?)
}

impl<T: Clone + PartialEq + Serialize + DeserializeOwned> Hints<T> {
    pub fn new(store_folder: Option<&Path>, file_name: &str) -> Self {
        Self { file: store_folder.map(|folder| folder.join(file_name)), entries: Mutex::default() }
    }

    fn read(&self) -> Entries<T> {
        let text = self.file.as_ref().and_then(|file| crate::files::read_text(file, crate::files::SMALL_FILE).ok());
        text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    pub fn get(&self, key: &str) -> Option<T> {
        let mut entries = lock(&self.entries);
        entries.get_or_insert_with(|| self.read()).iter().find(|(own, _)| own == key).map(|(_, hint)| hint.clone())
    }

    pub fn note(&self, key: &str, hint: T) {
        if self.get(key).as_ref() == Some(&hint) {
            return;
        }
        let mut entries = lock(&self.entries);
        let entries = entries.get_or_insert_default();
        entries.retain(|(own, _)| own != key);
        entries.drain(..entries.len().saturating_sub(MOST_KEPT - 1));
        entries.push((key.to_owned(), hint));
        if let Some(Err(error)) = self.file.as_ref().map(|file| write(file, entries)) {
            tracing::debug!("a hint was not stored: {error}");
        }
    }
}
