use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use taintctl_cluster::ConnectOptions;

use super::values;
use crate::render;

/// kubectl's connection flags. As there, an empty value counts as none.
#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Connection {
    /// The kubeconfig file [default: those in KUBECONFIG, else ~/.kube/config, else the pod's own account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<OsString>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// Act as this user
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// Act as a member of this group; repeatable
    #[arg(long, global = true, value_name = "GROUP", hide_short_help = true)]
    as_group: Vec<String>,
    /// Act with this UID
    #[arg(long, global = true, value_name = "UID", hide_short_help = true)]
    as_uid: Option<String>,
    /// The kubeconfig's cluster
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    cluster: Option<String>,
    /// The kubeconfig's user
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    user: Option<String>,
    /// The API server's address
    #[arg(short, long, global = true, value_name = "URL", hide_short_help = true)]
    server: Option<String>,
    /// A bearer token
    #[arg(long, global = true, hide_short_help = true)]
    token: Option<String>,
    /// The certificate of the server's authority
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    certificate_authority: Option<String>,
    /// A client certificate
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    client_certificate: Option<String>,
    /// Its key
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    client_key: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    tls_server_name: Option<String>,
    /// Do not verify the server's certificate
    #[arg(long, global = true, hide_short_help = true)]
    insecure_skip_tls_verify: bool,
    /// Do not ask for compressed answers
    #[arg(long, global = true, hide_short_help = true)]
    disable_compression: bool,
    /// Give up on one request after this long [default: 70s]
    #[arg(long, global = true, value_name = "DURATION", hide_short_help = true, value_parser = timeout)]
    request_timeout: Option<Duration>,
    /// Accepted for kubectl's sake
    #[arg(short, long, global = true, hide = true, value_name = "LEVEL")]
    v: Option<u8>,
    /// Nothing is cached; accepted for kubectl's sake
    #[arg(long, global = true, hide = true)]
    cache_dir: Option<OsString>,
}

fn timeout(text: &str) -> Result<Duration, String> {
    if text.is_empty() { Ok(Duration::ZERO) } else { values::duration_or_seconds(text) }
}

fn given(value: &Option<String>) -> Option<String> {
    value.clone().filter(|value| !value.is_empty())
}

impl Connection {
    /// The flags that send kubectl to the same cluster. Credentials are never printed.
    pub(crate) fn for_kubectl(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let flags = [
            ("kubeconfig", &kubeconfig),
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("server", &self.server),
        ];
        flags.iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", given(value)?))).collect()
    }

    pub(crate) fn options(&self) -> ConnectOptions {
        ConnectOptions {
            kubeconfig: self.kubeconfig.as_ref().filter(|path| !path.is_empty()).map(PathBuf::from),
            context: given(&self.context),
            cluster: given(&self.cluster),
            user: given(&self.user),
            server: given(&self.server),
            token: given(&self.token),
            impersonate: given(&self.impersonate),
            impersonate_groups: self.as_group.iter().filter(|group| !group.is_empty()).cloned().collect(),
            impersonate_uid: given(&self.as_uid),
            certificate_authority: given(&self.certificate_authority),
            client_certificate: given(&self.client_certificate),
            client_key: given(&self.client_key),
            tls_server_name: given(&self.tls_server_name),
            insecure: self.insecure_skip_tls_verify,
            disable_compression: self.disable_compression,
            request_timeout: self.request_timeout.filter(|timeout| !timeout.is_zero()),
            show_warning: Some(|text| render::note(format_args!("Warning: {text}"))),
        }
    }
}
