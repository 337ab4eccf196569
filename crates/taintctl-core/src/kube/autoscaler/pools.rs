//! All the pools that an autoscaler may grow, in the order in which they are tried.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::rc::Rc;

use super::agents::Agents;
use super::karpenter::KarpenterPool;
use super::node_groups::Group;
use super::offer::{Demand, Offer};
use super::refusal::{PoolName, Reason, Refusal, Refusals};
use super::spread::too_skewed;
use super::zones::{HOSTNAME, Zones, zone_of};
use crate::api::quantity::Resources;
use crate::api::time::Time;
use crate::api::{AutoscalerStatus, Kind, Node, Pod, Readiness};
use crate::kube::scheduler::{Obstacle, obstacle_in_zone};
use crate::state::in_namespace;
use crate::state::{Cluster, FamilyId, NodeSet, PodId};

enum Grower {
    Karpenter(Box<KarpenterPool>),
    ClusterAutoscaler(Group),
}

struct Pool {
    name: Rc<PoolName>,
    grower: Grower,
    /// The autoscaler's own Deployment, if the input has its pods.
    controller: Option<FamilyId>,
}

#[derive(Default)]
pub struct Pools {
    pools: Vec<Pool>,
    agents: Agents,
    /// The most of each resource that any node has.
    largest: Resources,
    unready: NodeSet,
}

impl Pools {
    pub fn of(cluster: &Cluster, now: Time) -> Self {
        let (objects, fleet) = (cluster.objects(), &cluster.fleet);
        let mut pools = Vec::new();

        let mut declared = Vec::from_iter(&objects.node_pools);
        // Karpenter tries the heaviest pool first, and pools of one weight by name from Z to A.
        declared.sort_by_key(|&pool| Reverse((pool.weight, &pool.meta.name)));
        let zones = LazyCell::new(|| Zones::of(fleet));
        let controller = deployment_named(cluster, "karpenter");
        for pool in declared {
            let name = Rc::new(PoolName { name: pool.meta.name.as_ref().into(), kind: pool.kind });
            let grower = Grower::Karpenter(Box::new(KarpenterPool::new(cluster, pool, &zones)));
            pools.push(Pool { name, grower, controller });
        }

        let controller = deployment_named(cluster, "cluster-autoscaler");
        // Any tenant can make a ConfigMap of that name, so one in the usual namespace comes first.
        let usual = in_namespace(&objects.autoscaler_statuses, |it| &it.meta, AutoscalerStatus::USUAL_NAMESPACE);
        let statuses = if usual.is_empty() { &objects.autoscaler_statuses } else { usual };
        for group in statuses.iter().flat_map(|status| Group::all(cluster, status, now)) {
            let name = Rc::new(PoolName { name: group.name.clone(), kind: Kind::AutoscalerStatus });
            pools.push(Pool { name, grower: Grower::ClusterAutoscaler(group), controller });
        }

        if pools.is_empty() {
            return Self::default();
        }
        let mut largest = Resources::default();
        fleet.nodes().filter_map(|node| node.allocatable.as_deref()).for_each(|size| largest.raise_to(size));
        let mut pools = Self { pools, agents: Agents::of(cluster), largest, unready: NodeSet::default() };
        pools.note_unready_nodes(cluster);
        pools
    }

    /// The pool that would bring a node for this waiting pod now, and that node. Each pod is asked about by itself.
    pub fn bringing_node_for(&self, cluster: &Cluster, pod: PodId) -> Result<(&PoolName, Node), Refusals> {
        let try_node = |node: &Node| {
            let zone = cluster.fleet.filter(|other| zone_of(other) == zone_of(node));
            obstacle_in_zone(cluster, pod, &zone, HOSTNAME).map_or(Ok(()), |obstacle| Err(Some(obstacle)))
        };
        let mut refusals = Vec::new();
        for place in self.places() {
            match self.offers(place, cluster, pod).and_then(|offers| self.choose(place, offers, try_node)) {
                Ok(offer) => return Ok((self.name(place), offer.node)),
                Err(reason) => refusals.push(Refusal { reason, pool: Rc::clone(self.name(place)) }),
            }
        }
        Err(Refusals::new(refusals))
    }

    pub(super) fn reclaim_empty_nodes(&mut self, cluster: &Cluster) {
        for pool in &mut self.pools {
            if let Grower::Karpenter(pool) = &mut pool.grower {
                pool.reclaim_empty_nodes(cluster);
            }
        }
    }

    pub(super) fn places(&self) -> std::ops::Range<usize> {
        0..self.pools.len()
    }

    pub(super) fn name(&self, place: usize) -> &Rc<PoolName> {
        &self.pools[place].name
    }

    pub(super) fn note_unready_nodes(&mut self, cluster: &Cluster) {
        self.unready = cluster.fleet.filter(|node| node.readiness != Readiness::Ready);
    }

    /// The nodes that the pool could add for the pod, as far as that shows without the other pods.
    pub(super) fn offers(&self, place: usize, cluster: &Cluster, pod: PodId) -> Result<Vec<Offer>, Reason> {
        let (pool, pod) = (&self.pools[place], &cluster[pod]);
        if pod.own_node().is_some() {
            return Err(Reason::Selection);
        }
        let demand = Demand { cluster, agents: &self.agents, pod, requests: pod.spec.resources.total() };
        let offers = match &pool.grower {
            Grower::Karpenter(pool) => within_skew(cluster, pod, pool.offers(&demand, &self.largest)?)?,
            Grower::ClusterAutoscaler(group) => group.offers(&demand, &self.unready)?,
        };
        if !pod.spec.resource_claims.is_empty() {
            return Err(Reason::ResourceClaims);
        }
        let is_up = |family: FamilyId| cluster[family].pods.iter().any(|&pod| cluster[pod].is_healthy());
        if pool.controller.is_none_or(is_up) { Ok(offers) } else { Err(Reason::NotRunning) }
    }

    /// The offer to take, going by `try_node`. Karpenter picks a zone that will do, and cluster-autoscaler cannot.
    pub(super) fn choose(
        &self,
        place: usize,
        offers: Vec<Offer>,
        mut try_node: impl FnMut(&Node) -> Result<(), Option<Obstacle>>,
    ) -> Result<Offer, Reason> {
        let picks_zone = matches!(self.pools[place].grower, Grower::Karpenter(_));
        let mut passed = None;
        let mut failed = None;
        for offer in offers {
            match try_node(&offer.node) {
                Ok(()) if picks_zone => return Ok(offer),
                Ok(()) => _ = passed.get_or_insert(offer),
                Err(obstacle) => _ = failed.get_or_insert(obstacle),
            }
        }
        match (passed, failed) {
            (Some(offer), None) => Ok(offer),
            (Some(_), Some(Some(obstacle))) => Err(Reason::SpansZones(obstacle)),
            (_, failed) => Err(failed.flatten().map_or(Reason::Selection, Reason::from)),
        }
    }

    /// The node counts towards the pool's limits from now on.
    pub(super) fn count_in(&mut self, place: usize, node: &Node) {
        match &mut self.pools[place].grower {
            Grower::Karpenter(pool) => pool.count_in(node),
            Grower::ClusterAutoscaler(group) => group.count_in(),
        }
    }
}

fn within_skew(cluster: &Cluster, pod: &Pod, mut offers: Vec<Offer>) -> Result<Vec<Offer>, Reason> {
    let mut obstacle = None;
    offers.retain(|offer| too_skewed(cluster, pod, &offer.node.labels).map(|found| obstacle = Some(found)).is_none());
    obstacle.filter(|_| offers.is_empty()).map_or(Ok(offers), |obstacle| Err(Reason::Filter(obstacle)))
}

/// Charts put the name of the release first. A managed autoscaler has no pods in the cluster.
fn deployment_named(cluster: &Cluster, name: &str) -> Option<FamilyId> {
    let named = cluster.workloads().filter(|(_, it)| it.kind == Kind::Deployment && it.meta.name.ends_with(name));
    named.map(|(id, _)| cluster.family_id_around(id)).find(|&family| !cluster[family].pods.is_empty())
}
