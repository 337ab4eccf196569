//! A roll: every selected node is drained, maintained and brought back, as many at once as is safe.
//!
//! `procedure` is the whole roll, and `node` the turn of one node. `dispatch` asks the host which nodes may start, and
//! a [`Chooser`] answers from the whole cluster. `roll` runs both on the API, and `plan roll` on the simulator.

mod backends;
mod canary;
mod chooser;
mod clearance;
mod colouring;
mod comeback;
mod command;
mod conflicts;
mod context;
mod decision;
mod dispatch;
mod health;
mod heartbeat;
mod lease;
mod look;
mod membership;
mod min_available;
mod newcomers;
mod node;
mod node_writer;
mod obstacles;
mod options;
mod order;
mod patch;
mod procedure;
mod reasons;
mod report;
mod returning;
mod status;
mod trial;
#[cfg(test)]
mod trial_tests;
mod turn;
mod workloads;

pub use chooser::Chooser;
pub use decision::{Decision, RollState};
pub use membership::PROGRESS_LASTS;
pub use obstacles::{Ailment, Hindrance, Hold, NoReturn, Obstacle, Shortfall};
pub use options::{Goal, Proof, RollOptions, Selection};
pub use procedure::Roll;
pub use reasons::{Fault, Lack, Refused, Skip, Stop};
pub use report::RollReport;
pub use status::{NodePhase, NodeStatus, Origin, RollStatus};
