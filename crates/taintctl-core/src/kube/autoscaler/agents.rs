//! The pods that a new node has before any other: those of DaemonSets, and static ones.

use super::zones::is_place;
use crate::api::caveats::Caveats;
use crate::api::intern::Shared;
use crate::api::labels::Requirement;
use crate::api::{Kind, Meta, Node, NodePool, Owner, Pod, PodSpec};
use crate::kube::daemonset::{Daemon, Decision};
use crate::state::{Cluster, FamilyId, NodeId, PodId, WorkloadId};

#[derive(Clone)]
pub(super) struct Agent {
    /// Running, and with neither a name nor a node.
    pub(super) pod: Pod,
    pub(super) family: FamilyId,
    pub(super) maker: Option<WorkloadId>,
}

/// One for each DaemonSet.
#[derive(Default)]
pub(super) struct Agents(Vec<Agent>);

impl Agents {
    pub(super) fn of(cluster: &Cluster) -> Self {
        Self(cluster.daemon_sets().filter_map(|(id, _)| of_daemon_set(cluster, id)).collect())
    }

    /// Karpenter leaves room for each that could run in any zone of the pool, and not only in that of `node`.
    pub(super) fn counted_by_karpenter(&self, cluster: &Cluster, node: &Node, pool: &NodePool) -> Vec<Agent> {
        let could_run = |spec: &PodSpec| {
            let matches =
                |tests: &Vec<Requirement>| tests.iter().all(|test| is_place(&test.key) || test.matches(&node.labels));
            Daemon::new(spec).shut_out_of(pool).is_empty()
                && spec.node_name.is_none()
                && pool.could_match(&spec.choice)
                && spec.choice.alternatives().iter().any(matches)
        };
        self.0
            .iter()
            .filter(|it| it.maker.is_some_and(|maker| could_run(&cluster[maker].template.spec)))
            .cloned()
            .collect()
    }

    /// Those that a new `node` would run. Static pods, and those of DaemonSets that the input lacks, show only on a
    /// node that is `like` it.
    pub(super) fn on(&self, cluster: &Cluster, node: &Node, like: Option<NodeId>) -> Vec<Agent> {
        let runs = |spec: &PodSpec| Daemon::new(spec).decide(node) == Decision::Run;
        let declared = self.0.iter().filter(|it| it.maker.is_some_and(|maker| runs(&cluster[maker].template.spec)));
        let is_undeclared = |id: &PodId| {
            let pod = &cluster[*id];
            pod.is_active() && (pod.mirror || (pod.is_daemon() && cluster.maker(*id).is_none() && runs(&pod.spec)))
        };
        let undeclared = like.into_iter().flat_map(|like| cluster.pods_on(like)).copied().filter(is_undeclared);
        declared.cloned().chain(undeclared.map(|pod| copy_of(cluster, pod))).collect()
    }
}

/// `None` if admission would refuse its pods.
fn of_daemon_set(cluster: &Cluster, id: WorkloadId) -> Option<Agent> {
    let daemon_set = &cluster[id];
    let admitted = cluster.admit_replica(daemon_set, &mut Caveats::default());
    if admitted.refusal.is_some() {
        return None;
    }
    let mut spec = PodSpec::clone(&admitted.spec);
    // A running pod shows its priority, and what has been injected into it.
    if let Some(running) = cluster.family_around(id).pods.iter().map(|&pod| &cluster[pod]).find(|it| it.is_active()) {
        spec.priority = running.spec.priority;
        if running.spec.resources.total().first_above(&spec.resources.total()).is_some() {
            spec.resources = running.spec.resources.clone();
        }
    }
    let kind = Kind::DaemonSet;
    let owner = Owner { kind: Some(kind), kind_name: kind.name().into(), name: daemon_set.meta.name.as_ref().into() };
    let pod = Pod {
        meta: Meta { namespace: daemon_set.meta.namespace.clone(), ..Meta::default() },
        labels: daemon_set.template.labels.clone(),
        owner: Some(Shared::new(owner)),
        spec: Shared::new(spec),
        ready: true,
        ..Pod::default()
    };
    Some(Agent { pod, family: cluster.family_id_around(id), maker: Some(id) })
}

fn copy_of(cluster: &Cluster, id: PodId) -> Agent {
    let model = &cluster[id];
    let pod = Pod {
        meta: Meta { namespace: model.meta.namespace.clone(), ..Meta::default() },
        labels: model.labels.clone(),
        owner: model.owner.clone(),
        spec: model.spec.clone(),
        mirror: model.mirror,
        ready: true,
        ..Pod::default()
    };
    Agent { pod, family: cluster.family_id(id), maker: None }
}
