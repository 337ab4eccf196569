//! A cluster at one moment: its objects, sorted and joined up.

mod domains;
mod family;
mod fleet;
mod inventory;
mod node_set;

use std::ops::{Index, Range};

pub(crate) use domains::Domains;
pub use family::Family;
use family::Lineage;
pub use fleet::{Fleet, TaintGroup};
pub use inventory::Inventory;
pub use node_set::NodeSet;

use crate::api::caveats::Caveats;
use crate::api::default_tolerations::{complete_unstored_pods, extended_resource_tolerations};
use crate::api::{Autoscaler, DedicatedPool, Kind, Meta, Namespace, ObjectRef, Pod, Workload};

macro_rules! id {
    ($($name:ident),*) => {$(
        /// A place in one cluster's sorted list.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            pub(crate) fn at(index: usize) -> Self {
                Self(index as u32)
            }

            pub(crate) fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

id!(NodeId, PodId, WorkloadId);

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
        let mut residents = vec![Vec::new(); fleet.nodes().len()];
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
        Inventory { nodes: self.fleet.nodes().to_vec(), ..self.objects.clone() }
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

    pub fn find_pod(&self, namespace: &str, name: &str) -> Option<PodId> {
        self.objects.pods.binary_search_by(|pod| pod.meta.key().cmp(&(namespace, name))).ok().map(PodId::at)
    }

    pub fn find_workload(&self, kind: Kind, namespace: &str, name: &str) -> Option<WorkloadId> {
        find_workload(&self.objects, kind, namespace, name)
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

    /// The place of the pod's family in `families`.
    pub(crate) fn family_index(&self, pod: PodId) -> usize {
        self.lineage.family_of_pod[pod.index()] as usize
    }

    pub(crate) fn family_of(&self, pod: PodId) -> &Family {
        &self.lineage.families[self.family_index(pod)]
    }

    pub(crate) fn family_around(&self, workload: WorkloadId) -> &Family {
        &self.lineage.families[self.lineage.family_of_workload[workload.index()] as usize]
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

fn find_workload(objects: &Inventory, kind: Kind, namespace: &str, name: &str) -> Option<WorkloadId> {
    let wanted = ((namespace, name), kind);
    objects.workloads.binary_search_by(|it| (it.meta.key(), it.kind).cmp(&wanted)).ok().map(WorkloadId::at)
}

/// Looks an object up in one of a cluster's sorted lists.
pub(crate) fn find<'a, T>(sorted: &'a [T], meta: fn(&T) -> &Meta, namespace: &str, name: &str) -> Option<&'a T> {
    sorted.binary_search_by(|it| meta(it).key().cmp(&(namespace, name))).ok().map(|place| &sorted[place])
}

pub(crate) fn namespace_range<T>(sorted: &[T], meta: fn(&T) -> &Meta, namespace: &str) -> Range<usize> {
    sorted.partition_point(|it| meta(it).key().0 < namespace)
        ..sorted.partition_point(|it| meta(it).key().0 <= namespace)
}

pub(crate) fn in_namespace<'a, T>(sorted: &'a [T], meta: fn(&T) -> &Meta, namespace: &str) -> &'a [T] {
    &sorted[namespace_range(sorted, meta, namespace)]
}
