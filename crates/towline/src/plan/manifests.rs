//! Reads the manifest and patch files that a job description names.

use crate::files;
use serde_json::Value;
use std::path::{Path, PathBuf};
use towline_core::InputError;
use towline_core::limits::Budget;
use towline_core::manifest::{self, Document, LARGEST_FILE};
use towline_core::syntax::values::Pair;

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

/// Refuses the input of Kustomize or Helm, since the files beside it are not meant to be applied as they are.
fn check_is_rendered(object: &Value, file: &Path) -> Result<(), InputError> {
    let stem = file.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
    let version = object["apiVersion"].as_str().unwrap_or_default();
    let is_kustomization = version.starts_with("kustomize.config.k8s.io/")
        || (version.is_empty() && stem.eq_ignore_ascii_case("kustomization"));
    let (tool, command) = if is_kustomization {
        ("Kustomize", "kubectl kustomize")
    } else if stem == "Chart" && object.get("kind").is_none() {
        ("Helm", "helm template")
    } else {
        return Ok(());
    };
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    Err(InputError::new(format!("it is input for {tool}, and not a manifest"))
        .hint(format!("render it first: {command} {} | towline run -f -", folder.display())))
}

/// The objects in `paths`, each a file, a folder or `-`, with their placeholders filled in.
pub fn read(paths: &[String], placeholders: &[Pair]) -> Result<Vec<Document>, InputError> {
    let values: Vec<_> = placeholders.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    let mut documents = Vec::new();
    let mut budget = Budget::default();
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
            let objects = manifest::read(&text, &values, &mut budget).map_err(|error| error.within(&name))?;
            for object in objects {
                check_is_rendered(&object, &file).map_err(|error| error.within(&name))?;
                documents.push(Document { object, file: name.clone() });
            }
        }
        if documents.len() == before {
            return Err(InputError::new("there is no object in it").within(if path == "-" { "stdin" } else { path }));
        }
    }
    Ok(documents)
}
