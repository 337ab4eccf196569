//! How Karpenter replaces the nodes of a pool that has changed: a new node first, then a drain with no pacing.

use std::time::Duration;

use hashbrown::HashMap;

use super::drain_log::DrainLog;
use super::forecast::Plan;
use super::left_behind::{note_empty_dirs, note_local_traffic};
use super::managed::leave_out_agents;
use crate::Text;
use crate::api::Node;
use crate::api::caveats::Caveats;
use crate::kube::Assumptions;
use crate::kube::autoscaler::drifted_nodes;
use crate::ops::drain::{Drain, DrainOptions, Mode, Report};
use crate::sim::{Reported, Scene, Step};
use crate::state::{Cluster, NodeId, find};

#[derive(Default)]
pub(super) struct Drift {
    node_start: Duration,
    /// For each pool, the nodes whose turn has not come, with their successors. The last is next.
    waiting: Vec<Vec<(NodeId, Node)>>,
    pool_of: HashMap<Text, usize>,
    held: usize,
    caveats: Caveats,
    log: DrainLog,
}

impl Drift {
    /// Also returns its first steps.
    pub(super) fn begin(before: &Cluster, after: &mut Cluster, assumptions: Assumptions) -> (Self, Step) {
        let Assumptions { node_start, now, .. } = assumptions;
        let (mut drift, mut steps) = (Self { node_start, ..Self::default() }, Vec::new());
        for pool in &after.objects().node_pools.clone() {
            let Some(old) = find(&before.objects().node_pools, |it| &it.meta, "", &pool.meta.name) else { continue };
            let mut waiting = Vec::new();
            for (node, fate) in drifted_nodes(after, old, pool, now).into_iter().rev() {
                match fate {
                    Ok(successor) => waiting.push((node, successor)),
                    Err(why) => {
                        drift.held += 1;
                        drift.caveats.add_about(
                            format!("these nodes drift, and are not replaced while {why}"),
                            after.fleet[node].name(),
                        );
                    }
                }
            }
            if !waiting.is_empty() {
                let doubt =
                    "the nodes drift, and Karpenter is taken to replace each by one of its size, in any hour, for";
                drift.caveats.add_about(doubt, pool.stand_in());
            }
            drift.waiting.push(waiting);
            let size = after.fleet.filter(|node| pool.has(node)).len();
            for _ in 0..pool.disruption.allowed("Drifted", size).min(size) {
                steps.extend(drift.replace_next(after, drift.waiting.len() - 1));
            }
        }
        (drift, Step::Later(steps))
    }

    fn replace_next(&mut self, cluster: &Cluster, pool: usize) -> Vec<(Duration, Step)> {
        let Some((id, successor)) = self.waiting[pool].pop() else { return Vec::new() };
        let node = cluster.fleet[id].clone();
        self.pool_of.insert(node.name().into(), pool);
        let drain = Drain::new(vec![node], options(), Mode::Forecast, Vec::new());
        [Step::PutNode(Box::new(successor)), Step::run(drain)].map(|step| (self.node_start, step)).into()
    }

    pub(super) fn note(&mut self, scene: &mut Scene<'_, '_>, report: Reported) {
        match report {
            Reported::Drain(Report::NodeEnded { node, errors, .. }) if errors.is_empty() => {
                let cluster = &*scene.plane.api.cluster;
                scene.steps.extend(cluster.fleet.find(&node).map(|id| (Duration::ZERO, Step::RemoveNode(id))));
                scene.steps.extend(self.replace_next(cluster, self.pool_of[&node]));
            }
            other => self.log.note(scene, other, &options()),
        }
    }

    pub(super) fn complete(self, plan: &mut Plan<'_>) {
        plan.undrifted = self.held + self.waiting.iter().map(Vec::len).sum::<usize>();
        plan.caveats.merge(&self.caveats);
        if !self.pool_of.is_empty() {
            leave_out_agents(plan);
            note_empty_dirs(plan);
            note_local_traffic(plan);
            self.log.complete(plan, &options());
        }
    }
}

fn options() -> DrainOptions {
    DrainOptions {
        force: true,
        ignore_daemonsets: true,
        delete_emptydir_data: true,
        ignore_returning: true,
        ..DrainOptions::default()
    }
}
