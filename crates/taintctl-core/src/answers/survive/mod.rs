//! Whether the cluster survives the loss of any one node, zone or pool.

mod findings;
mod headroom;
mod more_nodes;
mod replicas;
mod run;
mod scenario;
#[cfg(test)]
mod tests;
mod threads;
mod trials;
mod unit;
mod weakness;

pub use findings::{Case, findings};
pub use headroom::Headroom;
pub use run::{Survival, survive};
pub use scenario::{Remedy, Scenario};
pub use unit::Unit;
pub use weakness::{Flaw, Subject, Weakness};
