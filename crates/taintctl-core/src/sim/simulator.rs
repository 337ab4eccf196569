//! The clock. Within one instant the order is: steps, timers, operations, and last the scheduler, so that it sees all
//! the new pods of that instant and takes them by priority.

use std::collections::BTreeMap;
use std::time::Duration;

use super::executor::serve;
use super::host::{Host, next_move, renew};
use super::leases::Leases;
use super::reported::Reported;
use super::step::Step;
use super::trace::Trace;
use super::watches::Watches;
use crate::api::time::Time;
use crate::api::{Phase, Pod, Workload};
use crate::kube::{Assumptions, ControlPlane, UnderWay};
use crate::ops::{Action, CommandNews, Exit, GateAnswer, HostAnswer, HostCall, Observation, Operation, RequestId};
use crate::state::Cluster;

struct Running {
    operation: Box<dyn Operation<Report = Reported>>,
    host: Host,
    watches: Watches,
    deadline: Option<Time>,
    has_news: bool,
    /// The answers of its host that take time, by when they come.
    late_answers: BTreeMap<Time, Vec<Observation>>,
}

/// Is shown each report, with the cluster as it is then.
pub(crate) type Inspector<'a> = dyn FnMut(&mut Scene<'_, '_>, Reported) + 'a;

pub(crate) struct Scene<'a, 'c> {
    pub(crate) plane: &'a mut ControlPlane<'c>,
    pub(crate) trace: &'a Trace,
    /// What the inspector makes follow from the report, and how long after it.
    pub(crate) steps: Vec<(Duration, Step)>,
}

pub(crate) struct Simulator<'c> {
    pub(crate) plane: ControlPlane<'c>,
    steps: BTreeMap<Time, Vec<Step>>,
    running: Vec<Running>,
    leases: Leases,
    trace: Trace,
}

impl<'c> Simulator<'c> {
    /// It changes the cluster, so that is usually a checkpoint.
    pub(crate) fn new(cluster: &'c mut Cluster, assumptions: Assumptions) -> Self {
        let under_way = UnderWay::in_cluster(cluster);
        Self::taking_over(cluster, &under_way, assumptions)
    }

    pub(crate) fn taking_over(cluster: &'c mut Cluster, under_way: &UnderWay, assumptions: Assumptions) -> Self {
        let plane = ControlPlane::new(cluster, under_way, assumptions);
        Self { plane, steps: BTreeMap::new(), running: Vec::new(), leases: Leases::default(), trace: Trace::default() }
    }

    pub(crate) fn add_step(&mut self, after: Duration, step: Step) {
        self.steps.entry(self.plane.api.now + after).or_default().push(step);
    }

    /// Runs until nothing more can happen.
    pub(crate) fn run(mut self, inspect: &mut Inspector<'_>) -> Trace {
        loop {
            self.run_instant(inspect);
            let deadlines = self
                .running
                .iter()
                .flat_map(|it| it.deadline.into_iter().chain(it.late_answers.keys().next().copied()));
            if let Some(next) =
                deadlines.chain(self.plane.api.next_timer()).chain(self.steps.keys().next().copied()).min()
            {
                self.plane.api.now = next.max(self.plane.api.now);
            } else if !self.report_stall(inspect) {
                break;
            }
        }
        self.trace.close(&self.plane);
        self.trace
    }

    fn run_instant(&mut self, inspect: &mut Inspector<'_>) {
        let now = self.plane.api.now;
        if let Some(steps) = self.steps.remove(&now) {
            steps.into_iter().for_each(|step| self.take(step));
            self.run_operations(inspect);
        }
        self.settle();
        for running in &mut self.running {
            for answer in running.late_answers.extract_if(..=now, |_, _| true).flat_map(|(_, answers)| answers) {
                running.operation.observe(answer);
                running.has_news = true;
            }
        }
        while self.plane.fire_timer() {
            self.settle();
        }
        self.run_operations(inspect);
        self.plane.schedule();
        self.settle();
        // The victims of a preemption have new pods.
        while self.plane.queue.has_pods_to_try() {
            self.plane.schedule();
            self.settle();
        }
        // What they do now is scheduled in another round of the same instant.
        for running in self.running.iter_mut().filter(|running| running.has_news) {
            running.deadline = Some(self.plane.api.now);
        }
    }

    fn take(&mut self, step: Step) {
        let api = &mut self.plane.api;
        match step {
            Step::PutNode(node) => api.put_node(*node),
            Step::RemoveNode(node) => api.remove_node(node),
            Step::Taint(nodes, edit) => nodes.iter().for_each(|node| api.edit_taints(node, &edit)),
            Step::StopKubelets { nodes, grace } => self.plane.stop_kubelets(&nodes, grace),
            Step::StopControlPlane(nodes) => self.plane.stop_with(&nodes),
            Step::StartKubelet(node) => self.plane.start_kubelet(node),
            Step::PutPod(id, pod) => api.put_pod(id, *pod),
            Step::Complete(id) if api.cluster.has_pod(id) => {
                api.put_pod(id, Pod { phase: Phase::Finished, ready: false, ..api.cluster[id].clone() })
            }
            Step::Complete(_) => {}
            Step::PutWorkload(id, workload) => api.update_workload(id, *workload),
            Step::Scale(id, replicas) => {
                api.update_workload(id, Workload { replicas: Some(replicas), ..api.cluster[id].clone() })
            }
            Step::PutDevices(devices) => self.plane.put_devices(devices),
            Step::MarkLeaving(nodes) => self.plane.queue.mark_leaving(&nodes),
            Step::Run(operation, host) => self.start(operation, host),
            Step::Later(steps) => steps.into_iter().for_each(|(after, step)| self.add_step(after, step)),
            Step::Renew(node, version) => api.update_node(node, |node| renew(node, version)),
            Step::Recover(node) => {
                self.plane.start_kubelet(node);
                let api = &mut self.plane.api;
                api.cluster.pods_on(node).to_vec().into_iter().for_each(|pod| api.set_pod_ready(pod, true));
            }
        }
    }

    fn start(&mut self, operation: Box<dyn Operation<Report = Reported>>, host: Host) {
        self.running.push(Running {
            operation,
            host,
            watches: Watches::default(),
            deadline: None,
            has_news: true,
            late_answers: BTreeMap::new(),
        });
    }

    /// Lets the control plane react to every write, and tells the trace and the watches.
    fn settle(&mut self) {
        while let Some(event) = self.plane.next_event() {
            let api = &mut self.plane.api;
            self.trace.record(api.cluster, api.now, &event);
            for Running { operation, watches, has_news, .. } in &mut self.running {
                watches.deliver(api, &event, |observation| {
                    operation.observe(observation);
                    *has_news = true;
                });
            }
        }
    }

    /// Gives each operation turns until it waits for something later.
    fn run_operations(&mut self, inspect: &mut Inspector<'_>) {
        let now = self.plane.api.now;
        while let Some(index) =
            self.running.iter().position(|it| it.has_news || it.deadline.is_some_and(|at| at <= now))
        {
            self.give_turn(index, inspect);
        }
    }

    /// Returns whether the operation did anything.
    fn give_turn(&mut self, index: usize, inspect: &mut Inspector<'_>) -> bool {
        let running = &mut self.running[index];
        let turn = running.operation.poll(self.plane.api.now);
        running.has_news = false;
        running.deadline = turn.deadline;
        let has_acted = !turn.reports.is_empty() || !turn.actions.is_empty() || turn.deadline.is_some() || turn.is_done;
        let mut scene = Scene { plane: &mut self.plane, trace: &self.trace, steps: Vec::new() };
        turn.reports.into_iter().for_each(|report| inspect(&mut scene, report));
        scene.steps.into_iter().for_each(|(after, step)| self.add_step(after, step));
        for action in turn.actions {
            let observation = match action {
                Action::Send(id, request) => {
                    Some(Observation::Reply(id, serve(&mut self.plane.api, &mut self.leases, request)))
                }
                Action::Call(id, call) => self.call_host(index, id, call),
                Action::Watch(id, query) => Some(self.running[index].watches.start(&mut self.plane.api, id, query)),
                Action::Unwatch(id) => {
                    self.running[index].watches.stop(id);
                    None
                }
            };
            let Some(observation) = observation else { continue };
            let running = &mut self.running[index];
            running.operation.observe(observation);
            running.has_news = true;
            self.settle();
        }
        if turn.is_done {
            self.running.remove(index);
            self.trace.last_step = Some(self.plane.api.now);
        }
        has_acted
    }

    /// `None` for a call that is answered later.
    fn call_host(&mut self, index: usize, id: RequestId, call: HostCall) -> Option<Observation> {
        let (answer, delay) = match (call, &mut self.running[index].host) {
            #[cfg(test)]
            (HostCall::Confirm { nodes }, Host::Judge(judge)) => {
                (HostAnswer::Confirmed(judge(&self.plane.api, &nodes)), None)
            }
            (HostCall::Choose(state), Host::Roll(host)) => {
                (HostAnswer::Chosen(Box::new(host.choose(&mut self.plane, &state))), host.time_to_choose)
            }
            (HostCall::NextMove(question), _) => (HostAnswer::NextMove(next_move(&mut self.plane, &question)), None),
            (HostCall::RunCommand { node }, Host::Roll(host)) => {
                let (command, version) = ((host.command)(&node), host.new_version.clone());
                if let Some(node) = self.plane.api.cluster.fleet.find(&node).filter(|_| command.renews_node) {
                    self.add_step(command.takes, Step::Renew(node, version));
                }
                (HostAnswer::Exited(command.exit), Some(command.takes))
            }
            (HostCall::RunHook { .. }, Host::Roll(_)) => (HostAnswer::Exited(Exit::Code(0)), None),
            (HostCall::AskGate { .. }, Host::Roll(_)) => (HostAnswer::Gate(GateAnswer::Open), None),
            // Each simulated process has a machine of its own.
            (HostCall::FindCommand { .. }, Host::Roll(_)) => (HostAnswer::Found(CommandNews::Unknown), None),
            (call, _) => panic!("this operation's host has no answer to {call:?}"),
        };
        let answer = Observation::Answer(id, Ok(answer));
        let Some(delay) = delay else { return Some(answer) };
        self.running[index].late_answers.entry(self.plane.api.now + delay).or_default().push(answer);
        None
    }

    /// Tells the operations that they would wait forever. Returns whether one of them finds a way on.
    fn report_stall(&mut self, inspect: &mut Inspector<'_>) -> bool {
        (0..self.running.len()).any(|index| {
            self.running[index].operation.observe(Observation::Stalled);
            self.give_turn(index, inspect)
        })
    }
}
