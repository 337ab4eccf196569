//! What keeps the holder of a Lease from acting once a rival may have taken over.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::runtime::Runtime;
use crate::api::time::Time;

/// The right to act that one renewal gives, counted from when it was sent.
#[derive(Clone, Copy)]
pub(super) struct Tenure {
    pub(super) since: Time,
    pub(super) until: Time,
    time_asleep: Duration,
}

impl Tenure {
    pub(super) fn from_now(runtime: &Runtime, length: Duration) -> Self {
        Self { since: runtime.now(), until: runtime.now() + length, time_asleep: runtime.time_asleep() }
    }
}

#[derive(Clone, Default)]
pub(super) struct Fence(Rc<Cell<Option<Tenure>>>);

impl Fence {
    pub(super) fn set(&self, tenure: Option<Tenure>) {
        self.0.set(tenure);
    }

    /// `None` while the Lease is not held. A sleep ends a tenure, as the rivals' clocks have gone on.
    pub(super) fn tenure(&self, runtime: &Runtime) -> Option<Tenure> {
        self.0.get().filter(|tenure| runtime.now() < tenure.until && tenure.time_asleep == runtime.time_asleep())
    }
}
