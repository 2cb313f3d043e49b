//! For a dealer whose store is only a service's scratch folder: no worker may act on what is not yet in the log store.

use std::collections::HashMap;
use tokio::sync::{mpsc, oneshot};
use towline_core::dealing::WorkerId;
use towline_protocol::work::Order;

/// A worker holds its tasks back once four times this much of their output has not been confirmed.
const LARGEST_UNCONFIRMED: usize = 512 << 10;

/// Answered once all of the journal so far is durable, and only while the replica holds the job.
pub type Confirmation = oneshot::Sender<()>;

/// The dealer's end.
#[derive(Clone)]
pub struct Durability(mpsc::UnboundedSender<Confirmation>);

impl Durability {
    /// With the service's end.
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<Confirmation>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    /// It never returns if the replica has let go of the job.
    pub(super) async fn confirm(&self) {
        let (confirmation, confirmed) = oneshot::channel();
        if self.0.send(confirmation).is_err() || confirmed.await.is_err() {
            std::future::pending().await
        }
    }
}

/// Holds orders back until what led to them is durable.
pub(super) struct OrderGate {
    pub durability: Durability,
    /// These can wait for a while, which saves a write to the log store for each batch of output.
    forgetting: HashMap<WorkerId, u64>,
    unconfirmed_output: usize,
    is_due: bool,
}

impl OrderGate {
    pub fn new(durability: Durability) -> Self {
        Self { durability, forgetting: HashMap::new(), unconfirmed_output: 0, is_due: false }
    }

    /// Lets the orders that wait go with the next step.
    pub fn make_due(&mut self) {
        self.is_due = true;
    }

    /// Gives the orders to send now, after a step with these orders and this many bytes of output.
    pub async fn pass(&mut self, orders: Vec<(WorkerId, Order)>, output: usize) -> Vec<(WorkerId, Order)> {
        let mut passed = Vec::new();
        for (worker, order) in orders {
            match order {
                Order::Forget(position) => drop(self.forgetting.insert(worker, position)),
                order => passed.push((worker, order)),
            }
        }
        self.unconfirmed_output += output;
        let is_due = std::mem::take(&mut self.is_due) || self.unconfirmed_output >= LARGEST_UNCONFIRMED;
        if is_due || !passed.is_empty() {
            self.unconfirmed_output = 0;
            passed.extend(self.forgetting.drain().map(|(worker, position)| (worker, Order::Forget(position))));
        }
        if !passed.is_empty() {
            self.durability.confirm().await;
        }
        passed
    }
}
