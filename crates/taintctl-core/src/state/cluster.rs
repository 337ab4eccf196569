//! A cluster's objects, joined up: pods to their nodes, owners and budgets.

use hashbrown::HashMap;
use std::ops::Index;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use fixedbitset::FixedBitSet;

use super::census::{Census, Counted, Tally};
use super::common_budgets::CommonBudgets;
use super::devices::{Devices, DevicesInUse, hand_out_allocations};
use super::family::{Family, Lineage};
use super::fleet::Fleet;
use super::ids::{BudgetId, CountsId, FamilyId, NodeId, PodId, WorkloadId};
use super::inventory::Inventory;
use super::label_index::LabelIndex;
use super::lookup::{find, find_workload, in_namespace};
use super::node_resources::NodeResources;
use super::node_set::NodeSet;
use super::occupancy::Occupancy;
use super::pod_index::PodIndex;
use super::pod_query::{PodQuery, QueryIndex};
use super::undo::Undo;
use crate::Text;
use crate::api::Rebooter;
use crate::api::caveats::Caveats;
use crate::api::default_tolerations::{complete_unstored_pods, extended_resource_tolerations};
use crate::api::known_taints::Roles;
use crate::api::labels::Labels;
use crate::api::time::Time;
use crate::api::{
    Autoscaler, Budget, Claim, DedicatedPool, Kind, Namespace, ObjectRef, Phase, Pod, ResourceQuota, Service, Volume,
    Workload,
};

const LAST_TESTED_MINOR: u32 = 34;

pub struct Cluster {
    pub fleet: Fleet,
    /// Everything but the nodes, each list sorted by namespace and name. Simulated pods follow the sorted ones.
    pub(super) objects: Inventory,
    pub(super) input_pods: usize,
    pub(super) removed_pods: FixedBitSet,
    pub(super) lineage: Lineage,
    pub(super) node_of_pod: Vec<Option<NodeId>>,
    /// Sorted, and without removed pods.
    pub(super) pods_of_node: Vec<Vec<PodId>>,
    /// The nodes of each dedicated pool.
    pub(super) dedicated: Vec<NodeSet>,
    pub(super) census: Census,
    pub(super) common_budgets: CommonBudgets,
    pub(super) by_label: Mutex<LabelIndex>,
    budgets_by_pod: OnceLock<QueryIndex<BudgetId>>,
    services_by_address: OnceLock<HashMap<Text, usize>>,
    pub(crate) devices: Arc<Devices>,
    /// The positions of the allocated claims that no pod of the input accounts for.
    claims_of_others: Vec<usize>,
    /// Whether a pod runs with a claim that the input lacks, so that nobody knows which devices are free.
    pub(crate) lacks_resource_claims: bool,
    /// Built when the scheduler first asks.
    pub(super) occupancy: OnceLock<Mutex<Occupancy>>,
    pub(super) undo_log: Vec<Undo>,
    /// Whether the pods show that the ExtendedResourceToleration admission plugin is on.
    pub(crate) tolerates_extended_resources: bool,
}

impl Cluster {
    pub fn new(mut objects: Inventory) -> Self {
        objects.settle();
        complete_unstored_pods(&mut objects.pods);
        let claims_of_others = hand_out_allocations(&mut objects);
        let lacks_claim = |pod: &Pod| {
            let has_all = || pod.spec.resource_claims.len() <= pod.extras().allocations.len();
            !pod.spec.resource_claims.is_empty() && pod.node.is_some() && pod.is_active() && !has_all()
        };
        let fleet = Fleet::new(std::mem::take(&mut objects.nodes));
        let node_of_pod: Vec<_> = objects.pods.iter().map(|pod| fleet.find(pod.node_name()?)).collect();
        let mut pods_of_node = vec![Vec::new(); fleet.capacity()];
        for (index, node) in node_of_pod.iter().enumerate() {
            node.inspect(|node| pods_of_node[node.index()].push(PodId::at(index)));
        }
        let mut cluster = Self {
            input_pods: objects.pods.len(),
            devices: Arc::new(Devices::new(&objects)),
            claims_of_others,
            lacks_resource_claims: !objects.listed.contains(&Kind::ResourceClaim)
                && objects.pods.iter().any(lacks_claim),
            removed_pods: FixedBitSet::new(),
            lineage: Lineage::trace(&objects),
            dedicated: objects.pools.iter().map(|pool| fleet.selected_by_labels(&pool.nodes)).collect(),
            fleet,
            objects,
            node_of_pod,
            pods_of_node,
            census: Census::default(),
            common_budgets: CommonBudgets::default(),
            by_label: Mutex::default(),
            budgets_by_pod: OnceLock::new(),
            services_by_address: OnceLock::new(),
            occupancy: OnceLock::new(),
            undo_log: Vec::new(),
            tolerates_extended_resources: false,
        };
        cluster.take_census();
        cluster.tolerates_extended_resources = shows_extended_resource_plugin(&cluster);
        for (workload, mutations) in cluster.find_mutations() {
            cluster.objects.workloads[workload.index()].mutations = Some(Box::new(mutations));
        }
        cluster
    }

    /// A cluster with the same ids, for another thread. It has nothing to roll back.
    pub(crate) fn duplicate(&self) -> Self {
        let mut copy = Self {
            fleet: self.fleet.duplicate(),
            objects: self.objects.clone(),
            removed_pods: self.removed_pods.clone(),
            lineage: self.lineage.clone(),
            node_of_pod: self.node_of_pod.clone(),
            pods_of_node: self.pods_of_node.clone(),
            dedicated: self.dedicated.clone(),
            census: Census::default(),
            common_budgets: CommonBudgets::default(),
            by_label: Mutex::new(self.by_label.lock().unwrap_or_else(PoisonError::into_inner).clone()),
            budgets_by_pod: OnceLock::new(),
            services_by_address: OnceLock::new(),
            devices: Arc::clone(&self.devices),
            claims_of_others: self.claims_of_others.clone(),
            occupancy: OnceLock::new(),
            undo_log: Vec::new(),
            ..*self
        };

        copy.take_census();
        copy
    }

    fn take_census(&mut self) {
        (0..self.objects.pods.len()).for_each(|index| self.count_pod(PodId::at(index), 1));
    }

    /// Counts a pod in, with `by` 1, or out again, with -1, unless it has been removed.
    pub(super) fn count_pod(&mut self, id: PodId, by: i32) {
        if self.has_pod(id) {
            let (family, min_ready) = (self.family_id(id), self.min_ready_of(id));
            let counted = Counted { id, pod: &self.objects.pods[id.index()], family, min_ready };
            self.census.add(&self.objects.budgets, counted, by);
        }
    }

    /// A copy of its objects, nodes included.
    pub fn to_inventory(&self) -> Inventory {
        Inventory { nodes: self.fleet.nodes().cloned().collect(), ..self.objects.clone() }
    }

    pub fn objects(&self) -> &Inventory {
        &self.objects
    }

    /// What limits every answer about this cluster.
    pub fn caveats(&self) -> Caveats {
        let mut caveats = self.objects.caveats.clone();
        if self.objects.forbidden.contains(&Kind::AutoscalerStatus) {
            caveats.add(
                "RBAC forbids getting ConfigMap kube-system/cluster-autoscaler-status, so cluster-autoscaler is left \
                 out",
            );
        }
        let has_claims = || self.pods().any(|(_, pod)| !pod.spec.resource_claims.is_empty());
        for kind in
            self.objects.forbidden.iter().filter(|kind| kind.is_listed() && (!kind.is_about_devices() || has_claims()))
        {
            caveats.add_about("RBAC forbids listing these, so the answer leaves them out", kind.qualified_resource());
        }
        if let Some(minor) = self.untested_version() {
            caveats.add(format!(
                "Kubernetes 1.{minor} is newer than 1.{LAST_TESTED_MINOR}, the last that taintctl was tested with"
            ));
        }
        for object in self.objects.unreadable.values().flatten() {
            let doubt = format!("each of these {}", object.fate());
            caveats.add_about(doubt, format_args!("{} ({})", object.as_ref(), object.cause));
        }
        caveats
    }

    /// Where the input does not show it, the last that was tested.
    pub(crate) fn minor_version(&self) -> u32 {
        self.objects.minor_version.unwrap_or(LAST_TESTED_MINOR)
    }

    /// The cluster's minor version, if that is past the last one tested.
    pub(crate) fn untested_version(&self) -> Option<u32> {
        self.objects.minor_version.filter(|&minor| minor > LAST_TESTED_MINOR)
    }

    /// Whether an object of this kind that the input lacks is known not to exist.
    pub fn has_all(&self, kind: Kind) -> bool {
        let is_none_left_out = self.objects.unreadable.get(&kind).is_none_or(|all| all[0].is_kept_in_part());
        self.objects.listed.contains(&kind) && is_none_left_out
    }

    pub fn pods(&self) -> impl Iterator<Item = (PodId, &Pod)> {
        self.objects
            .pods
            .iter()
            .enumerate()
            .map(|(index, pod)| (PodId::at(index), pod))
            .filter(|&(id, _)| self.has_pod(id))
    }

    /// Those that are starting, stopping or waiting for a node.
    pub(crate) fn pods_in_motion(&self) -> impl Iterator<Item = (PodId, &Pod)> {
        self.census.in_motion.ones().map(PodId::at).map(|id| (id, &self[id]))
    }

    pub(crate) fn is_in_motion(&self, pod: PodId) -> bool {
        self.census.in_motion.contains(pod.index())
    }

    pub(crate) fn unbound_pods(&self) -> impl Iterator<Item = (PodId, &Pod)> {
        self.pods_in_motion().filter(|(_, pod)| pod.node.is_none() && pod.is_active())
    }

    /// If not, a pod of this priority has nothing to preempt.
    pub(crate) fn may_have_pods_below(&self, priority: i32) -> bool {
        self.census.lowest_priority.is_some_and(|lowest| lowest < priority)
    }

    /// A pod that has been removed can still be read by its id.
    pub(crate) fn has_pod(&self, pod: PodId) -> bool {
        !self.removed_pods.contains(pod.index())
    }

    /// With those that have been removed since.
    pub(crate) fn input_pods(&self) -> &[Pod] {
        &self.objects.pods[..self.input_pods]
    }

    pub(crate) fn is_simulated(&self, pod: PodId) -> bool {
        pod.index() >= self.input_pods
    }

    pub(crate) fn simulated_pods(&self) -> impl Iterator<Item = (PodId, &Pod)> {
        let ids = (self.input_pods..self.objects.pods.len()).map(PodId::at);
        ids.filter(|&id| self.has_pod(id)).map(|id| (id, &self[id]))
    }

    /// Sorted.
    pub(crate) fn pods_matching(&self, query: &PodQuery) -> Vec<PodId> {
        let mut index = self.by_label.lock().unwrap_or_else(PoisonError::into_inner);
        let mut pods = index.find(&self.objects.pods, self.input_pods, query);
        pods.retain(|&pod| self.has_pod(pod));
        pods
    }

    pub(crate) fn budgets(&self) -> impl Iterator<Item = (BudgetId, &Budget)> {
        self.objects.budgets.iter().enumerate().map(|(index, budget)| (BudgetId::at(index), budget))
    }

    /// The budgets that select a pod with this namespace and these labels.
    pub(crate) fn budgets_selecting(&self, namespace: &str, labels: &Labels) -> Vec<BudgetId> {
        let index = self.budgets_by_pod.get_or_init(|| {
            let mut index = QueryIndex::default();
            for (id, budget) in self.budgets() {
                PodQuery::of_budget(budget).inspect(|query| index.insert(query, id));
            }
            index
        });
        let mut budgets = index.candidates(namespace, labels);
        budgets.retain(|&id| *self[id].meta.namespace == namespace && self[id].selects(labels));
        budgets
    }

    pub(crate) fn budgets_of(&self, pod: PodId) -> Vec<BudgetId> {
        self.budgets_selecting(&self[pod].meta.namespace, &self[pod].labels)
    }

    /// Whether the same budgets select all the family's pods. If not, those that differ may have gone since.
    pub(crate) fn has_common_budgets(&self, family: FamilyId) -> bool {
        self.common_budgets.exist(family, self[family].pods.iter().map(|&pod| self.budgets_of(pod)))
    }

    pub(crate) fn pods_under(&self, budget: BudgetId) -> Vec<PodId> {
        PodQuery::of_budget(&self[budget]).map_or_else(Vec::new, |query| self.pods_matching(&query))
    }

    pub(crate) fn tally(&self, budget: BudgetId) -> Tally {
        self.census.tally(budget, || {
            let mut tally = Tally::default();
            self.pods_under(budget).into_iter().for_each(|pod| tally.add(&self[pod], self.family_id(pod), 1));
            tally
        })
    }

    pub(crate) fn occupancy(&self) -> MutexGuard<'_, Occupancy> {
        let occupancy = self.occupancy.get_or_init(|| {
            let mut occupancy = Occupancy::new(&self.objects, &self.fleet, self.unused_devices());
            for (node, pods) in self.pods_of_node.iter().enumerate() {
                pods.iter().for_each(|&pod| occupancy.add(&self.objects, &self.fleet, NodeId::at(node), &self[pod], 1));
            }
            occupancy.pods.take_changed();
            Mutex::new(occupancy)
        });
        occupancy.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Before any pod is counted.
    pub(super) fn unused_devices(&self) -> DevicesInUse {
        DevicesInUse::new(&self.devices, &self.objects, &self.claims_of_others)
    }

    /// The nodes' resources as they would be with no pod of a priority below `lowest`. Among very many priorities some
    /// more pods may be left out, which only overstates the room.
    pub(crate) fn resources_from<'a>(&self, occupancy: &'a mut Occupancy, lowest: i32) -> &'a mut NodeResources {
        // Each one slows down every change to a pod.
        const MOST_KEPT: usize = 32;
        let kept = &mut occupancy.resources_from;
        let place = kept.partition_point(|&(priority, _)| priority < lowest);
        if kept.get(place).is_none_or(|&(priority, _)| priority != lowest && kept.len() < MOST_KEPT) {
            let mut resources = NodeResources::new(&self.fleet);
            for (id, pod) in self.pods().filter(|(_, pod)| pod.takes_room() && pod.spec.priority >= lowest) {
                self.node_of(id).inspect(|&node| resources.add(&self.fleet, node, &pod.spec, 1));
            }
            kept.insert(place, (lowest, resources));
        }
        &mut kept[place].1
    }

    /// The counts in `index` of the bound pods that `query` matches.
    pub(crate) fn count_matching(&self, index: &mut PodIndex, query: &PodQuery) -> CountsId {
        index.matching(query, || {
            let pods = self.pods_matching(query).into_iter().filter(|&pod| self[pod].phase != Phase::Finished);
            pods.filter_map(|pod| Some((self.node_of(pod)?, &self[pod]))).collect()
        })
    }

    pub fn workloads(&self) -> impl Iterator<Item = (WorkloadId, &Workload)> {
        self.objects.workloads.iter().enumerate().map(|(index, workload)| (WorkloadId::at(index), workload))
    }

    pub(crate) fn rebooters(&self) -> impl Iterator<Item = (&Workload, &Rebooter)> {
        self.workloads().filter_map(|(_, workload)| Some((workload, workload.rebooter.as_deref()?)))
    }

    pub fn daemon_sets(&self) -> impl Iterator<Item = (WorkloadId, &Workload)> {
        self.workloads().filter(|(_, workload)| workload.is_daemon() && !workload.is_over)
    }

    /// Each dedicated pool, with the nodes that it selects.
    pub(crate) fn pools_with_nodes(&self) -> impl Iterator<Item = (&DedicatedPool, &NodeSet)> {
        self.objects.pools.iter().zip(&self.dedicated)
    }

    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        find(&self.objects.namespaces, |it| &it.meta, "", name)
    }

    pub(crate) fn quotas_in(&self, namespace: &str) -> &[ResourceQuota] {
        in_namespace(&self.objects.quotas, |it| &it.meta, namespace)
    }

    pub(crate) fn claim(&self, namespace: &str, name: &str) -> Option<&Claim> {
        find(&self.objects.claims, |it| &it.meta, namespace, name)
    }

    pub(crate) fn service(&self, namespace: &str, name: &str) -> Option<&Service> {
        find(&self.objects.services, |it| &it.meta, namespace, name)
    }

    /// The Service with this cluster IP, or with this node port.
    pub(crate) fn service_at(&self, address: &str) -> Option<&Service> {
        let index = self.services_by_address.get_or_init(|| {
            let mut index = HashMap::new();
            for (place, service) in self.objects.services.iter().enumerate() {
                let ports = service.node_ports.iter().map(|port| port.to_string().into());
                index.extend(ports.chain(service.cluster_ip.clone()).map(|address| (address, place)));
            }
            index
        });
        index.get(address).map(|&place| &self.objects.services[place])
    }

    /// The volumes that the pod's claims are bound to.
    pub(crate) fn volumes_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Volume> {
        pod.extras().claims.iter().filter_map(|name| self.volume_of(self.claim(&pod.meta.namespace, name)?))
    }

    pub(crate) fn volume_of(&self, claim: &Claim) -> Option<&Volume> {
        find(&self.objects.volumes, |it| &it.meta, "", claim.volume.as_ref()?)
    }

    /// Among the pods of the input.
    pub fn find_pod(&self, namespace: &str, name: &str) -> Option<PodId> {
        self.objects.pods[..self.input_pods]
            .binary_search_by(|pod| pod.meta.key().cmp(&(namespace, name)))
            .ok()
            .map(PodId::at)
    }

    pub(crate) fn budgets_in(&self, namespace: &str) -> impl Iterator<Item = BudgetId> {
        super::lookup::namespace_range(&self.objects.budgets, |it| &it.meta, namespace).map(BudgetId::at)
    }

    pub fn find_budget(&self, namespace: &str, name: &str) -> Option<BudgetId> {
        self.objects.budgets.binary_search_by(|it| it.meta.key().cmp(&(namespace, name))).ok().map(BudgetId::at)
    }

    pub fn find_workload(&self, kind: Kind, namespace: &str, name: &str) -> Option<WorkloadId> {
        find_workload(&self.objects.workloads, kind, namespace, name)
    }

    /// The pod's node, if it is bound to one that the input has.
    pub fn node_of(&self, pod: PodId) -> Option<NodeId> {
        self.node_of_pod[pod.index()]
    }

    pub fn pods_on(&self, node: NodeId) -> &[PodId] {
        &self.pods_of_node[node.index()]
    }

    /// The workload whose template the pod's replacement would come from.
    pub fn maker(&self, pod: PodId) -> Option<WorkloadId> {
        self.lineage.makers[pod.index()]
    }

    pub fn families(&self) -> &[Family] {
        &self.lineage.families
    }

    pub(crate) fn family_id(&self, pod: PodId) -> FamilyId {
        self.lineage.family_of_pod[pod.index()]
    }

    pub(crate) fn family_of(&self, pod: PodId) -> &Family {
        &self[self.family_id(pod)]
    }

    pub(crate) fn family_around(&self, workload: WorkloadId) -> &Family {
        &self[self.family_id_around(workload)]
    }

    pub(crate) fn family_id_around(&self, workload: WorkloadId) -> FamilyId {
        self.lineage.family_of_workload[workload.index()]
    }

    /// What people call the thing that the pod belongs to.
    pub fn family_name(&self, pod: PodId) -> ObjectRef<'_> {
        self.name_of(self.family_id(pod))
    }

    pub fn name_of(&self, family: FamilyId) -> ObjectRef<'_> {
        if let Some(head) = self[family].head {
            return self[head].as_ref();
        }
        let pod = &self[self[family].pods[0]];
        match pod.owner.as_deref().filter(|_| !pod.mirror) {
            Some(owner) => ObjectRef { namespace: &pod.meta.namespace, name: &owner.name, kind: &owner.kind_name },
            None => pod.meta.as_ref(Kind::Pod),
        }
    }

    /// The `minReadySeconds` of the pod's workload.
    pub(crate) fn min_ready_of(&self, pod: PodId) -> Duration {
        self.family_of(pod).head.map_or(Duration::ZERO, |head| self[head].min_ready())
    }

    pub(crate) fn is_available(&self, pod: PodId, now: Time) -> bool {
        let has_lasted = |time: Duration| time.is_zero() || self[pod].is_available(time, now);
        self.is_healthy(pod) && !self.has_lost_node(pod) && (self.is_settled(pod) || has_lasted(self.min_ready_of(pod)))
    }

    /// Whether the pod is there, ready, and neither finished nor terminating.
    pub(crate) fn is_healthy(&self, pod: PodId) -> bool {
        self.census.healthy.contains(pod.index())
    }

    /// Whether the pod is healthy, has never restarted, and has no `minReadySeconds`. Then no clock has a say.
    pub(crate) fn is_settled(&self, pod: PodId) -> bool {
        self.census.settled.contains(pod.index())
    }

    /// The pods of a Node that has been deleted keep their statuses until they are collected, a minute later.
    pub(crate) fn has_lost_node(&self, pod: PodId) -> bool {
        self.node_of(pod).map_or_else(|| self[pod].node.is_some(), |node| !self.fleet.contains(node))
    }

    /// What each taint is for in this cluster.
    pub(crate) fn taint_roles(&self) -> Roles<'_> {
        Roles::new(&self.objects.node_pools, &self.objects.pools)
    }

    /// The replicas that the family's head asks for. Without a head, those that it has.
    pub(crate) fn scale_of(&self, family: FamilyId) -> u32 {
        match self[family].head {
            Some(head) => self.replicas_of(&self[head]),
            None => self[family].pods.iter().filter(|&&pod| self[pod].is_active()).count() as u32,
        }
    }

    /// The replicas that a workload asks for. A manifest that leaves them to an autoscaler gets that one's floor.
    pub(crate) fn replicas_of(&self, workload: &Workload) -> u32 {
        match workload.replicas {
            Some(replicas) => replicas,
            None => self.autoscaler_of(workload).map_or(workload.scale(), Autoscaler::floor),
        }
    }

    /// The autoscaler whose bounds hold. KEDA's HorizontalPodAutoscaler only follows its ScaledObject.
    pub(crate) fn autoscaler_of(&self, workload: &Workload) -> Option<&Autoscaler> {
        self.autoscalers_of(workload).min_by_key(|it| it.is_kedas)
    }

    pub(crate) fn autoscalers_in(&self, namespace: &str) -> &[Autoscaler] {
        in_namespace(&self.objects.autoscalers, |it| &it.meta, namespace)
    }

    pub(crate) fn autoscalers_of(&self, workload: &Workload) -> impl Iterator<Item = &Autoscaler> {
        self.autoscalers_in(&workload.meta.namespace).iter().filter(|it| it.scales(workload.kind, &workload.meta.name))
    }
}

impl Index<PodId> for Cluster {
    type Output = Pod;

    fn index(&self, pod: PodId) -> &Pod {
        &self.objects.pods[pod.index()]
    }
}

impl Index<FamilyId> for Cluster {
    type Output = Family;

    fn index(&self, family: FamilyId) -> &Family {
        &self.lineage.families[family.index()]
    }
}

impl Index<BudgetId> for Cluster {
    type Output = Budget;

    fn index(&self, budget: BudgetId) -> &Budget {
        &self.objects.budgets[budget.index()]
    }
}

impl Index<WorkloadId> for Cluster {
    type Output = Workload;

    fn index(&self, workload: WorkloadId) -> &Workload {
        &self.objects.workloads[workload.index()]
    }
}

/// The plugin is off by default and on in GKE and EKS. No object says which, but pods have its tolerations or not.
fn shows_extended_resource_plugin(cluster: &Cluster) -> bool {
    cluster.families().iter().filter_map(|family| family.pods.first()).any(|&pod| {
        cluster.maker(pod).is_some_and(|maker| {
            let (template, stored) = (&cluster[maker].template.spec, &cluster[pod].spec);
            extended_resource_tolerations(&template.resources)
                .any(|added| stored.tolerations.contains(&added) && !template.tolerations.contains(&added))
        })
    })
}
