//! What `taint` waits for, and why it stops.

use std::fmt::{self, Display, Formatter};

use crate::api::prose::span;
use crate::ops::lock::{LIFETIME, Rival};
use crate::ops::taint::TaintStop;

impl Display for Rival {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "another taintctl to taint node {}, or for its claim to run out after {}", self.0, span(LIFETIME))
    }
}

impl Display for TaintStop {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsafe { nodes, hazards } => {
                write!(f, "--safe refuses to go on, and left {} as before: {hazards}", nodes.join(", "))
            }
            Self::KeepsChanging { nodes } => {
                write!(f, "the cluster keeps changing, so --safe could not judge {} in time", nodes.join(", "))
            }
            Self::Interrupted => f.write_str("interrupted"),
            Self::Api(failure) => failure.fmt(f),
        }
    }
}

impl std::error::Error for TaintStop {}
