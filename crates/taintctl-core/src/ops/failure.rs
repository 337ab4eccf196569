//! How a request can fail, and what that means for the next try.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::Kind;
use crate::api::prose::span;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Refused(Box<Refusal>),
    /// No answer came. A write may have been made all the same.
    #[error("{0}")]
    Unreachable(String),
    /// Such as credentials that have expired.
    #[error("{0}")]
    Other(String),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl Failure {
    pub(super) fn no_answer_within(limit: Duration) -> Self {
        Self::Unreachable(format!("no answer within {}", span(limit)))
    }

    fn code(&self) -> Option<u16> {
        self.refusal().map(|refusal| refusal.code)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(Refusal::FORBIDDEN)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(Refusal::CONFLICT)
    }

    /// Whether somebody else has written or deleted the object since it was read.
    pub(super) fn is_overtaken(&self) -> bool {
        self.is_conflict() || self.is_not_found()
    }

    /// Whether the version to watch or list from is too old.
    pub fn is_expired(&self) -> bool {
        self.code() == Some(Refusal::GONE)
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            Self::Unreachable(_) | Self::Other(_) => None,
        }
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_)) || self.refusal().is_some_and(Refusal::is_transient)
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.refusal().is_some_and(Refusal::is_not_found)
    }

    pub(crate) fn shows_pod_gone(&self) -> bool {
        self.refusal().is_some_and(Refusal::shows_pod_gone)
    }
}

/// An answer other than success: a `Status`, or what a proxy sent in its place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub code: u16,
    pub reason: String,
    pub message: String,
    /// The `reason` and `message` of each cause.
    pub causes: Vec<(String, String)>,
    /// What a `Status` is about, such as `pods`. Empty in any other answer.
    pub resource: String,
    pub retry_after: Option<Duration>,
    /// A token that goes on with a list whose own token has expired.
    pub next_page: Option<String>,
}

impl Refusal {
    pub const FORBIDDEN: u16 = 403;
    pub const NOT_FOUND: u16 = 404;
    pub const CONFLICT: u16 = 409;
    pub const GONE: u16 = 410;
    pub const TOO_MANY_REQUESTS: u16 = 429;

    pub fn new(code: u16, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), ..Self::default() }
    }

    /// The message of the cause with this reason.
    pub fn cause(&self, reason: &str) -> Option<&str> {
        self.causes.iter().find(|(known, _)| known == reason).map(|(_, message)| message.as_str())
    }

    /// Whether the same request may well succeed a little later.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, 408 | Self::TOO_MANY_REQUESTS | 500..)
            || (self.code == Self::NOT_FOUND && !self.is_not_found())
    }

    /// Whether the API server itself says that some object is missing. A gateway without a route also answers 404.
    pub fn is_not_found(&self) -> bool {
        self.code == Self::NOT_FOUND && !self.resource.is_empty()
    }

    /// Whether the pod is gone, or another one has its name now. An eviction can also miss its budget or its namespace.
    pub fn shows_pod_gone(&self) -> bool {
        match self.code {
            Self::NOT_FOUND => self.resource == Kind::Pod.resource(),
            Self::CONFLICT => self.message.contains("UID"),
            422 => self.message.contains("metadata.uid"),
            _ => false,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = if self.reason.is_empty() { &self.code.to_string() } else { &self.reason };
        write!(f, "Error from server ({reason}): {}", self.message)
    }
}
