//! Takes the outputs from one pod that holds them, and lets the pod go once they are safe.

use super::helper::{self, Chunks};
use crate::kubernetes::http::Api;
use crate::task::lock;
use crate::transfer::{FetchTarget, OutputCollector, OutputRequest};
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
    for (wanted, number) in request.fetches.iter().zip(0..) {
        let spool = request.spooler();
        let spooled = helper::download(api, &pod.meta, wanted, move |mut archive: Chunks| spool(&mut archive)).await;
        request.keep(&pod.meta.name, pod.index, number, spooled).await;
    }
    helper::release(api, &pod.meta).await;
}
