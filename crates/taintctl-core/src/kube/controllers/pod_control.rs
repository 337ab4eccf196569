//! How a workload controller makes a pod (`PodControl` in `pkg/controller/controller_utils.go`).

use hashbrown::{HashMap, HashSet};

use crate::Text;
use crate::api::intern::{ByAddress, Shared};
use crate::api::labels::Labels;
use crate::api::{Kind, Meta, Owner, Pod, PodExtras, PodSpec, Workload};
use crate::kube::admission::Admitted;
use crate::kube::apiserver::ApiServer;
use crate::kube::event::Event;
use crate::kube::scheduler::{Candidate, NEW_HASH, TEMPLATE_HASH};
use crate::state::{Cluster, FamilyId, NodeId, PodId, WorkloadId};

#[derive(Default)]
pub(super) struct PodControl {
    /// Workloads whose changed template supersedes those of their ReplicaSets.
    renewed: HashSet<WorkloadId>,
    /// By the maker, and the spec of the pod that is replaced.
    successors: HashMap<(Option<WorkloadId>, ByAddress<PodSpec>), Admitted>,
    /// A new pod of each workload, and why it would be refused.
    replicas: HashMap<WorkloadId, (Pod, Option<String>)>,
}

impl PodControl {
    pub(super) fn on_template_changed(&mut self, workload: WorkloadId) {
        self.renewed.insert(workload);
        self.successors.clear();
        self.replicas.remove(&workload);
    }

    /// The workload whose template the pod's replacement comes from.
    pub(super) fn maker(&self, cluster: &Cluster, pod: PodId) -> Option<WorkloadId> {
        cluster.family_of(pod).head.filter(|head| self.renewed.contains(head)).or(cluster.maker(pod))
    }

    /// Returns `None` if admission refuses the new pod.
    pub(super) fn replace(&mut self, api: &mut ApiServer<'_>, old: PodId) -> Option<PodId> {
        self.create_like(api, old, Some(old))
    }

    /// One more replica, like those that are running. `ordinal` is for a StatefulSet.
    pub(super) fn add_replica(
        &mut self,
        api: &mut ApiServer<'_>,
        workload: WorkloadId,
        ordinal: Option<u32>,
    ) -> Option<PodId> {
        let cluster = &*api.cluster;
        let sibling = cluster.family_around(workload).pods.iter().rev().find(|&&pod| cluster[pod].is_active());
        if let (Some(&sibling), Kind::Deployment) = (sibling, cluster[workload].kind) {
            return self.create_like(api, sibling, None);
        }
        let (mut pod, refusal) = self.replica(api, workload);
        if let Some(ordinal) = ordinal {
            let set = &api.cluster[workload];
            pod.meta.name = format!("{}-{ordinal}", set.meta.name).into();
            pod.extras_mut().claims.extend(set.claims_of(ordinal));
        }
        create(api, pod, refusal, api.cluster.family_id_around(workload), Some(workload), None)
    }

    pub(super) fn add_daemon_pod(&mut self, api: &mut ApiServer<'_>, daemon_set: WorkloadId, node: NodeId) {
        let (mut pod, refusal) = self.replica(api, daemon_set);
        pod.extras_mut().target = Some(api.cluster.fleet[node].name().into());
        create(api, pod, refusal, api.cluster.family_id_around(daemon_set), Some(daemon_set), None);
    }

    fn replica(&mut self, api: &mut ApiServer<'_>, id: WorkloadId) -> (Pod, Option<String>) {
        let from_template = || {
            let workload = &api.cluster[id];
            let Candidate { labels, admitted, claims, .. } = Candidate::replica(api.cluster, id, &mut api.caveats);
            let owner = Owner {
                kind: Some(workload.kind),
                kind_name: workload.kind.name().into(),
                name: workload.meta.name.as_ref().into(),
            };
            let pod = Pod {
                meta: Meta { namespace: workload.meta.namespace.clone(), ..Meta::default() },
                owner: Some(Shared::new(owner)),
                labels,
                spec: admitted.spec,
                extras: extras(claims, None),
                ..Pod::default()
            };
            (pod, admitted.refusal)
        };
        self.replicas.entry(id).or_insert_with(from_template).clone()
    }

    fn create_like(&mut self, api: &mut ApiServer<'_>, model: PodId, replaces: Option<PodId>) -> Option<PodId> {
        let cluster = &*api.cluster;
        let old = &cluster[model];
        let maker = self.maker(cluster, model);
        let admit = || match maker {
            Some(maker) => {
                let admitted = cluster.admit_replica(&cluster[maker], &mut api.caveats);
                Admitted { spec: as_last_admitted(&admitted.spec, &old.spec), ..admitted }
            }
            None => cluster.admit_copy(old, &mut api.caveats),
        };
        let Admitted { spec, refusal } =
            self.successors.entry((maker, old.spec.by_address())).or_insert_with(admit).clone();
        let renewed = maker.filter(|maker| self.renewed.contains(maker));
        // Other pods get random names, which nothing reads.
        let keeps_name = old.mirror || old.owner_kind() == Some(Kind::StatefulSet);
        let name = if keeps_name { old.meta.name.clone() } else { Box::default() };
        let pod = Pod {
            meta: Meta { namespace: old.meta.namespace.clone(), name, ..Meta::default() },
            labels: renewed.map_or_else(|| old.labels.clone(), |maker| renewed_labels(&old.labels, &cluster[maker])),
            owner: old.owner.clone(),
            spec,
            mirror: old.mirror,
            extras: extras(&old.extras().claims, old.own_node()),
            ..Pod::default()
        };
        create(api, pod, refusal, cluster.family_id(model), maker, replaces)
    }
}

fn create(
    api: &mut ApiServer<'_>,
    pod: Pod,
    refusal: Option<String>,
    family: FamilyId,
    maker: Option<WorkloadId>,
    replaces: Option<PodId>,
) -> Option<PodId> {
    if let Some(why) = refusal {
        api.emit(Event::PodRefused { family, replaces, why });
        return None;
    }
    Some(api.create_pod(pod, family, maker, replaces))
}

fn renewed_labels(old: &Labels, maker: &Workload) -> Shared<Labels> {
    let hash = (maker.kind == Kind::Deployment).then_some((TEMPLATE_HASH, NEW_HASH));
    Shared::new(old.with(maker.template.labels.iter().chain(hash)))
}

fn extras(claims: &[Text], target: Option<&str>) -> Option<Box<PodExtras>> {
    let extras = PodExtras { claims: claims.to_vec(), target: target.map(Text::from), ..PodExtras::NONE };
    (extras != PodExtras::NONE).then(|| Box::new(extras))
}

/// Takes from the old pod what admission gave it and no template shows: its priority and injected sidecars.
fn as_last_admitted(new: &PodSpec, old: &Shared<PodSpec>) -> Shared<PodSpec> {
    let has_sidecars = old.resources.containers.len() > new.resources.containers.len();
    let resources = if has_sidecars { &old.resources } else { &new.resources };
    let spec = PodSpec {
        priority: old.priority,
        never_preempts: old.never_preempts,
        resources: resources.clone(),
        ..new.clone()
    };
    if spec == **old { old.clone() } else { Shared::new(spec) }
}
