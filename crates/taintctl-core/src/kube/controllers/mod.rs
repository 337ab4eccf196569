//! The controllers of the controller manager, each reacting to a simulated cluster's events.
//!
//! They answer changes, and do not reconcile: a manifest that asks for three replicas and has no pod stays as it is.

pub(super) mod attach_detach;
mod daemonset;
pub(super) mod device_taint_eviction;
mod job;
pub(super) mod loss;
pub(super) mod node_lifecycle;
mod other_owners;
pub(super) mod pod_control;
pub(super) mod podgc;
mod replicaset;
pub(super) mod resource_quota;
mod rollout;
pub(super) mod statefulset;
pub(super) mod taint_eviction;
pub(super) mod workloads;
