//! The model of a cluster and every rule of taintctl: no I/O, no clock, and no runtime but its own.
//!
//! The modules are layers. Each imports only from those below it: `answers`, `sim`, `ops`, `kube`, `policy`,
//! `state`, `api`.
//!
//! This crate is internal to the `taintctl` binary. Its interface changes without notice.

pub mod answers;
pub mod api;
pub mod kube;
pub mod ops;
pub mod policy;
pub mod sim;
pub mod state;
#[cfg(test)]
mod testing;

/// A string that needs no allocation up to 24 bytes, which most keys and values fit.
pub type Text = compact_str::CompactString;
