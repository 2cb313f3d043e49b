//! What became of the guesses that were made for jobs' agents, so that a wrong one is not made twice.
//!
//! They are only hints. If the file is lost or two processes race, a job may be started twice once more.

use crate::task::lock;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use towline_core::lifecycle::agent::EarlierGuess;

const MOST_KEPT: usize = 256;

/// By a digest of the cluster, the image and the placement; the latest last.
type Entries = Vec<(String, EarlierGuess)>;

pub struct Guesses {
    file: Option<PathBuf>,
    /// None until the file has been read.
    entries: Mutex<Option<Entries>>,
}

fn write(file: &Path, entries: &Entries) -> io::Result<()> {
    let new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    std::fs::write(&new, serde_json::to_vec(entries)?)?;
    Ok(new.persist(file).map(drop)?)
}

impl Guesses {
    pub fn new(store_folder: Option<&Path>) -> Self {
        Self { file: store_folder.map(|folder| folder.join("agent-guesses.json")), entries: Mutex::default() }
    }

    fn read(&self) -> Entries {
        let text = self.file.as_ref().and_then(|file| crate::files::read_text(file, crate::files::SMALL_FILE).ok());
        text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    pub fn get(&self, key: &str) -> Option<EarlierGuess> {
        let mut entries = lock(&self.entries);
        entries.get_or_insert_with(|| self.read()).iter().find(|(own, _)| own == key).map(|(_, guess)| guess.clone())
    }

    pub fn note(&self, key: &str, guess: EarlierGuess) {
        if self.get(key).as_ref() == Some(&guess) {
            return;
        }
        let mut entries = lock(&self.entries);
        let entries = entries.get_or_insert_default();
        entries.retain(|(own, _)| own != key);
        entries.drain(..entries.len().saturating_sub(MOST_KEPT - 1));
        entries.push((key.to_owned(), guess));
        if let Some(Err(error)) = self.file.as_ref().map(|file| write(file, entries)) {
            tracing::debug!("a guess was not stored: {error}");
        }
    }
}
