//! Sends a warm pod those of the files of `--send` that it lacks, and has it remove those that are gone.

use super::connector::Agent;
use super::streams::start;
use crate::error::{Error, ErrorKind, Result};
use crate::model::Stage;
use crate::notices::Notices;
use crate::process::Process;
use crate::transfer::{FileList, InputArchive, PackedFiles, pack_entries, send_archive};
use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;
use tokio::io::AsyncReadExt;
use towline_protocol::work::FileChange;
use towline_protocol::{Request, records};

/// The fingerprints of the files that the pod has. If it names none, it says why when it ends.
async fn read_fingerprints(process: &mut Process) -> Option<HashSet<u64>> {
    let mut reader = records::Reader::default();
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = process.stdout.read(&mut buffer).await.ok().filter(|length| *length > 0)?;
        reader.feed(&buffer[..length]);
        if let Some(fingerprints) = reader.next_record::<Vec<u64>>().ok()? {
            return Some(fingerprints.into_iter().collect());
        }
    }
}

/// The files that a warm pod is to have.
#[derive(Clone)]
pub enum SentFiles {
    /// As they lie on this machine.
    Listed(Arc<FileList>),
    /// As a service was sent them.
    Packed(InputArchive),
}

/// Writes which of the pod's files are outdated, and which entries are new to it. Gives those.
fn write_list<Entry>(
    entries: Vec<Entry>,
    identify: impl Fn(&Entry) -> (u64, Vec<u8>),
    mut outdated: HashSet<u64>,
    sink: &mut dyn Write,
) -> io::Result<Vec<Entry>> {
    let mut changes = Vec::new();
    let mut added = Vec::new();
    for entry in entries {
        let (fingerprint, name) = identify(&entry);
        if !outdated.remove(&fingerprint) {
            records::encode(&FileChange::Added(fingerprint, name), &mut changes);
            added.push(entry);
        }
    }
    for change in outdated.into_iter().map(FileChange::Outdated).chain([FileChange::Archive]) {
        records::encode(&change, &mut changes);
    }
    sink.write_all(&changes)?;
    Ok(added)
}

fn write_changes(files: SentFiles, present: HashSet<u64>, sink: &mut dyn Write) -> io::Result<()> {
    match files {
        SentFiles::Listed(list) => {
            let entries = list.latest_entries();
            let added = write_list(entries, |entry| (entry.fingerprint(), entry.listed_name()), present, sink)?;
            pack_entries(&added, sink)
        }
        SentFiles::Packed(archive) => {
            let files = PackedFiles(archive);
            let entries = files.latest_entries()?;
            let added = write_list(entries, |entry| (entry.fingerprint, entry.listed_name.clone()), present, sink)?;
            files.pack(&added.iter().map(|entry| entry.position).collect::<Vec<_>>(), sink)
        }
    }
}

/// Relative paths start at `folder`, or else at the pod's own working folder.
pub async fn update_files(agent: Agent, folder: Option<String>, files: SentFiles, notices: &Notices) -> Result<()> {
    let mut process = start(agent, Request::UpdateFiles { folder });
    let present = read_fingerprints(&mut process).await.unwrap_or_default();
    let meter = notices.meter(Stage::Sending, None);
    let sent = send_archive(process, meter, move |sink| write_changes(files, present, sink)).await?;
    sent.into_result().map(drop).map_err(|cause| Error::new(ErrorKind::Refused, cause))
}
