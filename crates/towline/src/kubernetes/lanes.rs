//! HTTP/2 connections that each carry many log streams.
//!
//! kube speaks HTTP/1.1, where each stream has a connection, with its handshake, its buffers and a system
//! call for each line. That is the simplest for a few streams, and costs too much for hundreds.

use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use tower::{BoxError, ServiceBuilder};

/// Servers and load balancers allow at least 100.
const STREAMS: usize = 90;
/// The connection's window is the sum of these, so that a reader who pauses holds up no other.
const STREAM_WINDOW: u32 = 256 << 10;

/// One connection, which lasts as long as a reader holds it.
pub struct Lane {
    pub client: kube::Client,
    is_retired: AtomicBool,
}

impl Lane {
    /// It may run an exec plugin, and so block.
    pub fn new(config: &kube::Config) -> Result<Self, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_connect_timeout(config.connect_timeout);
        let mut tls =
            hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
        if let Some(name) = config.tls_server_name.clone() {
            tls = tls.with_server_name_resolver(hyper_rustls::FixedServerNameResolver::new(name.try_into()?));
        }
        let connection: Client<_, Body> = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(STREAM_WINDOW * STREAMS as u32)
            .build(tls.enable_all_versions().wrap_connector(tcp));
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .map_err(BoxError::from)
            .service(connection);
        Ok(Self { client: kube::Client::new(service, ""), is_retired: false.into() })
    }

    /// Gives it no more streams, since it may be dead.
    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }

    /// One of `lanes` that has room.
    pub fn with_room(lanes: &mut Vec<Weak<Self>>) -> Option<Arc<Self>> {
        lanes.retain(|lane| lane.upgrade().is_some_and(|lane| !lane.is_retired.load(Ordering::Relaxed)));
        lanes.iter().find(|lane| lane.strong_count() < STREAMS)?.upgrade()
    }
}
