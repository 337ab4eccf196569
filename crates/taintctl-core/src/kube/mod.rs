//! What Kubernetes does. Each file names its upstream source.

pub(crate) mod admission;
pub(crate) mod daemonset;
pub mod disruption;
pub(crate) mod node_lifecycle;
pub mod scheduler;
pub mod taint_eviction;
