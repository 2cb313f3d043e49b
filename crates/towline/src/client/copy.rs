//! Copies files from and to a running container: through its agent, or else with the image's `tar`.

use crate::agent;
use crate::container::RunningContainer;
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::model::Stage;
use crate::notices::Notices;
use crate::process::Process;
use crate::task::blocking;
use crate::transfer::{FetchTarget, InputArchive, Piped, receive_archive, send_archive, write_archive};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use towline_core::status::exit;
use towline_core::syntax::paths::{Fetch, JobPath};
use towline_protocol::{Exit, Request};

fn failed(cause: String) -> Error {
    Error::new(ErrorKind::Refused, cause)
}

/// A path's folder and its last part. With no such part, as in `out/.`, it stands for the folder's contents.
fn split(path: &str) -> (&str, &str) {
    let trimmed = path.trim_end_matches('/');
    match trimmed.rsplit_once('/').unwrap_or((".", trimmed)) {
        (_, "" | "." | "..") => (path, ""),
        ("", name) => ("/", name),
        parts => parts,
    }
}

async fn exec(container: &dyn RunningContainer, command: &[&str]) -> Result<Process> {
    container.exec(&command.iter().map(ToString::to_string).collect::<Vec<_>>(), None).await
}

fn check_tar(container: &dyn RunningContainer, code: i32) -> Result<()> {
    if container.agent().is_none() && code == exit::NOT_FOUND {
        return Err(failed("the job has no agent, and its image has no tar".to_owned()));
    }
    Ok(())
}

pub async fn download(
    container: &dyn RunningContainer,
    path: &str,
    destination: &Path,
    notices: &Notices,
) -> Result<PathBuf> {
    let (folder, name) = split(path);
    let goes_inside = destination.is_dir() || destination.as_os_str().as_encoded_bytes().ends_with(b"/");
    let place = if goes_inside { destination.join(name) } else { destination.to_owned() };
    let wanted = Fetch { path: JobPath { text: name.to_owned(), is_folder: false }, destination: ".".to_owned() };
    let target = FetchTarget::new(vec![wanted.clone()], &place, true).ok_or_else(|| failed(String::new()))?;
    let process = match container.agent() {
        Some(agent) => agent::start(agent, Request::Pack { path: path.to_owned() }),
        None if name.is_empty() => {
            return Err(Error::invalid("the job has no agent, so the path must end with a name"));
        }
        None => exec(container, &["tar", "cf", "-", "-C", folder, &format!("./{name}")]).await?,
    };
    let meter = notices.meter(Stage::Fetching, None);
    let received =
        receive_archive(process, Vec::new(), meter, move |archive| target.stage(&wanted, None, archive)).await?;
    if container.agent().is_some() && received.code == i32::from(Exit::MISSING) {
        return Err(Error::new(ErrorKind::NotFound, "there is no such file or folder"));
    }
    check_tar(container, received.code)?;
    let (staged, _) = received.into_result().map_err(failed)?;
    if let Some(entries) = staged.left_out.describe() {
        notices.warn(format!("the copy leaves out {entries}"));
    }
    staged.commit().map_err(failed)
}

/// The folder in which `tar` is to unpack a copy to `path`, and the name that the archive's top entry is to have.
async fn place_for_tar<'a>(
    container: &dyn RunningContainer,
    path: &'a str,
    name: &OsStr,
) -> Result<(&'a str, PathBuf)> {
    let is_folder = exec(container, &["test", "-d", path]).await?.control.wait().await? == 0;
    Ok(match split(path) {
        _ if is_folder || path.ends_with('/') => (path, name.into()),
        (folder, name) => (folder, name.into()),
    })
}

/// Some tars wait for the end of their input. Where Kubernetes cannot pass that on, `head` does, given the length.
async fn send_with_length(
    container: &dyn RunningContainer,
    source: PathBuf,
    (folder, name): (&str, PathBuf),
    notices: &Notices,
) -> Result<Piped<()>> {
    let pack = move || {
        let mut file = tempfile::tempfile()?;
        write_archive(&source, &name, &mut file)?;
        InputArchive::new(file)
    };
    let archive = blocking(pack).await.map_err(|error| failed(format!("cannot pack it: {}", plain(&error))))?;
    let script = r#"head -c "$0" | tar xof - -C "$1""#;
    let process = exec(container, &["sh", "-c", script, &archive.size.to_string(), folder]).await?;
    let meter = notices.meter(Stage::Sending, Some(archive.size));
    send_archive(process, meter, move |sink| io::copy(&mut archive.reader(), sink).map(drop)).await
}

pub async fn upload(container: &dyn RunningContainer, source: &Path, path: &str, notices: &Notices) -> Result<()> {
    let whole = source.canonicalize().map_err(|error| Error::invalid(plain(&error)))?;
    let is_contents = source.as_os_str().as_encoded_bytes().rsplit(|byte| *byte == b'/').next() == Some(b".");
    let name = source.file_name().filter(|_| !is_contents).unwrap_or(".".as_ref());
    let size = whole.metadata().ok().filter(|found| found.is_file()).map(|file| file.len());
    let send = |process, whole: PathBuf, name: PathBuf| {
        send_archive(process, notices.meter(Stage::Sending, size), move |sink| write_archive(&whole, &name, sink))
    };
    let sent = if let Some(agent) = container.agent() {
        send(agent::start(agent, Request::Unpack { path: path.to_owned() }), whole, name.into()).await?
    } else {
        let (folder, name) = place_for_tar(container, path, name).await?;
        if container.can_close_stdin().await? {
            send(exec(container, &["tar", "xof", "-", "-C", folder]).await?, whole, name).await?
        } else {
            send_with_length(container, whole, (folder, name), notices).await?
        }
    };
    check_tar(container, sent.code)?;
    sent.into_result().map(drop).map_err(failed)
}
