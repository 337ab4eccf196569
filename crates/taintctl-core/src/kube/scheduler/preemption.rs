//! DefaultPreemption (`pkg/scheduler/framework/preemption`): which pods make way for one that fits nowhere.

use std::cmp::Reverse;
use std::time::Duration;

use hashbrown::HashMap;

use super::candidate::Candidate;
use super::dry_run::DryRun;
use super::dynamic_resources::without_free_devices;
use super::filter::{by_other_objects, by_room};
use super::lot::lot_of;
use super::node_filters::open_to;
use super::volumes::attach_limits;
use crate::api::caveats::Caveats;
use crate::api::time::Time;
use crate::state::{BudgetId, Cluster, CountsId, NodeId, NodeSet, Occupancy, PodId};

/// The scheduler compares all the nodes where preemption could help, unless there are more than this.
const ALL_COMPARED: usize = 100;
/// It then compares some from a random start. This takes fewer, as no choice would be surely its.
const SAMPLE: usize = 8;

/// The pods that have to leave one node.
pub(super) struct Victims {
    pub(super) node: NodeId,
    /// The most important first.
    pub(super) pods: Vec<PodId>,
    /// How many of them go although their budget allows no more.
    pub(super) violations: usize,
}

impl Victims {
    /// The lowest is chosen (`pickOneNodeForPreemption`).
    fn cost(&self, cluster: &Cluster, draw: u64) -> impl Ord + use<> {
        let priorities = self.pods.iter().map(|&pod| i64::from(cluster[pod].spec.priority));
        let sum: i64 = priorities.map(|priority| priority + (1 << 31)).sum();
        let worst = self.pods.first().map(|&pod| (cluster[pod].spec.priority, Reverse(started(cluster, pod, draw))));
        (self.violations, worst.map(|(priority, _)| priority), sum, self.pods.len(), worst)
    }
}

/// The nodes that might take a pod once all their pods of lower priority were gone.
struct Options {
    nodes: NodeSet,
    /// The nodes that other pods close to it by more than their resources and ports.
    closed: NodeSet,
    /// The pods whose going could open a node, or close one.
    neighbours: Vec<CountsId>,
}

#[derive(Default)]
pub(super) struct Preemption {
    pub(super) draw: u64,
    next_node: usize,
    /// Once a budget is broken, a long search to spare another changes no verdict.
    has_broken_budget: bool,
}

impl Preemption {
    /// It turns to the `leaving` nodes last. `allowed` gives a budget's `disruptionsAllowed`.
    pub(super) fn choose(
        &mut self,
        cluster: &Cluster,
        pod: &Candidate<'_>,
        leaving: &NodeSet,
        allowed: &mut dyn FnMut(BudgetId) -> u32,
        caveats: &mut Caveats,
    ) -> Option<Victims> {
        let occupancy = &mut *cluster.occupancy();
        let options = options(cluster, occupancy, pod);
        let mut search = Search { cluster, occupancy, pod, options: &options, allowed, draw: self.draw };
        let staying = options.nodes.clone().without(leaving);
        let found = match staying.len() {
            ..=ALL_COMPARED => staying.iter().filter_map(|node| search.victims_on(node)).collect(),
            _ => self.sample(&mut search, &staying, caveats),
        };
        let best = found.into_iter().min_by_key(|victims| victims.cost(cluster, self.draw));
        let best = best.or_else(|| options.nodes.clone().within(leaving).iter().find_map(|it| search.victims_on(it)));
        // Nothing has really moved, so no waiting pod need be tried again.
        occupancy.pods.take_changed();
        self.has_broken_budget |= best.as_ref().is_some_and(|victims| victims.violations > 0);
        best
    }

    /// A real sample is large enough to have a node where placeholders make the room, so those come first.
    fn sample(&mut self, search: &mut Search<'_>, nodes: &NodeSet, caveats: &mut Caveats) -> Vec<Victims> {
        let Search { cluster, pod, .. } = *search;
        let with_placeholders = with_room_from(cluster, search.occupancy, pod, pod.spec().priority.min(0), nodes);
        let others = nodes.clone().without(&with_placeholders);
        let mut found: Vec<Victims> = Vec::new();
        for node in with_placeholders.iter_from(self.next_node).chain(others.iter_from(self.next_node)) {
            found.extend(search.victims_on(node));
            self.next_node = node.index() + 1;
            let is_content = self.has_broken_budget || found.iter().any(|victims| victims.violations == 0);
            if found.len() >= if is_content { SAMPLE } else { ALL_COMPARED } {
                break;
            }
        }
        if !found.is_empty() {
            caveats.add("among more than 100 nodes the scheduler preempts on a random few, so other pods may be hit");
        }
        found
    }
}

fn options(cluster: &Cluster, occupancy: &mut Occupancy, pod: &Candidate<'_>) -> Options {
    let priority = pod.spec().priority;
    let mut options =
        Options { nodes: open_to(&cluster.fleet, pod.spec()), closed: NodeSet::default(), neighbours: Vec::new() };
    for exclusion in by_other_objects(cluster, occupancy, pod, &mut Caveats::default()) {
        let mut hopeless = exclusion.nodes.clone();
        // Victims are sought only on the node itself.
        if let Some(counts) = exclusion.depends_on.filter(|_| exclusion.obstacle.is_lifted_by_preemption()) {
            occupancy.pods[counts].nodes_with_pods_below(priority).for_each(|node| hopeless.remove(node));
        }
        options.nodes.remove_all(&hopeless);
        options.closed.add_all(&exclusion.nodes);
        options.neighbours.extend(exclusion.depends_on);
    }
    attach_limits(cluster, occupancy, pod).iter().for_each(|exclusion| options.closed.add_all(&exclusion.nodes));
    options.nodes = with_room_from(cluster, occupancy, pod, priority, &options.nodes);
    for exclusion in without_free_devices(cluster, occupancy, pod, &options.nodes) {
        options.nodes.remove_all(&exclusion.nodes);
    }
    options
}

/// Those of `nodes` that have room for the pod beside their pods of at least this priority.
fn with_room_from(
    cluster: &Cluster,
    occupancy: &mut Occupancy,
    pod: &Candidate<'_>,
    priority: i32,
    nodes: &NodeSet,
) -> NodeSet {
    if nodes.is_empty() {
        return nodes.clone();
    }
    let full = by_room(&cluster.fleet, cluster.resources_from(occupancy, priority), pod.spec(), nodes);
    full.iter().fold(nodes.clone(), |nodes, exclusion| nodes.without(&exclusion.nodes))
}

struct Search<'a> {
    cluster: &'a Cluster,
    occupancy: &'a mut Occupancy,
    pod: &'a Candidate<'a>,
    options: &'a Options,
    allowed: &'a mut dyn FnMut(BudgetId) -> u32,
    draw: u64,
}

impl Search<'_> {
    /// Takes off every pod of lower priority, and puts back all that can stay (`SelectVictimsOnNode`).
    fn victims_on(&mut self, node: NodeId) -> Option<Victims> {
        let cluster = self.cluster;
        let mut lower = cluster.pods_on(node).to_vec();
        lower.retain(|&pod| cluster[pod].takes_room() && cluster[pod].spec.priority < self.pod.spec().priority);
        lower.sort_by_key(|&pod| importance(cluster, pod, self.draw));
        let (guarded, unguarded) = self.split_by_budgets(&lower);

        let is_closed = self.options.closed.contains(node);
        let mut dry_run = DryRun::new(cluster, self.occupancy, self.pod, node, is_closed, &self.options.neighbours);
        lower.iter().for_each(|&pod| dry_run.take_off(pod));
        if !dry_run.fits() {
            return None;
        }
        let mut pods: Vec<_> = guarded.into_iter().filter(|&pod| !dry_run.reprieve(pod)).collect();
        let violations = pods.len();
        pods.extend(unguarded.into_iter().filter(|&pod| !dry_run.reprieve(pod)));
        pods.sort_by_key(|&pod| importance(cluster, pod, self.draw));
        (!pods.is_empty()).then_some(Victims { node, pods, violations })
    }

    /// The pods that a budget would not let go if all before them went, and the others.
    fn split_by_budgets(&mut self, pods: &[PodId]) -> (Vec<PodId>, Vec<PodId>) {
        let cluster = self.cluster;
        let mut left: HashMap<BudgetId, i64> = HashMap::new();
        pods.iter().partition(|&&pod| {
            let mut is_guarded = false;
            for budget in cluster.budgets_of(pod) {
                // Unlike the eviction API, the scheduler takes an empty selector for one that selects nothing.
                if !cluster[pod].labels.is_empty() && cluster[budget].selector.as_ref().is_some_and(|it| !it.is_empty())
                {
                    let left = left.entry(budget).or_insert_with(|| (self.allowed)(budget).into());
                    *left -= 1;
                    is_guarded |= *left < 0;
                }
            }
            is_guarded
        })
    }
}

/// The most important sorts first.
fn importance(cluster: &Cluster, pod: PodId, draw: u64) -> (Reverse<i32>, Time) {
    (Reverse(cluster[pod].spec.priority), started(cluster, pod, draw))
}

/// The scheduler goes by `status.startTime`, which is in whole seconds, and may be one after the pod's binding.
fn started(cluster: &Cluster, pod: PodId, draw: u64) -> Time {
    let node = || cluster.node_of(pod).map_or(0, |node| cluster.fleet.id_without_spares(node).index() as u64);
    let doubt = if draw == 0 { 0 } else { lot_of(cluster, pod, draw << 32 | node()) % 2000 };
    cluster[pod].arrived + Duration::from_millis(doubt)
}
