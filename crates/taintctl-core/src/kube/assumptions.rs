//! What a simulation has to take on trust.

use std::time::Duration;

use super::taint_eviction::Evictor;
use crate::Text;
use crate::api::PodSpec;
use crate::api::time::Time;
use crate::state::Cluster;

#[derive(Clone, Copy, Debug)]
pub struct Assumptions {
    pub now: Time,
    /// From being bound to being ready. With `None` each workload takes its own time.
    pub start: Option<Duration>,
    /// Whether pods go at set times, ready or not, so that a verdict can turn on how soon a replacement is ready.
    pub is_race: bool,
    /// From deletion to being gone, unless the pod's `preStop` sleep is longer or its grace period is shorter.
    pub stop: Duration,
    /// From a pod finding no node to an autoscaler's new node taking it.
    pub node_start: Duration,
    /// Whether anybody but Kubernetes itself is taken to act: an autoscaler, an operator or another scheduler.
    pub relies_on_others: bool,
    pub evictor: Evictor,
    /// A pod that has arrived since then and is not ready is still starting. For a command that is under way.
    pub starting_since: Option<Time>,
    /// Which of the orders that Kubernetes may take is played. A forecast tries others by itself.
    pub draw: u64,
}

impl Assumptions {
    /// For a workload of which nothing better is known.
    pub const USUAL_START: Duration = Duration::from_secs(10);

    /// The usual ones, with the evictor that runs in this cluster.
    pub fn about(cluster: &Cluster, now: Time) -> Self {
        Self { evictor: Evictor::running_in(cluster), ..Self::at(now) }
    }

    /// The scheduler that alone would place such a pod, if it is not taken to act.
    pub(crate) fn absent_scheduler<'a>(&self, spec: &'a PodSpec) -> Option<&'a Text> {
        spec.other_scheduler().filter(|_| !self.relies_on_others)
    }

    /// The usual ones.
    pub fn at(now: Time) -> Self {
        Self {
            now,
            start: None,
            is_race: false,
            stop: Duration::from_secs(5),
            node_start: Duration::from_secs(120),
            relies_on_others: true,
            evictor: Evictor::default(),
            starting_since: None,
            draw: 0,
        }
    }
}
