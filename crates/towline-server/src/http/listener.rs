//! Takes connections, with or without TLS.

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use towline::internal::{SMALL_FILE, read_text};
use towline::{Error, ErrorKind};

/// How long a caller may take over a handshake, or over a request's headers.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

fn acceptor((chain, key): &(PathBuf, PathBuf)) -> Result<TlsAcceptor, String> {
    let read = |flag, path: &PathBuf| read_text(path, SMALL_FILE).map_err(|error| format!("{flag} {error}"));
    let certificates: Result<_, _> = CertificateDer::pem_slice_iter(read("--tls-cert", chain)?.as_bytes()).collect();
    let certificates = certificates.map_err(|error| format!("--tls-cert {}: {error}", chain.display()))?;
    let key = PrivateKeyDer::from_pem_slice(read("--tls-key", key)?.as_bytes())
        .map_err(|error| format!("--tls-key {}: {error}", key.display()))?;
    let provider = CryptoProvider::get_default().ok_or("there is no TLS provider")?.clone();
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.and_then(|config| config.with_no_client_auth().with_single_cert(certificates, key));
    Ok(Arc::new(config.map_err(|error| format!("--tls-cert and --tls-key: {error}"))?).into())
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    shutdown: CancellationToken,
) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HANDSHAKE_TIMEOUT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .with_upgrades();
    let mut connection = std::pin::pin!(connection);
    // Callers hang up and send nonsense all the time, which concerns only their own connection.
    if shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}

impl Listener {
    pub async fn bind(address: SocketAddr, tls: Option<&(PathBuf, PathBuf)>, insecure: bool) -> Result<Self, Error> {
        if !address.ip().is_loopback() && tls.is_none() && !insecure {
            let message = format!("{address} is not loopback, so tokens would cross the network in the clear");
            return Err(Error::new(ErrorKind::Invalid, message)
                .with_hint("pass --tls-cert and --tls-key; or --insecure, behind a proxy that does TLS"));
        }
        let tls = tls.map(acceptor).transpose().map_err(|message| Error::new(ErrorKind::Invalid, message))?;
        let failed = |error| Error::new(ErrorKind::Refused, format!("cannot listen on {address}: {error}"));
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        Ok(Self { address: socket.local_addr().map_err(failed)?, socket, tls })
    }

    pub fn url(&self) -> String {
        format!("http{}://{}", if self.tls.is_some() { "s" } else { "" }, self.address)
    }

    pub async fn serve(self, router: Router, shutdown: CancellationToken) {
        let connections = TaskTracker::new();
        while let Some(accepted) = shutdown.run_until_cancelled(self.socket.accept()).await {
            let stream = match accepted {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::warn!("cannot take a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(250)).await;
                    continue;
                }
            };
            // Without it replies are only slower.
            stream.set_nodelay(true).ok();
            let tls = self.tls.clone();
            let router = router.clone();
            let shutdown = shutdown.clone();
            connections.spawn(async move {
                let Some(tls) = tls else { return serve_connection(stream, router, shutdown).await };
                if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
                    serve_connection(stream, router, shutdown).await;
                }
            });
        }
        drop(self.socket);
        connections.close();
        // Requests that take longer are cut off, and their callers try again.
        timeout(DRAIN_TIMEOUT, connections.wait()).await.ok();
    }
}
