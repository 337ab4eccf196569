//! An unreliable network and a mortal process, around any operation.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use fastrand::Rng;

use crate::api::time::Time;
use crate::ops::{Action, Failure, HostCall, Observation, Operation, RequestId, Turn, WatchId};

#[derive(Clone, Copy, Default)]
pub(super) struct Faults {
    /// Of a hundred requests, how many are lost on the way there, and as many again on the way back.
    pub(super) lost_percent: u8,
    /// The longest delay of a request, a reply or a watch event.
    pub(super) delay: Duration,
    pub(super) interrupt_after: Option<Duration>,
    /// The process dies once it has taken this many actions.
    pub(super) kill_after: Option<usize>,
}

enum Message {
    Out(Action),
    In(Observation),
}

pub(super) struct Unreliable<O> {
    operation: O,
    faults: Faults,
    rng: Rng,
    began: Option<Time>,
    now: Time,
    received: Vec<Observation>,
    in_transit: BTreeMap<(Time, usize), Message>,
    messages: usize,
    /// A watch's events keep their order.
    last_event: HashMap<WatchId, Time>,
    lost_replies: HashSet<RequestId>,
    actions: usize,
    is_over: bool,
}

impl<O> Unreliable<O> {
    pub(super) fn new(operation: O, faults: Faults, seed: u64) -> Self {
        Self {
            operation,
            faults,
            rng: Rng::with_seed(seed),
            began: None,
            now: Time::default(),
            received: Vec::new(),
            in_transit: BTreeMap::new(),
            messages: 0,
            last_event: HashMap::new(),
            lost_replies: HashSet::new(),
            actions: 0,
            is_over: false,
        }
    }

    fn arrival(&mut self) -> Time {
        self.now + self.faults.delay.mul_f64(self.rng.f64().powi(3))
    }

    fn post(&mut self, at: Time, message: Message) {
        self.messages += 1;
        self.in_transit.insert((at, self.messages), message);
    }

    fn receive(&mut self, observation: Observation) {
        let mut at = self.arrival();
        let observation = match observation {
            Observation::Reply(id, _) if self.lost_replies.remove(&id) => Observation::Reply(id, Err(reset())),
            Observation::Answer(id, _) if self.lost_replies.remove(&id) => Observation::Answer(id, Err(reset())),
            Observation::Watch(id, event) => {
                at = *self.last_event.entry(id).and_modify(|last| *last = at.max(*last)).or_insert(at);
                Observation::Watch(id, event)
            }
            other => other,
        };
        self.post(at, Message::In(observation));
    }

    fn send(&mut self, action: Action) {
        let id = match &action {
            Action::Send(id, _) => *id,
            // A command runs on this machine, and the host's other answers need the network.
            Action::Call(_, HostCall::RunCommand { .. } | HostCall::RunHook { .. } | HostCall::FindCommand { .. }) => {
                return self.post(self.now, Message::Out(action));
            }
            Action::Call(id, _) => *id,
            _ => return self.post(self.now, Message::Out(action)),
        };
        let at = self.arrival();
        let roll = self.rng.u8(..100);
        if roll < self.faults.lost_percent {
            let is_call = matches!(action, Action::Call(..));
            let lost =
                if is_call { Observation::Answer(id, Err(reset())) } else { Observation::Reply(id, Err(reset())) };
            return self.post(at, Message::In(lost));
        } else if roll < self.faults.lost_percent * 2 {
            self.lost_replies.insert(id);
        }
        self.post(at, Message::Out(action));
    }
}

fn reset() -> Failure {
    Failure::Unreachable("the connection was reset".to_owned())
}

impl<O: Operation> Operation for Unreliable<O> {
    type Report = O::Report;

    fn observe(&mut self, observation: Observation) {
        self.received.push(observation);
    }

    fn poll(&mut self, now: Time) -> Turn<O::Report> {
        self.now = now;
        assert!(now.since(*self.began.get_or_insert(now)) < Duration::from_hours(2), "the operation does not end");
        if let Some(wait) = self.faults.interrupt_after.take() {
            self.post(now + wait, Message::In(Observation::Interrupt));
        }
        std::mem::take(&mut self.received).into_iter().for_each(|observation| self.receive(observation));
        let mut turn = Turn { reports: Vec::new(), actions: Vec::new(), deadline: None, is_done: false };
        for (_, message) in self.in_transit.extract_if(..=(now, usize::MAX), |_, _| true) {
            match message {
                Message::In(observation) => self.operation.observe(observation),
                Message::Out(action) => turn.actions.push(action),
            }
        }
        if !self.is_over {
            let inner = self.operation.poll(now);
            let left = self.faults.kill_after.map_or(usize::MAX, |last| last - self.actions);
            self.is_over = inner.is_done || inner.actions.len() >= left;
            self.actions += inner.actions.len().min(left);
            inner.actions.into_iter().take(left).for_each(|action| self.send(action));
            turn.reports = inner.reports;
            turn.deadline = inner.deadline;
        }
        // What was sent still arrives after the process has ended.
        turn.is_done = self.is_over && self.in_transit.values().all(|message| matches!(message, Message::In(_)));
        turn.deadline = turn.deadline.into_iter().chain(self.in_transit.keys().next().map(|&(at, _)| at)).min();
        turn
    }
}
