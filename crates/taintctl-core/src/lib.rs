//! The model of a cluster and every rule of taintctl: no I/O, no clock, no async.
//!
//! This crate is internal to the `taintctl` binary. Its interface changes without notice.

mod admission;
pub mod budget;
pub mod caveats;
pub mod check;
pub mod cluster;
pub mod controller;
mod daemonset;
pub mod drain;
pub mod eviction;
pub mod explain;
pub mod grid;
pub mod intern;
pub mod known_taints;
pub mod labels;
mod lifecycle;
pub mod model;
pub mod names;
pub mod node_choice;
pub mod plan;
pub mod pools;
pub mod prose;
pub mod quantity;
pub mod schedule;
pub mod taint;
pub mod taint_edit;
#[cfg(test)]
mod testing;
pub mod time;
pub mod toleration;
pub mod typical_pools;

/// A string that needs no allocation up to 24 bytes, which most keys and values fit.
pub type Text = compact_str::CompactString;
