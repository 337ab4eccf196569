//! What is wrong, or about to go wrong.

mod admission;
mod advice;
mod baseline;
mod blocking;
mod budgets;
mod carriers;
mod countdowns;
mod coverage;
mod devices;
mod finding;
mod fix;
mod gaps;
mod intruders;
mod near_miss;
mod nodes;
mod patches;
mod pending;
mod placement;
mod pool_taints;
mod repository;
mod rule;
mod run;
mod spread;
mod subject;
mod surges;
mod tolerations;
mod wording;

pub use advice::{advise, advise_pod};
pub use baseline::{Accepted, Baseline};
pub use finding::{Finding, Identity};
pub use fix::{Entry, Fixes, Refusal, Repair, fix};
pub use rule::{Rule, Severity};
pub use run::{Checked, check};
pub use subject::Scope;
