//! Finds one pod a node (`pkg/scheduler/schedule_one.go`).

use std::cmp::Reverse;

use super::candidate::Candidate;
use super::contest::Contest;
use super::dynamic_resources::without_free_devices;
use super::filter::{by_other_objects, by_room};
use super::node_filters::open_to;
use super::obstacle::{Exclusion, Obstacle};
use super::score;
use super::volumes::attach_limits;
use crate::api::PodSpec;
use crate::api::caveats::Caveats;
use crate::api::taint::Effect;
use crate::state::{Cluster, CountsId, Fleet, NodeId, NodeSet, Occupancy};

/// The scheduler compares all the nodes that fit, unless there are more than this.
const ALL_COMPARED: usize = 100;
/// It then compares some from a moving start. This takes fewer, as no choice would be surely its.
const SAMPLE: usize = 32;
/// What `ImageLocality` gives a node for an image of 150 MB that half the nodes have. Which have it is left to chance.
const IMAGE_SCORE: i64 = 5;

/// Why a pod fits nowhere.
#[derive(Default)]
pub(super) struct Unschedulable {
    /// The filter that took the last nodes away. `None` if no node passes its selectors, the taints and the cordons.
    pub(super) obstacle: Option<Obstacle>,
    /// The nodes that would do if they had room.
    pub(super) full: NodeSet,
    /// The other pods whose coming or going could end it.
    pub(super) depends_on: Vec<CountsId>,
}

impl Unschedulable {
    fn narrow(&mut self, feasible: &mut NodeSet, exclusions: Vec<Exclusion>) {
        for exclusion in exclusions {
            if feasible.meets(&exclusion.nodes) {
                feasible.remove_all(&exclusion.nodes);
                self.depends_on.extend(exclusion.depends_on);
                self.obstacle = Some(exclusion.obstacle);
            }
        }
    }
}

pub(super) struct Placement {
    pub(super) node: NodeId,
    /// Whether it could just as well land on a node that is being emptied, or fits only where it is evicted again.
    pub(super) may_return: bool,
}

#[derive(Default)]
pub(super) struct Scheduler {
    /// The nodes that are being emptied. Pods go there only if they fit nowhere else.
    pub(super) leaving: NodeSet,
    /// The nodes that an autoscaler has added. A pod that fits elsewhere does not rely on them, so it goes elsewhere.
    pub(super) provisioned: NodeSet,
    /// Whether those have no room for a pod whose topology spread the autoscaler would not allow there.
    pub(super) is_spread_capped: bool,
    /// Breaks ties. Without it, the first node wins.
    pub(super) chance: Option<fastrand::Rng>,
    pub(super) contest: Contest,
    next_node: usize,
}

impl Scheduler {
    pub(super) fn select_node(
        &mut self,
        cluster: &Cluster,
        pod: &Candidate<'_>,
        caveats: &mut Caveats,
    ) -> Result<Placement, Unschedulable> {
        let fleet = &cluster.fleet;
        let spec = pod.spec();
        let mut occupancy = cluster.occupancy();
        let mut failure = Unschedulable::default();
        let mut feasible = open_to(fleet, spec);
        failure.narrow(&mut feasible, by_other_objects(cluster, &mut occupancy, pod, caveats));
        if self.is_spread_capped && !spec.topology.spread.is_empty() {
            feasible.remove_all(&self.provisioned);
        }
        failure.full = feasible.clone();
        failure.narrow(&mut feasible, by_room(fleet, &mut occupancy.resources, spec, &failure.full));
        failure.narrow(&mut feasible, attach_limits(cluster, &mut occupancy, pod));
        let without_devices = without_free_devices(cluster, &occupancy, pod, &feasible);
        failure.narrow(&mut feasible, without_devices);

        let evicting = evicting(fleet, spec, &feasible);
        self.contest.note(cluster, &mut occupancy.resources, pod, &feasible, &evicting, &failure.full);

        let mut staying = feasible.clone().without(&self.leaving);
        if evicting.meets(&staying) {
            let doubt = "new pods may land under a NoExecute taint that they tolerate only for a time, for";
            caveats.add_about(doubt, pod.subject);
            staying.remove_all(&evicting);
        }
        if !staying.is_within(&self.provisioned) {
            staying.remove_all(&self.provisioned);
        }
        let node = self
            .best_of(cluster, &mut occupancy, pod, if staying.is_empty() { &feasible } else { &staying })
            .ok_or(failure)?;
        Ok(Placement { node, may_return: staying.is_empty() || feasible.meets(&self.leaving) })
    }

    fn best_of(
        &mut self,
        cluster: &Cluster,
        occupancy: &mut Occupancy,
        pod: &Candidate<'_>,
        nodes: &NodeSet,
    ) -> Option<NodeId> {
        let are_all_compared = nodes.len() <= ALL_COMPARED;
        let scored =
            if are_all_compared { nodes.iter().collect() } else { self.sample(&cluster.fleet, pod.spec(), nodes) };
        if scored.len() <= 1 {
            return scored.first().copied();
        }
        let mut scores = score::by_resources(cluster, &mut occupancy.resources, pod, &scored);
        if are_all_compared {
            score::add_preferences(cluster, &mut occupancy.pods, pod, &scored, &mut scores);
        }
        let ranks = scored.iter().zip(scores).map(|(&node, score)| match &mut self.chance {
            Some(chance) => {
                (score + IMAGE_SCORE * i64::from(cluster.fleet[node].marks.has_images && chance.bool()), chance.u32(..))
            }
            None => (score, 0),
        });
        scored.iter().copied().zip(ranks).max_by_key(|&(node, rank)| (rank, Reverse(node))).map(|(node, _)| node)
    }

    /// A real sample is large enough to have a node that the pod prefers, so only those are taken.
    fn sample(&mut self, fleet: &Fleet, spec: &PodSpec, nodes: &NodeSet) -> Vec<NodeId> {
        let calm = nodes.clone().without(&fleet.untolerated(&spec.tolerations, &[Effect::PreferNoSchedule]));
        let preferred = calm.clone().within(&fleet.matching_any(spec.choice.preferred_terms()));
        let best = [&preferred, &calm].into_iter().find(|nodes| !nodes.is_empty()).unwrap_or(nodes);
        let sample = Vec::from_iter(best.iter_from(self.next_node).take(SAMPLE));
        self.next_node = sample.last().map_or(0, |last| last.index() + 1);
        sample
    }
}

/// Those of `nodes` that would evict the pod again.
fn evicting(fleet: &Fleet, spec: &PodSpec, nodes: &NodeSet) -> NodeSet {
    let tainted = nodes.clone().within(&fleet.untolerated(&[], &[Effect::NoExecute]));
    fleet.set_of(tainted.iter().filter(|&node| spec.tolerations.evicted_by(fleet[node].taints()).is_some()))
}
