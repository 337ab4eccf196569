//! The kubelets (`pkg/kubelet`): when a pod gets ready, and when a deleted one is gone.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::apiserver::{ApiServer, grace_period};
use super::event::{Event, Timer};
use super::holds::Holds;
use super::start_time::{StartTime, stop_time};
use crate::Text;
use crate::api::taint::OUT_OF_SERVICE;
use crate::api::{Phase, Readiness};
use crate::state::{Cluster, FamilyId, NodeId, NodeSet, PodId};

/// A pod whose containers have not begun to run after this long is taken to be stuck.
const LONGEST_PULL: Duration = Duration::from_secs(120);

/// Why a deleted pod never goes away.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Lingering {
    Finalizer(Text),
    Unreachable,
}

/// Each is worked out when it is first needed.
pub(super) type StartTimes = Rc<RefCell<HashMap<FamilyId, Duration>>>;

#[derive(Default)]
pub(crate) struct Kubelets {
    /// Those that have stopped, whether or not the control plane has noticed.
    pub(super) stopped: NodeSet,
    pub(crate) holds: Holds,
    start_times: StartTimes,
}

impl Kubelets {
    pub(super) fn new(start_times: StartTimes) -> Self {
        Self { start_times, ..Self::default() }
    }

    fn is_down(&self, cluster: &Cluster, node: NodeId) -> bool {
        self.stopped.contains(node) || !cluster.fleet.contains(node) || cluster.fleet[node].is_unreachable()
    }

    /// Goes on with a pod of the input that is starting or stopping.
    pub(super) fn adopt(&mut self, api: &mut ApiServer<'_>, id: PodId) {
        let pod = &api.cluster[id];
        if pod.is_terminating() {
            return self.stop_pod(api, id, grace_period(pod, None));
        }
        let is_pulling = pod.phase == Phase::Pending && api.now.since(pod.arrived) < LONGEST_PULL;
        let is_new = api.assumptions.starting_since.is_some_and(|since| pod.arrived >= since);
        if pod.node.is_some() && pod.is_active() && !pod.ready && (is_pulling || is_new) {
            self.start_pod(api, id);
        }
    }

    pub(super) fn start_pod(&mut self, api: &mut ApiServer<'_>, pod: PodId) {
        if self.holds.hold(api.cluster, pod) {
            return;
        }
        // A static pod never stopped: only its mirror is new.
        let wait = if api.cluster[pod].mirror { Duration::ZERO } else { self.start_time(api, pod) };
        api.set_timer(api.now + wait, Timer::PodReady(pod));
    }

    fn start_time(&self, api: &ApiServer<'_>, pod: PodId) -> Duration {
        let family = api.cluster.family_id(pod);
        *self
            .start_times
            .borrow_mut()
            .entry(family)
            .or_insert_with(|| StartTime::of(api.cluster, family, &api.assumptions).duration)
    }

    pub(super) fn on_pod_removed(&mut self, api: &mut ApiServer<'_>, pod: PodId) {
        self.holds.on_pod_removed(pod).into_iter().for_each(|waiting| self.start_pod(api, waiting));
    }

    pub(super) fn on_pod_ready(&mut self, api: &mut ApiServer<'_>) {
        self.holds.on_pod_ready().into_iter().for_each(|waiting| self.start_pod(api, waiting));
    }

    pub(super) fn report_ready(&self, api: &mut ApiServer<'_>, pod: PodId) {
        if !api.cluster.node_of(pod).is_some_and(|node| self.is_down(api.cluster, node)) {
            api.set_pod_ready(pod, true);
        }
    }

    pub(super) fn stop_pod(&self, api: &mut ApiServer<'_>, pod: PodId, grace: Duration) {
        if self.lingering(api.cluster, pod, grace).is_none() {
            api.set_timer(api.now + stop_time(&api.cluster[pod], &api.assumptions).min(grace), Timer::PodStopped(pod));
        }
    }

    /// A kubelet that has stopped meanwhile reports nothing.
    pub(super) fn report_stopped(&self, api: &mut ApiServer<'_>, pod: PodId) {
        let is_forced = api.cluster[pod].extras().deleted == Some(api.now);
        let grace = if is_forced { Duration::ZERO } else { grace_period(&api.cluster[pod], None) };
        if self.lingering(api.cluster, pod, grace).is_none() {
            let is_written_off =
                |node| self.is_down(api.cluster, node) && api.cluster.fleet[node].has_taint_key(OUT_OF_SERVICE);
            if api.cluster.has_pod(pod) && api.cluster.node_of(pod).is_some_and(is_written_off) {
                api.emit(Event::PodWrittenOff(pod));
            }
            api.remove_pod(pod);
        }
    }

    /// Ends the deletions that were stuck, once the node is back or has been written off.
    pub(super) fn resume_deletions(&self, api: &mut ApiServer<'_>, node: NodeId) {
        for pod in api.cluster.pods_on(node).to_vec() {
            if api.cluster[pod].is_terminating() {
                self.stop_pod(api, pod, grace_period(&api.cluster[pod], None));
            }
        }
    }

    /// What would hold the pod if it were deleted with this grace period.
    pub(crate) fn lingering(&self, cluster: &Cluster, pod: PodId, grace: Duration) -> Option<Lingering> {
        if let Some(name) = cluster[pod].blocking_finalizer() {
            return Some(Lingering::Finalizer(name.clone()));
        }
        let id = cluster.node_of(pod)?;
        let node = &cluster.fleet[id];
        // The pod garbage collector (`pkg/controller/podgc`) then stands in for the kubelet.
        let is_written_off = node.readiness != Readiness::Ready && node.has_taint_key(OUT_OF_SERVICE);
        (self.is_down(cluster, id) && !is_written_off && !grace.is_zero()).then_some(Lingering::Unreachable)
    }
}
