//! How the AWS clients are set up.

use crate::kubernetes::with_causes;
use crate::settings::Timeouts;
use aws_config::timeout::TimeoutConfig;
use aws_config::{ConfigLoader, Region};
use aws_sdk_cloudwatchlogs::error::ProvideErrorMetadata;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};

/// The SDK's usual sources of credentials, with Towline's timeouts and TLS.
pub fn loader(region: Option<&str>, timeouts: Timeouts) -> ConfigLoader {
    let http = aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https();
    let limits =
        TimeoutConfig::builder().connect_timeout(timeouts.connect).operation_attempt_timeout(timeouts.request * 4);
    let loader = aws_config::from_env().http_client(http).timeout_config(limits.build());
    region.into_iter().fold(loader, |loader, region| loader.region(Region::new(region.to_owned())))
}

pub fn reason(error: impl ProvideErrorMetadata + std::error::Error) -> String {
    error.message().map_or_else(|| with_causes(&error), str::to_owned)
}
