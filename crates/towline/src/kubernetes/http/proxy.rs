//! Chooses the proxy for an API server, by the rules of Go's `httpproxy`.

use crate::net::is_loopback;
use http::Uri;
use ipnet::IpNet;
use std::net::IpAddr;

/// A cluster's own `proxy-url` always applies. Otherwise the environment, which `variable` reads, decides.
pub fn choose(
    server: &Uri,
    own: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, String> {
    if let Some(url) = own {
        return parse("proxy-url", url).map(Some);
    }
    let setting = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        spellings.iter().filter_map(|name| variable(name)).find(|value| !value.is_empty())
    };
    let is_plain = server.scheme_str() == Some("http");
    let name = if is_plain { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let Some(url) = setting(name) else { return Ok(None) };
    let host = server.host().unwrap_or_default().to_lowercase();
    let port = server.port_u16().unwrap_or(if is_plain { 80 } else { 443 });
    let exceptions = setting("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback(&host) || exceptions.split(',').any(|exception| covers(exception.trim(), &host, port)) {
        return Ok(None);
    }
    let url = if url.contains("://") { url } else { format!("http://{url}") };
    parse(name, &url).map(Some)
}

fn parse(name: &str, url: &str) -> Result<Uri, String> {
    let parsed = url.trim().parse::<Uri>().ok();
    let supported = parsed.filter(|url| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h")));
    // The text is not repeated, since it may hold a password.
    supported.ok_or_else(|| format!("{name} is not a URL that starts with http://, https:// or socks5://"))
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

/// Whether one entry of `NO_PROXY` covers a server. An entry that makes no sense covers none.
fn covers(exception: &str, host: &str, port: u16) -> bool {
    if exception == "*" {
        return true;
    }
    if let Ok(network) = exception.parse::<IpNet>() {
        return address(host).is_some_and(|own| network.contains(&own));
    }
    let name = match exception.rsplit_once(':') {
        Some((name, only_port)) if address(exception).is_none() => {
            if only_port.parse() != Ok(port) {
                return false;
            }
            name
        }
        _ => exception,
    };
    if let Some(own) = address(host) {
        return address(name) == Some(own);
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, exceptions, is_direct) in [
            ("https://api.corp.example", "corp.example", true),
            ("https://api.corp.example", "other, *.CORP.example:443,", true),
            ("https://api.corp.example", "other,*", true),
            ("https://corp.example", ".corp.example", false),
            ("https://mycorp.example", "corp.example", false),
            ("https://api.corp.example:6443", "corp.example:443", false),
            ("https://10.1.2.3", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", true),
            ("https://10.1.2.3", "2.3,,not a host", false),
            ("https://[fd00::1]:6443", "fd00::1", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://127.0.0.1", "", true),
            ("http://api.corp.example", "", true),
        ] {
            let variable = |name: &str| match name {
                "https_proxy" => Some("proxy.example:3128".to_owned()),
                "NO_PROXY" => Some(exceptions.to_owned()),
                _ => None,
            };
            let proxy = choose(&server.parse().unwrap(), None, variable).unwrap();
            assert_eq!(proxy.is_none(), is_direct, "{server} with {exceptions}");
        }
    }
}
