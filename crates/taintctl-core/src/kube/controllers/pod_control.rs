//! How a workload controller makes a pod (`PodControl` in `pkg/controller/controller_utils.go`).

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use crate::Text;
use crate::api::intern::{ByAddress, Shared};
use crate::api::labels::Labels;
use crate::api::taint::Effect;
use crate::api::{Kind, Meta, Node, Owner, Pod, PodExtras, PodSpec, Workload};
use crate::kube::admission::{Admitted, QuotaExceeded};
use crate::kube::apiserver::ApiServer;
use crate::kube::dependencies::{Unmet, unmet_to_create};
use crate::kube::event::Event;
use crate::kube::event::Timer;
use crate::kube::scheduler::{Candidate, NEW_HASH, TEMPLATE_HASH};
use crate::state::{Cluster, FamilyId, NodeId, PodId, WorkloadId};

/// A pod that a controller wants to make.
pub(crate) struct NewPod {
    pod: Pod,
    pub(crate) family: FamilyId,
    maker: Option<WorkloadId>,
    pub(crate) replaces: Option<PodId>,
}

/// A pod that has been refused for now. Its controller keeps trying.
pub(crate) struct HeldPod {
    pub(crate) new: NewPod,
    pub(crate) why: NotYet,
}

#[derive(Clone)]
pub(crate) enum NotYet {
    Quota(QuotaExceeded),
    Dependency(Unmet),
}

impl fmt::Display for NotYet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quota(why) => why.fmt(f),
            Self::Dependency(why) => why.fmt(f),
        }
    }
}

#[derive(Default)]
pub(super) struct PodControl {
    /// Workloads whose changed template supersedes those of their ReplicaSets.
    renewed: HashSet<WorkloadId>,
    /// By the family, the maker, and the spec of the pod that is replaced.
    successors: HashMap<(FamilyId, Option<WorkloadId>, ByAddress<PodSpec>), Admitted>,
    /// A new pod of each workload, and why it would be refused.
    replicas: HashMap<WorkloadId, (Pod, Option<String>)>,
    /// By namespace.
    held: BTreeMap<Text, Vec<HeldPod>>,
    /// The namespaces where some wait for a webhook's backend.
    waiting_for_backends: BTreeSet<Text>,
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

    pub(super) fn replace(&mut self, api: &mut ApiServer<'_>, old: PodId) {
        self.create_like(api, old, Some(old));
    }

    /// A pod like `model` for this node, which it stands for from then on.
    pub(super) fn add_for_node(&mut self, api: &mut ApiServer<'_>, model: PodId, node: NodeId) {
        let (cluster, name) = (&*api.cluster, api.cluster.fleet[node].name());
        let old = &cluster[model];
        let labels =
            old.labels.iter().map(|(key, value)| (key, if Some(value) == old.node_name() { name } else { value }));
        let pod = Pod {
            labels: Shared::new(labels.collect()),
            extras: extras(&[], Some(name)),
            ..successor(old, old.spec.clone())
        };
        let replaces = (cluster.node_of(model) == Some(node)).then_some(model);
        self.create(api, NewPod { pod, family: cluster.family_id(model), maker: None, replaces }, None);
    }

    /// One more replica, like those that are running. `ordinal` is for a StatefulSet.
    pub(super) fn add_replica(&mut self, api: &mut ApiServer<'_>, workload: WorkloadId, ordinal: Option<u32>) {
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
        let family = api.cluster.family_id_around(workload);
        self.create(api, NewPod { pod, family, maker: Some(workload), replaces: None }, refusal);
    }

    pub(super) fn add_daemon_pod(&mut self, api: &mut ApiServer<'_>, daemon_set: WorkloadId, node: NodeId) {
        let (mut pod, refusal) = self.replica(api, daemon_set);
        pod.extras_mut().target = Some(api.cluster.fleet[node].name().into());
        let family = api.cluster.family_id_around(daemon_set);
        self.create(api, NewPod { pod, family, maker: Some(daemon_set), replaces: None }, refusal);
    }

    pub(super) fn held(&self) -> impl Iterator<Item = &HeldPod> {
        self.held.values().flatten()
    }

    pub(super) fn retry_at_gates(&mut self, api: &mut ApiServer<'_>) {
        std::mem::take(&mut self.waiting_for_backends).iter().for_each(|namespace| self.retry_in(api, namespace));
    }

    /// The namespace of `freed` uses less of its quotas than it did.
    pub(super) fn retry_held(&mut self, api: &mut ApiServer<'_>, freed: PodId) {
        if !self.held.is_empty() {
            self.retry_in(api, &api.cluster[freed].meta.namespace.clone());
        }
    }

    /// Replacements come before extra replicas.
    fn retry_in(&mut self, api: &mut ApiServer<'_>, namespace: &str) {
        let mut held = self.held.remove(namespace).unwrap_or_default();
        held.sort_by_key(|it| it.new.replaces.is_none());
        // Within a family, one refusal speaks for the pods after it.
        let mut refused: HashMap<FamilyId, NotYet> = HashMap::new();
        for HeldPod { new, .. } in held {
            let family = new.family;
            match refused.get(&family) {
                Some(why) => self.hold(new, why.clone()),
                None => refused.extend(self.try_to_create(api, new).err().map(|why| (family, why))),
            }
        }
    }

    /// Gives up as many as `most` of the workload's held pods, extra replicas first.
    pub(super) fn drop_held(&mut self, cluster: &Cluster, workload: WorkloadId, most: usize) -> Vec<HeldPod> {
        let Some(held) = self.held.get_mut(cluster[workload].meta.namespace.as_str()) else { return Vec::new() };
        let is_own = |new: &NewPod| new.maker == Some(workload) || cluster[new.family].head == Some(workload);
        held.sort_by_key(|it| it.new.replaces.is_some());
        held.extract_if(.., |it| is_own(&it.new)).take(most).collect()
    }

    fn create(&mut self, api: &mut ApiServer<'_>, new: NewPod, refusal: Option<String>) {
        match refusal {
            Some(why) => api.emit(Event::PodRefused { family: new.family, replaces: new.replaces, why }),
            None => match contested_gate(api.cluster, &new.pod) {
                Some(unmet) => {
                    self.hold(new, NotYet::Dependency(unmet));
                    api.set_timer(api.now + Duration::from_millis(1), Timer::RetryHeldPods);
                }
                None => _ = self.try_to_create(api, new),
            },
        }
    }

    fn try_to_create(&mut self, api: &mut ApiServer<'_>, new: NewPod) -> Result<(), NotYet> {
        let (cluster, pod) = (&*api.cluster, &new.pod);
        let unmet =
            unmet_to_create(cluster, &pod.meta.namespace, &pod.labels, &|backend| cluster[backend].is_healthy());
        // A static pod runs without its mirror.
        let checked = match unmet.filter(|_| !pod.mirror) {
            Some(unmet) => Err(NotYet::Dependency(unmet)),
            None => api.quotas.check(cluster, &pod.meta.namespace, &pod.spec).map_err(NotYet::Quota),
        };
        match &checked {
            Ok(()) => _ = api.create_pod(new.pod, new.family, new.maker, new.replaces),
            Err(why) => self.hold(new, why.clone()),
        }
        checked
    }

    fn hold(&mut self, new: NewPod, why: NotYet) {
        if let NotYet::Dependency(_) = why {
            self.waiting_for_backends.insert(new.pod.meta.namespace.as_str().into());
        }
        self.held.entry(new.pod.meta.namespace.as_str().into()).or_default().push(HeldPod { new, why });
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

    fn create_like(&mut self, api: &mut ApiServer<'_>, model: PodId, replaces: Option<PodId>) {
        let cluster = &*api.cluster;
        let old = &cluster[model];
        let (family, maker) = (cluster.family_id(model), self.maker(cluster, model));
        let source = cluster.template_source(model, maker);
        let admit = || cluster.admit_replacement(model, source, &mut api.caveats);
        let Admitted { spec, refusal } =
            self.successors.entry((family, source, old.spec.by_address())).or_insert_with(admit).clone();
        let renewed = source.filter(|maker| self.renewed.contains(maker));
        let labels = renewed.map_or_else(|| old.labels.clone(), |maker| renewed_labels(&old.labels, &cluster[maker]));
        let pod = Pod { labels, ..successor(old, spec) };
        self.create(api, NewPod { pod, family, maker, replaces }, refusal);
    }
}

/// The pod that its controller makes in place of `old`, with the spec that admission has given it.
pub(crate) fn successor(old: &Pod, spec: Shared<PodSpec>) -> Pod {
    // Other pods get random names, which nothing reads.
    let keeps_name = old.mirror || old.is_stateful();
    let name = if keeps_name { old.meta.name.clone() } else { Box::default() };
    Pod {
        meta: Meta { namespace: old.meta.namespace.clone(), name, ..Meta::default() },
        labels: old.labels.clone(),
        owner: old.owner.clone(),
        spec,
        mirror: old.mirror,
        extras: extras(&old.extras().claims, old.own_node()),
        ..Pod::default()
    }
}

fn renewed_labels(old: &Labels, maker: &Workload) -> Shared<Labels> {
    let hash = (maker.kind == Kind::Deployment).then_some((TEMPLATE_HASH, NEW_HASH));
    Shared::new(old.with(maker.template.labels.iter().chain(hash)))
}

fn extras(claims: &[Text], target: Option<&str>) -> Option<Box<PodExtras>> {
    let extras = PodExtras { claims: claims.to_vec(), target: target.map(Text::from), ..PodExtras::NONE };
    (extras != PodExtras::NONE).then(|| Box::new(extras))
}

/// A webhook whose every backend is on a node that is being emptied. The other evictions of this moment may come first.
fn contested_gate(cluster: &Cluster, pod: &Pod) -> Option<Unmet> {
    let is_calm = |node: &Node| !node.unschedulable && node.taints().all(|taint| taint.effect != Effect::NoExecute);
    let stays = |backend: PodId| {
        cluster[backend].is_healthy() && cluster.node_of(backend).is_some_and(|node| is_calm(&cluster.fleet[node]))
    };
    unmet_to_create(cluster, &pod.meta.namespace, &pod.labels, &stays).filter(|_| !pod.mirror)
}
