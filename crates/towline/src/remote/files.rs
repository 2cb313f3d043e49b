//! Hands the service a job's files, and brings back the outputs that it has kept.

use super::api::{Retry, ServiceApi, cause_of};
use super::service::Remote;
use crate::backend::TransferFiles;
use crate::error::Result;
use crate::files::{plain, root_cause};
use crate::model::Stage;
use crate::store::Store;
use crate::task::lock;
use crate::transfer::{
    FetchTarget, FinalStatus, InputArchive, OutputCollector, Staged, StoredOutput, TransferPlan, TransferReport,
    copy_with_digest, final_status,
};
use crate::wire::{OutputList, UploadQuery, UploadReply};
use async_trait::async_trait;
use futures::StreamExt;
use reqwest::Method;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::{Arc, Mutex};
use towline_core::syntax::paths::Fetch;
use towline_core::tracker::JobRef;

const CHUNK: u64 = 256 << 10;
const DOWNLOADS_AT_ONCE: usize = 8;
const MOST_TRIES: u32 = 4;

/// Gives the id that a submission names it by.
pub async fn upload(api: &ServiceApi, archive: &InputArchive) -> Result<String> {
    let size = archive.size;
    let meter = Arc::new(Mutex::new(api.notices.meter(Stage::Sending, Some(size))));
    let request = || {
        let archive = archive.clone();
        let meter = meter.clone();
        let chunks = (0..size).step_by(CHUNK as usize).map(move |offset| {
            archive.read(offset, CHUNK).inspect(|bytes| lock(&meter).reach(offset + bytes.len() as u64))
        });
        let body = reqwest::Body::wrap_stream(futures::stream::iter(chunks));
        api.request(Method::POST, &["uploads"], &()).header("content-length", size).body(body)
    };
    // A service that refuses a large body hangs up on it, and the reason would be lost. So it is asked first.
    let check = UploadQuery { check: Some(size) };
    api.send(Retry::Briefly, || api.request(Method::POST, &["uploads"], &check)).await?;
    let reply: UploadReply = api.read(Retry::WithoutTimeout, request).await?;
    Ok(reply.upload)
}

pub async fn list_outputs(api: &ServiceApi, job: &JobRef) -> Result<OutputList> {
    api.get(&["jobs", job.id(), "outputs"], &()).await
}

/// Whoever submitted the job wrote these, so they are kept inside the caller's folder. The service skips
/// the same ones that are not valid, so the outputs' numbers agree.
pub fn confined_fetches(list: &OutputList) -> Vec<Fetch> {
    list.fetch.iter().filter_map(|text| Fetch::parse(text).ok()).map(|fetch| fetch.confined()).collect()
}

#[async_trait]
impl TransferFiles for Remote {
    /// Waits for the job's end, and puts each task's last outputs in place.
    async fn transfer(&self, job: &JobRef, plan: TransferPlan, mut ended: FinalStatus) -> Result<TransferReport> {
        let api = self.api()?;
        let Some(target) = plan.fetch_target else { return Ok(TransferReport::default()) };
        let status = tokio::select! {
            status = final_status(&mut ended) => status,
            never = self.sync(job, &target) => match never {},
        };
        let Some(status) = status else { return Ok(TransferReport::default()) };
        let list = list_outputs(api, job).await?;
        let mut by_pod = BTreeMap::<&str, Vec<&StoredOutput>>::new();
        for output in &list.outputs {
            by_pod.entry(&output.pod).or_default().push(output);
        }
        let mut by_task = BTreeMap::new();
        for attempt in &status.attempts {
            if let Some(outputs) = by_pod.remove(attempt.pod.as_str()) {
                by_task.insert(attempt.index, (attempt.pod.as_str(), outputs));
            }
        }
        // Workers keep only the outputs of a task's last attempt.
        let is_of_worker =
            |pod: &str, index: Option<u32>| index.is_some_and(|index| pod == StoredOutput::key_of_task(index));
        for (pod, outputs) in by_pod.into_iter().filter(|(pod, outputs)| is_of_worker(pod, outputs[0].index)) {
            by_task.insert(outputs[0].index, (pod, outputs));
        }
        let downloader = &Downloader { api, job, target, fetches: confined_fetches(&list), store: &self.store };
        let mut downloads = Vec::new();
        for (index, (pod, outputs)) in by_task {
            downloads.push(async move { (index, pod, downloader.stage_all(&outputs).await) });
        }
        let mut downloads = futures::stream::iter(downloads).buffered(DOWNLOADS_AT_ONCE);
        let mut collector = OutputCollector::new(api.notices.clone());
        while let Some((index, pod, staged)) = downloads.next().await {
            collector.add(index, pod, staged, is_of_worker(pod, index));
        }
        Ok(collector.close(&status))
    }

    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>> {
        Ok(confined_fetches(&list_outputs(self.api()?, job).await?))
    }
}

/// Downloads the outputs of one job.
struct Downloader<'a> {
    api: &'a ServiceApi,
    job: &'a JobRef,
    /// What the caller wants, and where.
    target: FetchTarget,
    /// What the job kept, in the order of the outputs' numbers.
    fetches: Vec<Fetch>,
    store: &'a Store,
}

impl Downloader<'_> {
    /// Stages each wanted path from among one pod's outputs.
    async fn stage_all(&self, outputs: &[&StoredOutput]) -> Vec<Result<Staged, String>> {
        let mut staged = Vec::new();
        for wanted in &self.target.fetches {
            let path = &wanted.path.text;
            let has_path = |output: &&&StoredOutput| {
                self.fetches.get(output.number as usize).is_some_and(|kept| kept.path.text == *path)
            };
            staged.push(match outputs.iter().find(has_path) {
                None => Err(format!("the service has no {path} of it")),
                Some(StoredOutput { problem: Some(problem), .. }) => Err(problem.clone()),
                Some(output) => {
                    let result = self.stage(output, wanted.clone()).await;
                    result.map_err(|cause| format!("{path} cannot be fetched from the service: {cause}"))
                }
            });
        }
        staged
    }

    async fn stage(&self, output: &StoredOutput, wanted: Fetch) -> Result<Staged, String> {
        let mut tries = 1;
        let mut file = loop {
            match self.download(output).await {
                Ok(file) => break file,
                Err(cause) if tries == MOST_TRIES => return Err(cause),
                Err(_) => tries += 1,
            }
        };
        let target = self.target.clone();
        let index = output.index;
        let expected = output.sha256.clone();
        let checking = move || {
            if let Some(expected) = expected
                && copy_with_digest(&file, io::sink())? != expected
            {
                return Err(io::Error::other("its stored archive is damaged"));
            }
            file.rewind()?;
            target.stage(&wanted, index, io::BufReader::new(file))
        };
        let staged = tokio::task::spawn_blocking(checking).await;
        staged.map_err(io::Error::other).flatten().map_err(|error| root_cause(&error))
    }

    async fn download(&self, output: &StoredOutput) -> Result<File, String> {
        let api = self.api;
        let number = output.number.to_string();
        let request = || api.request(Method::GET, &["jobs", self.job.id(), "outputs", &output.pod, &number], &());
        let mut reply = api.send(Retry::Briefly, request).await.map_err(|error| error.to_string())?;
        let mut meter = api.notices.meter(Stage::Fetching, reply.content_length());
        let scratch = self.store.scratch_for(reply.content_length().unwrap_or_default());
        let mut file = tempfile::tempfile_in(scratch).map_err(|error| plain(&error))?;
        loop {
            let chunk = tokio::time::timeout(api.timeouts.request * 4, reply.chunk()).await;
            let Some(chunk) = chunk.map_err(|_| "it stopped coming")?.map_err(cause_of)? else {
                return file.rewind().map(|()| file).map_err(|error| plain(&error));
            };
            meter.add(chunk.len());
            file.write_all(&chunk).map_err(|error| plain(&error))?;
        }
    }
}
