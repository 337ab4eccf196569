//! Every decision of `taintctl controller`, with no clock and no I/O.

mod attempts;
mod conditions;
mod election;
mod enforcer;
mod last_look;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub use conditions::{ConditionRule, condition_writes};
pub use election::{ENFORCER_LEASE, ElectionReport, election, looks_held};
pub use enforcer::{Enforcer, Eviction, Notice, PodName, Settings, View};
pub use last_look::LastLook;
