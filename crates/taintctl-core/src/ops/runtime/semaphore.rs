//! Counts who uses something that tasks share.

use std::rc::Rc;

#[derive(Default)]
pub(in crate::ops) struct Semaphore(Rc<()>);

/// Counts until it is dropped.
pub(in crate::ops) struct Permit {
    _counted: Rc<()>,
}

impl Semaphore {
    pub(in crate::ops) fn in_use(&self) -> usize {
        Rc::strong_count(&self.0) - 1
    }

    pub(in crate::ops) fn is_idle(&self) -> bool {
        self.in_use() == 0
    }

    /// Whatever is in use already.
    pub(in crate::ops) fn permit(&self) -> Permit {
        Permit { _counted: Rc::clone(&self.0) }
    }

    /// The only permit, unless one is in use.
    pub(in crate::ops) fn try_lock(&self) -> Option<Permit> {
        self.is_idle().then(|| self.permit())
    }
}
