//! What an outage is. The drain's pace, the roll's choice, plans, `survive` and `why` all go by this.

use crate::api::Kind;
use crate::kube::owners::is_group_worker;
use crate::state::{Cluster, FamilyId};

/// Which workloads must always have a ready replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepUp {
    /// Those that want two or more. A single replica is expected to be down while it moves.
    Replicated,
    All,
}

impl KeepUp {
    /// Whether it is an outage if a workload that wants this many replicas has none ready.
    pub(crate) fn covers_scale(self, wanted: u32) -> bool {
        match self {
            Self::Replicated => wanted >= 2,
            Self::All => wanted >= 1,
        }
    }

    pub(crate) fn covers(self, cluster: &Cluster, workload: FamilyId) -> bool {
        has_replicas(cluster, workload) && self.covers_scale(cluster.scale_of(workload))
    }
}

/// A pod by itself, a DaemonSet and a Job have no replicas that serve in each other's place.
pub(crate) fn has_replicas(cluster: &Cluster, workload: FamilyId) -> bool {
    let kind = cluster.name_of(workload).kind;
    let is_one_group = cluster[workload].pods.first().is_some_and(|&pod| is_group_worker(&cluster[pod]));
    !is_one_group && ![Kind::Pod, Kind::DaemonSet, Kind::Job, Kind::CronJob].iter().any(|it| it.name() == kind)
}
