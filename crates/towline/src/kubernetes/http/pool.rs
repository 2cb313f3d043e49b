//! HTTP/2 connections that each carry many log streams.
//!
//! Other requests use HTTP/1.1, where each stream has a connection, with its handshake, its buffers and a system
//! call for each line. That is the simplest for a few streams, and costs too much for hundreds.

use super::client::{self, Protocol};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use tower::BoxError;

/// Servers and load balancers allow at least 100.
const STREAMS: usize = 90;
/// The connection's window is the sum of these, so that a reader who pauses holds up no other.
const STREAM_WINDOW: u32 = 256 << 10;

/// The connections that may take more streams.
#[derive(Default)]
pub struct Http2Pool(Vec<Weak<Http2Connection>>);

impl Http2Pool {
    pub fn add(&mut self, connection: &Arc<Http2Connection>) {
        self.0.push(Arc::downgrade(connection));
    }

    /// A connection that has room for another stream.
    pub fn with_room(&mut self) -> Option<Arc<Http2Connection>> {
        self.0.retain(|known| known.upgrade().is_some_and(|known| !known.is_retired.load(Ordering::Relaxed)));
        self.0.iter().find(|known| known.strong_count() < STREAMS)?.upgrade()
    }
}

/// One connection, which lasts as long as a reader holds it.
pub struct Http2Connection {
    pub client: kube::Client,
    is_retired: AtomicBool,
}

impl Http2Connection {
    /// It may run an exec plugin, and so block.
    pub fn new(config: &kube::Config) -> Result<Self, BoxError> {
        let protocol =
            Protocol::Http2 { stream_window: STREAM_WINDOW, connection_window: STREAM_WINDOW * STREAMS as u32 };
        Ok(Self { client: client::build(config, protocol)?, is_retired: false.into() })
    }

    /// Gives it no more streams, since it may be dead.
    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }
}
