//! What is stuck right now, through which chain of causes, and the smallest change that would free it.
//!
//! Something is stuck if it is still so at the end of a simulation in which nobody acts.

mod change;
mod failing;
mod inquiry;
mod links;
mod nodes;
mod run;
mod step;
mod workloads;

pub use failing::may_be_explained;
pub use run::{Focus, Link, Remedy, Stuck, Why, why};
