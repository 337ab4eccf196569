//! What taintctl does to a cluster, with no clock and no I/O. Procedures are `async fn`s on the [`runtime`].

mod backoff;
mod client;
pub mod controller;
pub mod cordon;
pub mod drain;
mod failure;
mod fence;
mod host;
mod keys;
mod lease;
pub mod lock;
mod moves;
mod node_patch;
mod operation;
mod outage;
mod pace;
mod request;
pub mod roll;
mod runtime;
mod store;
mod surge;
pub mod taint;
mod watch;

pub use backoff::Backoff;
pub use failure::{Failure, Refusal};
pub use host::{CommandNews, Confirmation, Exit, GateAnswer, HostAnswer, HostCall, HostTask, Question};
pub use keys::{LeaseKey, ObjectKey, PodKey};
pub(crate) use moves::has_circle;
pub use moves::{MoveQuestion, NextMove};
pub use node_patch::{NodeChange, NodePatch};
pub use operation::{Action, Observation, Operation, RequestId, Turn, WatchId};
pub use outage::KeepUp;
pub(crate) use outage::has_replicas;
pub(crate) use pace::is_leaving;
pub use request::{
    DrainState, LeaseNotes, LeaseRecord, LeaseWrite, PatchedNode, Query, Reply, Request, Scope, StoredLease,
};
pub use runtime::Procedure;
pub use store::{Store, Stored, WatchEvent, is_at_least};
pub use surge::Leftover;
