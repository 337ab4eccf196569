//! The simulator: steps and operations, played on a cluster's state with a pretend clock.

#[cfg(test)]
mod drain_tests;
mod executor;
#[cfg(test)]
mod faults;
mod host;
mod leases;
mod lists;
#[cfg(test)]
mod promises;
#[cfg(test)]
mod random_cluster;
mod refusals;
mod replacement;
mod reported;
#[cfg(test)]
mod roll_fault_tests;
#[cfg(test)]
mod roll_tests;
#[cfg(test)]
mod rollback_tests;
mod simulator;
mod step;
#[cfg(test)]
mod taint_tests;
mod trace;
mod watches;

pub(crate) use host::RollHost;
#[cfg(test)]
pub(crate) use random_cluster::{random_awkward_cluster, random_tight_cluster};
pub use replacement::{NotStarted, Replacement};
pub(crate) use reported::Reported;
pub(crate) use simulator::{Inspector, Scene, Simulator};
pub(crate) use step::Step;
pub(crate) use trace::{History, Trace};
