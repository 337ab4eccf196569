//! `cordon` and `uncordon`, which is also how a drain begins.

use std::collections::VecDeque;
use std::task::{Poll, ready};

use super::client::{Call, Client};
use super::failure::{Failure, Refusal};
use super::operation::{Observation, Operation, Turn};
use super::request::{Query, Request};
use super::surge::writes::is_marked;
use super::surge::{Leftover, Leftovers, Undo};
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

pub enum CordonReport {
    Cordoned(Cordoned),
    Leftover(Leftover),
}

pub struct Cordon {
    client: Client,
    writes: CordonWrites,
    /// `None` if surges are left alone.
    leftovers: Option<Leftovers>,
    /// The nodes whose surges are still to be undone.
    written: VecDeque<Text>,
    call: Call,
    undo: Option<Undo>,
}

impl Cordon {
    /// Unless it is a dry run, `uncordon` also undoes the surges that a killed drain has left for the nodes.
    pub fn new<'a>(nodes: impl IntoIterator<Item = &'a Node>, direction: Direction, is_dry_run: bool) -> Self {
        Self {
            client: Client::default(),
            writes: CordonWrites::new(nodes, direction),
            leftovers: (direction == Direction::Uncordon && !is_dry_run).then(Leftovers::default),
            written: VecDeque::new(),
            call: Call::default(),
            undo: None,
        }
    }

    fn advance(&mut self, reports: &mut Vec<CordonReport>) -> Poll<()> {
        while let Some(cordoned) = ready!(self.writes.next(&mut self.client)) {
            self.written.extend(cordoned.outcome.is_ok().then(|| cordoned.node.clone()));
            reports.push(CordonReport::Cordoned(cordoned));
        }
        while let Some(node) = self.written.front().cloned() {
            let outcome = ready!(self.undo_surges(&node));
            reports.extend(self.undo.take().into_iter().flat_map(|undo| undo.leftovers).map(CordonReport::Leftover));
            reports.extend(outcome.err().map(|failure| CordonReport::Leftover(Leftover::NotUndone { node, failure })));
            self.written.pop_front();
        }
        Poll::Ready(())
    }

    fn undo_surges(&mut self, node: &str) -> Poll<Result<(), Failure>> {
        let Some(leftovers) = &mut self.leftovers else { return Poll::Ready(Ok(())) };
        if self.undo.is_none() {
            let has_surge = match ready!(leftovers.any_for(&mut self.client, node)) {
                Some(is_listed) => is_listed,
                None => {
                    let listed = ready!(self.call.poll(&mut self.client, || Request::List(Query::pods_on(node))));
                    listed?.pods().any(|pod| is_marked(&pod))
                }
            };
            self.undo = has_surge.then(|| Undo::new(node, Vec::new()));
        }
        self.undo.as_mut().map_or(Poll::Ready(Ok(())), |undo| undo.poll(&mut self.client))
    }
}

impl Operation for Cordon {
    type Report = CordonReport;

    fn observe(&mut self, observation: Observation) {
        if let Observation::Reply(id, reply) = observation {
            self.client.on_reply(id, reply);
        }
    }

    fn poll(&mut self, now: Time) -> Turn<CordonReport> {
        self.client.now = now;
        let mut reports = Vec::new();
        let is_done = self.advance(&mut reports).is_ready();
        self.client.end_turn(reports, is_done)
    }
}
