//! What all HTTP clients share.

use reqwest::Url;
use std::time::Duration;

pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Makes ring the TLS provider of the process, unless it has one.
pub fn choose_tls_provider() {
    // The Kubernetes client uses ring, and a second provider would double the build.
    // An error means that the program around the library has chosen one, which then serves.
    #[allow(deprecated)]
    rustls::crypto::ring::default_provider().install_default().ok();
}

/// A client that follows no redirect, and takes no proxy to loopback.
pub fn http_builder(url: &Url, connect_timeout: Duration) -> reqwest::ClientBuilder {
    choose_tls_provider();
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let builder = builder.connect_timeout(connect_timeout);
    if url.host_str().is_some_and(is_loopback) { builder.no_proxy() } else { builder }
}
