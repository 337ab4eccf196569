//! What must still hold, by the API server's own word, before each request that evicts a pod.

use std::time::Duration;

use super::enforcer::{Enforcer, Eviction};
use crate::api::taint::NodeTaint;
use crate::api::time::Time;
use crate::api::{Node, Pod};

/// A watch can lag, or die without a sound. So a node's taints are read from the server too, this often.
const TRUST_FOR: Duration = Duration::from_secs(1);

/// One node's taints as the server last gave them, and when they were asked for.
#[derive(Default)]
pub struct LastLook(Option<(Vec<NodeTaint>, Time)>);

impl LastLook {
    pub fn is_outdated(&self, now: Time) -> bool {
        self.0.as_ref().is_none_or(|(_, asked_at)| now.since(*asked_at) > TRUST_FOR)
    }

    pub fn record(&mut self, stored: Node, asked_at: Time) {
        self.0 = Some((stored.taints, asked_at));
    }

    /// Whether the node still has the eviction's taint, and the pod is still due.
    pub fn allows(&mut self, eviction: &Eviction, enforcer: &Enforcer, now: Time) -> bool {
        let watched = enforcer.node(&eviction.node).into_iter().flat_map(|node| &node.taints);
        let mut reasons = watched.filter(|carried| carried.taint == eviction.deadline.reason.taint);
        // The comparison takes in `timeAdded`, which tells the taint from the same one set anew.
        let has_taint = reasons.any(|reason| self.0.as_ref().is_some_and(|(taints, _)| taints.contains(reason)));
        // What was read may be older than the taint, so a no is not kept.
        self.0.take_if(|_| !has_taint);
        has_taint && enforcer.is_due(&eviction.pod.uid, now)
    }
}

impl Eviction {
    /// Whether the pod, as the server has just given it, is still due for the same reason.
    pub fn holds_for(&self, stored: &Pod, enforcer: &Enforcer, now: Time) -> bool {
        stored.spec.tolerations == self.tolerations && enforcer.is_due(&self.pod.uid, now)
    }
}
