//! A user's token or client certificate.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use jiff::Timestamp;

use super::kubeconfig::unusable;
use super::tls::Identity;
use crate::error::Error;

#[derive(Clone, Default)]
pub(super) struct Credentials {
    pub(super) authorization: Option<HeaderValue>,
    pub(super) identity: Option<Identity>,
    pub(super) expiry: Option<Timestamp>,
}

pub(super) fn load(what: &str, base64: Option<&str>, file: Option<&String>) -> Result<Option<Vec<u8>>, Error> {
    let decode = |text| BASE64_STANDARD.decode(text).map_err(|_| unusable(format_args!("the {what} is not base64")));
    let read = |file| std::fs::read(file).map_err(|error| unusable(format_args!("cannot read {what} {file}: {error}")));
    base64.map(decode).or_else(|| file.map(read)).transpose()
}

/// `None` for an empty token.
pub(super) fn bearer(token: &str) -> Result<Option<HeaderValue>, Error> {
    let token = token.trim();
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| Error::Credentials("the token has a line break or a control character in it".into()))?;
    header.set_sensitive(true);
    Ok(Some(header).filter(|_| !token.is_empty()))
}
