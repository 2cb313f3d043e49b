//! Takes the outputs from one pod that holds them, and lets the pod go once they are safe.

use super::helper::{self, Chunks};
use crate::kubernetes::http::Api;
use crate::task::lock;
use crate::transfer::{FetchTarget, OutputCollector, OutputRequest, StoredOutput, copy_with_digest};
use std::io::Seek;
use std::sync::Mutex;
use towline_core::view::PodView;

/// Brings them to the caller's folder. `is_last` says that the pod's task will not be tried again.
pub async fn fetch(api: &Api, pod: &PodView, target: &FetchTarget, collector: &Mutex<OutputCollector>, is_last: bool) {
    let mut outputs = Vec::new();
    let mut has_failed = false;
    for wanted in &target.fetches {
        let stage = {
            let target = target.clone();
            let wanted = wanted.clone();
            let index = pod.index;
            move |archive| target.stage(&wanted, index, archive)
        };
        let staged = helper::download(api, &pod.meta, wanted, stage).await;
        has_failed |= staged.as_ref().is_err_and(|error| !error.is_missing);
        outputs.push(staged.map_err(|error| error.message));
    }
    lock(collector).add(pod.index, &pod.meta.name, outputs, is_last);
    // One job can be fetched from again. In an array, or before a retry, holding on would stall the rest.
    let keeps_holding = has_failed && pod.index.is_none() && is_last;
    if !keeps_holding {
        helper::release(api, &pod.meta).await;
    }
}

/// Brings them, as archives, to a service's store.
pub async fn store(api: &Api, pod: &PodView, request: &OutputRequest) {
    let OutputRequest { store, fetches } = request;
    for (wanted, number) in fetches.iter().zip(0..) {
        let scratch = store.scratch().to_owned();
        let spool = move |archive: Chunks| {
            let mut file = tempfile::tempfile_in(&scratch)?;
            let sha256 = copy_with_digest(archive, &mut file)?;
            file.rewind()?;
            Ok((file, sha256))
        };
        let mut output =
            StoredOutput { pod: pod.meta.name.clone(), index: pod.index, number, problem: None, sha256: None };
        let mut archive = None;
        match helper::download(api, &pod.meta, wanted, spool).await {
            Ok((file, sha256)) => {
                archive = Some(file);
                output.sha256 = Some(sha256);
            }
            Err(error) => output.problem = Some(error.message),
        }
        store.keep(output, archive).await;
    }
    helper::release(api, &pod.meta).await;
}
