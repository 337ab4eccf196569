//! Runs an `async fn` as an [`Operation`](super::Operation): on one thread, with no I/O and no clock of its own.
//!
//! Every wait is a predicate. A turn polls the whole procedure, in a fixed order, until no wait ends any more. So there
//! are no wakers and no lost wake-ups, and the same observations always give the same actions. Combinators that need a
//! waker, such as those of the `futures` crate, do not work here.
//!
//! A step is cancelled by dropping it. Its requests are still on their way then, so whoever undoes the step first awaits
//! [`Client::writes_answered`](super::client::Client::writes_answered).

mod handle;
mod join;
mod procedure;
mod semaphore;
mod sleep;
mod tasks;
#[cfg(test)]
mod tests;

pub(super) use futures_lite::future::{or, try_zip};
pub(super) use handle::Runtime;
pub(super) use join::{alongside, buffered, try_join_all};
pub use procedure::Procedure;
pub(super) use procedure::Reports;
pub(super) use semaphore::{Permit, Semaphore};
pub(super) use sleep::Signal;
pub(super) use tasks::Tasks;
