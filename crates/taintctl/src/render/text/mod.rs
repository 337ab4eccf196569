//! The answers as text for people.

mod brief;
mod check;
mod explain;
mod nodes;
mod plan;
mod roll;
mod roll_status;
pub(super) mod survive;
mod why;

pub(crate) use brief::{brief, brief_roll};
pub(crate) use check::{check, workloads_in};
pub(crate) use explain::{budget, explanation, node};
pub(crate) use plan::{plan, taint_action};
pub(crate) use roll_status::rolls;
pub(crate) use survive::survival;
pub(crate) use why::{chain_for_log, why};
