//! The order in which a node's pods must move where they compete for room.
//!
//! The scheduler places each replacement by itself, and looks no further. So the pod with the fewest choices goes first,
//! and the next only once that has its node.

use std::cmp::Reverse;

use super::keys::PodKey;
use crate::Text;
use crate::api::Pod;
use crate::api::caveats::Caveats;
use crate::api::quantity::{CPU, MEMORY};
use crate::kube::autoscaler::Pools;
use crate::kube::dependencies::is_in_circle;
use crate::kube::devices::demands_of;
use crate::kube::operators::ManagedBudget;
use crate::kube::scheduler::{Placed, Placer, lot_of};
use crate::kube::{Assumptions, loss_of, successor};
use crate::state::{Cluster, NodeId, PodId};

/// How many orders are drawn by lot, if none of the obvious ones does.
const SHUFFLES: usize = 12;
/// With more pods left over than this, room is short in any order.
const MOST_TO_GAIN: usize = 2;
/// How many pods of the nodes that come later are kept room for. It bounds the work for each move.
const LOOK_AHEAD: usize = 48;

#[derive(Clone, Debug)]
pub struct MoveQuestion {
    /// The pods of one node that have yet to move.
    pub(super) pods: Vec<PodKey>,
    /// The nodes that the same drain empties, whose pods need room too.
    pub(super) nodes: Vec<Text>,
}

#[derive(Debug)]
pub enum NextMove {
    /// The order no longer matters.
    Any,
    Pod(PodKey),
    /// It is in a circle of dependencies, so the next waits until its replacement is ready.
    Backend(PodKey),
    /// In every order that was tried, some replacement finds no room, or preempts a pod that matters.
    NoRoom(PodKey),
}

impl MoveQuestion {
    /// The cluster is left as it was.
    pub fn answer(&self, cluster: &mut Cluster, assumptions: &Assumptions) -> NextMove {
        let mut own = Vec::from_iter(self.pods.iter().filter_map(|key| key.find_in(cluster)));
        own.retain(|&pod| needs_room(cluster, pod));
        let own_node = own.first().and_then(|&pod| cluster.node_of(pod));
        let others =
            self.nodes.iter().filter_map(|name| cluster.fleet.find(name)).filter(|&node| Some(node) != own_node);
        let mut later = Vec::from_iter(others.flat_map(|node| cluster.pods_on(node)).copied());
        later.retain(|&pod| needs_room(cluster, pod));
        later.truncate(LOOK_AHEAD);

        let cluster = &mut *cluster.checkpoint();
        // What has been evicted is as good as gone.
        for pod in own_node.map_or(Vec::new(), |node| cluster.pods_on(node).to_vec()) {
            cluster.set_pod_presence(pod, !cluster[pod].is_terminating());
        }
        let best = best_order(cluster, own, later);
        let pools =
            (assumptions.relies_on_others && !best.unplaced.is_empty()).then(|| Pools::of(cluster, assumptions.now));
        for &(pod, would_preempt) in best.unplaced.iter().filter(|(pod, _)| best.order.contains(pod)) {
            if would_preempt || !pools.as_ref().is_some_and(|pools| gets_new_node(cluster, pools, pod)) {
                return NextMove::NoRoom(PodKey::of(&cluster[pod]));
            }
        }
        let has_room =
            |pod: &&PodId| !cluster[**pod].is_expendable() && best.unplaced.iter().all(|(other, _)| other != *pod);
        let is_backend = |pod: &&PodId| cluster[**pod].ready && is_in_circle(cluster, &cluster[**pod]);
        let next =
            best.order.iter().find(has_room).filter(|_| best.is_contested).or(best.order.iter().find(is_backend));
        match next {
            Some(pod) if is_backend(&pod) => NextMove::Backend(PodKey::of(&cluster[*pod])),
            Some(pod) => NextMove::Pod(PodKey::of(&cluster[*pod])),
            None => NextMove::Any,
        }
    }
}

/// Whether the node's pods must move in turn however much room there is.
pub(crate) fn has_circle(cluster: &Cluster, node: NodeId) -> bool {
    cluster
        .pods_on(node)
        .iter()
        .any(|&pod| cluster[pod].ready && cluster[pod].own_node().is_none() && is_in_circle(cluster, &cluster[pod]))
}

/// The pods of a cordoned node, in the order that leaves the fewest without room.
pub(super) fn order_on(cluster: &mut Cluster, node: NodeId) -> Vec<PodId> {
    let (moving, others): (Vec<PodId>, Vec<PodId>) =
        cluster.pods_on(node).iter().partition(|&&pod| needs_room(cluster, pod));
    let (leaving, staying): (Vec<_>, Vec<_>) = others.into_iter().partition(|&pod| cluster[pod].is_terminating());
    [leaving, best_order(cluster, moving, Vec::new()).order, staying].concat()
}

fn needs_room(cluster: &Cluster, id: PodId) -> bool {
    let pod = &cluster[id];
    cluster.has_pod(id) && pod.is_active() && pod.own_node().is_none() && loss_of(cluster, id, true).is_none()
}

struct Attempt {
    order: Vec<PodId>,
    /// Those that are not expendable and get no node, each with whether it would preempt for one.
    unplaced: Vec<(PodId, bool)>,
    is_contested: bool,
}

struct Mover {
    pod: PodId,
    stage: Stage,
    /// How many nodes would take it if it went first.
    choices: usize,
    /// How many devices would do for the request that fewest do for.
    devices: usize,
    size: i128,
    lot: u64,
}

/// No order puts a pod before one of an earlier stage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// A PDB may hold the others until its replacement is ready.
    Unready,
    Ordinary,
    /// An operator may want the other instances moved first.
    Managed,
    /// It waits for a node, its own or a new one.
    Homeless,
    Expendable,
}

/// `later` move after `pods`, whatever the order.
fn best_order(cluster: &mut Cluster, pods: Vec<PodId>, later: Vec<PodId>) -> Attempt {
    let [mut movers, mut later] =
        [pods, later].map(|pods| Vec::from_iter(pods.into_iter().map(|pod| Mover::new(cluster, pod))));
    later.sort_by_key(Mover::by_choices);
    let hopeless = movers.iter().chain(&later).filter(|mover| mover.stage == Stage::Homeless).count();
    let traits = |mover: &Mover| (mover.size, mover.choices, mover.devices);
    let are_alike = movers.windows(2).all(|pair| traits(&pair[0]) == traits(&pair[1]));
    let later = Vec::from_iter(later.iter().map(|mover| mover.pod));
    movers.sort_by_key(Mover::by_choices);

    let mut best = attempt(cluster, &movers, &later);
    let mut chance = fastrand::Rng::with_seed(0);
    for round in 0..=SHUFFLES {
        let to_gain = best.unplaced.len().saturating_sub(hopeless);
        if to_gain == 0 || (round > 0 && to_gain > MOST_TO_GAIN) || (round > 1 && are_alike) {
            break;
        } else if round == 0 {
            movers.sort_by_key(|mover| (mover.stage, Reverse(mover.size)));
        } else {
            chance.shuffle(&mut movers);
            movers.sort_by_key(|mover| mover.stage);
        }
        best = std::cmp::min_by_key(best, attempt(cluster, &movers, &later), |it| it.unplaced.len());
    }
    best
}

impl Mover {
    fn new(cluster: &mut Cluster, pod: PodId) -> Self {
        let mut placer = Placer::default();
        let fits = matches!(replace(&mut cluster.checkpoint(), &mut placer, pod), Placed::On(..));
        let stage = match &cluster[pod] {
            it if it.is_expendable() => Stage::Expendable,
            _ if !fits => Stage::Homeless,
            it if !it.ready => Stage::Unready,
            _ if cluster.budgets_of(pod).iter().any(|&it| ManagedBudget::of(cluster, it).is_some()) => Stage::Managed,
            _ => Stage::Ordinary,
        };
        let demands = demands_of(cluster, &cluster[pod].meta.namespace, &cluster[pod].spec);
        Self {
            pod,
            stage,
            choices: placer.take_contest().reach.len(),
            devices: demands.iter().map(|(usable, _)| usable.count_ones(..)).min().unwrap_or(usize::MAX),
            size: bulk_of(&cluster[pod]),
            lot: lot_of(cluster, pod, 0),
        }
    }

    fn by_choices(&self) -> (Stage, usize, usize, Reverse<i128>, u64) {
        (self.stage, self.choices, self.devices, Reverse(self.size), self.lot)
    }
}

/// A machine has about 4 MiB for each thousandth of a CPU.
pub(super) fn bulk_of(pod: &Pod) -> i128 {
    let requests = pod.spec.resources.total();
    let amount = |resource| requests.get(resource).map_or(0, |it| i128::from(it.scheduled(resource)));
    (amount(CPU) << 22) + amount(MEMORY)
}

fn attempt(cluster: &mut Cluster, movers: &[Mover], later: &[PodId]) -> Attempt {
    let (cluster, mut placer) = (&mut *cluster.checkpoint(), Placer::default());
    let order = Vec::from_iter(movers.iter().map(|mover| mover.pod));
    let mut unplaced = Vec::new();
    for &pod in order.iter().chain(later) {
        match replace(cluster, &mut placer, pod) {
            _ if cluster[pod].is_expendable() => {}
            Placed::On(..) => {}
            other => unplaced.push((pod, matches!(other, Placed::AtCostOf(_)))),
        }
    }
    Attempt { order, unplaced, is_contested: placer.take_contest().is_contested() }
}

fn replace(cluster: &mut Cluster, placer: &mut Placer, old: PodId) -> Placed {
    let new = make_successor(cluster, old);
    placer.bind(cluster, new)
}

fn gets_new_node(cluster: &mut Cluster, pools: &Pools, old: PodId) -> bool {
    let cluster = &mut *cluster.checkpoint();
    let new = make_successor(cluster, old);
    pools.bringing_node_for(cluster, new).is_ok()
}

fn make_successor(cluster: &mut Cluster, old: PodId) -> PodId {
    let maker = cluster.maker(old);
    let admitted = cluster.admit_replacement(old, cluster.template_source(old, maker), &mut Caveats::default());
    let new = successor(&cluster[old], admitted.spec);
    cluster.set_pod_presence(old, false);
    cluster.create_pod(new, cluster.family_id(old), maker)
}
