//! Reads the manifest and patch files that a job description names.

use crate::files;
use std::path::{Path, PathBuf};
use towline_core::manifest::{self, Document, LARGEST_FILE};
use towline_core::{InputError, JobSpec};

fn files_in(path: &Path) -> Result<Vec<PathBuf>, InputError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries =
        path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>());
    let mut files = entries.map_err(files::unreadable).map_err(|error| error.within(path.display()))?;
    // Hidden files are editors' and macOS's leftovers.
    let is_hidden = |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let is_manifest = |file: &Path| {
        file.extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
    };
    files.retain(|file| is_manifest(file) && !is_hidden(file) && !file.is_dir());
    files.sort();
    Ok(files)
}

/// The objects in `paths`, each a file, a folder or `-`, with the placeholders of `spec` filled in.
pub fn read(paths: &[String], spec: &JobSpec) -> Result<Vec<Document>, InputError> {
    let values = spec
        .set
        .iter()
        .map(|text| text.split_once('=').ok_or_else(|| InputError::expected(text, "KEY=VALUE").within("--set")));
    let values: Vec<_> = values.collect::<Result<_, _>>()?;
    let mut documents = Vec::new();
    for path in paths {
        let before = documents.len();
        for file in files_in(Path::new(path))? {
            let (name, text) = match path.as_str() {
                "-" => (
                    "stdin".to_owned(),
                    files::read_from(std::io::stdin().lock(), LARGEST_FILE).map_err(|error| error.within("stdin"))?,
                ),
                _ => (file.display().to_string(), files::read_text(&file, LARGEST_FILE)?),
            };
            let objects = manifest::read(&text, &values).map_err(|error| error.within(&name))?;
            documents.extend(objects.into_iter().map(|object| Document { object, file: name.clone() }));
        }
        if documents.len() == before {
            return Err(InputError::new("there is no object in it").within(if path == "-" { "stdin" } else { path }));
        }
    }
    Ok(documents)
}
