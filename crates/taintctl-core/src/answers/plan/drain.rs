//! The forecast for a drain: the drain itself, run on the simulator.

use super::drain_log::DrainLog;
use super::forecast::Plan;
use super::outcome::play;
use crate::kube::Assumptions;
use crate::ops::drain::{Drain, DrainOptions, Mode, plan_surges};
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
    let nodes = order.iter().map(|&node| cluster.fleet[node].clone()).collect();
    let drain = Drain::new(nodes, options.clone(), Mode::Forecast, surges.clone());
    let steps = vec![Step::MarkLeaving(targets.clone()), Step::run(drain)];
    let mut log = DrainLog::default();
    let (outcome, ()) =
        play(cluster, assumptions, steps, &mut |scene, report| log.note(scene, report, options), |_| ());

    let mut plan = outcome.into_plan(cluster, targets);
    plan.surged = surges.iter().filter(|it| it.refusal.is_none()).map(|it| it.deployment.clone()).collect();
    plan.surges = surges;
    log.complete(&mut plan, options);
    plan.beside_leaving_nodes().judged(options)
}
