//! What a drain is asked to do.

use std::time::Duration;

use crate::api::host_work::ROLE;
use crate::api::labels::Selector;
use crate::api::{Kind, Phase, Pod};
use crate::ops::keys::PodKey;
use crate::ops::outage::KeepUp;

#[derive(Clone, Debug, Default)]
pub struct DrainOptions {
    pub force: bool,
    pub ignore_daemonsets: bool,
    /// Also leave the pods of other projects' DaemonSets, which kubectl evicts.
    pub ignore_other_daemonsets: bool,
    pub delete_emptydir_data: bool,
    /// Delete pods without asking their budgets.
    pub disable_eviction: bool,
    pub pod_selector: Selector,
    /// Leave a roll's pods on the host, those of its forecasts and its own that have ended, with which nothing is lost.
    pub spares_rolls: bool,
    /// The pod that runs the drain, which stays too.
    pub own_pod: Option<PodKey>,
    /// In place of each pod's own grace period.
    pub grace_seconds: Option<u32>,
    /// Stop waiting for a pod this long after its deletion was due.
    pub skip_wait_after: Option<Duration>,
    /// For each node.
    pub timeout: Option<Duration>,
    /// How long a node's drain may go on without a pod leaving.
    pub idle_limit: Option<Duration>,
    /// How many nodes to drain at once, beyond the first.
    pub extra_lanes: usize,
    /// On each node, also wait until the replacements are ready.
    pub wait_ready: bool,
    /// On each node, also wait until the replacements have nodes, and evict no pod that would find none.
    pub wait_bound: bool,
    /// With `wait_ready`, do not wait for the replacement of a pod that was not ready itself.
    pub excuses_unready: bool,
    /// Evict a pod that comes back only once, and then leave it.
    pub ignore_returning: bool,
    /// Take a node for empty without a fresh list, if its watch has only just shown an evicted pod go.
    pub trusts_watch: bool,
    /// Add a replica for a while where a budget could otherwise never allow an eviction.
    pub surge: bool,
    /// At the end, taint the node so that its DaemonSet pods go too.
    pub evict_daemonsets: bool,
    /// Keep to the pace of each workload that wants two or more replicas, and ask before each further node.
    pub safe: bool,
    /// As `safe` and `surge`, and for workloads with one replica too.
    pub no_downtime: bool,
}

impl DrainOptions {
    pub(in crate::ops) fn concerns(&self, pod: &Pod) -> bool {
        let is_own = self.own_pod.as_ref().is_some_and(|own| pod.meta.key() == (&**own.namespace, &*own.name));
        let is_rolls = self.spares_rolls
            && match pod.labels.get(ROLE) {
                Some("host") => pod.owner.is_none() && pod.spec.host_network,
                Some("forecast") => pod.owner_kind() == Some(Kind::Job),
                // It has the log of the nodes that were done before it handed over.
                Some("roll") => pod.owner_kind() == Some(Kind::Job) && pod.phase == Phase::Finished,
                _ => false,
            };
        self.pod_selector.matches(&pod.labels) && !is_own && !is_rolls
    }

    pub fn is_safe(&self) -> bool {
        self.safe || self.no_downtime
    }

    pub fn may_surge(&self) -> bool {
        self.surge || self.no_downtime
    }

    pub(crate) fn keep_up(&self) -> KeepUp {
        if self.no_downtime { KeepUp::All } else { KeepUp::Replicated }
    }

    /// Whether it follows the ready replicas of the workloads whose pods it evicts.
    pub(super) fn counts_replicas(&self, mode: Mode) -> bool {
        (self.is_safe() || self.wait_ready) && mode != Mode::DryRun
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Live,
    /// No write takes effect, so each eviction is asked for and nothing is waited for.
    DryRun,
    /// Goes on past whatever would end a live drain, so that one run shows every obstacle. It also sets no timer only
    /// to ask again, since the simulator reports every change, and must be able to tell when none is left.
    Forecast,
}
