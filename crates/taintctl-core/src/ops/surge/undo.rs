//! Takes back every surge for one node, whichever run made it.

use std::time::Duration;

use super::leftovers::{Leftover, list_surged};
use super::writes::{is_marked, lower, restore_bounds, set_cost, unmark, unmark_autoscaler, update};
use crate::api::{Autoscaler, Budget, BudgetStatus, Kind, Pod, Workload};
use crate::ops::client::Client;
use crate::ops::failure::Failure;
use crate::ops::keys::ObjectKey;
use crate::ops::request::{Query, Request};

/// How long a ReplicaSet, and then the disruption controller, get to act on a lower count.
const TIME_TO_SHRINK: Duration = Duration::from_secs(10);
const SHRINK_POLL: Duration = Duration::from_millis(100);

/// `own` are the Deployments that this run has surged, or has begun to. The user is told only of the others.
///
/// It must not be cancelled: until it ends, a PDB may still count the pod that it removes.
pub(in crate::ops) async fn undo(
    client: &Client,
    node: &str,
    own: &[ObjectKey],
    report: impl Fn(Leftover),
) -> Result<(), Failure> {
    let mut old_pods: Vec<Pod> = client.list(Query::pods_on(node)).await?;
    old_pods.retain(is_marked);
    for pod in &old_pods {
        // An old pod leaves only through the eviction API, so now the new one must be the cheaper.
        set_cost(client, pod, Some(i32::MAX)).await?;
    }
    for deployment in list_surged(client).await? {
        if deployment.surge.as_ref().is_some_and(|mark| mark.is_for(node)) {
            let key = ObjectKey::of(Kind::Deployment, &deployment.meta);
            let undo = Undo { client, node, is_own: own.contains(&key), key, old_pods_stay: !old_pods.is_empty() };
            // The floor goes first, or the autoscaler would raise the count again.
            undo.restore_autoscalers().await?;
            undo.take_back(&deployment, &report).await?;
        }
    }
    for pod in &old_pods {
        set_cost(client, pod, None).await?;
    }
    Ok(())
}

/// The undo for one Deployment.
struct Undo<'a> {
    client: &'a Client,
    node: &'a str,
    key: ObjectKey,
    is_own: bool,
    old_pods_stay: bool,
}

impl Undo<'_> {
    async fn restore_autoscalers(&self) -> Result<(), Failure> {
        for kind in [Kind::ScaledObject, Kind::Autoscaler] {
            // A user who may not list autoscalers cannot have raised their bounds.
            let listed = self.client.list_if_allowed(Query::in_namespace(kind, &self.key.namespace)).await?;
            let is_raised = |it: &Autoscaler| it.surge.is_some() && !it.is_kedas;
            for autoscaler in listed.into_iter().flatten().filter(is_raised) {
                if autoscaler.scales(self.key.kind, &self.key.name) {
                    let key = ObjectKey::of(kind, &autoscaler.meta);
                    update(self.client, &key, restore_bounds).await?;
                    update(self.client, &key, unmark_autoscaler).await?;
                }
            }
        }
        Ok(())
    }

    async fn take_back(&self, deployment: &Workload, report: impl Fn(Leftover)) -> Result<(), Failure> {
        let Some(from) = deployment.surged_from() else { return self.unmark().await };
        let query = Query::in_namespace(Kind::Budget, &self.key.namespace);
        let mut tight: Vec<Budget> = self.client.list_if_allowed(query).await?.unwrap_or_default();
        tight.retain(|it| it.selects(&deployment.template.labels) && status_without_surge(it, from).allowed() == 0);

        // An owner who sets the count that is there already leaves no trace, unless a budget rests on it.
        if !self.is_own
            && let Some(budget) = tight.iter().find(|budget| status_without_surge(budget, from).is_broken())
        {
            let budget = budget.meta.name.as_ref().into();
            report(Leftover::Kept { deployment: self.key.clone(), replicas: deployment.scale(), budget });
            return self.unmark().await;
        }
        let write = update(self.client, &self.key, |it| lower(it, self.node)).await?;
        if let Some(Request::Scale { deployment, replicas, .. }) = write.filter(|_| !self.is_own) {
            report(Leftover::TakenBack { deployment, replicas });
        }
        self.unmark().await?;

        if self.old_pods_stay || !tight.is_empty() {
            self.poll_while(async || self.is_shrinking().await).await?;
        }
        // Until a budget has counted the pod that went, it would let the next eviction through.
        for budget in &tight {
            self.poll_while(async || Ok(self.allows_eviction(budget).await)).await?;
        }
        Ok(())
    }

    async fn unmark(&self) -> Result<(), Failure> {
        update(self.client, &self.key, |it| unmark(it, self.node)).await.map(drop)
    }

    async fn is_shrinking(&self) -> Result<bool, Failure> {
        Ok(self.client.get::<Workload>(&self.key).await?.is_some_and(|deployment| deployment.is_scaling_down))
    }

    async fn allows_eviction(&self, budget: &Budget) -> bool {
        let listed = self.client.list::<Budget>(Query::only(ObjectKey::of(Kind::Budget, &budget.meta))).await;
        listed.iter().flatten().any(|budget| budget.status.is_some_and(|status| status.allowed() > 0))
    }

    async fn poll_while(&self, holds: impl AsyncFn() -> Result<bool, Failure>) -> Result<(), Failure> {
        let runtime = &self.client.runtime;
        let mut give_up_at = None;
        while holds().await? && runtime.now() < *give_up_at.get_or_insert(runtime.now() + TIME_TO_SHRINK) {
            runtime.sleep(SHRINK_POLL).await;
        }
        Ok(())
    }
}

/// With every pod ready, once the Deployment is back at `replicas`.
fn status_without_surge(budget: &Budget, replicas: u32) -> BudgetStatus {
    budget.rule.with_all_ready(replicas.max(budget.status.map_or(0, |status| status.expected.saturating_sub(1))))
}
