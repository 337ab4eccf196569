//! The operations through which the world gets its turns.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::world::{Deed, World, identity};
use crate::api::labels::Selector;
use crate::api::time::Time;
use crate::ops::drain::Mode;
use crate::ops::roll::{Lift, OpenRolls, Remote, Roll, RollReport, Selection, steer};
use crate::ops::{
    Action, HostAnswer, HostCall, LeaseRecord, Observation, Operation, Procedure, Refusal, Reply, Request, StoredLease,
    Turn,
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

/// `--pause` or `--resume`, from another machine.
struct SecondTerminal(Rc<RefCell<World>>, Procedure<OpenRolls>);

pub(super) fn type_due_commands(world: &Rc<RefCell<World>>, now: Time) -> Option<Step> {
    let (selection, remote) = {
        let World { operator, scenario, .. } = &mut *world.borrow_mut();
        if operator.pause_at.take_if(|time| *time <= now).is_some() {
            (scenario.first.options.selection.clone(), Remote::Pause { by: "alice".into(), reason: String::new() })
        } else {
            operator.resume_at.take_if(|time| *time <= now)?;
            operator.paused_since = None;
            (Selection::Selected(Selector::default()), Remote::Resume(Lift::By("alice".into())))
        }
    };
    Some(Step::run(SecondTerminal(Rc::clone(world), steer(selection, remote))))
}

impl Operation for SecondTerminal {
    type Report = Reported;

    fn observe(&mut self, observation: Observation) {
        self.1.observe(observation);
    }

    fn poll(&mut self, now: Time) -> Turn<Reported> {
        let Turn { reports, actions, deadline, is_done } = self.1.poll(now);
        let has_paused = reports.iter().flatten().flatten().any(|roll| !roll.record.pauses.is_empty());
        self.0.borrow_mut().deeds.extend(has_paused.then_some((0, Deed::Pause)));
        Turn { reports: Vec::new(), actions, deadline, is_done }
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
                    false => Ok(Reply::Lease(Some(StoredLease { record, ..StoredLease::default() }))),
                };
                (None, Some(Observation::Reply(*id, reply)))
            }
            Action::Call(id, HostCall::FindCommand { process, node, hook }) => {
                let news = world.news_of(self.number, process, node, *hook, now);
                (None, Some(Observation::Answer(*id, Ok(HostAnswer::Found(news)))))
            }
            Action::Call(id, HostCall::AskGate { node, .. }) => (
                None,
                Some(Observation::Answer(*id, Ok(HostAnswer::Gate(world.operator.ask_gate(self.number, node, now))))),
            ),
            Action::Call(id, HostCall::RunHook { hook, node, result }) => {
                world.deeds.push((self.number, Deed::Hook(*id, *hook, node.clone(), *result)));
                return None;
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
