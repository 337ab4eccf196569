//! Dynamic resource allocation: which devices a claim can have, which it gets, and when a taint evicts its pods.

mod allocator;
mod eviction;
mod lack;
mod wants;

pub(crate) use allocator::bind_with_devices;
pub(crate) use eviction::{eviction_of, stay_under};
pub use lack::DeviceLack;
pub(crate) use lack::{lasting_lacks, passing_lacks};
pub(crate) use wants::{Unknown, WantedClaim, demands_of, wants_of};
