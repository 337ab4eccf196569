//! Forecasts: what a change would do, pod by pod. Each is a list of steps on the simulator.

mod apply;
mod blocked;
mod dips;
mod doubts;
mod drain;
mod drain_log;
mod draws;
mod drift;
mod expendable;
mod fail;
mod forecast;
mod gaps;
mod judge;
mod left_behind;
mod managed;
mod new_nodes;
mod nodes;
mod outcome;
mod reliances;
mod roll;
mod roll_log;
mod roll_windows;
mod schedule;
mod skipped;
mod unknowns;
mod verdict;

pub use apply::apply;
pub use blocked::{Blocked, Blocker};
pub use dips::Dip;
pub use drain::drain;
pub(super) use expendable::is_expendable;
pub(super) use fail::{Aftermath, Losses};
pub use fail::{Failure, fail};
pub use forecast::{Arrival, Eviction, Plan, Violation};
pub use gaps::Gap;
pub use managed::{Cloud, ManagedUpgrade, managed_upgrade};
pub use nodes::{cordon, taint};
pub use roll::roll;
pub use schedule::{RollRemedy, Schedule, Skipped};
pub(super) use skipped::reason_of;
pub use skipped::{SkipCause, causes_of, describe_hold, describe_skip, group_by_cause};
pub use verdict::{Concern, Hazard, HazardReason, Level, Reliance, Subject, Verdict};

pub use crate::kube::{Assumptions, Cause, Loss, StartSource, StartTime};
pub use crate::ops::roll::NodeStep;
pub use crate::sim::{NotStarted, Replacement};
