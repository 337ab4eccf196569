//! Holds the trial to the simulator.

use super::decision::Progress;
use super::{Chooser, Goal, Hindrance, Obstacle, Proof, RollOptions, RollState, Selection};
use crate::answers::plan::{self, Replacement};
use crate::api::time::Time;
use crate::kube::Assumptions;
use crate::ops::PodKey;
use crate::ops::drain::{DrainOptions, Mode};
use crate::sim::random_awkward_cluster;

const NOW: Time = Time::from_seconds(100_000);

#[derive(Debug, Default)]
struct Tally {
    passed: usize,
    pinned: usize,
    without_room: usize,
    multi_attach: usize,
    other_scheduler: usize,
    out_of_order: usize,
    lost: usize,
}

impl Tally {
    fn count(&mut self, obstacle: &Obstacle) {
        match obstacle {
            Obstacle::Pod(_, Hindrance::Unschedulable(_)) => self.without_room += 1,
            Obstacle::Pod(_, Hindrance::Held(_)) => self.multi_attach += 1,
            Obstacle::Pod(_, Hindrance::OtherScheduler(_)) => self.other_scheduler += 1,
            Obstacle::Pod(_, Hindrance::EarlierReplicasUnready) => self.out_of_order += 1,
            Obstacle::Pod(_, Hindrance::Objection(_) | Hindrance::Lost(_)) => self.lost += 1,
            _ => {}
        }
    }
}

fn options(node: &str, goal: Goal, surge: bool) -> RollOptions {
    let drain = DrainOptions { surge, ..DrainOptions::default() };
    RollOptions { selection: Selection::named([node]), drain, ..RollOptions::for_tests(goal) }
}

/// A pod that is pinned to a node which comes back is pending for as long as that is out, and the trial says so.
#[test]
fn a_node_that_the_trial_passes_drains_with_nothing_pending_or_lost() {
    let mut tally = Tally::default();
    for seed in 0..1500_u64 {
        let goal = if seed.is_multiple_of(2) { Goal::Retire } else { Goal::Maintain(Proof::Rebooted) };
        let assumptions = Assumptions { relies_on_others: seed.is_multiple_of(5), ..Assumptions::at(NOW) };
        let mut cluster = random_awkward_cluster(seed);
        for node in Vec::from_iter(cluster.fleet.iter().map(|(id, _)| id)) {
            let name = cluster.fleet[node].name().to_owned();
            let options = options(&name, goal.clone(), seed.is_multiple_of(3));
            let state = RollState {
                is_held: false,
                roll: "".into(),
                mode: Mode::Forecast,
                nodes: vec![(name.as_str().into(), Progress::Waiting)],
                ready_by: NOW,
                may_start: true,
                missing: 0,
            };
            let decision =
                Chooser::new(options.clone()).choose_in(&mut cluster, &mut Default::default(), &state, assumptions);
            decision.obstacles.iter().flat_map(|(_, obstacles)| obstacles).for_each(|obstacle| tally.count(obstacle));
            let Some(start) = decision.start.first() else { continue };
            tally.passed += 1;
            tally.pinned += start.departure.route.pinned.len();

            let drain = DrainOptions { wait_ready: false, ..options.for_drains() };
            let plan = plan::drain(&mut cluster, &[node], &drain, assumptions);
            let place = format!("seed {seed}, node {name}");
            for eviction in &plan.evictions {
                let (pod, fate) = (PodKey::of(&plan.cluster[eviction.pod]), &eviction.replacement);
                let is_pinned = start.departure.route.pinned.iter().any(|pinned| PodKey::of(pinned) == pod);
                assert!(!fate.is_loss(), "{place}: {pod} is lost: {fate}");
                assert!(is_pinned || !matches!(fate, Replacement::Pending(_)), "{place}: {pod} is pending: {fate}");
            }
            let blocked =
                Vec::from_iter(plan.blocked.iter().map(|it| (plan.cluster[it.pod].meta.to_string(), &it.blockers)));
            assert!(blocked.is_empty(), "{place}: {blocked:?}");
        }
    }
    let Tally { passed, pinned, without_room, multi_attach, other_scheduler, out_of_order, lost } = tally;
    let rarest = [pinned, without_room, multi_attach, other_scheduler, out_of_order, lost].into_iter().min();
    assert!(passed > 2000 && rarest > Some(10), "the clusters are too easy or too hard: {tally:?}");
}
