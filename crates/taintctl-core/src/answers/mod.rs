//! What the commands answer, as typed values.

pub mod check;
pub mod explain;
pub mod grid;
pub mod plan;
