//! Emptying a node: which pods go, and the machine that sees them off. `plan drain` and `drain` share both.

mod filter;
mod machine;
mod surge;

pub use filter::{DrainOptions, Objection, Treatment};
pub use machine::{Answer, Drain, KeepsReturning, MOST_EVICTIONS, RETRY_LIMIT, Step};
pub use surge::{Surge, surges};
