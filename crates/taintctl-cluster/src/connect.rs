//! Finds the cluster as kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext};

use crate::error::{Error, root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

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
}

impl ConnectOptions {
    pub(crate) async fn config(&self) -> Result<Config, Error> {
        let kubeconfig = self.kubeconfig()?;
        let names_a_cluster = self.server.is_some() || self.context.is_some() || self.cluster.is_some();
        let mut config = if names_a_cluster || kubeconfig.current_context.as_ref().is_some_and(|name| !name.is_empty())
        {
            let loaded =
                Config::from_custom_kubeconfig(self.narrowed(kubeconfig)?, &KubeConfigOptions::default()).await;
            loaded.map_err(|error| Error::Config(format!("cannot use the kubeconfig: {error}")))?
        } else {
            Config::incluster().map_err(|_| {
                Error::Config(
                    "no cluster to read: no kubeconfig has a current context; pass --kubeconfig, or files with -f"
                        .into(),
                )
            })?
        };
        self.override_user(&mut config);
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.disable_compression |= self.disable_compression;
        // It would repeat every 429 for minutes, and so hide a disruption budget's refusal.
        config.default_retry = false;
        Ok(config)
    }

    /// The files of `KUBECONFIG` that exist, merged, unless a flag names one.
    fn kubeconfig(&self) -> Result<Kubeconfig, Error> {
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let usual = || std::env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect();
        let mut paths: Vec<_> = listed.map_or_else(usual, |list| std::env::split_paths(&list).collect());
        paths.retain(|path| path.exists());
        let paths = self.kubeconfig.clone().map_or(paths, |named| vec![named]);
        paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
            let unreadable = |error: kube::config::KubeconfigError| {
                // A parser's message goes on to quote the file, credentials and all.
                let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
                Error::Config(format!(
                    "cannot read kubeconfig {}: {}",
                    path.display(),
                    cause.lines().next().unwrap_or_default()
                ))
            };
            merged.merge(Kubeconfig::read_from(path).map_err(unreadable)?).map_err(unreadable)
        })
    }

    /// A kubeconfig with only the chosen context, and the flags laid over its cluster.
    fn narrowed(&self, all: Kubeconfig) -> Result<Kubeconfig, Error> {
        fn pick<T>(
            list: Vec<T>,
            name: Option<&String>,
            what: &str,
            name_of: fn(&T) -> &String,
        ) -> Result<Option<T>, Error> {
            let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(None) };
            let found = list.into_iter().find(|entry| name_of(entry) == name);
            found.map(Some).ok_or_else(|| Error::Config(format!("the kubeconfig has no {what} named {name:?}")))
        }

        let context =
            pick(all.contexts, self.context.as_ref().or(all.current_context.as_ref()), "context", |it| &it.name)?;
        let mut context = context.and_then(|named| named.context).unwrap_or_default();
        let cluster = pick(all.clusters, self.cluster.as_ref().or(Some(&context.cluster)), "cluster", |it| &it.name)?;
        let user = pick(all.auth_infos, self.user.as_ref().or(context.user.as_ref()), "user", |it| &it.name)?;

        let mut cluster = cluster.and_then(|named| named.cluster).unwrap_or_default();
        let with_scheme =
            |server: &String| if server.contains("://") { server.clone() } else { format!("https://{server}") };
        cluster.server = self.server.as_ref().map(with_scheme).or(cluster.server);
        cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name);
        if self.certificate_authority.is_some() || self.insecure {
            (cluster.certificate_authority, cluster.certificate_authority_data) =
                (self.certificate_authority.clone(), None);
            cluster.insecure_skip_tls_verify = Some(self.insecure);
        }

        let name = || "chosen".to_owned();
        (context.cluster, context.user) = (name(), Some(name()));
        let auth_info = Some(user.and_then(|named| named.auth_info).unwrap_or_default());
        Ok(Kubeconfig {
            clusters: vec![NamedCluster { name: name(), cluster: Some(cluster), ..Default::default() }],
            auth_infos: vec![NamedAuthInfo { name: name(), auth_info, ..Default::default() }],
            contexts: vec![NamedContext { name: name(), context: Some(context), ..Default::default() }],
            current_context: Some(name()),
            ..Kubeconfig::default()
        })
    }

    fn override_user(&self, config: &mut Config) {
        let user = &mut config.auth_info;
        if let Some(token) = &self.token {
            (user.token, user.token_file, user.exec, user.auth_provider) =
                (Some(token.clone().into()), None, None, None);
        }
        if self.client_certificate.is_some() {
            (user.client_certificate, user.client_certificate_data) = (self.client_certificate.clone(), None);
        }
        if self.client_key.is_some() {
            (user.client_key, user.client_key_data) = (self.client_key.clone(), None);
        }
        user.impersonate = self.impersonate.clone().or(user.impersonate.take());
        user.impersonate_uid = self.impersonate_uid.clone().or(user.impersonate_uid.take());
        if !self.impersonate_groups.is_empty() {
            user.impersonate_groups = Some(self.impersonate_groups.clone());
        }
    }
}

pub(crate) fn client(config: Config) -> Result<kube::Client, Error> {
    kube::Client::try_from(config).map_err(|error| match error {
        kube::Error::Auth(auth) => credentials_error(&auth),
        other => Error::Config(format!("cannot use the kubeconfig: {}", root_cause(&other))),
    })
}

/// Says why a credential plugin failed without repeating its environment, or its output, which may be a token.
pub(crate) fn credentials_error(error: &kube::client::AuthError) -> Error {
    Error::Credentials(match error {
        kube::client::AuthError::AuthExecRun { out, .. } => {
            let said = String::from_utf8_lossy(&out.stderr);
            let last_line = said.lines().rfind(|line| !line.trim().is_empty()).map(|line| format!(": {}", line.trim()));
            format!("the credential plugin ended with {}{}", out.status, last_line.unwrap_or_default())
        }
        kube::client::AuthError::AuthExecStart(cause) => format!("the credential plugin does not start: {cause}"),
        other => root_cause(other),
    })
}
