//! A real Kubernetes control plane on loopback, for taintctl's tests and benchmarks. Its kubelets are pretend, or in a
//! [`Lab`] real.
//!
//! It knows none of taintctl's rules, so that it can judge them.

mod authority;
mod binaries;
pub mod chart;
mod client;
mod cost;
pub mod devices;
pub mod dump;
mod etcd;
mod extender;
mod gate;
pub mod http;
mod kubelets;
mod lab;
mod low_water;
mod machines;
pub mod objects;
mod plane;
mod playground;
mod pool;
mod processes;
mod prometheus;
mod proxy;
pub mod random;
mod reboots;
mod servers;
pub mod shapes;
mod tls;
mod tunnel;
mod wait;
mod webhook;

pub use authority::{Authority, Flaw};
pub use binaries::binary;
pub use client::{Client, Refused, path_of};
pub use cost::Cost;
pub use extender::Extender;
pub use gate::Gate;
pub use kubelets::{Kubelets, NEVER_READY, Pace};
pub use lab::{IMAGE, Lab, OWN_IMAGE};
pub use low_water::{LowWater, is_ready};
pub use machines::Machines;
pub use plane::{ControlPlane, UNTHROTTLED, WORKLOAD_CONTROLLERS};
pub use playground::Playground;
pub use prometheus::PROMETHEUS_ACCOUNT;
pub use proxy::{Fault, Proxy};
pub use reboots::Reboots;
pub use tls::{Connection, Identity};
pub use tunnel::Tunnel;
pub use wait::{wait_for, wait_until};
pub use webhook::Webhook;
