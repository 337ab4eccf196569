//! A cluster's objects, joined up: pods to their nodes and owners.

use std::ops::Index;

use super::family::{Family, Lineage};
use super::fleet::Fleet;
use super::ids::{BudgetId, FamilyId, NodeId, PodId, WorkloadId};
use super::inventory::Inventory;
use super::lookup::{find, find_workload, in_namespace};
use super::node_set::NodeSet;
use crate::api::caveats::Caveats;
use crate::api::default_tolerations::{complete_unstored_pods, extended_resource_tolerations};
use crate::api::{Autoscaler, Budget, Claim, DedicatedPool, Kind, Namespace, ObjectRef, Pod, Workload};

pub struct Cluster {
    pub fleet: Fleet,
    /// Everything but the nodes, each list sorted by namespace and name.
    objects: Inventory,
    lineage: Lineage,
    homes: Vec<Option<NodeId>>,
    residents: Vec<Vec<PodId>>,
    /// The nodes of each dedicated pool.
    dedicated: Vec<NodeSet>,
    /// Whether the pods show that the ExtendedResourceToleration admission plugin is on.
    pub(crate) tolerates_extended_resources: bool,
}

impl Cluster {
    pub fn new(mut objects: Inventory) -> Self {
        objects.settle();
        complete_unstored_pods(&mut objects.pods);
        let fleet = Fleet::new(std::mem::take(&mut objects.nodes));
        let homes: Vec<_> = objects.pods.iter().map(|pod| fleet.find(pod.node_name()?)).collect();
        let mut residents = vec![Vec::new(); fleet.capacity()];
        for (index, home) in homes.iter().enumerate() {
            home.inspect(|node| residents[node.index()].push(PodId::at(index)));
        }
        let lineage = Lineage::trace(&objects);
        let dedicated = objects.pools.iter().map(|pool| fleet.selected_by_labels(&pool.nodes)).collect();
        let mut cluster =
            Self { fleet, objects, lineage, homes, residents, dedicated, tolerates_extended_resources: false };
        cluster.tolerates_extended_resources = shows_extended_resource_plugin(&cluster);
        cluster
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
        for kind in &self.objects.forbidden {
            caveats.add_about("RBAC forbids listing these, so the answer leaves them out", kind.resource());
        }
        caveats
    }

    /// Whether an object of this kind that the input lacks is known not to exist.
    pub fn has_all(&self, kind: Kind) -> bool {
        self.objects.listed.contains(&kind)
    }

    pub fn pods(&self) -> impl Iterator<Item = (PodId, &Pod)> {
        self.objects.pods.iter().enumerate().map(|(index, pod)| (PodId::at(index), pod))
    }

    pub fn workloads(&self) -> impl Iterator<Item = (WorkloadId, &Workload)> {
        self.objects.workloads.iter().enumerate().map(|(index, workload)| (WorkloadId::at(index), workload))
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

    pub(crate) fn claim(&self, namespace: &str, name: &str) -> Option<&Claim> {
        find(&self.objects.claims, |it| &it.meta, namespace, name)
    }

    pub fn find_pod(&self, namespace: &str, name: &str) -> Option<PodId> {
        self.objects.pods.binary_search_by(|pod| pod.meta.key().cmp(&(namespace, name))).ok().map(PodId::at)
    }

    pub fn find_workload(&self, kind: Kind, namespace: &str, name: &str) -> Option<WorkloadId> {
        find_workload(&self.objects.workloads, kind, namespace, name)
    }

    /// The pod's node, if it is bound to one that the input has.
    pub fn node_of(&self, pod: PodId) -> Option<NodeId> {
        self.homes[pod.index()]
    }

    pub fn pods_on(&self, node: NodeId) -> &[PodId] {
        &self.residents[node.index()]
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
    pub(crate) fn family_name(&self, id: PodId) -> ObjectRef<'_> {
        let pod = &self[id];
        match (self.family_of(id).head, pod.owner.as_deref().filter(|_| !pod.mirror)) {
            (Some(head), _) => self[head].as_ref(),
            (None, Some(owner)) => {
                ObjectRef { namespace: &pod.meta.namespace, name: &owner.name, kind: &owner.kind_name }
            }
            (None, None) => pod.meta.as_ref(Kind::Pod),
        }
    }

    pub(crate) fn autoscaler_of(&self, workload: &Workload) -> Option<&Autoscaler> {
        let targets = |it: &&Autoscaler| it.scales(workload.kind, &workload.meta.name);
        in_namespace(&self.objects.autoscalers, |it| &it.meta, &workload.meta.namespace).iter().find(targets)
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
