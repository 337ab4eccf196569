//! Gets a user's token or client certificate from where the kubeconfig says.

use std::time::Duration;

use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig};
use secrecy::ExposeSecret;

use super::credentials::{Credentials, bearer, load};
use super::kubeconfig::unusable;
use super::oidc::Oidc;
use super::plugin;
use super::tls::Identity;
use crate::error::Error;

/// Other programs replace token and certificate files before these expire.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Source {
    user: AuthInfo,
    oidc: Option<Oidc>,
}

impl Source {
    pub(super) fn new(user: AuthInfo, oidc: Option<Oidc>) -> Self {
        Self { user, oidc }
    }

    pub(super) async fn fetch(&self, last: Option<&Credentials>) -> Result<Credentials, Error> {
        if let Some(exec) = self.plugin() {
            return plugin::run(exec).await;
        }
        // A file may have been removed on purpose once it was read.
        let stored = self.stored().or_else(|error| last.cloned().ok_or(error))?;
        let Some(oidc) = &self.oidc else {
            return Ok(Credentials { expiry: Some(Timestamp::now() + READ_AGAIN_AFTER), ..stored });
        };
        let (token, expiry) = oidc.id_token().await?;
        Ok(Credentials { authorization: bearer(&token)?, expiry: Some(expiry), ..stored })
    }

    /// As with kubectl, any other credential comes first.
    fn plugin(&self) -> Option<&ExecConfig> {
        let user = &self.user;
        let has_token = user.token.is_some() || user.token_file.is_some();
        let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
        let has_other = user.username.is_some() || user.auth_provider.is_some() || self.oidc.is_some();
        user.exec.as_ref().filter(|_| !has_token && !has_certificate && !has_other)
    }

    fn stored(&self) -> Result<Credentials, Error> {
        let user = &self.user;
        let inline = user.token.as_ref().map(|token| token.expose_secret().into());
        let token = match (load("token", None, user.token_file.as_ref()), inline) {
            (Ok(None) | Err(_), Some(inline)) => inline,
            (from_file, _) => from_file?.unwrap_or_default(),
        };
        let certificate =
            load("client certificate", user.client_certificate_data.as_deref(), user.client_certificate.as_ref())?;
        let key = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
        let identity = match certificate {
            None => None,
            Some(certificate) => {
                let key = load("client key", key, user.client_key.as_ref())?;
                Some(Identity { certificate, key: key.ok_or_else(|| unusable("the client certificate has no key"))? })
            }
        };
        Ok(Credentials { authorization: bearer(&String::from_utf8_lossy(&token))?, identity, expiry: None })
    }
}
