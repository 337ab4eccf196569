//! A drain, from the cordon to the last look. `drain` runs it on the API, and `plan drain` on the simulator.
//!
//! `nodes` takes several nodes in turn, `node` is the drain of one, and `eviction` the eviction of one pod.

mod agents;
mod answer;
mod bindings;
mod budgets;
mod context;
mod cordon_check;
mod eviction;
mod filter;
mod leaving;
mod node;
mod node_context;
mod node_pods;
mod nodes;
mod options;
mod pacing;
mod replicas;
mod report;
mod returns;
mod route;
mod sequence;
mod surge;
mod surge_plan;
mod wait_ready;

pub(super) use context::Context;
pub use filter::Objection;
pub(super) use filter::Treatment;
pub(super) use node::NodeDrain;
pub use nodes::Drain;
pub use options::{DrainOptions, Mode};
pub use report::{AgentsRefusal, DrainError, Report, Wait};
pub(crate) use returns::MOST_EVICTIONS;
pub(super) use route::Route;
pub use surge_plan::{AccessMode, Surge, SurgeRefusal, plan_surges};
