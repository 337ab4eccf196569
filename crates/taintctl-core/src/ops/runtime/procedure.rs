//! The operation that an `async fn` makes.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::handle::Runtime;
use crate::api::time::Time;
use crate::ops::operation::{Observation, Operation, Turn};

/// Collects what a procedure tells the user, until the end of the turn.
pub(in crate::ops) struct Reports<R>(Rc<RefCell<Vec<R>>>);

impl<R> Reports<R> {
    pub(in crate::ops) fn new() -> Self {
        Self(Rc::default())
    }

    pub(in crate::ops) fn push(&self, report: R) {
        self.0.borrow_mut().push(report);
    }
}

impl<R> Clone for Reports<R> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

pub struct Procedure<R> {
    runtime: Runtime,
    reports: Reports<R>,
    /// `None` once it has returned.
    body: Option<Pin<Box<dyn Future<Output = ()>>>>,
}

impl<R> Procedure<R> {
    pub(in crate::ops) fn new(runtime: Runtime, reports: Reports<R>, body: impl Future<Output = ()> + 'static) -> Self {
        Self { runtime, reports, body: Some(Box::pin(body)) }
    }

    /// For a procedure that shares no state with its caller.
    pub(in crate::ops) fn of(body: impl AsyncFnOnce(Runtime, Reports<R>) + 'static) -> Self
    where
        R: 'static,
    {
        let (runtime, reports) = (Runtime::default(), Reports::new());
        Self::new(runtime.clone(), reports.clone(), async move { body(runtime, reports).await })
    }
}

impl<R> Operation for Procedure<R> {
    type Report = R;

    fn observe(&mut self, observation: Observation) {
        self.runtime.observe(observation);
    }

    fn poll(&mut self, now: Time) -> Turn<R> {
        let context = &mut Context::from_waker(Waker::noop());
        let (actions, deadline) = self.runtime.turn(now, || {
            self.body.take_if(|body| body.as_mut().poll(context).is_ready());
            if self.body.is_some() { Poll::Pending } else { Poll::Ready(()) }
        });
        Turn { reports: self.reports.0.take(), actions, deadline, is_done: self.body.is_none() }
    }
}
