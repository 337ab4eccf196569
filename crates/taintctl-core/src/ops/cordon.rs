//! `cordon` and `uncordon`, which is also how a drain begins.

use std::collections::VecDeque;
use std::task::{Poll, ready};

use super::client::{Call, Client};
use super::failure::{Failure, Refusal};
use super::operation::{Observation, Operation, Turn};
use super::request::Request;
use crate::Text;
use crate::api::Node;
use crate::api::taint::DRAINED;
use crate::api::taint_edit::{Removal, TaintEdit};
use crate::api::time::Time;

const CONCURRENT_NODES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Cordon,
    Uncordon,
}

#[derive(Debug)]
pub struct Cordoned {
    pub node: Text,
    /// Whether it was not so already.
    pub outcome: Result<bool, Failure>,
}

struct NodeWrites {
    node: Text,
    is_change: bool,
    requests: VecDeque<Request>,
    call: Call,
    failure: Option<Failure>,
}

impl NodeWrites {
    fn new(node: &Node, direction: Direction) -> Self {
        let name = Text::from(node.name());
        let unschedulable = direction == Direction::Cordon;
        let is_change = node.unschedulable != unschedulable;
        let set = is_change.then(|| Request::SetUnschedulable { node: name.clone(), unschedulable });
        let clear = node.marks.has_drain_conditions.then(|| Request::SetDrainState { node: name.clone(), state: None });
        let untaint = node.has_taint_key(DRAINED).then(|| {
            let edit =
                TaintEdit { remove: vec![Removal { key: DRAINED.into(), effect: None }], ..TaintEdit::default() };
            Request::EditTaints { node: name.clone(), version: None, edit }
        });
        let requests = match direction {
            // Conditions that a plain `kubectl uncordon` left behind would count again.
            Direction::Cordon if is_change => [clear, set, None],
            Direction::Cordon => [None, None, None],
            Direction::Uncordon => [untaint, set, clear],
        };
        Self {
            node: name,
            is_change,
            requests: requests.into_iter().flatten().collect(),
            call: Call::default(),
            failure: None,
        }
    }

    fn poll(&mut self, client: &mut Client) -> Poll<()> {
        while let Some(request) = self.requests.front() {
            let outcome = ready!(self.call.poll(client, || request.clone()));
            // A user who may cordon with kubectl need not be allowed to write a node's status.
            let is_optional = matches!(request, Request::SetDrainState { .. });
            self.requests.pop_front();
            if let Err(failure) = outcome
                && !(is_optional && failure.code() == Some(Refusal::FORBIDDEN))
            {
                self.failure = Some(failure);
                self.requests.clear();
            }
        }
        Poll::Ready(())
    }
}

/// The writes for some nodes, a few at a time.
pub(super) struct CordonWrites(VecDeque<NodeWrites>);

impl CordonWrites {
    pub(super) fn new<'a>(nodes: impl IntoIterator<Item = &'a Node>, direction: Direction) -> Self {
        Self(nodes.into_iter().map(|node| NodeWrites::new(node, direction)).collect())
    }

    /// The next node's outcome, in the nodes' order. `None` after the last.
    pub(super) fn next(&mut self, client: &mut Client) -> Poll<Option<Cordoned>> {
        self.0.iter_mut().take(CONCURRENT_NODES).for_each(|writes| _ = writes.poll(client));
        if self.0.front().is_some_and(|first| !first.requests.is_empty()) {
            return Poll::Pending;
        }
        let outcome =
            |done: NodeWrites| Cordoned { node: done.node, outcome: done.failure.map_or(Ok(done.is_change), Err) };
        Poll::Ready(self.0.pop_front().map(outcome))
    }
}

pub struct Cordon {
    client: Client,
    writes: CordonWrites,
}

impl Cordon {
    pub fn new<'a>(nodes: impl IntoIterator<Item = &'a Node>, direction: Direction) -> Self {
        Self { client: Client::default(), writes: CordonWrites::new(nodes, direction) }
    }
}

impl Operation for Cordon {
    type Report = Cordoned;

    fn observe(&mut self, observation: Observation) {
        if let Observation::Reply(id, reply) = observation {
            self.client.on_reply(id, reply);
        }
    }

    fn poll(&mut self, now: Time) -> Turn<Cordoned> {
        self.client.now = now;
        let mut reports = Vec::new();
        while let Poll::Ready(Some(cordoned)) = self.writes.next(&mut self.client) {
            reports.push(cordoned);
        }
        self.client.end_turn(reports, self.writes.0.is_empty())
    }
}
