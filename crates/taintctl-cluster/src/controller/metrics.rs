//! Metrics and probes. The names are a contract, and no label names a pod.

use std::sync::atomic::{AtomicBool, Ordering};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::probes::{Probed, register};

/// Those of Kubernetes' own controller.
const BUCKETS: [f64; 12] = [0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 10.0, 30.0, 60.0, 120.0, 180.0, 240.0];

pub(super) type Labelled = Family<Vec<(&'static str, String)>, Gauge>;

pub(super) struct Metrics {
    registry: Registry,
    standby_ready: AtomicBool,
    pub(super) deletions: Counter,
    pub(super) deletion_seconds: Histogram,
    pub(super) failures: Counter,
    pub(super) budget_refusals: Counter,
    pub(super) rival_evictions: Counter,
    pub(super) dropped_events: Counter,
    pub(super) leader: Gauge,
    pub(super) enforcing: Gauge,
    pub(super) fresh: Gauge,
    pub(super) countdowns: Gauge,
    pub(super) due: Gauge,
    pub(super) gaps: Labelled,
    pub(super) held_conditions: Labelled,
    pub(super) unreadable: Labelled,
    pub(super) survives: Labelled,
    pub(super) rolls: RollMetrics,
}

pub(super) struct RollMetrics {
    pub(super) result: Labelled,
    pub(super) nodes: Labelled,
    pub(super) waiting: Labelled,
    pub(super) last_progress: Labelled,
    pub(super) would_finish: Labelled,
}

impl RollMetrics {
    fn new(r: &mut Registry) -> Self {
        Self {
            result: register(r, "taintctl_roll_result", "1 for the result that a roll has"),
            nodes: register(r, "taintctl_roll_nodes", "An unfinished roll's nodes in this phase"),
            waiting: register(r, "taintctl_roll_waiting", "1 for what holds a roll's next node"),
            last_progress: register(r, "taintctl_roll_last_progress_timestamp_seconds", "When a roll last got further"),
            would_finish: register(r, "taintctl_roll_would_finish", "1 if a roll would finish, by its last forecast"),
        }
    }

    pub(super) fn clear(&self) {
        [&self.result, &self.nodes, &self.waiting, &self.last_progress, &self.would_finish]
            .iter()
            .for_each(|it| it.clear());
    }
}

impl Metrics {
    pub(super) fn new() -> Self {
        let (mut registry, deletion_seconds) = (Registry::default(), Histogram::new(BUCKETS));
        let r = &mut registry;
        r.register(
            "taint_eviction_controller_pod_deletion_duration_seconds",
            "From a pod's deadline to its deletion",
            deletion_seconds.clone(),
        );
        Self {
            deletions: register(r, "taint_eviction_controller_pod_deletions", "Pods deleted for a NoExecute taint"),
            failures: register(r, "taintctl_eviction_failures", "Tries to evict a pod that failed"),
            budget_refusals: register(
                r,
                "taintctl_budget_refusals",
                "Tries to evict a pod that its PodDisruptionBudget refused",
            ),
            rival_evictions: register(r, "taintctl_rival_evictions", "Pods that something else evicted for a taint"),
            dropped_events: register(r, "taintctl_dropped_events", "Events that could not be recorded"),
            leader: register(r, "taintctl_leader", "1 while this replica leads"),
            enforcing: register(r, "taintctl_enforcing", "1 while this replica leads, may evict and has a fresh view"),
            fresh: register(r, "taintctl_view_fresh", "1 while the leader's view of nodes and pods is current"),
            countdowns: register(r, "taintctl_countdowns", "Pods whose countdown is running"),
            due: register(r, "taintctl_pods_due", "Pods whose deadline has passed"),
            gaps: register(r, "taintctl_daemonset_gap_nodes", "Nodes that a DaemonSet skips because of a taint"),
            held_conditions: register(
                r,
                "taintctl_condition_held_back",
                "1 while a condition hits too many nodes to taint them",
            ),
            unreadable: register(r, "taintctl_unreadable_objects", "Objects that cannot be read in full"),
            survives: register(r, "taintctl_survives", "1 if the cluster survives the loss of this zone or pool"),
            rolls: RollMetrics::new(r),
            deletion_seconds,
            standby_ready: AtomicBool::new(false),
            registry,
        }
    }

    pub(super) fn set_standby_ready(&self, ready: bool) {
        self.standby_ready.store(ready, Ordering::Relaxed);
    }

    pub(super) fn stand_down(&self) {
        [&self.leader, &self.enforcing, &self.fresh, &self.countdowns, &self.due]
            .iter()
            .for_each(|gauge| _ = gauge.set(0));
        [&self.gaps, &self.held_conditions, &self.unreadable, &self.survives].iter().for_each(|family| family.clear());
        self.rolls.clear();
    }
}

impl Probed for Metrics {
    fn registry(&self) -> &Registry {
        &self.registry
    }

    /// A leader is ready while its view is fresh, and a standby while it can read the Lease.
    fn is_ready(&self) -> bool {
        if self.leader.get() == 1 { self.fresh.get() == 1 } else { self.standby_ready.load(Ordering::Relaxed) }
    }
}
