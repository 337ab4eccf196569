//! A client from kube's parts. Its ready-made one takes no TLS settings, and runs a plugin three times.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{AuthError, Body, ConfigExt};
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::kubeconfig::unusable;
use super::proxy;
use super::tls::{self, Identity};
use crate::error::{Error, root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// For a server that is no API server. Without an authority of its own, it trusts the system's.
pub(crate) fn client_of_other_server(url: Uri, authority: Option<&[u8]>) -> Result<Client, Error> {
    let mut config = Config::new(url);
    config.root_cert = authority.map(tls::authorities).transpose()?;
    config.proxy_url = proxy::choose(None, &config.cluster_url)?;
    client(&config, None)
}

pub(super) fn client(config: &Config, identity: Option<&Identity>) -> Result<Client, Error> {
    let tls = tls::client_config(config, identity)?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(proxy) = &config.proxy_url else { return client_over(tcp, config, tls) };
    match proxy.scheme_str() {
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(proxy.clone(), tcp);
            if let Some((user, password)) = account_in(proxy) {
                socks = socks.with_auth(user, password);
            }
            client_over(socks, config, tls)
        }
        Some("http" | "https") => {
            let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
            let mut tunnel = Tunnel::new(proxy.clone(), to_proxy.wrap_connector(tcp));
            if let Some((user, password)) = account_in(proxy) {
                let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
                tunnel = tunnel.with_auth(HeaderValue::try_from(basic).map_err(unusable)?);
            }
            client_over(tunnel, config, tls)
        }
        _ => Err(Error::Config("the proxy's scheme is not http, https or socks5".into())),
    }
}

pub(crate) fn account_in(url: &Uri) -> Option<(String, String)> {
    let (account, _) = url.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = account.split_once(':').unwrap_or((account, ""));
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decoded(user), decoded(password)))
}

fn client_over<C>(connector: C, config: &Config, tls: ClientConfig) -> Result<Client, Error>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: std::error::Error + Send + Sync + 'static,
{
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into().map_err(unusable)?));
    }
    let mut connector = TimeoutConnector::new(https.enable_http1().wrap_connector(connector));
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let pool: hyper_util::client::legacy::Client<_, Body> =
        hyper_util::client::legacy::Builder::new(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    let refused = |error| match error {
        kube::Error::Auth(auth) => provider_error(&auth),
        other => unusable(root_cause(&other)),
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer().map_err(refused)?)
        .layer(config.extra_headers_layer().map_err(refused)?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, config.default_namespace.clone()))
}

/// Says why an `auth-provider` failed without repeating its command's output, which may be a token.
pub(crate) fn provider_error(error: &AuthError) -> Error {
    Error::Credentials(match error {
        AuthError::AuthExecRun { out, .. } => format!("the credential plugin ended with {}", out.status),
        other => root_cause(other),
    })
}
