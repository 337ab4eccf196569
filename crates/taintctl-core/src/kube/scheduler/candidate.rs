//! A pod that is looking for a node.

use crate::Text;
use crate::api::caveats::Caveats;
use crate::api::intern::Shared;
use crate::api::labels::Labels;
use crate::api::{Kind, ObjectRef, PodSpec};
use crate::kube::admission::Admitted;
use crate::state::{Cluster, PodId, WorkloadId};

pub(crate) const TEMPLATE_HASH: &str = "pod-template-hash";
/// Stands for the hash of a template that has no pod yet.
pub(crate) const NEW_HASH: &str = "not-yet-known";

#[derive(Clone)]
pub struct Candidate<'a> {
    pub subject: ObjectRef<'a>,
    pub namespace: &'a Shared<Text>,
    pub labels: Shared<Labels>,
    pub admitted: Admitted,
    pub claims: &'a [Text],
    /// Claims that a StatefulSet makes along with the pod, unless they are left from before.
    pub new_claims: Vec<Text>,
    /// The one node that a DaemonSet's pod, or a kubelet's, is for.
    pub target: Option<&'a str>,
    pub is_mirror: bool,
    /// The workload whose template it comes from.
    pub(crate) maker: Option<WorkloadId>,
}

impl<'a> Candidate<'a> {
    /// One more replica of a workload.
    pub fn replica(cluster: &'a Cluster, id: WorkloadId, caveats: &mut Caveats) -> Self {
        let workload = &cluster[id];
        Self {
            subject: workload.as_ref(),
            namespace: &workload.meta.namespace,
            labels: replica_labels(cluster, id),
            admitted: cluster.admit_replica(workload, caveats),
            claims: &workload.template.claims,
            new_claims: workload.claims_of(workload.scale()).collect(),
            target: None,
            is_mirror: false,
            maker: Some(id),
        }
    }

    /// A pod that takes the place of `id`, with this spec.
    pub(crate) fn in_place_of(cluster: &'a Cluster, id: PodId, admitted: Admitted) -> Self {
        let pod = &cluster[id];
        Self {
            subject: cluster.family_name(id),
            namespace: &pod.meta.namespace,
            labels: pod.labels.clone(),
            admitted,
            claims: &pod.extras().claims,
            new_claims: Vec::new(),
            target: pod.own_node(),
            is_mirror: pod.mirror,
            maker: cluster.maker(id),
        }
    }

    /// A pod that has been admitted, and has no node yet.
    pub(crate) fn waiting(cluster: &'a Cluster, id: PodId) -> Self {
        let pod = &cluster[id];
        let mut candidate = Self::in_place_of(cluster, id, Admitted { spec: pod.spec.clone(), refusal: None });
        if let Some(maker) = cluster.maker(id).filter(|&maker| !cluster[maker].claim_templates.is_empty())
            && cluster.find_pod(&pod.meta.namespace, &pod.meta.name).is_none()
        {
            candidate.claims = &cluster[maker].template.claims;
            candidate.new_claims = cluster[maker].claims_of(pod.ordinal()).collect();
        }
        candidate
    }

    pub fn spec(&self) -> &PodSpec {
        &self.admitted.spec
    }
}

/// A Deployment's pods also carry the hash of their template, which `matchLabelKeys` often names.
fn replica_labels(cluster: &Cluster, id: WorkloadId) -> Shared<Labels> {
    let template = &cluster[id].template;
    if cluster[id].kind != Kind::Deployment {
        return template.labels.clone();
    }
    let is_current =
        |pod: &&PodId| cluster.maker(**pod).is_some_and(|maker| cluster[maker].template.spec == template.spec);
    let current = cluster.family_around(id).pods.iter().filter(is_current).max_by_key(|&&pod| cluster[pod].arrived);
    let hash = current.and_then(|&pod| cluster[pod].labels.get(TEMPLATE_HASH)).unwrap_or(NEW_HASH);
    Shared::new(template.labels.with([(TEMPLATE_HASH, hash)]))
}
