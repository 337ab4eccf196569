//! Sharing of values that repeat. 150,000 pods have a few thousand distinct specs, so each is stored once.

mod interner;
mod shared;

pub use interner::Interner;
pub(crate) use shared::ByAddress;
pub use shared::{Pool, Shared};
