//! The folder of a project's `towline.toml`. That file may come from a stranger, so its paths must stay in there.

use std::path::{Component, Path, PathBuf};
use towline_core::syntax::paths::{self, Fetch};
use towline_core::{InputError, quoted};

/// Such files hold credentials, or steer the programs that are run in the folder: `.git`, `.env`, `.vscode`.
fn has_hidden_part(path: &Path) -> bool {
    path.components().any(|part| matches!(part, Component::Normal(name) if name.as_encoded_bytes().starts_with(b".")))
}

pub fn refusal(action: &str) -> InputError {
    InputError::new(format!("a project's towline.toml may not {action}, since it may come from a stranger"))
        .hint("move that to your own towline/config.toml, or pass it as a flag")
}

/// A path of the project's file as an absolute one, if its text alone shows nothing wrong with it.
fn anchor(folder: &Path, text: &str) -> Result<String, InputError> {
    let path = Path::new(text);
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if !is_plain || text.starts_with('~') {
        return Err(refusal(&format!("name {}, which is outside its folder", quoted(text))));
    }
    if has_hidden_part(path) {
        return Err(refusal(&format!("name {}, which is hidden", quoted(text))));
    }
    let whole: PathBuf = folder.join(path).components().collect();
    let whole = whole.to_str().ok_or_else(|| InputError::new("the name of the project's folder is not UTF-8"))?;
    Ok(format!("{whole}{}", if text.ends_with('/') { "/" } else { "" }))
}

/// A `send` of the project's file, written so that it means the same from any folder.
pub fn anchor_send(folder: &Path, text: &str) -> Result<String, InputError> {
    let (source, destination) = paths::split(text)?;
    let same_place = source.trim_end_matches('/');
    Ok(format!("{}:{}", anchor(folder, source)?, destination.unwrap_or(same_place)))
}

/// The same for a `fetch`.
pub fn anchor_fetch(folder: &Path, text: &str) -> Result<String, InputError> {
    let fetch = Fetch::parse(text)?;
    let destination = anchor(folder, &fetch.destination)?;
    if Path::new(&destination) == folder {
        return Err(refusal("fetch into its folder itself"));
    }
    Ok(Fetch { destination, ..fetch }.to_string())
}

/// Where `path` leads once its links are followed, though its last parts may not be there yet.
/// None if a link on the way leads nowhere.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    let nearest = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    Some(nearest.canonicalize().ok()?.join(path.strip_prefix(nearest).ok()?))
}

/// Fails if a link takes `path` out of the project's folder, or to a hidden place in it.
pub fn check_stays_inside(folder: &Path, path: &Path) -> Result<(), InputError> {
    let (real_folder, real_path) = (resolve(folder), resolve(path));
    let inside = real_path.as_ref().zip(real_folder).and_then(|(path, folder)| path.strip_prefix(folder).ok());
    if inside.is_some_and(|rest| !has_hidden_part(rest)) {
        return Ok(());
    }
    let shown = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
    Err(refusal(&format!("use {}, which leads outside its folder or to a hidden place", quoted(&shown))))
}

/// Checks an anchored `send` against the files as they are now.
pub fn check_send(folder: &Path, text: &str) -> Result<(), InputError> {
    let source = Path::new(paths::split(text)?.0);
    check_stays_inside(folder, source)?;
    // An archive that was unpacked in the home folder may have left a file there.
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    if home.zip(resolve(source)).is_some_and(|(home, source)| home.starts_with(source)) {
        return Err(refusal("send your home folder"));
    }
    Ok(())
}
