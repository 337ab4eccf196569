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
mod drivers;
mod gates;
mod health;
mod heartbeat;
mod hooks;
mod jobs;
mod lease;
mod look;
mod membership;
mod min_available;
mod needs;
mod newcomers;
mod node;
mod node_writer;
mod obstacles;
mod options;
mod order;
mod own_pod;
mod patch;
mod prelude;
mod procedure;
mod reasons;
mod remote;
mod report;
mod returning;
mod room;
mod soak;
mod status;
mod steering;
mod tidy;
mod times;
mod trial;
#[cfg(test)]
mod trial_tests;
mod turn;
mod work;
mod workloads;

pub use chooser::Chooser;
pub use decision::{Decision, RollState};
pub use membership::PROGRESS_LASTS;
pub use needs::{Needs, ask_needs};
pub use obstacles::{Ailment, ClosedGate, Hindrance, Hold, NoReturn, Obstacle, Relapse, Shortfall};
pub use options::{Goal, Proof, RollOptions, Selection};
pub use own_pod::OwnPod;
pub use procedure::Roll;
pub use reasons::{Fault, HookFailure, Lack, Refused, Skip, Stop};
pub use remote::{Lift, OpenRoll, OpenRolls, Remote, steer};
pub use report::RollReport;
pub use status::{NodePhase, NodeStatus, Origin, RollStatus};
pub use steering::{Commands, Need, Steering};
pub use times::NodeStep;
