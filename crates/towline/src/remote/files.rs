//! Hands the service a job's files, and brings back the outputs that it has kept.

use super::link::{Link, Patience, cause_of};
use crate::error::Result;
use crate::files::{plain, root_cause};
use crate::task::lock;
use crate::transfer::{Carried, Collection, Ended, Errands, Landing, Parcel, Parked, Stage, Staged, final_status};
use futures::StreamExt;
use reqwest::Method;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use towline_core::syntax::route::Fetch;
use towline_core::tracker::JobRef;

const CHUNK: u64 = 256 << 10;
const DOWNLOADS_AT_ONCE: usize = 8;
const MOST_TRIES: u32 = 4;

#[derive(Deserialize)]
pub struct Outputs {
    fetch: Vec<String>,
    outputs: Vec<Parked>,
}

impl Outputs {
    /// Whoever submitted the job wrote these, so they are kept inside the caller's folder.
    pub fn fetches(&self) -> Vec<Fetch> {
        self.fetch.iter().filter_map(|text| Fetch::parse(text).ok()).map(|fetch| fetch.confined()).collect()
    }
}

pub async fn outputs(link: &Link, job: &JobRef) -> Result<Outputs> {
    link.get(&["jobs", &job.uid, "outputs"], &[]).await
}

/// Gives the id that a submission names it by.
pub async fn upload(link: &Link, parcel: &Parcel) -> Result<String> {
    #[derive(Deserialize)]
    struct Uploaded {
        upload: String,
    }
    let meter = Arc::new(Mutex::new(link.notices.meter(Stage::Sending, Some(parcel.size))));
    let request = || {
        let (parcel, meter, size) = (parcel.clone(), meter.clone(), parcel.size);
        let chunks = (0..size).step_by(CHUNK as usize).map(move |offset| {
            parcel.read(offset, CHUNK).inspect(|bytes| lock(&meter).reach(offset + bytes.len() as u64))
        });
        let body = reqwest::Body::wrap_stream(futures::stream::iter(chunks));
        link.request(Method::POST, &["uploads"], &[]).header("content-length", size).body(body)
    };
    // A service that refuses a large body hangs up on it, and the reason would be lost. So it is asked first.
    link.send(Patience::Brief, || link.request(Method::POST, &["uploads"], &[("check", parcel.size.to_string())]))
        .await?;
    link.read(Patience::Upload, request).await.map(|Uploaded { upload }| upload)
}

async fn download(link: &Link, job: &JobRef, parked: &Parked, file: &mut std::fs::File) -> Result<(), String> {
    let number = parked.number.to_string();
    let request = || link.request(Method::GET, &["jobs", &job.uid, "outputs", &parked.pod, &number], &[]);
    let mut reply = link.send(Patience::Brief, request).await.map_err(|error| error.to_string())?;
    let mut meter = link.notices.meter(Stage::Fetching, reply.content_length());
    file.set_len(0).and_then(|()| file.rewind()).map_err(|error| plain(&error))?;
    loop {
        let chunk = tokio::time::timeout(link.timeouts.request * 4, reply.chunk()).await;
        let Some(chunk) = chunk.map_err(|_| "it stopped coming")?.map_err(cause_of)? else {
            return file.rewind().map_err(|error| plain(&error));
        };
        meter.add(chunk.len());
        file.write_all(&chunk).map_err(|error| plain(&error))?;
    }
}

async fn stage(
    link: &Link,
    job: &JobRef,
    parked: &Parked,
    landing: &Landing,
    wanted: &Fetch,
    scratch: &Path,
) -> Result<Staged, String> {
    if let Some(problem) = &parked.problem {
        return Err(problem.clone());
    }
    let staging = async {
        let (mut file, mut tries) = (tempfile::tempfile_in(scratch).map_err(|error| plain(&error))?, 1);
        while let Err(cause) = download(link, job, parked, &mut file).await {
            tries += 1;
            if tries > MOST_TRIES {
                return Err(cause);
            }
        }
        let (landing, wanted, index) = (landing.clone(), wanted.clone(), parked.index);
        let staged = tokio::task::spawn_blocking(move || landing.stage(&wanted, index, io::BufReader::new(file))).await;
        staged.map_err(io::Error::other).flatten().map_err(|error| root_cause(&error))
    };
    staging.await.map_err(|cause| format!("{} cannot be fetched from the service: {cause}", wanted.path.text))
}

/// Waits for the job's end, and puts each task's last outputs in place.
pub async fn collect(link: &Link, job: &JobRef, errands: Errands, mut ended: Ended, scratch: &Path) -> Result<Carried> {
    let (Some(landing), Some(status)) = (errands.landing, final_status(&mut ended).await) else {
        return Ok(Carried::default());
    };
    let kept = outputs(link, job).await?;
    let (fetches, mut by_pod) = (kept.fetches(), BTreeMap::<&str, Vec<&Parked>>::new());
    kept.outputs.iter().for_each(|parked| by_pod.entry(&parked.pod).or_default().push(parked));
    let attempts =
        status.attempts.iter().filter_map(|attempt| Some((attempt.index, by_pod.remove(attempt.pod.as_str())?)));
    let (landing, fetches) = (&landing, &fetches);
    let bring = |(index, parked): (Option<u32>, Vec<&Parked>)| {
        let parked: Vec<_> = parked.into_iter().cloned().collect();
        async move {
            let mut outputs = Vec::new();
            for wanted in &landing.fetches {
                let is_wanted = |parked: &&Parked| {
                    fetches.get(parked.number as usize).is_some_and(|own| own.path.text == wanted.path.text)
                };
                outputs.push(match parked.iter().find(is_wanted) {
                    Some(parked) => stage(link, job, parked, landing, wanted, scratch).await,
                    None => Err(format!("the service has no {} of it", wanted.path.text)),
                });
            }
            (index, parked[0].pod.clone(), outputs)
        }
    };
    let tasks: Vec<_> = attempts.collect::<BTreeMap<_, _>>().into_iter().map(bring).collect();
    let (mut brought, mut collection) =
        (futures::stream::iter(tasks).buffered(DOWNLOADS_AT_ONCE), Collection::new(link.notices.clone()));
    while let Some((index, pod, outputs)) = brought.next().await {
        collection.add(index, &pod, outputs, false);
    }
    Ok(collection.close(&status))
}
