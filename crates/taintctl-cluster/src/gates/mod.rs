//! The gates of a roll that ask a server.

mod expectation;
mod object;
mod prometheus;

pub use object::{ObjectGate, ObjectGateSpec};
pub use prometheus::{Prometheus, PrometheusOptions};
