//! What Kubernetes does. Each file names its upstream source, by its path in `kubernetes/kubernetes`.

pub(crate) mod admission;
pub(crate) mod apiserver;
mod assumptions;
pub mod autoscaler;
mod control_plane;
mod controllers;
pub(crate) mod daemonset;
pub mod dependencies;
pub mod devices;
pub mod disruption;
mod event;
mod eviction;
mod holds;
mod kubelet;
pub mod operators;
pub(crate) mod owners;
pub mod scheduler;
mod start_time;
pub mod taint_eviction;
pub(crate) mod webhooks;

pub use assumptions::Assumptions;
pub(crate) use control_plane::{ControlPlane, UnderWay};
pub(crate) use controllers::loss::loss_of;
pub(crate) use controllers::pod_control::successor;
pub(crate) use controllers::statefulset::unready_replicas;
pub(crate) use event::Event;
pub use event::{Cause, Loss};
pub use holds::Hold;
pub(crate) use holds::multi_attach;

pub(crate) use kubelet::Kubelets;
pub use kubelet::Lingering;
pub use start_time::{StartSource, StartTime};
