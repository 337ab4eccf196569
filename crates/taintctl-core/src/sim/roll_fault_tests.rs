//! Live rolls on the simulator, where the command, the Lease or a moved pod goes wrong.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::faults::{Faults, Unreliable};
use super::host::Command;
use super::random_cluster::random_cluster;
use super::{Reported, RollHost, Simulator, Step};
use crate::api::Pod;
use crate::api::roll_marks::RollStage;
use crate::api::time::Time;
use crate::kube::Assumptions;
use crate::ops::drain::{DrainOptions, Mode};
use crate::ops::roll::{Fault, Goal, NodePhase, Proof, Refused, Roll, RollOptions, RollReport, RollStatus};
use crate::ops::{Action, Exit, HostCall, Observation, Operation, Request, Turn};
use crate::state::Cluster;

const START: Time = Time::from_seconds(100_000);
const MAINTENANCE: Duration = Duration::from_secs(10);

fn options() -> RollOptions {
    let drain = DrainOptions { surge: true, ignore_returning: true, ..DrainOptions::default() };
    RollOptions { drain, maintenance: MAINTENANCE, ..RollOptions::for_tests(Goal::Maintain(Proof::Rebooted)) }
}

/// A roll of which every write and every status is looked at.
struct Observed {
    roll: Roll,
    /// From then on, its requests for its Lease are never answered.
    lease_hangs_from: Option<Time>,
    /// When its machine is suspended, and for how long.
    sleep: Option<(Time, Duration)>,
    /// How far its clock is behind, as it has stood still in that sleep.
    lag: Duration,
    /// When it has written anything but a Lease, or begun a command.
    acts: Rc<RefCell<Vec<Time>>>,
}

impl Observed {
    fn new(identity: &str) -> Self {
        let roll = Roll::new(options(), Mode::Live, identity);
        Self { roll, lease_hangs_from: None, sleep: None, lag: Duration::ZERO, acts: Rc::default() }
    }
}

impl Operation for Observed {
    type Report = RollReport;

    fn observe(&mut self, observation: Observation) {
        self.roll.observe(observation);
    }

    fn poll(&mut self, now: Time) -> Turn<RollReport> {
        if let Some((from, length)) = self.sleep.filter(|&(from, _)| now >= from) {
            if now < from + length {
                let deadline = Some(from + length);
                return Turn { reports: Vec::new(), actions: Vec::new(), deadline, is_done: false };
            }
            (self.sleep, self.lag) = (None, length);
            self.roll.observe(Observation::Slept(length));
        }
        let mut turn = self.roll.poll(START + now.since(START + self.lag));
        turn.deadline = turn.deadline.map(|deadline| deadline + self.lag);
        let stored = serde_json::to_string(&*self.roll.status()).unwrap();
        assert_eq!(serde_json::from_str::<RollStatus>(&stored).unwrap(), *self.roll.status());
        turn.actions.retain(|action| match action {
            Action::Send(_, Request::GetLease(_) | Request::PutLease(_) | Request::DeleteLease { .. }) => {
                self.lease_hangs_from.is_none_or(|from| now < from)
            }
            Action::Send(_, Request::Get(_) | Request::List(_)) => true,
            Action::Send(..) | Action::Call(_, HostCall::RunCommand { .. }) => {
                self.acts.borrow_mut().push(now);
                true
            }
            _ => true,
        });
        turn
    }
}

/// Returns the reports of all the rolls among the steps.
fn play(cluster: &mut Cluster, start: Time, steps: Vec<(Duration, Step)>) -> Vec<RollReport> {
    let mut simulator = Simulator::new(cluster, Assumptions::at(start));
    simulator.add_step(Duration::ZERO, Step::Later(steps));
    let mut reports = Vec::new();
    simulator.run(&mut |_, report| {
        if let Reported::Roll(report) = report {
            reports.push(report);
        }
    });
    reports
}

fn last_status(reports: &[RollReport]) -> &RollStatus {
    let ended =
        reports.iter().rev().find_map(|it| if let RollReport::Ended(status) = it { Some(status) } else { None });
    ended.expect("some roll comes to its end")
}

fn is_through(status: &RollStatus) -> bool {
    status.stop.is_none()
        && status.nodes.iter().all(|node| node.phase.is_done() || matches!(node.phase, NodePhase::Skipped(_)))
}

#[test]
fn only_a_command_that_succeeds_or_is_cut_off_and_shows_its_proof_lets_the_roll_go_on() {
    let no_proof = |exit| Some(Fault::NoProof { proof: Proof::Rebooted, limit: options().return_timeout, exit });
    let cases = [
        (Exit::Code(0), true, None),
        (Exit::Code(255), true, None),
        (Exit::Code(0), false, no_proof(Exit::Code(0))),
        (Exit::Killed, false, no_proof(Exit::Killed)),
        (Exit::Code(1), true, Some(Fault::Command(Exit::Code(1)))),
        (Exit::TimedOut(MAINTENANCE), true, Some(Fault::Command(Exit::TimedOut(MAINTENANCE)))),
    ];
    for (exit, renews_node, fault) in cases {
        for seed in 0..5 {
            let mut host = RollHost::new(&options());
            let command = Command { takes: MAINTENANCE, exit: exit.clone(), renews_node };
            host.command = Box::new(move |_| command.clone());
            let mut cluster = random_cluster(seed);
            let reports = play(&mut cluster, START, vec![(Duration::ZERO, Step::roll(Observed::new("a"), host))]);

            let commands = reports.iter().filter(|report| matches!(report, RollReport::Running { .. })).count();
            let status = last_status(&reports);
            let failed = Vec::from_iter(status.nodes_in(|phase| matches!(phase, NodePhase::Failed(_))));
            let Some(fault) = fault.clone() else {
                assert!(commands > 1 && failed.is_empty() && is_through(status), "seed {seed}: {status:?}");
                continue;
            };
            assert_eq!((commands, &failed[0].phase), (1, &NodePhase::Failed(fault)), "seed {seed}");
            let cordoned = Vec::from_iter(cluster.fleet.nodes().filter(|node| node.unschedulable).map(|it| it.name()));
            assert!(cordoned == [&failed[0].name] && !status.is_success(), "seed {seed}: {cordoned:?}");
        }
    }
}

#[test]
fn a_roll_that_cannot_renew_its_lease_does_nothing_once_another_may_take_over() {
    let mut takeovers = 0;
    for seed in 0..60 {
        let hangs_after = Duration::from_millis(500 + seed * 700);
        let first = Observed { lease_hangs_from: Some(START + hangs_after), ..Observed::new("first") };
        let second = Observed::new("second");
        let acts = [Rc::clone(&first.acts), Rc::clone(&second.acts)];
        let host = || RollHost::new(&options());
        let steps = vec![(Duration::ZERO, Step::roll(first, host())), (hangs_after, Step::roll(second, host()))];
        let reports = play(&mut random_cluster(seed), START, steps);

        let [of_first, of_second] = acts.map(|acts| acts.take());
        if let Some(takeover) = of_second.first() {
            assert!(of_first.iter().all(|act| act < takeover), "seed {seed}: both have acted at once");
            takeovers += usize::from(reports.iter().any(|report| matches!(report, RollReport::NotRenewed(_))));
        }
    }
    assert!(takeovers > 40, "only {takeovers} rolls were taken over");
}

#[test]
fn a_roll_that_wakes_after_a_takeover_does_nothing_more() {
    let mut takeovers = 0;
    for seed in 0..60 {
        let sleeps_after = Duration::from_millis(500 + seed * 700);
        let first = Observed { sleep: Some((START + sleeps_after, Duration::from_secs(25))), ..Observed::new("first") };
        let second = Observed::new("second");
        let acts = [Rc::clone(&first.acts), Rc::clone(&second.acts)];
        let host = || RollHost::new(&options());
        let steps = vec![(Duration::ZERO, Step::roll(first, host())), (sleeps_after, Step::roll(second, host()))];
        let reports = play(&mut random_cluster(seed), START, steps);

        let [of_first, of_second] = acts.map(|acts| acts.take());
        if let Some(takeover) = of_second.first() {
            assert!(of_first.iter().all(|act| act < takeover), "seed {seed}: both have acted at once");
            takeovers += usize::from(reports.iter().any(|it| matches!(it, RollReport::Refused(Refused::TakenOver(_)))));
        }
    }
    assert!(takeovers > 40, "only {takeovers} rolls were taken over");
}

#[test]
fn the_lease_is_renewed_while_the_host_chooses() {
    for seed in 0..10 {
        let mut slow = RollHost::new(&options());
        slow.time_to_choose = Some(Duration::from_secs(40));
        let rival = Step::roll(Observed::new("second"), RollHost::new(&options()));
        let steps =
            vec![(Duration::ZERO, Step::roll(Observed::new("first"), slow)), (Duration::from_secs(1 + seed), rival)];
        let reports = play(&mut random_cluster(seed), START, steps);
        let troubles = reports.iter().filter(|it| matches!(it, RollReport::Refused(_) | RollReport::NotRenewed(_)));
        assert!(matches!(Vec::from_iter(troubles)[..], [RollReport::Refused(Refused::Busy(_))]), "seed {seed}");
        assert!(is_through(last_status(&reports)), "seed {seed}");
    }
}

#[test]
fn a_rerun_knows_which_pods_an_earlier_run_has_moved() {
    let mut cases = 0;
    for seed in 0..60 {
        let faults = Faults { interrupt_after: Some(Duration::from_secs(60 + seed)), ..Faults::default() };
        let first = Step::roll(Unreliable::new(Observed::new("first"), faults, seed), RollHost::new(&options()));
        let mut cluster = random_cluster(seed);
        play(&mut cluster, START, vec![(Duration::ZERO, first)]);

        // The rerun moves no pod of this workload, so only the first run has seen it ready.
        let is_done = |pod| {
            let mark = cluster.node_of(pod).and_then(|node| cluster.fleet[node].marks.roll.as_ref());
            mark.is_some_and(|mark| mark.stage == RollStage::Done)
        };
        let has_moved = |id| {
            let mut replicas = cluster.family_of(id).pods.iter().filter(|&&pod| cluster.has_pod(pod));
            cluster.is_simulated(id) && cluster[id].is_replica() && replicas.all(|&pod| is_done(pod))
        };
        let Some((id, pod)) = cluster.pods().find(|&(id, _)| has_moved(id)) else { continue };
        let later = START + Duration::from_secs(1000);
        let node = pod.node_name().unwrap().to_owned();
        let crash = Step::PutPod(id, Box::new(Pod { ready: false, arrived: later, ..pod.clone() }));
        let second = Step::roll(Observed::new("second"), RollHost::new(&options()));
        let reports = play(&mut cluster, later, vec![(Duration::ZERO, crash), (Duration::ZERO, second)]);

        let failed =
            last_status(&reports).nodes_in(|phase| matches!(phase, NodePhase::Failed(Fault::Unhealthy { .. })));
        assert_eq!(Vec::from_iter(failed.map(|it| it.name.as_str())), [node], "seed {seed}");
        cases += 1;
    }
    assert!(cases > 10, "only {cases} runs had moved a whole workload");
}
