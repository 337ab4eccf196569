//! Which workload stands behind each pod.

use hashbrown::HashMap;

use super::ids::{FamilyId, PodId, WorkloadId};
use super::inventory::Inventory;
use super::lookup::find_workload;
use crate::api::{Kind, Owner, Pod};

/// Owner references in a file can form a loop, and real chains are much shorter than this.
const LONGEST_CHAIN: usize = 8;

/// The topmost owner that the input has, with all its pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Family {
    /// `None` for a bare pod, and for the pods of a controller that the input lacks.
    pub head: Option<WorkloadId>,
    /// In a simulation, those that have been removed too.
    pub pods: Vec<PodId>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Lineage {
    pub(super) families: Vec<Family>,
    pub(super) family_of_workload: Vec<FamilyId>,
    pub(super) family_of_pod: Vec<FamilyId>,
    /// The workload whose template each pod's replacement comes from.
    pub(super) makers: Vec<Option<WorkloadId>>,
}

impl Lineage {
    pub(super) fn trace(objects: &Inventory) -> Self {
        let mut lineage = Self::default();
        let mut headed = HashMap::new();
        for index in 0..objects.workloads.len() {
            let head = topmost(objects, WorkloadId::at(index));
            let family = *headed.entry(head).or_insert_with(|| lineage.found(Some(head)));
            lineage.family_of_workload.push(family);
        }
        let mut headless = HashMap::new();
        for (index, pod) in objects.pods.iter().enumerate() {
            let maker = maker_of(objects, pod);
            let family = match (maker, pod.owner.as_deref().filter(|_| !pod.mirror)) {
                (Some(maker), _) => lineage.family_of_workload[maker.index()],
                (None, Some(owner)) => {
                    *headless.entry((&pod.meta.namespace, owner)).or_insert_with(|| lineage.found(None))
                }
                (None, None) => lineage.found(None),
            };
            lineage.families[family.index()].pods.push(PodId::at(index));
            lineage.family_of_pod.push(family);
            lineage.makers.push(maker);
        }
        lineage
    }

    fn found(&mut self, head: Option<WorkloadId>) -> FamilyId {
        self.families.push(Family { head, pods: Vec::new() });
        FamilyId::at(self.families.len() - 1)
    }
}

fn resolve(objects: &Inventory, namespace: &str, owner: &Owner) -> Option<WorkloadId> {
    find_workload(&objects.workloads, owner.kind?, namespace, &owner.name)
}

fn topmost(objects: &Inventory, start: WorkloadId) -> WorkloadId {
    let owner_of = |id: &WorkloadId| {
        let workload = &objects.workloads[id.index()];
        resolve(objects, &workload.meta.namespace, workload.owner.as_deref()?)
    };
    std::iter::successors(Some(start), owner_of).take(LONGEST_CHAIN).last().unwrap_or(start)
}

fn maker_of(objects: &Inventory, pod: &Pod) -> Option<WorkloadId> {
    let (namespace, owner) = (&pod.meta.namespace, pod.owner.as_deref()?);
    // Dumps often leave out the ReplicaSets.
    let deployment = || find_workload(&objects.workloads, Kind::Deployment, namespace, pod.deployment_name()?);
    resolve(objects, namespace, owner).or_else(deployment)
}
