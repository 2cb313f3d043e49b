//! How the AWS clients are set up.

use crate::error::with_causes;
use crate::settings::Timeouts;
use aws_config::timeout::TimeoutConfig;
use aws_config::{ConfigLoader, Region};
use aws_sdk_cloudwatchlogs::error::ProvideErrorMetadata;
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_runtime_api::client::http::HttpConnectorSettings;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;

/// The SDK's own client follows `HTTPS_PROXY` and `NO_PROXY`, but one with another TLS provider must be told to.
fn connector(settings: Option<&HttpConnectorSettings>, components: Option<&RuntimeComponents>) -> Connector {
    let mut builder = Connector::builder().proxy_config(ProxyConfig::from_env());
    builder.set_connector_settings(settings.cloned());
    builder.set_sleep_impl(components.and_then(RuntimeComponents::sleep_impl));
    builder.tls_provider(Provider::Rustls(CryptoMode::Ring)).build()
}

/// The SDK's usual sources of credentials, with Towline's timeouts and TLS.
pub fn loader(region: Option<&str>, timeouts: Timeouts) -> ConfigLoader {
    let http = aws_smithy_http_client::Builder::new().build_with_connector_fn(connector);
    let limits =
        TimeoutConfig::builder().connect_timeout(timeouts.connect).operation_attempt_timeout(timeouts.request * 4);
    let loader = aws_config::from_env().http_client(http).timeout_config(limits.build());
    match region {
        Some(region) => loader.region(Region::new(region.to_owned())),
        None => loader,
    }
}

pub fn reason(error: impl ProvideErrorMetadata + std::error::Error) -> String {
    error.message().map_or_else(|| with_causes(&error), str::to_owned)
}
