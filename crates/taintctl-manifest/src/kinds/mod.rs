//! The readers of the kinds. Each file declares the fields that are read, and converts them to the model.

mod admission;
mod autoscaler;
mod autoscaler_status;
mod budget;
mod cluster_config;
mod decoded;
mod dedicated_pool;
mod device;
mod leader_worker_set;
mod node;
mod node_pool;
mod pod;
mod readers;
mod rebooter;
mod resource_claim;
mod service;
mod storage;
mod webhook;
mod workload;

pub(crate) use autoscaler_status::is_autoscaler_status;
pub(crate) use decoded::Decoded;
pub(crate) use readers::{decode, protobuf_form};
