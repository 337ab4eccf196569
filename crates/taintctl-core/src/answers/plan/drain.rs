//! The forecast for a drain: the drain itself, run on the simulator.

use super::drain_log::DrainLog;
use super::draws::{Thoroughness, worst_of};
use super::forecast::Plan;
use super::left_behind::note_local_traffic;
use super::outcome::Background;
use crate::kube::Assumptions;
use crate::ops::drain::{Drain, DrainOptions, Mode, plan_surges};
use crate::ops::has_circle;
use crate::sim::Step;
use crate::state::{Cluster, NodeId};

/// Goes on past every blocker as if it were lifted, so that one run shows them all.
pub fn drain<'a>(
    cluster: &'a mut Cluster,
    order: &[NodeId],
    options: &DrainOptions,
    assumptions: Assumptions,
) -> Plan<'a> {
    let targets = cluster.fleet.set_of(order.iter().copied());
    let surges = plan_surges(cluster, &targets, options, assumptions.now);
    let nodes = Vec::from_iter(order.iter().map(|&node| cluster.fleet[node].clone()));
    let has_circles = targets.iter().any(|node| has_circle(cluster, node));
    let background = Background::of(cluster, assumptions);
    let mut play = |draw, in_turn| {
        let mut drain = Drain::new(nodes.clone(), options.clone(), Mode::Forecast, surges.clone());
        if in_turn {
            drain.move_in_turn(&nodes);
        }
        let (steps, mut log) = (vec![Step::MarkLeaving(targets.clone()), Step::run(drain)], DrainLog::default());
        let (mut outcome, ()) =
            background.play(cluster, draw, steps, &mut |scene, report| log.note(scene, report, options), |_| ());
        outcome.harm += log.blockers.len();
        (outcome, log)
    };
    let at_once = play(0, false);
    let is_contested = at_once.0.is_contested;
    let in_turn = options.is_safe() && (is_contested || has_circles);
    let usual = if in_turn { play(0, true) } else { at_once };
    let (outcome, log) = worst_of(usual, Thoroughness::Full, |draw| play(draw, in_turn));

    let mut plan = outcome.into_plan(cluster, targets);
    (plan.moves_in_turn, plan.is_contested) = (in_turn, is_contested);
    note_local_traffic(&mut plan);
    plan.surged = surges.iter().filter(|it| it.refusal.is_none()).map(|it| it.deployment.clone()).collect();
    plan.surges = surges;
    log.complete(&mut plan, options);
    plan.beside_leaving_nodes().judged(options)
}
