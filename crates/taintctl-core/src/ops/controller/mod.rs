//! Every decision of `taintctl controller`, as state machines with no clock and no I/O.

mod attempts;
mod conditions;
mod election;
mod enforcer;
mod node_write;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub use conditions::{ConditionRule, condition_writes};
pub use election::{
    Candidacy, ENFORCER_LEASE, LEASE_DURATION, LeaseRecord, RENEW_DEADLINE, RENEW_INTERVAL, looks_held,
};
pub use enforcer::{Enforcer, Eviction, Notice, PodName, Settings, View};
pub use node_write::NodeWrite;
