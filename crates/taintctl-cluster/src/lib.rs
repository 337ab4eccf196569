//! Lists, watches and writes for taintctl, and drives the core's operations with the real clock. It holds no rule.
//!
//! This crate is internal to the `taintctl` binary. Its interface changes without notice.

mod access;
mod api;
mod clock;
mod connect;
pub mod controller;
mod discovery;
mod error;
mod event;
mod evidence;
mod execute;
mod follower;
pub mod gates;
pub mod host;
mod informer;
mod lease;
mod list;
mod listen;
mod mirror;
mod node;
mod pages;
mod pod;
mod probes;
mod query;
mod request;
mod retry;
mod surge;
mod unreadable;
mod versions;
mod view;
mod watch;
pub mod webhook;

pub use access::Right;
pub use api::{Api, DryRun};
pub use connect::ConnectOptions;
pub use error::Error;
pub use event::Event;
pub use evidence::read_evidence;
pub use execute::{execute, no_host};
pub use list::{read_around, read_cluster};
pub use view::ClusterView;
