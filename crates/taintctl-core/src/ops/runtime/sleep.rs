//! Spares a pass the tasks that cannot go on.
//!
//! A task stays awake unless each of its waits has said what ends it. So a wait that says nothing is never missed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::api::time::Time;

/// Whether one task has to be polled.
pub(super) struct Sleeper {
    pub(super) is_awake: Cell<bool>,
    /// The first time that it waits for.
    pub(super) until: Cell<Option<Time>>,
    /// The task that polls it.
    pub(super) parent: Option<Rc<Sleeper>>,
}

impl Sleeper {
    pub(super) fn wake(&self) {
        self.is_awake.set(true);
        self.parent.iter().for_each(|parent| parent.wake());
    }
}

/// Wakes the tasks that wait for one thing to change.
#[derive(Default)]
pub(in crate::ops) struct Signal {
    pub(super) times_raised: Cell<u64>,
    pub(super) sleepers: RefCell<Vec<Rc<Sleeper>>>,
}

impl Signal {
    pub(in crate::ops) fn raise(&self) {
        self.times_raised.update(|times| times + 1);
        self.sleepers.borrow_mut().drain(..).for_each(|sleeper| sleeper.wake());
    }
}
