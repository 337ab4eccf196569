//! The scheduler's filters. They say where a pod *can* go; which of those nodes wins is not predictable.

mod candidate;
mod census;
mod obstacle;
#[cfg(test)]
mod reference;
mod room;
mod topology;
mod volumes;

use std::collections::BTreeMap;

pub use candidate::{Candidate, Occupant};
use census::Census;
use hashbrown::HashMap;
pub use obstacle::Obstacle;
use room::Room;

use crate::Text;
use crate::api::caveats::Caveats;
use crate::api::taint::{Effect, Taint, UNSCHEDULABLE};
use crate::api::{Kind, Node, Phase, PodSpec};
use crate::policy::PoolNodes;
use crate::state::{Cluster, Fleet, NodeId, NodeSet};

/// Like the real scheduler on a large cluster, placement scores only this many of the nodes that fit.
const SCORED_NODES: usize = 32;

/// The nodes that one obstacle rules out.
pub struct Exclusion {
    pub obstacle: Obstacle,
    pub nodes: NodeSet,
}

impl From<PoolNodes<'_>> for Exclusion {
    fn from(closed: PoolNodes<'_>) -> Self {
        Self { obstacle: Obstacle::Dedicated(closed.pool.name().into()), nodes: closed.nodes.clone() }
    }
}

/// Why a pod fits nowhere.
pub struct Unschedulable {
    /// The filter that took the last nodes away. `None` if no node passes its selectors, the taints and the cordons.
    pub obstacle: Option<Obstacle>,
    /// The nodes that would do if they had room.
    pub full: NodeSet,
    /// Whether other pods coming or going could end it, on any node.
    pub depends_on_neighbours: bool,
}

pub struct Placement {
    pub node: NodeId,
    /// Whether it could just as well land on a node that it should leave.
    pub may_return: bool,
}

/// Whether a pod with this spec can be bound to a node, going by its name, labels, taints and cordon alone.
pub(crate) fn open_to(fleet: &Fleet, spec: &PodSpec) -> NodeSet {
    let open = fleet.selected_by(spec).without(&fleet.untolerated(&spec.tolerations, effects_on(spec)));
    if passes_cordons(spec) { open } else { open.without(fleet.cordoned()) }
}

/// What [`open_to`] holds against one node.
pub(crate) fn obstacles_at(node: &Node, spec: &PodSpec) -> Vec<Obstacle> {
    let cordoned = (node.unschedulable && !passes_cordons(spec)).then_some(Obstacle::Cordoned);
    let other = spec.node_name.clone().filter(|name| name != node.name()).map(Obstacle::NamesOtherNode);
    let taints = node.taints().filter(|taint| stops(spec, taint)).cloned().map(Obstacle::Taint);
    let unmet = spec.choice.unmet(node.name(), &node.labels).into_iter().map(Obstacle::Unmet);
    cordoned.into_iter().chain(other).chain(taints).chain(unmet).collect()
}

/// A pod with `nodeName` never meets the scheduler, and the kubelet minds only NoExecute.
fn effects_on(spec: &PodSpec) -> &'static [Effect] {
    if spec.node_name.is_some() { &[Effect::NoExecute] } else { &[Effect::NoSchedule, Effect::NoExecute] }
}

fn stops(spec: &PodSpec, taint: &Taint) -> bool {
    effects_on(spec).contains(&taint.effect) && !spec.tolerations.tolerate(taint)
}

fn passes_cordons(spec: &PodSpec) -> bool {
    spec.node_name.is_some() || spec.tolerations.tolerate(&Taint::valueless(UNSCHEDULABLE, Effect::NoSchedule))
}

/// The scheduler's view of a cluster, which a forecast moves pods in and out of.
pub struct Scheduler<'a> {
    cluster: &'a Cluster,
    fleet: &'a Fleet,
    room: Room<'a>,
    census: Census,
    exclusive_claims: HashMap<(Text, Text), u32>,
    next_node: usize,
    pub caveats: Caveats,
}

impl<'a> Scheduler<'a> {
    /// `fleet` is the cluster's own, or a changed copy of it.
    pub fn new(cluster: &'a Cluster, fleet: &'a Fleet) -> Self {
        let mut scheduler = Self {
            cluster,
            fleet,
            room: Room::new(fleet),
            census: Census::new(cluster),
            exclusive_claims: HashMap::new(),
            next_node: 0,
            caveats: Caveats::default(),
        };
        for (id, pod) in cluster.pods().filter(|(_, pod)| pod.phase != Phase::Finished) {
            let Some(node) = cluster.node_of(id) else { continue };
            scheduler.add(node, pod.into());
            if pod.is_terminating() {
                scheduler.mark_terminating(node, pod.into());
            }
        }
        scheduler
    }

    pub fn add(&mut self, node: NodeId, pod: Occupant<'_>) {
        self.room.take(node, pod.spec);
        self.census.add(node, pod);
        self.exclusive_claims_of(pod).for_each(|claim| *self.exclusive_claims.entry(claim).or_default() += 1);
    }

    /// A terminating pod still holds resources, ports and affinity, but no longer counts for topology spread.
    pub(crate) fn mark_terminating(&mut self, node: NodeId, pod: Occupant<'_>) {
        self.census.mark_terminating(node, pod);
    }

    /// Takes away a pod that is terminating.
    pub fn remove(&mut self, node: NodeId, pod: Occupant<'_>) {
        self.room.release(node, pod.spec);
        self.census.remove(node, pod);
        self.exclusive_claims_of(pod).for_each(|claim| *self.exclusive_claims.entry(claim).or_insert(1) -= 1);
    }

    fn exclusive_claims_of<'p>(&self, pod: Occupant<'p>) -> impl Iterator<Item = (Text, Text)> + use<'a, 'p> {
        let cluster = self.cluster;
        let is_exclusive = move |name: &&Text| cluster.claim(pod.namespace, name).is_some_and(|claim| claim.single_pod);
        pod.claims.iter().filter(is_exclusive).map(move |name| ((**pod.namespace).clone(), name.clone()))
    }

    /// Every obstacle, with all the nodes that it rules out. A node under none of them fits.
    pub(crate) fn survey(&mut self, pod: &Candidate<'_>) -> Vec<Exclusion> {
        let (needs, mut found) = (self.room.needs(pod.spec()), BTreeMap::new());
        for (id, node) in self.fleet.iter() {
            let lacking = self.room.obstacles(id, &needs, &pod.spec().host_ports);
            for obstacle in obstacles_at(node, pod.spec()).into_iter().chain(lacking) {
                found.entry(obstacle).or_insert_with(|| self.fleet.none()).insert(id);
            }
        }
        for exclusion in self.exclusions(pod).into_iter().filter(|exclusion| !exclusion.nodes.is_empty()) {
            found.entry(exclusion.obstacle).or_insert_with(|| self.fleet.none()).add_all(&exclusion.nodes);
        }
        found.into_iter().map(|(obstacle, nodes)| Exclusion { obstacle, nodes }).collect()
    }

    /// Binds the pod to a node that fits, outside `leaving` if it can.
    pub fn place(&mut self, pod: &Candidate<'_>, leaving: &NodeSet) -> Result<Placement, Unschedulable> {
        let (fleet, spec) = (self.fleet, pod.spec());
        let mut open = open_to(fleet, spec);
        let mut impasse = Unschedulable { obstacle: None, full: fleet.none(), depends_on_neighbours: false };
        for exclusion in self.exclusions(pod) {
            if open.meets(&exclusion.nodes) {
                impasse.depends_on_neighbours |= exclusion.obstacle.depends_on_neighbours();
                open = open.without(&exclusion.nodes);
                impasse.obstacle = Some(exclusion.obstacle);
            }
        }
        let needs = self.room.needs(spec);
        let fits = |node: &NodeId| self.room.fits(*node, &needs, &spec.host_ports);
        let best_of = |nodes: &NodeSet| {
            let sample =
                (!nodes.is_empty()).then(|| nodes.iter_from(self.next_node).filter(fits).take(SCORED_NODES))?;
            let sample: Vec<_> = sample.collect();
            Some((*sample.iter().rev().max_by_key(|&&node| self.room.share_free(node))?, *sample.last()?))
        };

        let shunned = |taint: &Taint| taint.effect == Effect::PreferNoSchedule && !spec.tolerations.tolerate(taint);
        let staying = open.clone().without(leaving);
        let calm = staying.clone().without(&fleet.by_taints(|taints| taints.iter().any(shunned)));
        let preferred = calm.clone().within(&fleet.matching_any(&spec.choice.preferred));
        let Some((node, last_scored)) = [&preferred, &calm, &staying, &open].into_iter().find_map(best_of) else {
            if let Some(node) = open.iter().max_by_key(|&node| self.room.share_free(node)) {
                impasse.obstacle = self.room.obstacles(node, &needs, &spec.host_ports).into_iter().next();
            }
            return Err(Unschedulable { full: open, ..impasse });
        };
        let may_return = open.within(leaving).iter().any(|node| fits(&node));
        self.next_node = last_scored.index() + 1;
        self.add(node, pod.occupant());
        Ok(Placement { node, may_return })
    }

    /// Whether the pod would fit on `node` once `victims` had gone from it.
    pub(crate) fn fits_without(&mut self, pod: &Candidate<'_>, node: NodeId, victims: &[&PodSpec]) -> bool {
        let needs = self.room.needs(pod.spec());
        victims.iter().for_each(|victim| self.room.release(node, victim));
        let fits = self.room.fits(node, &needs, &pod.spec().host_ports);
        victims.iter().for_each(|victim| self.room.take(node, victim));
        fits
    }

    /// The filters that work on whole sets of nodes, apart from those of [`open_to`].
    fn exclusions(&mut self, pod: &Candidate<'_>) -> Vec<Exclusion> {
        self.note_doubts(pod);
        let everywhere = |obstacle| Exclusion { obstacle, nodes: self.fleet.all() };
        let mut exclusions = Vec::from_iter(pod.admitted.refusal.clone().map(Obstacle::Refused).map(everywhere));
        if !pod.is_mirror {
            let closed = self.cluster.closed_to(pod.namespace, &pod.spec().tolerations, pod.target.is_some());
            exclusions.extend(closed.map(Exclusion::from));
        }
        exclusions.extend(pod.target.map(|target| Exclusion {
            obstacle: Obstacle::MadeForOtherNode(target.into()),
            nodes: self.fleet.all_but(&self.fleet.set_of(self.fleet.find(target))),
        }));
        if pod.spec().node_name.is_none() {
            let in_use = |claim: &(Text, Text)| self.exclusive_claims.get(claim).is_some_and(|&users| users > 0);
            let taken = self.exclusive_claims_of(pod.occupant()).filter(in_use);
            exclusions.extend(taken.map(|(_, claim)| everywhere(Obstacle::ClaimInUse(claim))));
            exclusions.extend(volumes::exclusions(self.cluster, self.fleet, pod, &mut self.caveats));
            exclusions.extend(topology::exclusions(self.fleet, &mut self.census, pod.occupant()));
        }
        exclusions
    }

    fn note_doubts(&mut self, pod: &Candidate<'_>) {
        let (spec, objects) = (pod.spec(), self.cluster.objects());
        spec.unmodelled.iter().for_each(|doubt| self.caveats.add_about(doubt.to_string(), pod.subject));
        let mut terms = spec.topology.affinity.iter().chain(&spec.topology.anti_affinity);
        if objects.namespaces.is_empty()
            && !self.cluster.has_all(Kind::Namespace)
            && terms.any(|term| term.namespace_selector.as_ref().is_some_and(|selector| !selector.is_empty()))
        {
            self.caveats
                .add_about("the input has no Namespaces, whose labels matter to the pod affinity of", pod.subject);
        }
    }

    /// Says so if the room on some nodes is not known.
    pub(crate) fn note_unknown_sizes(&mut self) {
        for node in self.fleet.nodes().filter(|node| node.allocatable.is_none()) {
            self.caveats.add_about("nodes without status.allocatable are taken to have room for anything", node.name());
        }
    }
}
