//! The forecast for nodes that stop reporting.

use std::rc::Rc;
use std::time::Duration;

use hashbrown::HashSet;

use super::dips::Dip;
use super::draws::{Thoroughness, worst_of};
use super::forecast::{Eviction, Plan, Violation};
use super::outcome::{Background, Outcome};
use crate::api::Pod;
use crate::api::caveats::Caveats;
use crate::api::taint::{Effect, Taint, UNREACHABLE};
use crate::api::toleration::Stay;
use crate::kube::Assumptions;
use crate::kube::autoscaler::PoolName;
use crate::kube::dependencies::{QuorumLoss, quorum_loss};
use crate::ops::drain::DrainOptions;
use crate::sim::Step;
use crate::state::{Cluster, NodeId, NodeSet, PodId};

/// How nodes fail.
#[derive(Clone, Copy)]
pub struct Failure {
    /// How long the control plane waits for a heartbeat.
    pub grace: Duration,
    /// Whether their Nodes are deleted as soon as that is over, as a cloud does once the machines are gone.
    pub is_gone: bool,
}

impl Failure {
    pub const GONE: Self = Self { grace: Duration::from_secs(50), is_gone: true };

    fn steps(self, nodes: &NodeSet, quorum: Option<QuorumLoss>) -> Vec<Step> {
        if quorum.is_some() {
            return vec![Step::StopControlPlane(nodes.clone())];
        }
        let deletions = nodes.iter().filter(|_| self.is_gone).map(|node| (self.grace, Step::RemoveNode(node)));
        let stop = Step::StopKubelets { nodes: nodes.clone(), grace: self.grace };
        vec![Step::MarkLeaving(nodes.clone()), stop, Step::Later(deletions.collect())]
    }
}

fn background(cluster: &mut Cluster, assumptions: Assumptions) -> Background {
    Background::of(cluster, Assumptions { is_race: true, ..assumptions })
}

/// Plays [`Failure::GONE`] on one cluster again and again.
pub(in crate::answers) struct Losses(Background);

/// The part of a plan that tells what is left.
pub(in crate::answers) struct Aftermath {
    pub(in crate::answers) evictions: Vec<Eviction>,
    pub(in crate::answers) violations: Vec<Violation>,
    pub(in crate::answers) dips: Vec<Dip>,
    /// Those that an autoscaler has to grow.
    pub(in crate::answers) pools: Vec<Rc<PoolName>>,
    pub(in crate::answers) quorum: Option<(NodeId, QuorumLoss)>,
    pub(in crate::answers) caveats: Caveats,
}

impl Losses {
    pub(in crate::answers) fn of(cluster: &mut Cluster, assumptions: Assumptions) -> Self {
        Self(background(cluster, assumptions))
    }

    /// `look` is shown the cluster at the end. It is then as it was.
    pub(in crate::answers) fn play<T>(
        &self,
        cluster: &mut Cluster,
        nodes: &NodeSet,
        look: impl Fn(&Cluster) -> T,
    ) -> (Aftermath, T) {
        let quorum = lost_quorum(cluster, nodes);
        let steps = || Failure::GONE.steps(nodes, quorum.map(|(_, loss)| loss));
        let mut play = |draw| self.0.play(cluster, draw, steps(), &mut |_, _| (), &look);
        let (outcome, seen) = worst_of(play(0), Thoroughness::WorstOnly, play);
        let Outcome { evictions, violations, dips, pools, caveats, .. } = outcome;
        (Aftermath { evictions, violations, dips, pools: pools.into_keys().collect(), quorum, caveats }, seen)
    }
}

/// Times count from the nodes' last heartbeat.
pub fn fail<'a>(cluster: &'a mut Cluster, targets: &NodeSet, failure: Failure, assumptions: Assumptions) -> Plan<'a> {
    let (background, quorum) = (background(cluster, assumptions), lost_quorum(cluster, targets));
    let steps = || failure.steps(targets, quorum.map(|(_, loss)| loss));
    let mut play = |draw| background.play(cluster, draw, steps(), &mut |_, _| (), |_| ());
    let (outcome, ()) = worst_of(play(0), Thoroughness::Full, play);
    let cluster = &*cluster;
    let evicted_anyway = outcome.unmoved.clone();
    let mut plan = outcome.into_plan(cluster, targets.clone());
    for &pod in targets.iter().filter(|_| !failure.is_gone).flat_map(|node| cluster.pods_on(node)) {
        note_doubts(cluster, &cluster[pod], &mut plan.caveats);
    }
    plan.quorum = quorum;
    plan.never_evicted = never_evicted(&plan, &evicted_anyway);
    plan.judged(&DrainOptions::default())
}

/// With the first control-plane node among them.
pub(super) fn lost_quorum(cluster: &Cluster, nodes: &NodeSet) -> Option<(NodeId, QuorumLoss)> {
    let loss = quorum_loss(cluster, nodes)?;
    Some((nodes.iter().min_by_key(|&node| !cluster.fleet[node].is_control_plane())?, loss))
}

/// A DaemonSet's pod and a mirror pod serve only their own node.
fn never_evicted(plan: &Plan<'_>, evicted_anyway: &[PodId]) -> Vec<PodId> {
    let evicted: HashSet<_> = plan.evictions.iter().map(|it| it.pod).chain(evicted_anyway.iter().copied()).collect();
    let stays = |id: &PodId| {
        let pod = &plan.cluster[*id];
        pod.is_healthy() && !pod.is_daemon() && !pod.mirror && !evicted.contains(id)
    };
    let down_for_good = plan.dips.iter().filter(|dip| dip.after == 0);
    down_for_good.flat_map(|dip| plan.cluster[dip.workload].pods.iter().copied()).filter(stays).collect()
}

fn note_doubts(cluster: &Cluster, pod: &Pod, caveats: &mut Caveats) {
    let mut claims = pod.extras().claims.iter().filter_map(|name| cluster.claim(&pod.meta.namespace, name));
    if claims.any(|claim| claim.single_node && cluster.volume_of(claim).is_none_or(|volume| volume.driver.is_none())) {
        let doubt = "until the node is tainted out-of-service, a ReadWriteOnce volume may stay attached to it for";
        caveats.add_about(doubt, &pod.meta);
    }
    let stays = pod.spec.tolerations.stay(&Taint::valueless(UNREACHABLE, Effect::NoExecute)) == Stay::ForEver;
    if stays && pod.is_active() && !pod.is_daemon() && !pod.mirror {
        caveats.add_about("pods that tolerate unreachable nodes forever are neither evicted nor replaced", &pod.meta);
    }
}
