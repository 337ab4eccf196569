//! Why nothing would make a pod again.

use crate::api::{FailureAction, Phase};
use crate::kube::event::Loss;
use crate::kube::owners::{Way, way_of};
use crate::state::{Cluster, PodId, WorkloadId};

/// As far as the pod and its owner tell, whatever else has failed.
pub(super) fn plain_loss(cluster: &Cluster, id: PodId, maker: Option<WorkloadId>) -> Option<Loss> {
    let pod = &cluster[id];
    if pod.phase == Phase::Finished {
        return Some(Loss::Finished);
    } else if pod.mirror {
        return None;
    }
    let Some(owner) = &pod.owner else { return Some(Loss::NoController) };
    match way_of(pod) {
        Some(Way::ReturnsWithNode) => return Some(Loss::ServedOneNode),
        Some(Way::EndsApplication) if owner.kind.is_none() => return Some(Loss::ApplicationFails),
        Some(Way::FailsStep) => return Some(Loss::StepFails),
        None if owner.kind.is_none() && pod.spec.runs_to_completion => return Some(Loss::NotKnownToReturn),
        _ => {}
    }
    let is_gone = maker.map_or(owner.kind.is_some_and(|kind| cluster.has_all(kind)), |maker| cluster[maker].is_over);
    is_gone.then_some(Loss::OwnerGone)
}

/// What the deletion of this one pod would come to now.
pub(crate) fn loss_of(cluster: &Cluster, id: PodId, is_disruption: bool) -> Option<Loss> {
    let maker = cluster.maker(id);
    plain_loss(cluster, id, maker).or_else(|| {
        let policy = cluster[maker?].job.as_deref()?;
        let is_last_try =
            policy.retries_per_index.is_some_and(|retries| cluster[id].extras().index_failures >= retries);
        match policy.action(is_disruption) {
            FailureAction::Ignore => None,
            FailureAction::FailJob => Some(Loss::JobFailsByPolicy),
            FailureAction::FailIndex => Some(Loss::IndexFails),
            FailureAction::Count if policy.failures_left == 0 => Some(Loss::JobFails),
            FailureAction::Count => is_last_try.then_some(Loss::IndexFails),
        }
    })
}
