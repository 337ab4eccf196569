//! What a controller is asked to do.

use std::net::SocketAddr;
use std::time::Duration;

use taintctl_core::ops::controller::{ConditionRule, Settings};

pub struct Options {
    pub settings: Settings,
    /// The namespace of the Lease. `None` leads without an election.
    pub election: Option<String>,
    pub metrics_address: Option<SocketAddr>,
    pub condition_rules: Vec<ConditionRule>,
    pub manages_pools: bool,
    /// The namespace of the scheduled rolls' Jobs, if rolls are watched.
    pub rolls: Option<String>,
    pub survival_period: Option<Duration>,
}
