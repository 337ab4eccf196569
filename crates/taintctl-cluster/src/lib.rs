//! Talks to the Kubernetes API for taintctl. It holds no rule.
//!
//! This crate is internal to the `taintctl` binary. Its interface changes without notice.

mod api;
mod connect;
mod error;
mod list;

pub use api::Api;
pub use connect::ConnectOptions;
pub use error::{Error, Refusal};
pub use list::read_cluster;
