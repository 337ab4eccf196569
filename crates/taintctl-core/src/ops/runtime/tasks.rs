//! Tasks that come and go beside the code that starts them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::Poll;

use super::handle::Runtime;
use super::sleep::Sleeper;

struct Task<'a, E> {
    future: Pin<Box<dyn Future<Output = Result<(), E>> + 'a>>,
    sleeper: Rc<Sleeper>,
}

/// They run in the order of their keys, and are cancelled when this is dropped.
pub(in crate::ops) struct Tasks<'a, K, E> {
    runtime: &'a Runtime,
    running: RefCell<BTreeMap<K, Task<'a, E>>>,
}

impl<'a, K: Ord + Clone, E> Tasks<'a, K, E> {
    pub(in crate::ops) fn new(runtime: &'a Runtime) -> Self {
        Self { runtime, running: RefCell::default() }
    }

    pub(in crate::ops) fn spawn(&self, key: K, task: impl Future<Output = Result<(), E>> + 'a) {
        let task = Task { future: Box::pin(task), sleeper: self.runtime.new_sleeper() };
        let earlier = self.running.borrow_mut().insert(key, task);
        assert!(earlier.is_none(), "a key has one task at a time");
        self.runtime.note_progress();
    }

    pub(in crate::ops) fn len(&self) -> usize {
        self.running.borrow().len()
    }

    pub(in crate::ops) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(in crate::ops) fn keys(&self) -> Vec<K> {
        self.running.borrow().keys().cloned().collect()
    }

    pub(in crate::ops) fn contains(&self, key: &K) -> bool {
        self.running.borrow().contains_key(key)
    }

    /// Runs the tasks until `supervisor` ends, or one of them fails. Only the supervisor may use the other methods.
    pub(in crate::ops) async fn run_under<T>(&self, supervisor: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let mut supervisor = pin!(supervisor);
        poll_fn(|context| {
            let mut first_error = None;
            self.running.borrow_mut().retain(|_, Task { future, sleeper }| {
                let polled = self.runtime.poll_if_awake(sleeper, || future.as_mut().poll(context));
                let Poll::Ready(outcome) = polled else { return true };
                first_error = first_error.take().or(outcome.err());
                false
            });
            first_error.map_or_else(|| supervisor.as_mut().poll(context), |error| Poll::Ready(Err(error)))
        })
        .await
    }
}
