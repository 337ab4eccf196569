//! The work that is done in both modes: DaemonSet gaps, unreadable objects, and node conditions as taints.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use taintctl_core::answers::check::{Rule, Scope, Severity, check};
use taintctl_core::api::{Kind, Unreadable, Workload};
use taintctl_core::ops::controller::{ConditionRule, condition_writes};
use taintctl_core::state::{Cluster, Inventory};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::term::Term;
use crate::event::Event;
use crate::mirror::Mirror;

/// Changes come in bursts, and a condition must be seen on all the nodes that it hits before any is tainted.
const SETTLE: Duration = Duration::from_secs(2);
/// Events expire after an hour, and `kubectl describe` should always have one.
const REPEAT_AFTER: Duration = Duration::from_secs(30 * 60);

impl Term<'_> {
    pub(super) async fn report_gaps(&self) -> Infallible {
        let mut daemon_sets = Mirror::<Workload>::start(self.api, Kind::DaemonSet, &self.interner, &self.unreadable);
        let (mut fleet_changes, mut told) = (self.fleet_changes.subscribe(), BTreeMap::new());
        let (mut is_outdated, mut reported) = (false, Instant::now());
        loop {
            is_outdated |= timeout(SETTLE / 4, daemon_sets.changed()).await.is_ok();
            is_outdated |= fleet_changes.borrow_and_update().has_changed() || reported.elapsed() > REPEAT_AFTER / 10;
            if is_outdated && reported.elapsed() > SETTLE / 2 && self.enforcer.borrow().is_fresh() {
                self.tell_gaps(daemon_sets.all(), &mut told);
                (is_outdated, reported) = (false, Instant::now());
            }
        }
    }

    fn tell_gaps(&self, workloads: Vec<Workload>, told: &mut BTreeMap<String, Instant>) {
        let nodes = self.enforcer.borrow().nodes().cloned().collect();
        let cluster = Cluster::new(Inventory { nodes, workloads, ..self.policy.borrow().clone() });
        let findings = check(&cluster, Scope { now: self.now(), namespace: None }).findings;
        let mut earlier = std::mem::take(told);
        self.metrics.gaps.clear();
        for gap in findings.iter().filter(|it| it.rule == Rule::DaemonSetGap && it.severity == Severity::Warning) {
            let (namespace, name) = gap.object.key();
            let labels = vec![("namespace", namespace.to_owned()), ("daemonset", name.to_owned())];
            self.metrics.gaps.get_or_create(&labels).set(gap.nodes.len() as i64);

            let uid = cluster.find_workload(Kind::DaemonSet, namespace, name).and_then(|id| cluster[id].uid.clone());
            // The fix names the taints and not the nodes, which come and go all day.
            let key = format!("{uid:?} {}", gap.fix);
            let when = earlier.remove(&key).filter(|when| when.elapsed() < REPEAT_AFTER).unwrap_or_else(|| {
                let message = gap.on_one_line();
                warn!(daemonset = %gap.object, "{message}");
                let (namespace, name) = (namespace.to_owned(), name.to_owned());
                self.events.record(Event {
                    kind: Kind::DaemonSet,
                    namespace,
                    name,
                    uid,
                    is_warning: true,
                    reason: "DaemonSetGap",
                    message,
                });
                Instant::now()
            });
            told.insert(key, when);
        }
    }

    pub(super) fn report_unreadable(&self) {
        for object in self.unreadable.take_news() {
            let message = object.to_string();
            let Unreadable { kind, namespace, name, uid, .. } = object;
            let reason = "UnreadableObject";
            self.events.record(Event { kind, namespace, name, uid, is_warning: true, reason, message });
        }
        self.metrics.unreadable.clear();
        for ((kind, namespace), count) in self.unreadable.counts() {
            let labels = vec![("kind", kind.to_string()), ("namespace", namespace)];
            self.metrics.unreadable.get_or_create(&labels).set(count);
        }
    }

    pub(super) async fn follow_conditions(&self, rules: &[ConditionRule]) -> Infallible {
        let (mut fleet_changes, mut is_behind) = (self.fleet_changes.subscribe(), !rules.is_empty());
        loop {
            if !is_behind {
                fleet_changes.changed().await.ok();
            }
            sleep(SETTLE).await;
            fleet_changes.mark_unchanged();
            let (writes, held) = condition_writes(rules, self.enforcer.borrow().nodes());
            for rule in rules {
                let is_held = held.iter().any(|it| it.condition == rule.condition);
                let gauge = self
                    .metrics
                    .held_conditions
                    .get_or_create(&vec![("condition", rule.condition.to_string())])
                    .clone();
                if gauge.set(is_held.into()) == 0 && is_held {
                    warn!(condition = %rule.condition, "too many nodes have this condition, so no more are tainted for it");
                }
            }
            is_behind = !self.enforcer.borrow().is_fresh();
            for write in writes.iter().filter(|_| self.enforcer.borrow().is_fresh() && self.mandate.holds()) {
                match self.api.patch_node(write).await {
                    Ok(_) => {
                        info!(node = %write.node, "brought taints in step with conditions")
                    }
                    Err(error) => {
                        warn!(node = %write.node, %error, "cannot bring taints in step with conditions; will try again");
                        is_behind = true;
                    }
                }
            }
        }
    }
}
