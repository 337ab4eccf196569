//! What taintctl does to a cluster, as state machines with no clock and no I/O.

pub mod controller;
pub mod drain;
