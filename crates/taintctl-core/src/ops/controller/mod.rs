//! Every decision of `taintctl controller`, as state machines with no clock and no I/O.

mod conditions;
mod election;
mod enforcer;
#[cfg(test)]
mod simulation;

pub use conditions::{ConditionRule, condition_writes};
pub use election::{
    Candidacy, ENFORCER_LEASE, LEASE_DURATION, LeaseRecord, RENEW_DEADLINE, RENEW_INTERVAL, looks_held,
};
pub use enforcer::{Enforcer, Eviction, Notice, PodName, Settings, View};

use crate::Text;
use crate::api::taint::NodeTaint;

/// A change to a node, to be made only if the node is still at `version`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeWrite {
    pub node: Box<str>,
    pub version: Text,
    pub taints: Vec<NodeTaint>,
    /// An annotation's key, and its new value. An empty one removes it.
    pub annotation: Option<(&'static str, String)>,
}
