//! kubectl's filters (`staging/src/k8s.io/kubectl/pkg/drain/filters.go`).

use serde::{Deserialize, Serialize};

use super::options::DrainOptions;
use crate::api::time::Time;
use crate::api::{Kind, Phase, Pod};

/// A reason not to touch a pod without the user's word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Objection {
    DaemonSet,
    /// Its DaemonSet is gone, so nothing would recreate it.
    Orphaned,
    LocalStorage,
    NoController,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::ops) enum Treatment {
    Leave,
    /// It stays, and the user is told.
    LeaveDaemon,
    Evict,
    /// Nothing on the node is evicted until each of these is lifted.
    Object(Vec<Objection>),
}

impl DrainOptions {
    /// `owner_exists` matters only for the pods of DaemonSets.
    pub(in crate::ops) fn treat(&self, pod: &Pod, owner_exists: bool, now: Time) -> Treatment {
        let is_running = pod.phase != Phase::Finished;
        if !self.concerns(pod) || self.gives_up_on(pod).is_some_and(|then| then < now) {
            return Treatment::Leave;
        }
        // kubectl evicts the pods of other projects' DaemonSets like any others.
        let is_daemon = pod.owner_kind() == Some(Kind::DaemonSet);
        if (is_daemon || (self.ignore_other_daemonsets && pod.is_daemon())) && is_running && owner_exists {
            return if self.ignore_daemonsets || self.evict_daemonsets {
                Treatment::LeaveDaemon
            } else {
                Treatment::Object(vec![Objection::DaemonSet])
            };
        }
        if pod.mirror {
            return Treatment::Leave;
        }
        let objections = [
            (Objection::Orphaned, is_daemon && !self.force),
            (Objection::LocalStorage, pod.spec.has_empty_dir && !self.delete_emptydir_data),
            (Objection::NoController, pod.owner.is_none() && !self.force),
        ];
        let raised: Vec<_> = objections.iter().filter(|(_, applies)| *applies && is_running).map(|it| it.0).collect();
        if raised.is_empty() { Treatment::Evict } else { Treatment::Object(raised) }
    }

    /// When the drain stops waiting for this terminating pod.
    pub(super) fn gives_up_on(&self, pod: &Pod) -> Option<Time> {
        Some(pod.extras().deleted? + self.skip_wait_after?)
    }
}
