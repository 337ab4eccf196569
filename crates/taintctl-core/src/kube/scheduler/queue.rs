//! The scheduling queue (`pkg/scheduler/backend/queue`): pods wait here, highest priority first. One that fits nowhere
//! is tried again only after a change that could help it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use hashbrown::{HashMap, HashSet};

use super::candidate::Candidate;
use super::contest::Contest;
use super::diagnosis::Diagnosis;
use super::lot::lot_of;
use super::node_filters::open_to;
use super::preemption::Preemption;
use super::schedule_one::{Placement, Scheduler, Unschedulable};
use crate::Text;
use crate::api::intern::ByAddress;
use crate::api::labels::Labels;
use crate::api::{Node, Pod, PodSpec, Unmodelled};
use crate::kube::apiserver::ApiServer;
use crate::kube::event::{Cause, Event};
use crate::state::{Cluster, CountsId, FamilyId, NodeId, NodeSet, PodId};

/// All that the scheduler reads of a pod.
#[derive(PartialEq, Eq, Hash)]
struct Shape {
    family: FamilyId,
    spec: ByAddress<PodSpec>,
    labels: ByAddress<Labels>,
    claims: Vec<Text>,
    target: Option<Text>,
}

impl Shape {
    fn of(cluster: &Cluster, id: PodId) -> Self {
        let pod = &cluster[id];
        Self {
            family: cluster.family_id(id),
            spec: pod.spec.by_address(),
            labels: pod.labels.by_address(),
            claims: pod.extras().claims.clone(),
            target: pod.extras().target.clone(),
        }
    }
}

/// Pods of one shape. Once one fits nowhere, the others need not be tried.
#[derive(Default)]
struct EquivalentPods {
    pods: VecDeque<PodId>,
    unschedulable: Option<Unschedulable>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    priority: Reverse<i32>,
    lot: u64,
    /// The first pod that had the shape.
    pod: PodId,
}

impl Turn {
    /// The scheduler is quicker than the controllers, so priority seldom decides. Only the first draw goes by it.
    fn of(cluster: &Cluster, id: PodId, draw: u64) -> Self {
        let (spec, lot) = (&cluster[id].spec, lot_of(cluster, id, draw));
        Self { priority: Reverse(if draw == 0 { spec.priority } else { 0 }), lot, pod: id }
    }
}

#[derive(Default)]
pub(crate) struct SchedulingQueue {
    scheduler: Scheduler,
    draw: u64,
    waiting: BTreeMap<Turn, EquivalentPods>,
    turns: HashMap<Shape, Turn>,
    active: BTreeSet<Turn>,
    waiting_for_pods: HashMap<CountsId, BTreeSet<Turn>>,
    /// The nodes on which some waiting pod lacks only room, and those of them that a pod has just left.
    full_nodes: NodeSet,
    freed_nodes: NodeSet,
    has_node_opened: bool,
    has_node_closed: bool,
    preemption: Preemption,
}

impl SchedulingQueue {
    pub(crate) fn new(draw: u64) -> Self {
        let mut queue = Self { draw, ..Self::default() };
        queue.preemption.draw = draw;
        queue.scheduler.chance = (draw > 0).then(|| fastrand::Rng::with_seed(draw));
        queue
    }

    pub(crate) fn contest(&self) -> &Contest {
        &self.scheduler.contest
    }

    /// New pods keep off these nodes if they can.
    pub(crate) fn mark_leaving(&mut self, nodes: &NodeSet) {
        self.scheduler.leaving.add_all(nodes);
    }

    pub(crate) fn add(&mut self, cluster: &Cluster, pod: PodId) {
        let turn = *self.turns.entry(Shape::of(cluster, pod)).or_insert_with(|| Turn::of(cluster, pod, self.draw));
        let equivalent = self.waiting.entry(turn).or_default();
        equivalent.pods.push_back(pod);
        if equivalent.unschedulable.is_none() {
            self.active.insert(turn);
        }
    }

    pub(crate) fn on_pod_removed(&mut self, node: NodeId) {
        if self.full_nodes.contains(node) {
            self.freed_nodes.insert(node);
        }
    }

    /// A node is `None` before it is added and after it is removed.
    pub(crate) fn on_node_changed(&mut self, before: Option<&Node>, after: Option<&Node>) {
        match before.zip(after) {
            Some((old, new)) if !may_take_more(old, new) => self.has_node_closed |= old.taints != new.taints,
            _ => self.has_node_opened = true,
        }
    }

    /// Also for devices that are freed, since other nodes may reach them.
    pub(crate) fn on_devices_changed(&mut self) {
        self.has_node_opened = true;
    }

    pub(crate) fn has_pods_to_try(&self) -> bool {
        !self.active.is_empty()
    }

    /// An autoscaler has added these nodes, and bound waiting pods to them.
    pub(crate) fn on_nodes_provisioned(&mut self, nodes: &NodeSet, is_spread_capped: bool) {
        self.scheduler.provisioned.add_all(nodes);
        self.scheduler.is_spread_capped = is_spread_capped;
        self.has_node_opened = true;
    }

    /// Binds every pod that can be bound now.
    pub(crate) fn schedule(&mut self, api: &mut ApiServer<'_>) {
        self.retry_after_node_changes(api.cluster);
        loop {
            // One pod's arrival can let another follow, by affinity or by evening out a spread.
            self.retry_after_pod_changes(api.cluster);
            let Some(turn) = self.active.pop_first() else { return };
            self.schedule_first(api, turn);
        }
    }

    /// To be called before anybody rolls a checkpoint back, which forgets what has changed.
    pub(crate) fn retry_after_pod_changes(&mut self, cluster: &mut Cluster) {
        for counts in cluster.take_changed_counts() {
            self.active.extend(self.waiting_for_pods.remove(&counts).into_iter().flatten());
        }
    }

    fn retry_after_node_changes(&mut self, cluster: &Cluster) {
        let has_opened = std::mem::take(&mut self.has_node_opened);
        let has_closed = std::mem::take(&mut self.has_node_closed);
        let freed = Vec::from_iter(std::mem::take(&mut self.freed_nodes).iter());
        if !has_opened && !has_closed && freed.is_empty() {
            return;
        }
        for (&turn, equivalent) in &self.waiting {
            let Some(failure) = &equivalent.unschedulable else { continue };
            // A new taint can take an empty domain out of a spread.
            let honours_taints = || cluster[turn.pod].spec.topology.spread.iter().any(|it| it.honours_taints);
            // The room that a victim leaves has mostly been taken already.
            let has_room = || {
                let pod = &cluster[turn.pod];
                let mut nodes = freed.iter().filter(|&&node| failure.full.contains(node));
                nodes.any(|&node| could_have_room(cluster, &pod.spec, node, may_preempt(cluster, pod)))
            };
            if has_opened || (has_closed && honours_taints()) || has_room() {
                self.active.insert(turn);
            }
        }
    }

    fn schedule_first(&mut self, api: &mut ApiServer<'_>, turn: Turn) {
        let Some(equivalent) = self.waiting.get_mut(&turn) else { return };
        equivalent.unschedulable = None;
        let Some(pod) = equivalent.pods.pop_front() else {
            self.waiting.remove(&turn);
            self.turns.remove(&Shape::of(api.cluster, turn.pod));
            return;
        };
        let Err(failure) = self.place(api, pod) else {
            self.active.insert(turn);
            return;
        };
        for &counts in &failure.depends_on {
            self.waiting_for_pods.entry(counts).or_default().insert(turn);
        }
        self.full_nodes.add_all(&failure.full);
        let equivalent = self.waiting.entry(turn).or_default();
        equivalent.pods.push_front(pod);
        equivalent.unschedulable = Some(failure);
    }

    fn place(&mut self, api: &mut ApiServer<'_>, pod: PodId) -> Result<(), Unschedulable> {
        let cluster = &*api.cluster;
        if cluster[pod].is_terminating() || cluster[pod].node.is_some() {
            // It was deleted while it waited, or an autoscaler brought it a node.
        } else if cluster.objects().is_partial {
            let may_return = open_to(&cluster.fleet, &cluster[pod].spec).meets(&self.scheduler.leaving);
            api.bind_pod(pod, None, may_return);
        } else {
            match self.scheduler.select_node(cluster, &Candidate::waiting(cluster, pod), &mut api.caveats) {
                Ok(Placement { node, may_return }) => api.bind_pod(pod, Some(node), may_return),
                Err(failure) => self.preempt(api, pod).ok_or(failure)?,
            }
        }
        Ok(())
    }

    /// The real scheduler nominates the node, and keeps the room for the pod until the victims are gone. Here the pod
    /// is bound at once, which keeps the room just as well, and is held from starting until then.
    fn preempt(&mut self, api: &mut ApiServer<'_>, id: PodId) -> Option<()> {
        let cluster = &*api.cluster;
        if !may_preempt(cluster, &cluster[id]) {
            return None;
        }
        let leaving = &self.scheduler.leaving;
        let mut allowed = |budget| api.disruption.stored_status(cluster, budget).allowed();
        let candidate = Candidate::waiting(cluster, id);
        let victims = self.preemption.choose(cluster, &candidate, leaving, &mut allowed, &mut api.caveats)?;
        let cause = Cause::Preemption { by: cluster.family_name(id).to_string().into() };
        victims.pods.iter().for_each(|&victim| api.delete_pod(victim, cause.clone(), None));
        api.emit(Event::PodNominated { pod: id, victims: victims.pods });
        api.bind_pod(id, Some(victims.node), leaving.contains(victims.node));
        Some(())
    }

    /// Each group of pods that still waits, and why.
    pub(crate) fn unschedulable<'a>(
        &'a self,
        cluster: &'a Cluster,
    ) -> impl Iterator<Item = (&'a VecDeque<PodId>, Diagnosis)> {
        self.waiting.values().filter_map(|it| Some((&it.pods, self.diagnose(cluster, *it.pods.front()?)?)))
    }

    /// `None` unless the pod has been tried and fits nowhere.
    pub(crate) fn diagnose(&self, cluster: &Cluster, pod: PodId) -> Option<Diagnosis> {
        let failure = self.waiting[self.turns.get(&Shape::of(cluster, pod))?].unschedulable.as_ref()?;
        Some(Diagnosis::of(cluster, &Candidate::waiting(cluster, pod), failure))
    }
}

/// With `preempts`, once the node's pods of lower priority were gone.
fn could_have_room(cluster: &Cluster, spec: &PodSpec, node: NodeId, preempts: bool) -> bool {
    let occupancy = &mut *cluster.occupancy();
    let resources = if preempts { cluster.resources_from(occupancy, spec.priority) } else { &mut occupancy.resources };
    resources.headroom(&cluster.fleet, node, spec).is_enough()
}

fn may_take_more(old: &Node, new: &Node) -> bool {
    old.labels != new.labels
        || old.allocatable != new.allocatable
        || (old.unschedulable && !new.unschedulable)
        || has_lost_taint(old, new)
}

fn has_lost_taint(old: &Node, new: &Node) -> bool {
    let kept: HashSet<_> = new.taints().collect();
    old.taints().any(|taint| !kept.contains(taint))
}

/// The scheduler never sees a static pod, one that names its node, or one that is gated.
pub(super) fn may_preempt(cluster: &Cluster, pod: &Pod) -> bool {
    let is_gated = pod.spec.unmodelled.contains(&Unmodelled::SchedulingGates);
    !(pod.spec.never_preempts || pod.mirror || pod.spec.node_name.is_some() || is_gated)
        && cluster.may_have_pods_below(pod.spec.priority)
}
