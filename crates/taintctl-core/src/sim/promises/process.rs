//! The operations through which the world gets its turns.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::world::{Deed, World, identity};
use crate::api::time::Time;
use crate::ops::drain::Mode;
use crate::ops::roll::{Roll, RollReport};
use crate::ops::{
    Action, HostAnswer, HostCall, LeaseRecord, Observation, Operation, Refusal, Reply, Request, StoredLease, Turn,
};
use crate::sim::faults::Unreliable;
use crate::sim::host::Host;
use crate::sim::{Reported, RollHost, Step};

const TICK: Duration = Duration::from_millis(500);

/// Ticks until every run is over.
pub(super) struct Clock(Rc<RefCell<World>>);

impl Clock {
    pub(super) fn new(world: &Rc<RefCell<World>>) -> Self {
        Self(Rc::clone(world))
    }
}

impl Operation for Clock {
    type Report = Reported;

    fn observe(&mut self, _: Observation) {}

    fn poll(&mut self, now: Time) -> Turn<Reported> {
        let world = self.0.borrow();
        let next = world.machines.next_due().filter(|&due| due > now).map_or(now + TICK, |due| due.min(now + TICK));
        Turn { reports: vec![Reported::Probe], actions: Vec::new(), deadline: Some(next), is_done: world.is_over() }
    }
}

/// One run. Its actions take effect one at a time, so that each is audited on the cluster as the last has left it.
struct Process {
    number: usize,
    world: Rc<RefCell<World>>,
    roll: Unreliable<Roll>,
    queue: VecDeque<Action>,
    deadline: Option<Time>,
    has_ended: bool,
}

pub(super) fn start(world: &Rc<RefCell<World>>, number: usize) -> Step {
    let (run, seed) = (world.borrow().run(number).clone(), world.borrow().scenario.seed);
    let roll = Unreliable::new(
        Roll::new(run.options.clone(), Mode::Live, &identity(number)),
        run.faults,
        seed + number as u64,
    );
    let process =
        Process { number, world: Rc::clone(world), roll, queue: VecDeque::new(), deadline: None, has_ended: false };
    Step::run_on(Host::Roll(Box::new(RollHost::new(&run.options))), process)
}

impl Process {
    /// Returns the action if it is for the simulator.
    fn take(&self, action: Action, now: Time) -> Option<Action> {
        let world = &mut *self.world.borrow_mut();
        let (deed, answer) = match &action {
            Action::Send(_, Request::Evict { pod, .. }) => (Some(Deed::Evict(pod.clone())), None),
            Action::Send(_, Request::PatchNode(patch)) => (Some(Deed::Patch((**patch).clone())), None),
            Action::Send(id, Request::GetLease(key)) if key.namespace == "kube-node-lease" => {
                let record = LeaseRecord {
                    renewal: world.machines.by_name[&key.name].lease_renewal(now),
                    ..LeaseRecord::default()
                };
                let reply = match world.scenario.hides_node_leases {
                    true => Err(Refusal::new(Refusal::FORBIDDEN, "RBAC forbids it").into()),
                    false => Ok(Reply::Lease(Some(StoredLease {
                        record,
                        transitions: None,
                        version: "1".into(),
                        renewed_at: None,
                    }))),
                };
                (None, Some(Observation::Reply(*id, reply)))
            }
            Action::Call(id, HostCall::FindCommand { process, node }) => {
                let news = world.news_of(self.number, process, node, now);
                (None, Some(Observation::Answer(*id, Ok(HostAnswer::Found(news)))))
            }
            Action::Call(id, HostCall::RunCommand { node }) => {
                world.deeds.push((self.number, Deed::Command(*id, node.clone())));
                return None;
            }
            _ => (None, None),
        };
        world.deeds.extend(deed.map(|deed| (self.number, deed)));
        let Some(answer) = answer else { return Some(action) };
        world.answers.push((self.number, now, answer));
        None
    }
}

impl Operation for Process {
    type Report = Reported;

    fn observe(&mut self, observation: Observation) {
        self.roll.observe(observation);
    }

    fn poll(&mut self, now: Time) -> Turn<Reported> {
        let (number, mut reports) = (self.number, Vec::new());
        if self.queue.is_empty() && !self.has_ended {
            let world = &mut *self.world.borrow_mut();
            world
                .answers
                .extract_if(.., |(run, time, _)| *run == number && *time <= now)
                .for_each(|(.., answer)| self.roll.observe(answer));
            let turn = self.roll.poll(now);
            for report in turn.reports {
                if let RollReport::Ended(status) = &report {
                    world.deeds.push((number, Deed::End(status.clone())));
                }
                reports.push(report.into());
            }
            (self.queue, self.deadline, self.has_ended) = (turn.actions.into(), turn.deadline, turn.is_done);
        }
        let next = self.queue.pop_front();
        let has_acted = next.is_some();
        let actions = Vec::from_iter(next.and_then(|action| self.take(action, now)));

        let world = &mut *self.world.borrow_mut();
        let is_done = self.has_ended && self.queue.is_empty();
        world.deeds.extend(is_done.then_some((number, Deed::Exit)));
        reports.extend((!world.deeds.is_empty()).then_some(Reported::Probe));
        let answers = world.answers.iter().filter(|(run, ..)| *run == number).map(|&(_, time, _)| time);
        let deadline = answers.chain(self.deadline).chain(has_acted.then_some(now)).min();
        Turn { reports, actions, deadline, is_done }
    }
}
