//! One more replica for as long as a node drains.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::context::PlannedSurge;
use super::node_context::NodeContext;
use super::node_pods::NodePods;
use super::report::{DrainError, Report, Wait};
use super::surge_plan::Surge;
use crate::api::time::Time;
use crate::api::{Pod, Workload};
use crate::ops::failure::Failure;
use crate::ops::keys::ObjectKey;
use crate::ops::request::{Query, Request};
use crate::ops::runtime::{Permit, or, try_zip};
use crate::ops::surge::writes::{is_marked, raise, raise_bounds, set_cost, update};
use crate::ops::surge::{self, Leftover};
use crate::ops::watch::Watch;

/// After somebody else has lowered the count: if the new pod was ready, the ReplicaSet removes the old one by then.
const TIME_TO_DROP_OLD_POD: Duration = Duration::from_secs(3);

/// One node's surges.
pub(super) struct NodeSurges<'a> {
    node: &'a NodeContext,
    /// The Deployments whose turn this node has.
    turns: RefCell<Vec<(ObjectKey, Permit)>>,
    needs_undo: Cell<bool>,
}

/// A surge that this node has made.
struct Raised {
    deployment: ObjectKey,
    replicas: u32,
    watch: Watch<Workload>,
    lowered_at: Option<Time>,
}

impl<'a> NodeSurges<'a> {
    pub(super) fn new(node: &'a NodeContext) -> Self {
        Self { node, turns: RefCell::default(), needs_undo: Cell::new(false) }
    }

    /// Makes the surges that the pods need, and then runs `evict`. The caller owes an `undo`, however this ends.
    pub(super) async fn while_raised(
        &self,
        pods: &NodePods,
        evict: impl Future<Output = Result<(), DrainError>>,
    ) -> Result<(), DrainError> {
        if !self.node.cx.options.may_surge() {
            return try_zip(self.find_leftovers(pods), evict).await.map(drop);
        }
        self.needs_undo.set(true);
        // Every node takes its turns in the same order, so no two wait for each other.
        let mut by_deployment: BTreeMap<ObjectKey, (Rc<PlannedSurge>, Vec<Pod>)> = BTreeMap::new();
        for pod in pods.to_evict() {
            if let Some(planned) = self.node.cx.surge_for(&pod) {
                let deployment = planned.plan.borrow().deployment.clone();
                by_deployment.entry(deployment).or_insert((planned, Vec::new())).1.push(pod);
            }
        }
        let mut raised = Vec::new();
        for (deployment, (planned, old_pods)) in by_deployment {
            let plan = self.take_turn(&deployment, &planned).await;
            raised.extend(self.raise(plan, &old_pods).await.map_err(|failure| DrainError::Surge(deployment, failure))?);
        }
        or(self.until_taken_back(raised, pods), evict).await
    }

    /// A drain that makes no surge still undoes one that was left for its node.
    async fn find_leftovers(&self, pods: &NodePods) -> Result<(), DrainError> {
        let has_marked_pod = pods.to_evict().iter().any(is_marked);
        let is_listed = self.node.cx.leftovers.any_for(&self.node.client, &self.node.name).await;
        self.needs_undo.set(is_listed.unwrap_or(has_marked_pod));
        Ok(())
    }

    async fn take_turn(&self, deployment: &ObjectKey, planned: &PlannedSurge) -> Surge {
        self.node.waits.replace(vec![Wait::SurgeForOtherNode(deployment.clone())]);
        let turn = self.node.cx.runtime().wait_for(|| planned.turn.try_lock()).await;
        self.node.waits.take();
        self.turns.borrow_mut().push((deployment.clone(), turn));
        planned.plan.borrow().clone()
    }

    /// `None` if the Deployment is gone or scaled to zero, or somebody else has raised it.
    async fn raise(&self, plan: Surge, old_pods: &[Pod]) -> Result<Option<Raised>, Failure> {
        let (client, node) = (&self.node.client, &self.node.name);
        for pod in old_pods {
            // If anybody puts the count back, the ReplicaSet must drop the old pod and not its ready replacement.
            set_cost(client, pod, Some(i32::MIN + 1)).await?;
        }
        let replicas = loop {
            match update(client, &plan.deployment, |it| raise(it, node, plan.stuck_at, plan.raised_to)).await? {
                Some(Request::Scale { replicas, .. }) => break replicas,
                Some(_old_mark_removed) => {}
                None => return Ok(None),
            }
        };
        let deployment = plan.deployment;
        let watch = Watch::start(client, Query::only(deployment.clone()));
        self.node.cx.report(Report::Surged { deployment: deployment.clone(), replicas, node: node.clone() });
        // The count goes first. An autoscaler that raised it itself would leave no mark of the old one.
        if let Some(autoscaler) = &plan.autoscaler {
            update(client, autoscaler, |it| Some(raise_bounds(it, replicas))).await?;
        }
        Ok(Some(Raised { deployment, replicas, watch, lowered_at: None }))
    }

    /// Fails once somebody has taken a surge back while an old pod still needs it. It does not end otherwise.
    async fn until_taken_back(&self, mut raised: Vec<Raised>, pods: &NodePods) -> Result<(), DrainError> {
        let (cx, runtime) = (&self.node.cx, self.node.cx.runtime());
        let is_needed = |deployment: &ObjectKey| {
            pods.to_evict()
                .iter()
                .filter_map(|pod| cx.surge_for(pod))
                .any(|it| it.plan.borrow().deployment == *deployment)
        };
        let taken_back = runtime.wait_for(|| {
            raised.iter_mut().find_map(|raised| {
                let is_lower = raised.watch.store().objects().any(|deployment| deployment.scale() < raised.replicas);
                raised.lowered_at = is_lower.then(|| raised.lowered_at.unwrap_or(runtime.now()));
                let has_had_time = runtime.has_reached(raised.lowered_at? + TIME_TO_DROP_OLD_POD);
                (has_had_time && is_needed(&raised.deployment)).then(|| raised.deployment.clone())
            })
        });
        Err(DrainError::SurgeUndone(taken_back.await))
    }

    /// Takes back every surge for this node, whichever run made it. Returns whether there may have been one.
    pub(super) async fn undo(self) -> Result<bool, DrainError> {
        let NodeContext { cx, client, name, .. } = self.node;
        if !self.needs_undo.get() {
            return Ok(false);
        }
        // A raise that is still on its way would land after the undo had looked, and an eviction could take the old pod
        // after the new one has gone.
        client.writes_answered().await;
        let own = Vec::from_iter(self.turns.borrow().iter().map(|(deployment, _)| deployment.clone()));
        let report = |leftover| cx.report(Report::Leftover(leftover));
        match surge::undo(client, name, &own, report).await {
            Ok(()) => {}
            Err(failure) if cx.options.may_surge() => return Err(DrainError::Unsurge(failure)),
            // A drain that makes no surge needs no right to undo one.
            Err(failure) => report(Leftover::NotUndone { node: name.clone(), failure }),
        }
        Ok(true)
    }
}
