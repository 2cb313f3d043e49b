//! Sends files to each of a job's pods as it waits for them, and fetches from each as its command ends.

use super::request::{self, Request};
use super::watch::Change;
use super::watching::{Inbox, Scope, Seen};
use super::{Kubernetes, look, shipping};
use crate::error::Result;
use crate::task::lock;
use crate::transfer::{Carried, Collection, Ended, Errands, Landing, final_status};
use futures::future::{AbortHandle, Abortable, BoxFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use tokio::sync::Semaphore;
use towline_core::marks::{HOLD_CONTAINER, SETUP_CONTAINER};
use towline_core::status::Kind;
use towline_core::tracker::JobRef;
use towline_core::view::{ApiPod, Phase, PodView};

const FETCHES_AT_ONCE: usize = 8;

struct Courier<'a> {
    cluster: &'a Kubernetes,
    errands: &'a Errands,
    retries: u64,
    turns: &'a Semaphore,
    collection: &'a Mutex<Collection>,
    /// Each transfer that has been started, by the pod's UID and the helper.
    started: HashMap<(String, &'static str), AbortHandle>,
    /// How many attempts of each task have ended.
    attempts: HashMap<Option<u32>, u64>,
    transfers: FuturesUnordered<BoxFuture<'a, ()>>,
}

impl Kubernetes {
    pub(super) async fn carry_files(&self, job: &JobRef, errands: &Errands, mut ended: Ended) -> Result<Carried> {
        let object = self.read(job).await.ok().flatten().unwrap_or_default();
        let retries = ["backoffLimitPerIndex", "backoffLimit"].iter().find_map(|field| object["spec"][field].as_u64());
        let own_pods = match job.kind {
            Kind::Pod => look::named(job),
            _ => Request::get(request::collection(Some(&job.namespace), "pods"))
                .with("labelSelector", format!("controller-uid={}", job.uid)),
        };
        let (inbox, list) =
            (Arc::<Inbox>::default(), Scope::of(self, job).list(job, "pods").unwrap_or(own_pods.clone()));
        let _subscription = self.pods.subscribe(&self.api, &list, &job.uid, inbox.listener(Seen::Pod));
        let (collection, turns) =
            (Mutex::new(Collection::new(self.api.notices.clone())), Semaphore::new(FETCHES_AT_ONCE));
        let (started, attempts, transfers) = Default::default();
        // If the Job could not be read, any attempt may have another after it.
        let retries = retries.unwrap_or(if job.kind == Kind::Pod { 0 } else { u64::MAX });
        let mut courier = Courier {
            cluster: self,
            errands,
            retries,
            turns: &turns,
            collection: &collection,
            started,
            attempts,
            transfers,
        };
        let mut status = None;
        while status.is_none() || !courier.transfers.is_empty() {
            tokio::select! {
                () = inbox.filled.notified() => inbox.take().into_iter().for_each(|seen| courier.take_in(seen)),
                Some(()) = courier.transfers.next() => {}
                last = final_status(&mut ended), if status.is_none() => {
                    status = Some(last.unwrap_or_default());
                    // The follower may have had a watch of its own, which was ahead of this one.
                    let listed = self.api.list::<ApiPod, PodView>(&own_pods, true).await;
                    listed.iter().flat_map(|(pods, _)| pods).for_each(|pod| courier.see(pod, true));
                }
            }
        }
        drop(courier);
        let collection = collection.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
        Ok(status.filter(|_| errands.landing.is_some()).map(|status| collection.close(&status)).unwrap_or_default())
    }
}

impl<'a> Courier<'a> {
    fn take_in(&mut self, seen: Seen) {
        match seen {
            Seen::Pod(Change::Applied(pod)) => self.see(&pod, true),
            Seen::Pod(Change::Deleted(pod)) => self.see(&pod, false),
            Seen::Pod(Change::Listed(pods, _)) => pods.iter().for_each(|pod| self.see(pod, true)),
            _ => {}
        }
    }

    fn see(&mut self, pod: &PodView, is_there: bool) {
        let has_ended = pod.main_container().is_some_and(|main| main.ending().is_some());
        for (helper, is_due) in [(SETUP_CONTAINER, true), (HOLD_CONTAINER, has_ended)] {
            let key = (pod.meta.uid.clone(), helper);
            let is_over = !is_there || pod.containers.iter().any(|own| own.name == helper && own.ending().is_some());
            match self.started.get(&key) {
                Some(transfer) if is_over => transfer.abort(),
                None if is_there && is_due && pod.runs_helper(helper) => {
                    let Some(transfer) = self.transfer(pod.clone(), helper) else { continue };
                    let (handle, registration) = AbortHandle::new_pair();
                    self.started.insert(key, handle);
                    self.transfers.push(Abortable::new(transfer, registration).map(drop).boxed());
                }
                _ => {}
            }
        }
    }

    fn transfer(&mut self, pod: PodView, helper: &str) -> Option<BoxFuture<'a, ()>> {
        let api = &*self.cluster.api;
        if helper == SETUP_CONTAINER {
            let parcel = self.errands.parcel.as_ref()?;
            return Some(Box::pin(async move {
                if let Err(cause) = shipping::send(api, &pod.meta, parcel).await {
                    api.notices.warn(format!("cannot send the files to pod {}: {cause}", pod.meta.name));
                }
            }));
        }
        if let Some(consignment) = self.cluster.consignment_for(&pod) {
            return Some(super::relay::relay(api, pod, consignment, self.turns).boxed());
        }
        let landing = self.errands.landing.as_ref()?;
        let attempts = self.attempts.entry(pod.index).or_default();
        *attempts += 1;
        let is_last = *attempts > self.retries || pod.phase == Phase::Succeeded;
        Some(collect(self.cluster, pod, landing, self.turns, self.collection, is_last).boxed())
    }
}

async fn collect(
    cluster: &Kubernetes,
    pod: PodView,
    landing: &Landing,
    turns: &Semaphore,
    collection: &Mutex<Collection>,
    is_last: bool,
) {
    let _turn = turns.acquire().await;
    let (mut outputs, mut may_go) = (Vec::new(), true);
    for wanted in &landing.fetches {
        let (fetched, path) =
            (shipping::fetch(&cluster.api, &pod.meta, pod.index, landing, wanted).await, &wanted.path.text);
        // One job can be fetched from again. In an array, or before a retry, holding on would stall the rest.
        may_go &= fetched.is_ok() || pod.index.is_some() || !is_last;
        let fetched = fetched.map_err(|cause| format!("{path} cannot be fetched from pod {}: {cause}", pod.meta.name));
        outputs.push(fetched.and_then(|staged| staged.ok_or_else(|| format!("it wrote no {path} to fetch"))));
    }
    lock(collection).add(pod.index, &pod.meta.name, outputs, is_last);
    if may_go {
        shipping::release(&cluster.api, &pod.meta).await;
    }
}
