//! What can go wrong between taintctl and an API server.

use std::time::Duration;

use serde::Deserialize;
use taintctl_core::ops::{Failure, Refusal};

/// Each of these prints as one line.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Config(String),
    #[error("cannot get credentials: {0}")]
    Credentials(String),
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("{server} does not accept the credentials, which may have expired; log in again")]
    Unauthorized { server: String },
    #[error("{0}")]
    Refused(Box<Refusal>),
    #[error("cannot read the server's {what}: {cause}")]
    Unreadable { what: String, cause: String },
}

impl Error {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused(refusal) => Some(refusal.code),
            _ => None,
        }
    }

    /// Says that a write without an answer may have been made.
    pub(crate) fn of_write(self) -> Self {
        match self {
            Self::Unreachable { server, cause } => {
                Self::Unreachable { server, cause: format!("{cause}; the change may have been made all the same") }
            }
            other => other,
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.is_not_found())
    }

    pub(crate) fn shows_pod_gone(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.shows_pod_gone())
    }

    /// Whether the same request may well succeed a little later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. }) || matches!(self, Self::Refused(refusal) if refusal.is_transient())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => Self::Refused(refusal),
            Error::Unreachable { .. } => Self::Unreachable(error.to_string()),
            Error::Config(_) | Error::Credentials(_) | Error::Unauthorized { .. } | Error::Unreadable { .. } => {
                Self::Other(error.to_string())
            }
        }
    }
}

/// The body is a `Status`, except from proxies and from an overloaded server.
pub(crate) fn refused(code: u16, retry_after: Option<Duration>, body: &[u8]) -> Error {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        kind: String,
        reason: String,
        message: String,
        details: Option<Box<Status>>,
        causes: Vec<Status>,
        metadata: Option<Box<Status>>,
        r#continue: Option<String>,
    }

    let status: Status = serde_json::from_slice(body).unwrap_or_default();
    let first_line =
        || String::from_utf8_lossy(body).trim().lines().next().unwrap_or_default().chars().take(200).collect();
    let resource = status.details.as_ref().map(|details| details.kind.clone()).unwrap_or_default();
    let causes = status.details.into_iter().flat_map(|details| details.causes);
    Error::from(Refusal {
        code,
        resource,
        retry_after,
        message: if status.message.is_empty() { first_line() } else { status.message },
        reason: status.reason,
        causes: causes.map(|cause| (cause.reason, cause.message)).collect(),
        next_page: status.metadata.and_then(|metadata| metadata.r#continue).filter(|token| !token.is_empty()),
    })
}

/// The innermost cause, which is the one that says what happened.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    root.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
}
