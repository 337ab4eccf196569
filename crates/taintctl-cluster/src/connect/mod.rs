//! Finds the cluster as kubectl does.

mod connection;
mod credentials;
mod kubeconfig;
mod kuberc;
mod oidc;
mod plugin;
mod proxy;
mod source;
mod tls;
mod transport;
mod warnings;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use connection::Connection;
use http::Uri;
use kube::Config;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig};
use kubeconfig::unusable;
use oidc::Oidc;
use source::Source;
pub(crate) use tls::cause_of;
pub(crate) use transport::{account_in, client_of_other_server, provider_error};
pub(crate) use warnings::Warnings;

use crate::error::Error;

/// kubectl's connection flags.
#[derive(Clone, Debug, Default)]
pub struct ConnectOptions {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub server: Option<String>,
    pub token: Option<String>,
    pub impersonate: Option<String>,
    pub impersonate_groups: Vec<String>,
    pub impersonate_uid: Option<String>,
    pub certificate_authority: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub tls_server_name: Option<String>,
    pub insecure: bool,
    pub disable_compression: bool,
    pub request_timeout: Option<Duration>,
    /// Gets each warning once. Without it they are logged.
    pub show_warning: Option<fn(&str)>,
}

impl ConnectOptions {
    pub(crate) fn connection(&self, warnings: &Arc<Warnings>) -> Result<Connection, Error> {
        let files = kubeconfig::files(self.kubeconfig.as_ref());
        let all = kubeconfig::merged(&files)?;
        let names_a_cluster = self.server.is_some() || self.context.is_some() || self.cluster.is_some();
        let (mut config, user_name) =
            if names_a_cluster || all.current_context.is_some() { self.chosen(all)? } else { (in_cluster()?, None) };
        config.disable_compression |= self.disable_compression;

        let mut user = std::mem::take(&mut config.auth_info);
        self.override_user(&mut user);
        config.auth_info = self.impersonation(&user)?;
        if is_plain_http(&config) {
            // kubectl sends such a server nothing. A token for one on this machine crosses no network.
            let stays_here = proxy::is_loopback(&config.cluster_url) && config.proxy_url.is_none();
            let with_token = AuthInfo { token: user.token, token_file: user.token_file, ..AuthInfo::default() };
            user = if stays_here { with_token } else { AuthInfo::default() };
        }
        let oidc = user.auth_provider.take_if(|provider| provider.name == "oidc");
        let oidc = oidc.map(|it| Oidc::new(it.config, user_name.unwrap_or_default(), files, Arc::clone(warnings)));
        // kube adds the header for these.
        config.auth_info.auth_provider = user.auth_provider.clone();
        (config.auth_info.username, config.auth_info.password) = (user.username.clone(), user.password.clone());
        Ok(Connection::new(config, Source::new(user, oidc)))
    }

    /// The chosen context with the flags laid over its cluster, and the name of its user.
    fn chosen(&self, all: Kubeconfig) -> Result<(Config, Option<String>), Error> {
        let context_name = self.context.as_ref().or(all.current_context.as_ref());
        let context = pick(all.contexts, context_name, "context", |it| &it.name)?;
        let context = context.and_then(|named| named.context).unwrap_or_default();
        // An entry that the context names may be missing if flags stand in for it.
        let cluster =
            match pick(all.clusters, self.cluster.as_ref().or(Some(&context.cluster)), "cluster", |it| &it.name) {
                Err(_) if self.cluster.is_none() && self.server.is_some() => None,
                found => found?,
            };
        let cluster = self.override_cluster(cluster.and_then(|named| named.cluster).unwrap_or_default());
        let details = ExecAuthCluster::try_from(&cluster).map_err(unusable)?;

        let mut config = Config::new(self.server_url(&details)?);
        config.root_cert = details.certificate_authority_data.as_deref().map(tls::authorities).transpose()?;
        config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
        config.disable_compression = cluster.disable_compression == Some(true);
        config.proxy_url = proxy::choose(cluster.proxy_url, &config.cluster_url)?;
        config.tls_server_name = cluster.tls_server_name;
        config.default_namespace = context.namespace.unwrap_or(config.default_namespace);

        let needs_no_user = self.token.is_some() || self.client_certificate.is_some() || is_plain_http(&config);
        let user_name = self.user.clone().or(context.user);
        let user = match pick(all.auth_infos, user_name.as_ref(), "user", |it| &it.name) {
            Err(_) if self.user.is_none() && needs_no_user => None,
            found => found?,
        };
        config.auth_info = user.and_then(|named| named.auth_info).unwrap_or_default();
        if let Some(exec) = &mut config.auth_info.exec {
            exec.cluster = exec.provide_cluster_info.then_some(details);
        }
        Ok((config, user_name))
    }

    fn override_cluster(&self, mut cluster: Cluster) -> Cluster {
        if self.server.is_some() {
            // The kubeconfig's name belongs to the kubeconfig's server.
            (cluster.server, cluster.tls_server_name) = (self.server.clone(), None);
        }
        cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name);
        if self.certificate_authority.is_some() || self.insecure {
            (cluster.certificate_authority, cluster.certificate_authority_data) =
                (self.certificate_authority.clone(), None);
            cluster.insecure_skip_tls_verify = Some(self.insecure);
        }
        cluster
    }

    fn server_url(&self, cluster: &ExecAuthCluster) -> Result<Uri, Error> {
        let server = cluster.server.as_ref().ok_or_else(|| unusable("its cluster has no server"))?;
        let has_tls = cluster.certificate_authority_data.is_some() || cluster.insecure_skip_tls_verify == Some(true);
        let scheme = if has_tls || self.server.is_some() { "https" } else { "http" };
        let url = if server.contains("://") { server.parse() } else { format!("{scheme}://{server}").parse() };
        url.map_err(|error| unusable(format_args!("the server is no URL: {error}")))
    }

    fn override_user(&self, user: &mut AuthInfo) {
        if let Some(token) = &self.token {
            (user.token, user.token_file, user.auth_provider) = (Some(token.clone().into()), None, None);
            (user.username, user.password) = (None, None);
        }
        if self.client_certificate.is_some() {
            (user.client_certificate, user.client_certificate_data) = (self.client_certificate.clone(), None);
        }
        if self.client_key.is_some() {
            (user.client_key, user.client_key_data) = (self.client_key.clone(), None);
        }
    }

    fn impersonation(&self, user: &AuthInfo) -> Result<AuthInfo, Error> {
        let impersonate = self.impersonate.clone().or(user.impersonate.clone());
        let groups = Some(self.impersonate_groups.clone()).filter(|groups| !groups.is_empty());
        if impersonate.is_none() && (groups.is_some() || self.impersonate_uid.is_some()) {
            return Err(Error::Config("--as-group and --as-uid need --as".into()));
        }
        Ok(AuthInfo {
            impersonate,
            impersonate_uid: self.impersonate_uid.clone().or(user.impersonate_uid.clone()),
            impersonate_groups: groups.or(user.impersonate_groups.clone()),
            impersonate_user_extra: user.impersonate_user_extra.clone(),
            ..AuthInfo::default()
        })
    }
}

fn pick<T>(list: Vec<T>, name: Option<&String>, what: &str, name_of: fn(&T) -> &String) -> Result<Option<T>, Error> {
    let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(None) };
    let found = list.into_iter().find(|entry| name_of(entry) == name);
    found.map(Some).ok_or_else(|| Error::Config(format!("the kubeconfig has no {what} named {name:?}")))
}

fn in_cluster() -> Result<Config, Error> {
    let message = "no cluster to read: no kubeconfig has a current context; pass --kubeconfig, or files with -f";
    Config::incluster().map_err(|_| Error::Config(message.into()))
}

fn is_plain_http(config: &Config) -> bool {
    config.cluster_url.scheme_str() == Some("http")
}
