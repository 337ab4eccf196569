//! What the commands answer, as typed values.

pub mod check;
mod closest;
pub mod explain;
pub mod grid;
pub mod plan;
pub mod roll_result;
pub mod roll_watch;
pub mod survive;
pub mod why;
pub mod wording;
