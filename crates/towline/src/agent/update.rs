//! Sends a warm pod those of the files of `--send` that it lacks, and has it remove those that are gone.

use super::connector::Agent;
use super::streams::start;
use crate::error::{Error, ErrorKind, Result};
use crate::model::Stage;
use crate::notices::Notices;
use crate::process::Process;
use crate::transfer::{FileList, send_archive};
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

fn write_changes(files: &FileList, mut outdated: HashSet<u64>, sink: &mut dyn Write) -> io::Result<()> {
    let mut changes = Vec::new();
    let mut added = Vec::new();
    for entry in files.latest_entries() {
        let fingerprint = entry.fingerprint();
        if !outdated.remove(&fingerprint) {
            records::encode(&FileChange::Added(fingerprint, entry.listed_name()), &mut changes);
            added.push(entry);
        }
    }
    for change in outdated.into_iter().map(FileChange::Outdated).chain([FileChange::Archive]) {
        records::encode(&change, &mut changes);
    }
    sink.write_all(&changes)?;
    crate::transfer::pack_entries(&added, sink)
}

/// Relative paths start at `folder`, or else at the pod's own working folder.
pub async fn update_files(agent: Agent, folder: Option<String>, files: Arc<FileList>, notices: &Notices) -> Result<()> {
    let mut process = start(agent, Request::UpdateFiles { folder });
    let present = read_fingerprints(&mut process).await.unwrap_or_default();
    let meter = notices.meter(Stage::Sending, None);
    let sent = send_archive(process, meter, move |sink| write_changes(&files, present, sink)).await?;
    sent.into_result().map(drop).map_err(|cause| Error::new(ErrorKind::Refused, cause))
}
