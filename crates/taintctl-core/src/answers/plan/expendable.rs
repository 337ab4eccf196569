//! The workloads that are there only while nothing else wants the room.

use crate::state::{Cluster, FamilyId, WorkloadId};

/// Whether all its pods have a negative priority, so that their loss is no hazard.
pub(in crate::answers) fn is_expendable(cluster: &Cluster, workload: FamilyId) -> bool {
    let family = &cluster[workload];
    let next_priority = |head: WorkloadId| cluster.priority_for(&cluster[head].template.spec).map(|(value, _)| value);
    match family.head.and_then(next_priority) {
        Some(priority) => priority < 0 && family.pods.iter().all(|&pod| cluster[pod].is_expendable()),
        None => !family.pods.is_empty() && family.pods.iter().all(|&pod| cluster[pod].is_expendable()),
    }
}
