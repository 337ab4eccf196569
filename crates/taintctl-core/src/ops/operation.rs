//! The contract between an operation and what carries it out: the API's executor, or the simulator.

use std::time::Duration;

use super::failure::Failure;
use super::host::{HostAnswer, HostCall};
use super::request::{Query, Reply, Request};
use super::store::WatchEvent;
use crate::api::time::Time;

/// Takes observations and the time, and gives actions and a deadline.
pub trait Operation {
    /// What it tells the user.
    type Report;

    fn observe(&mut self, observation: Observation);

    /// To be called at the start, after observations, and at the last turn's deadline.
    fn poll(&mut self, now: Time) -> Turn<Self::Report>;
}

pub struct Turn<R> {
    pub reports: Vec<R>,
    pub actions: Vec<Action>,
    pub deadline: Option<Time>,
    pub is_done: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WatchId(pub(super) u64);

#[derive(Debug)]
pub enum Action {
    /// Each gets exactly one reply, in any order.
    Send(RequestId, Request),
    /// Each gets exactly one answer.
    Call(RequestId, HostCall),
    /// The executor keeps trying after it has been lost.
    Watch(WatchId, Query),
    Unwatch(WatchId),
}

#[derive(Debug)]
pub enum Observation {
    Reply(RequestId, Result<Reply, Failure>),
    Answer(RequestId, Result<HostAnswer, Failure>),
    Watch(WatchId, WatchEvent),
    /// The user wants it to tidy up and end.
    Interrupt,
    /// The machine has been suspended for this long, which the operation's clock does not count.
    Slept(Duration),
    /// Only from the simulator: nothing will ever happen again by itself.
    Stalled,
}
