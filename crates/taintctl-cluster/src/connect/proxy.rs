//! Chooses the proxy for a server, by the rules of Go's `httpproxy`.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

use crate::error::Error;

/// `named` is the kubeconfig's `proxy-url`, which no variable overrides.
pub(super) fn choose(named: Option<String>, server: &Uri) -> Result<Option<Uri>, Error> {
    let Some(proxy) = named.or_else(|| from_variables(server, |name| std::env::var(name).ok())) else {
        return Ok(None);
    };
    let url = if proxy.contains("://") { proxy.parse() } else { format!("http://{proxy}").parse() };
    // The address is not repeated, since it may hold a password.
    url.map(Some).map_err(|error| Error::Config(format!("the proxy's address is no URL: {error}")))
}

fn from_variables(server: &Uri, lookup: impl Fn(&str) -> Option<String>) -> Option<String> {
    let variable = |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&lookup).find(|it| !it.is_empty());
    let (name, usual_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let (host, port) = (server.host()?.to_lowercase(), server.port_u16().unwrap_or(usual_port));
    let exemptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_exempt = exemptions.split(',').any(|entry| exempts(entry.trim(), &host, port));
    variable(name).filter(|_| !is_loopback(server) && !is_exempt)
}

fn exempts(entry: &str, host: &str, port: u16) -> bool {
    if let Ok(network) = entry.parse::<IpNet>() {
        return address(host).is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| address(entry).is_none()) {
        Some((_, only)) if !only.is_empty() && only.parse() != Ok(port) => return false,
        Some((name, _)) => name,
        None => entry,
    };
    if entry == "*" || address(host).is_some() {
        return entry == "*" || address(name) == address(host);
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok().map(|address: IpAddr| address.to_canonical())
}

pub(super) fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default();
    host.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_proxied(server: &str, variables: &[(&str, &str)]) -> bool {
        let lookup = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
        from_variables(&server.parse().unwrap(), lookup).is_some()
    }

    #[test]
    fn no_proxy_exempts_what_it_does_in_go() {
        let cases = [
            (
                "api.example.test",
                &["*", "a, *", "example.test,", ".example.test", "*.EXAMPLE.test", "api.example.test:443"][..],
                &["", ",", "ample.test", ".api.example.test", "example.test:80", "a b,/"][..],
            ),
            (
                "192.0.2.7:6443",
                &["192.0.2.0/24", "192.0.2.7", "192.0.2.7:6443"],
                &["192.0.2.8", "2.7", "192.0.2.7:443", ""],
            ),
            (
                "[2001:db8::1]",
                &["2001:db8::/32", "2001:db8::1", "[2001:db8::1]:443"],
                &["2001:db8::2", "[2001:db8::1]:80"],
            ),
        ];
        for (host, exempting, others) in cases {
            let with = |list| is_proxied(&format!("https://{host}"), &[("HTTPS_PROXY", "proxy"), ("no_proxy", list)]);
            exempting.iter().for_each(|list| assert!(!with(list), "{list} exempts {host}"));
            others.iter().for_each(|list| assert!(with(list), "{list} does not exempt {host}"));
        }
    }

    #[test]
    fn the_scheme_chooses_the_variable_and_loopback_has_no_proxy() {
        assert!(is_proxied("https://example.test", &[("HTTPS_PROXY", ""), ("https_proxy", "proxy")]));
        assert!(is_proxied("http://example.test", &[("HTTP_PROXY", "proxy")]));
        assert!(!is_proxied("http://example.test", &[("HTTPS_PROXY", "proxy")]));
        for host in ["localhost", "127.0.0.2", "[::1]"] {
            assert!(!is_proxied(&format!("https://{host}:6443"), &[("HTTPS_PROXY", "proxy")]), "{host}");
        }
    }
}
