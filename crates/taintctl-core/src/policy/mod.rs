//! The policy of dedicated pools. The webhook, the controller and the answers from files all ask it.

mod entry;
mod nodes;
mod objection;
mod overlay;
mod standing;
mod status;
mod steer;
#[cfg(test)]
mod tests;

pub use nodes::{Requester, Retainting, retaint};
pub use objection::Objection;
pub use overlay::lay_over;
pub use standing::PoolNodes;
pub(crate) use standing::Standing;
pub(crate) use status::REFUSED_DAEMON;
pub use status::{Resident, ShutOut, Status};
pub use steer::Steered;
pub(crate) use steer::names;
