//! How long a workload's new pod takes from getting a node to being ready, and how long an old one takes to stop.

use std::time::Duration;

use super::assumptions::Assumptions;
use crate::api::{Phase, Pod};
use crate::state::{Cluster, FamilyId, PodId};

/// A pod's conditions show only when it last became ready. Later than this, it was unready again in between.
const LONGEST_START: Duration = Duration::from_secs(30 * 60);
/// A probe is run every 10 seconds, unless it says otherwise.
const SAME_MOMENT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StartSource {
    Flag,
    /// The conditions of its running pods.
    Pods,
    /// Its probes' delay, and the usual time on top.
    Probes,
    Default,
}

impl StartSource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Flag => "flag",
            Self::Pods => "pods",
            Self::Probes => "probes",
            Self::Default => "default",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct StartTime {
    pub duration: Duration,
    pub source: StartSource,
}

impl StartTime {
    pub(crate) fn of(cluster: &Cluster, workload: FamilyId, assumptions: &Assumptions) -> Self {
        if let Some(duration) = assumptions.start {
            return Self { duration, source: StartSource::Flag };
        }
        let family = &cluster[workload];
        let pods = || family.pods.iter().map(|&pod| &cluster[pod]);
        let spec = family.head.map(|head| &cluster[head].template.spec).or_else(|| Some(&pods().next()?.spec));
        let delay = seconds(spec.map_or(0, |spec| spec.probe_delay_seconds));

        let undisturbed =
            family.pods.iter().filter(|&&pod| cluster[pod].seconds_to_ready.is_some() && !was_ready_anew(cluster, pod));
        let mut taken = Vec::from_iter(undisturbed.filter_map(|&pod| cluster[pod].seconds_to_ready).map(seconds));
        taken.retain(|&taken| taken <= delay + LONGEST_START);
        if taken.is_empty() {
            taken.extend(pods().filter_map(|pod| pod.seconds_to_run).map(|to_run| seconds(to_run) + delay));
            taken.retain(|&taken| taken <= delay + LONGEST_START);
        }
        taken.sort_unstable();
        // A new node may have to pull the image, so no race is won by a start that was quicker than usual.
        let least = if assumptions.is_race { delay.max(Assumptions::USUAL_START) } else { delay };
        // The median passes over a pod that has restarted, and over one that found its image on the node.
        // Of two it takes the slower.
        match taken.get(taken.len() / 2) {
            // The API rounds times down to seconds.
            Some(&median) if median >= least => {
                Self { duration: median.max(Duration::from_secs(1)), source: StartSource::Pods }
            }
            _ if delay.is_zero() => Self { duration: Assumptions::USUAL_START, source: StartSource::Default },
            _ => Self { duration: delay + Assumptions::USUAL_START, source: StartSource::Probes },
        }
    }
}

/// A kubelet's restart makes all its pods ready anew, and leaves their containers running. It shows in a pod of another
/// workload that became ready at the same moment, and just as late. Two slow probes could end together by chance.
fn was_ready_anew(cluster: &Cluster, id: PodId) -> bool {
    let pod = &cluster[id];
    let is_witness = |&other: &PodId| {
        let witness = &cluster[other];
        let apart = witness.ready_since.max(pod.ready_since).since(witness.ready_since.min(pod.ready_since));
        let least_lag = if witness.spec.has_probe && pod.spec.has_probe { LONGEST_START } else { SAME_MOMENT };
        cluster.family_id(other) != cluster.family_id(id) && apart <= SAME_MOMENT && lag(witness) > least_lag
    };
    let has_witness = || cluster.node_of(id).is_some_and(|node| cluster.pods_on(node).iter().any(is_witness));
    lag(pod) > LONGEST_START || (lag(pod) > SAME_MOMENT && has_witness())
}

/// For how long its containers ran before it was last ready, beyond its probes' delay.
fn lag(pod: &Pod) -> Duration {
    let due = pod.seconds_to_run.map(|to_run| pod.arrived + seconds(to_run) + seconds(pod.spec.probe_delay_seconds));
    due.map_or(Duration::ZERO, |due| pod.ready_since.since(due))
}

fn seconds(number: impl Into<u64>) -> Duration {
    Duration::from_secs(number.into())
}

/// Before its grace period cuts that short.
pub(super) fn stop_time(pod: &Pod, assumptions: &Assumptions) -> Duration {
    let sleep = if pod.phase == Phase::Running { pod.spec.pre_stop_seconds } else { 0 };
    assumptions.stop.max(seconds(sleep))
}
