//! Several `taint` commands at once on the simulator, over a network that loses and delays.

use std::num::NonZeroU32;
use std::time::Duration;

use super::faults::{Faults, Unreliable};
use super::host::Host;
use super::random_cluster::{as_read_anew, random_cluster};
use super::{Reported, Simulator, Step, Trace};
use crate::answers::plan;
use crate::api::taint_edit::TaintEdit;
use crate::api::time::Time;
use crate::kube::Assumptions;
use crate::ops::lock::LOCK_LABEL;
use crate::ops::taint::{Caution, TaintReport, TaintStop, taint};
use crate::state::Cluster;

const START: Time = Time::from_seconds(1000);
const FAULTS: Faults =
    Faults { lost_percent: 10, delay: Duration::from_secs(1), interrupt_after: None, kill_after: None };

impl From<TaintReport> for Reported {
    fn from(report: TaintReport) -> Self {
        Self::Taint(report)
    }
}

/// Each command is a node, a taint and a caution.
fn play(cluster: &mut Cluster, seed: u64, commands: Vec<(&str, String, Caution)>) -> (Trace, Vec<TaintReport>) {
    let mut steps = Vec::new();
    for (number, (node, spec, caution)) in (0..).zip(commands) {
        let edit = TaintEdit::parse(&[spec], false).unwrap();
        let command = taint(vec![cluster.fleet[cluster.fleet.find(node).unwrap()].clone()], edit.clone(), caution);
        let judge = Host::Judge(Box::new(move |api, nodes| {
            let mut cluster = as_read_anew(api.cluster);
            let nodes = cluster.fleet.set_of(nodes.iter().filter_map(|name| cluster.fleet.find(name)));
            plan::taint(&mut cluster, &nodes, &edit, Assumptions::at(api.now)).0.verdict.confirmation()
        }));
        steps.push((Duration::ZERO, Step::run_on(judge, Unreliable::new(command, FAULTS, seed * 10 + number))));
    }
    let mut simulator = Simulator::new(cluster, Assumptions::at(START));
    simulator.add_step(Duration::ZERO, Step::Later(steps));
    let mut reports = Vec::new();
    let trace = simulator.run(&mut |_, report| {
        if let Reported::Taint(report) = report {
            reports.push(report);
        }
    });
    (trace, reports)
}

#[test]
fn no_write_loses_another_and_a_lost_answer_is_no_failure() {
    for seed in 0..200 {
        let mut cluster = random_cluster(seed);
        let commands = (0..4).map(|number| ("a", format!("key{number}:NoSchedule"), Caution::None));
        let (_, reports) = play(&mut cluster, seed, commands.collect());
        assert_eq!(
            reports.iter().filter(|report| matches!(report, TaintReport::Written { .. })).count(),
            4,
            "seed {seed}"
        );
        assert_eq!(cluster.fleet.nodes().flat_map(|node| node.taints()).count(), 4, "seed {seed}");
    }
}

#[test]
fn safe_taints_at_once_spend_a_budget_only_once() {
    let mut contests = 0;
    for seed in 0..200 {
        let mut cluster = random_cluster(seed);
        // These nodes hold only agents, whose budget can spare one.
        let command =
            |(node, holder)| (node, "out:NoExecute".to_owned(), Caution::Locked(NonZeroU32::new(holder).unwrap()));
        let (trace, reports) = play(&mut cluster, seed, [("d", 1), ("e", 2)].map(command).into());
        assert!(trace.breaches.is_empty(), "seed {seed}: a budget broke");
        assert!(cluster.fleet.nodes().all(|node| node.labels.get(LOCK_LABEL).is_none()), "seed {seed}");
        let has = |test: fn(&TaintReport) -> bool| reports.iter().any(test);
        let is_refused = has(|report| matches!(report, TaintReport::Stopped(TaintStop::Unsafe { .. })));
        contests += usize::from(is_refused && has(|report| matches!(report, TaintReport::Written { .. })));
    }
    assert!(contests > 30, "only {contests} pairs met the budget");
}
