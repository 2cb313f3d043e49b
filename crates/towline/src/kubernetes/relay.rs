//! Takes a pod's outputs to a depot, and lets the pod go once they are safe there.

use super::api::Api;
use super::{Kubernetes, shipping};
use crate::task::lock;
use crate::transfer::{Consignment, Parked};
use std::collections::HashMap;
use std::io::{self, Seek};
use std::sync::{Arc, Mutex, Weak};
use tokio::sync::Semaphore;
use towline_core::view::PodView;

/// By the job's UID.
pub type Consignments = Mutex<HashMap<String, Weak<Consignment>>>;

impl Kubernetes {
    /// Has the job's courier take its outputs to a depot, for as long as `consignment` lives.
    pub fn consign(&self, uid: &str, consignment: &Arc<Consignment>) {
        let mut all = lock(&self.consignments);
        all.retain(|_, other| other.strong_count() > 0);
        all.insert(uid.to_owned(), Arc::downgrade(consignment));
    }

    pub(super) fn consignment_for(&self, pod: &PodView) -> Option<Arc<Consignment>> {
        lock(&self.consignments).get(pod.meta.owner.as_ref().unwrap_or(&pod.meta.uid))?.upgrade()
    }
}

pub async fn relay(api: &Api, pod: PodView, consignment: Arc<Consignment>, turns: &Semaphore) {
    let Consignment { depot, fetches } = &*consignment;
    let _turn = turns.acquire().await;
    for (wanted, number) in fetches.iter().zip(0..) {
        let (scratch, path) = (depot.scratch().to_owned(), &wanted.path.text);
        let spool = move |mut archive: shipping::Chunks| {
            let mut file = tempfile::tempfile_in(&scratch)?;
            io::copy(&mut archive, &mut file).and_then(|_| file.rewind()).map(|()| file)
        };
        let (archive, problem) = match shipping::fetch_with(api, &pod.meta, wanted, spool).await {
            Ok(Some(file)) => (Some(file), None),
            Ok(None) => (None, Some(format!("it wrote no {path} to fetch"))),
            Err(cause) => (None, Some(format!("{path} cannot be fetched from pod {}: {cause}", pod.meta.name))),
        };
        depot.keep(Parked { pod: pod.meta.name.clone(), index: pod.index, number, problem }, archive).await;
    }
    shipping::release(api, &pod.meta).await;
}
