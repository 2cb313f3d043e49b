//! Builds a client from a cluster's settings: the route to the server, TLS, and the user's credentials.

use super::credentials::{BearerToken, client_certificate};
use super::verifier::Verifier;
use crate::error::with_causes;
use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::{Builder, Client};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use rustls::ClientConfig;
use rustls::sign::SingleCertAndKey;
use std::sync::Arc;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

/// How the cause of a failure starts when the proxy is at fault.
pub const PROXY_FAULT: &str = "the proxy at ";

/// A stream of bytes to the server. It is in TLS already if it goes through an HTTPS proxy.
type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type Route = BoxCloneSyncService<Uri, Stream, BoxError>;

#[derive(Clone, Copy)]
pub enum Protocol {
    Http1,
    /// HTTP/2 where the server has it, with these windows for each stream and for the connection.
    Http2 {
        stream_window: u32,
        connection_window: u32,
    },
}

/// It may run an exec plugin, and so block.
pub fn build(config: &Config, protocol: Protocol) -> Result<kube::Client, BoxError> {
    let token = BearerToken::of(&config.auth_info)?;
    let other_login = if token.is_some() { None } else { config.auth_layer()? };
    let has_header = token.is_some() || other_login.is_some();
    let tls = tls_config(config, has_header)?;

    let route = route(config, &tls)?;
    let mut connector = TimeoutConnector::new(with_tls(route, config, tls, protocol)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_write_timeout(config.write_timeout);
    let mut builder = Builder::new(TokioExecutor::new());
    builder.pool_timer(TokioTimer::new());
    if let Protocol::Http2 { stream_window, connection_window } = protocol {
        builder.http2_initial_stream_window_size(stream_window);
        builder.http2_initial_connection_window_size(connection_window);
    }
    let connections: Client<_, Body> = builder.build(connector);

    let add_token = move |mut request: http::Request<Body>| {
        if let Some(token) = &token {
            request.headers_mut().insert(http::header::AUTHORIZATION, token.header());
        }
        request
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .map_request(add_token)
        .option_layer(other_login)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(connections);
    Ok(kube::Client::new(service, ""))
}

fn tls_config(config: &Config, has_header: bool) -> Result<ClientConfig, BoxError> {
    // kube brings the system's authorities, `insecure-skip-tls-verify` and a plugin's certificate.
    let mut basics = Config::new(config.cluster_url.clone());
    basics.accept_invalid_certs = config.accept_invalid_certs;
    let is_plain = config.cluster_url.scheme_str() == Some("http") && config.proxy_url.is_none();
    if config.root_cert.is_some() || config.accept_invalid_certs || is_plain {
        basics.root_cert = Some(Vec::new());
    }
    // A plugin that gave no token gives a certificate. One that gave a token must not be run again.
    if !has_header {
        basics.auth_info.exec = config.auth_info.exec.clone();
    }
    let mut tls = basics.rustls_client_config()?;
    let provider = tls.crypto_provider().clone();
    if let Some(authorities) = &config.root_cert {
        let verifier = Verifier::new(authorities, provider.signature_verification_algorithms);
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    if let Some(certificate) = client_certificate(&config.auth_info, &provider)? {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate));
    }
    Ok(tls)
}

fn with_tls<C>(
    inner: C,
    config: &Config,
    tls: ClientConfig,
    protocol: Protocol,
) -> Result<HttpsConnector<C>, BoxError> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|_| "tls-server-name is not a host's name")?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(match protocol {
        Protocol::Http1 => builder.enable_http1().wrap_connector(inner),
        Protocol::Http2 { .. } => builder.enable_all_versions().wrap_connector(inner),
    })
}

fn route(config: &Config, tls: &ClientConfig) -> Result<Route, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // A key that is typed must not wait for the last one to be acknowledged.
    tcp.set_nodelay(true);
    let Some(url) = &config.proxy_url else {
        return Ok(Route::new(tcp.map_response(Stream::Http).map_err(BoxError::from)));
    };
    // The matcher takes the user and the password out of the URL.
    let proxy = Matcher::builder().all(url.to_string()).build().intercept(&config.cluster_url);
    let proxy = proxy.ok_or("the proxy's URL cannot be used")?;
    let address = proxy.uri().authority().map(ToString::to_string).unwrap_or_default();
    let blame = move |error: &dyn std::error::Error| {
        BoxError::from(format!("{PROXY_FAULT}{address} does not connect to it: {}", with_causes(error)))
    };
    if matches!(url.scheme_str(), Some("socks5" | "socks5h")) {
        let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.to_owned(), password.to_owned());
        }
        return Ok(Route::new(socks.map_response(Stream::Http).map_err(move |error| blame(&error))));
    }
    // Go too checks an HTTPS proxy against the cluster's own authority.
    let mut tunnel = Tunnel::new(proxy.uri().clone(), with_tls(tcp, config, tls.clone(), Protocol::Http1)?);
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    Ok(Route::new(tunnel.map_err(move |error| blame(&error))))
}
