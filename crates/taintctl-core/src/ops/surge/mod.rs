//! What a drain and `uncordon` share of surges: the writes, and the undo.
//!
//! All that an undo needs is on the objects, so that a later run can do it after a kill.

mod leftovers;
mod undo;
pub(super) mod writes;

pub use leftovers::Leftover;
pub(super) use leftovers::Leftovers;
pub(super) use undo::undo;
