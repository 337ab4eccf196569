//! One eviction for a taint: the condition, then the deletion, with a last look before each.

use std::rc::Rc;

use serde_json::json;
use taintctl_core::api::{Kind, Object, Uid};
use taintctl_core::ops::controller::{Eviction, PodName};
use taintctl_manifest::decode_object;
use tracing::{info, warn};

use super::term::Term;
use crate::api::Reply;
use crate::clock::api_time;
use crate::error::Error;
use crate::event::{EVICTION, Event};
use crate::pod::Removal;
use crate::query::path_of;

enum Progress {
    Deleted,
    AlreadyGone,
    /// Something has changed, and the enforcer will hear of it.
    CalledOff,
}

impl Term<'_> {
    pub(super) async fn evict(&self, eviction: Eviction) {
        let PodName { namespace, name, uid } = &eviction.pod;
        let (pod, node, taint) = (format!("{namespace}/{name}"), &eviction.node, &eviction.deadline.reason.taint);
        match self.try_evict(&eviction).await {
            Ok(Progress::Deleted) => {
                info!(pod, %node, %taint, "evicted");
                self.metrics.deletions.inc();
                self.metrics.deletion_seconds.observe(self.now().since(eviction.deadline.at).as_secs_f64());
                self.events.record(Event::on_pod(&eviction.pod, EVICTION, format!("Marking for deletion Pod {pod}")));
                return self.enforcer.borrow_mut().evicted(uid);
            }
            Ok(Progress::AlreadyGone) => return self.enforcer.borrow_mut().evicted(uid),
            Ok(Progress::CalledOff) => {}
            Err(error) => {
                let is_budget =
                    matches!(&error, Error::Refused(refusal) if refusal.cause("DisruptionBudget").is_some());
                (if is_budget { &self.metrics.budget_refusals } else { &self.metrics.failures }).inc();
                // The first, and then ever more seldom.
                if (eviction.failures + 1).is_power_of_two() {
                    warn!(pod, %node, %taint, %error, "cannot evict yet; will try again");
                    let reason = if is_budget { "TaintEvictionHeldByBudget" } else { "TaintEvictionFailed" };
                    let event = Event::on_pod(&eviction.pod, reason, format!("Cannot evict for {taint} yet: {error}"));
                    self.events.record(Event { is_warning: true, ..event });
                }
            }
        }
        self.enforcer.borrow_mut().postpone(uid, self.now());
    }

    async fn try_evict(&self, eviction: &Eviction) -> Result<Progress, Error> {
        let PodName { namespace, name, uid } = &eviction.pod;
        if !self.last_look_allows(eviction).await? || !self.mandate.holds() {
            return Ok(Progress::CalledOff);
        }
        // The eviction API sets the condition itself, and only if it goes through.
        let path = path_of(Kind::Pod, (namespace, name));
        let reply = match if eviction.asks_budgets { self.api.get(&path).await } else { self.mark(&path, uid).await } {
            Err(error) if error.shows_pod_gone() => return Ok(Progress::AlreadyGone),
            reply => reply?,
        };
        let stored = decode_object(&self.interner, Kind::Pod, &String::from_utf8_lossy(&reply.body));
        let holds =
            matches!(stored, Ok(Object::Pod(pod)) if eviction.holds_for(&pod, &self.enforcer.borrow(), self.now()));
        if !holds || !self.mandate.holds() {
            return Ok(Progress::CalledOff);
        }
        let how = if eviction.asks_budgets { Removal::Evict } else { Removal::Delete };
        let existed = match self.api.remove_pod((namespace, name), uid, how, None).await {
            Err(error) if error.shows_pod_gone() => false,
            Err(Error::Refused(refusal)) if eviction.asks_budgets => {
                self.enforcer.borrow_mut().refused(uid, &refusal, self.now());
                return Err(Error::Refused(refusal));
            }
            removed => removed.map(|()| true)?,
        };
        Ok(if existed { Progress::Deleted } else { Progress::AlreadyGone })
    }

    async fn last_look_allows(&self, eviction: &Eviction) -> Result<bool, Error> {
        let shared = Rc::clone(self.last_looks.borrow_mut().entry((*eviction.node).clone()).or_default());
        let mut look = shared.lock().await;
        let now = self.now();
        if look.is_outdated(now) {
            look.record(self.api.node_once(&eviction.node).await?, now);
        }
        Ok(look.allows(eviction, &self.enforcer.borrow(), self.now()))
    }

    /// Sets `DisruptionTarget`, which Jobs' failure policies read. The reply is the pod as it is now.
    async fn mark(&self, path: &str, uid: &Uid) -> Result<Reply, Error> {
        let condition = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "DeletionByTaintManager",
            "message": "Taint manager: deleting due to NoExecute taint",
            "lastTransitionTime": api_time(self.now()),
            // Kubernetes' own controller clears this, which tells its mark from ours.
            "lastProbeTime": api_time(self.now()),
        });
        let patch = json!({"metadata": {"uid": uid.to_string()}, "status": {"conditions": [condition]}});
        self.api.patch_status(path, &patch).await
    }
}
