//! The drain of one cordoned node.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future::try_zip;

use super::agents::evict_agents;
use super::bindings::{Bindings, is_surely_replaced};
use super::context::Context;
use super::node_context::NodeContext;
use super::node_pods::NodePods;
use super::options::Mode;
use super::report::{DrainError, Report, Wait};
use super::route::Route;
use super::sequence::release_in_turn;
use super::surge::NodeSurges;
use super::wait_ready::Replacements;
use crate::Text;
use crate::api::time::Time;
use crate::api::{ContainersHash, Node};
use crate::ops::client::Client;
use crate::ops::failure::Failure;
use crate::ops::lock::Lock;
use crate::ops::request::{DrainState, Request};
use crate::ops::runtime::or;

/// After a failure or a timeout, a server that does not answer must not hold the command up.
const TIME_FOR_LAST_WORD: Duration = Duration::from_millis(800);
const TIME_TO_SET_CONDITIONS: Duration = Duration::from_secs(8);

pub(in crate::ops) struct NodeDrain {
    node: Rc<NodeContext>,
    pods: NodePods,
    began: Time,
    /// Writes only the node's conditions, so that the last write can wait for the first and for nothing else.
    conditions: Client,
    /// Whether the node's conditions may say that a drain is under way.
    has_conditions: Cell<bool>,
    is_awaiting_replacements: Cell<bool>,
    given_up: RefCell<Option<DrainError>>,
    is_over: Cell<bool>,
}

pub(in crate::ops) struct Drained {
    /// Empty if the node is drained.
    pub(in crate::ops) errors: Vec<DrainError>,
    pub(in crate::ops) has_unready_replacements: bool,
}

/// A step has failed or was cancelled. Why is among the node's errors.
struct Stopped;

impl NodeDrain {
    pub(in crate::ops) fn new(cx: &Rc<Context>, node: &Node, route: &Route) -> Self {
        let context = Rc::new(NodeContext::new(cx, node, route));
        Self {
            pods: NodePods::new(&context),
            node: context,
            began: cx.runtime().now(),
            conditions: cx.client.scoped(),
            has_conditions: Cell::new(node.marks.has_drain_conditions),
            is_awaiting_replacements: Cell::new(false),
            given_up: RefCell::default(),
            is_over: Cell::new(false),
        }
    }

    pub(super) fn node(&self) -> &Text {
        &self.node.name
    }

    pub(in crate::ops) async fn run(&self, is_interrupted: &dyn Fn() -> bool) -> Drained {
        let cx = &self.node.cx;
        _ = self.empty(is_interrupted).await;
        self.is_over.set(true);

        let errors = self.node.errors.take();
        if self.has_conditions.get() && cx.mode != Mode::DryRun {
            let is_whole = errors.is_empty() && cx.options.pod_selector.is_empty();
            self.set_conditions(if is_whole { DrainState::Drained } else { DrainState::Ended }).await;
        }
        let took = cx.runtime().now().since(self.began);
        cx.report(Report::NodeEnded { node: self.node.name.clone(), took, errors: errors.clone() });
        Drained { errors, has_unready_replacements: self.is_awaiting_replacements.get() }
    }

    /// For a node that has been drained: lists its pods afresh, for `has_new_pods`.
    pub(in crate::ops) async fn look_again(&self) -> Result<(), Failure> {
        self.pods.list_afresh().await
    }

    /// Whether a pod that would have to go has come since the drain ended.
    pub(in crate::ops) async fn has_new_pods(&self) -> Result<bool, Failure> {
        self.pods.has_arrival_to_evict().await
    }

    /// Those of the agents that have stayed.
    pub(in crate::ops) fn containers(&self) -> Vec<ContainersHash> {
        self.node.pods.store().objects().filter_map(|pod| pod.containers).collect()
    }

    /// What is inside `step` can be cancelled, and what takes something back is not. After each wait the node is emptied
    /// again, since only a fresh list proves it empty.
    async fn empty(&self, is_interrupted: &dyn Fn() -> bool) -> Result<(), Stopped> {
        let (node, pods, options) = (&*self.node, &self.pods, &self.node.cx.options);

        self.step(is_interrupted, pods.filter_arrivals()).await?;
        if node.cx.mode == Mode::DryRun {
            return self.step(is_interrupted, pods.evict_all()).await;
        }
        let replacements = self.step(is_interrupted, Replacements::count(node, pods.to_evict())).await?;

        let mut to_bind = if options.wait_bound { pods.to_evict() } else { Vec::new() };
        to_bind.retain(is_surely_replaced);
        let bindings = self.step(is_interrupted, async { Ok(Bindings::before(node, to_bind).await?) }).await?;
        let surges = NodeSurges::new(node);
        let evict = async {
            self.has_conditions.set(true);
            self.set_conditions(DrainState::InProgress).await;
            surges
                .while_raised(pods, async {
                    try_zip(Box::pin(release_in_turn(node, pods)), pods.empty()).await.map(drop)
                })
                .await
        };
        let evicted = self.step(is_interrupted, evict).await;
        let had_surges = surges.undo().await.map_err(|error| self.stop(Some(error)))?;
        evicted?;
        if had_surges {
            self.step(is_interrupted, pods.empty()).await?;
        }

        if options.wait_bound {
            self.step(is_interrupted, async { Ok(bindings.until_bound().await?) }).await?;
        }
        if options.wait_ready {
            self.is_awaiting_replacements.set(true);
            self.step(is_interrupted, replacements.until_ready()).await?;
            self.is_awaiting_replacements.set(false);
            self.step(is_interrupted, pods.empty()).await?;
        }

        if options.evict_daemonsets {
            let lock = Lock::for_drain(&node.cx.client, &node.name);
            let evicted = self.step(is_interrupted, evict_agents(node, &lock)).await;
            lock.release().await;
            evicted?;
            self.step(is_interrupted, pods.empty()).await?;
        }
        Ok(())
    }

    /// Cancels `work` if the drain is interrupted or given up, or runs out of time.
    async fn step<T>(
        &self,
        is_interrupted: &dyn Fn() -> bool,
        work: impl Future<Output = Result<T, DrainError>>,
    ) -> Result<T, Stopped> {
        let (cx, runtime) = (&self.node.cx, self.node.cx.runtime());
        let cancelled = runtime.wait_for(|| {
            let interrupted = || is_interrupted().then(|| DrainError::Interrupted(self.waits()));
            self.given_up.take().or_else(interrupted).map(Err)
        });
        let timed_out = runtime.wait_for(|| {
            let limit = cx.options.timeout.filter(|_| cx.mode != Mode::Forecast)?;
            runtime.has_reached(self.began + limit).then(|| Err(DrainError::TimedOut(limit, self.waits())))
        });
        let idled = runtime.wait_for(|| {
            let limit = cx.options.idle_limit.filter(|_| cx.mode != Mode::Forecast)?;
            runtime.has_reached(self.node.last_progress() + limit).then(|| Err(DrainError::Idle(limit, self.waits())))
        });
        let outcome = or(cancelled, or(Box::pin(work), or(timed_out, idled))).await;
        self.node.waits.take();
        match outcome {
            Ok(_) if self.node.has_failed() => Err(self.stop(None)),
            outcome => outcome.map_err(|error| self.stop(Some(error))),
        }
    }

    fn stop(&self, error: Option<DrainError>) -> Stopped {
        self.node.errors.borrow_mut().extend(error);
        self.is_over.set(true);
        Stopped
    }

    /// The conditions only inform, so a failure to write them fails no drain.
    async fn set_conditions(&self, state: DrainState) {
        let (client, node) = (&self.conditions, self.node.name.clone());
        let write = async {
            client.writes_answered().await;
            client.call(Request::SetDrainState { node: node.clone(), state: Some(state) }).await.err()
        };
        let limit = if state == DrainState::Ended { TIME_FOR_LAST_WORD } else { TIME_TO_SET_CONDITIONS };
        let no_answer = || Some(Failure::no_answer_within(limit.max(Duration::from_secs(1))));
        let failure = client.runtime.timeout(limit, write).await.unwrap_or_else(no_answer);
        // A user who may drain with kubectl need not be allowed to write a node's status.
        if let Some(failure) = failure.filter(|failure| !failure.is_forbidden()) {
            self.node.cx.report(Report::ConditionsNotWritten { node, failure });
        }
    }

    pub(in crate::ops) fn waits(&self) -> Vec<Wait> {
        match &self.node.waits.borrow()[..] {
            _ if self.is_over.get() => Vec::new(),
            [] => self.pods.waits(),
            waits => waits.into(),
        }
    }

    /// Returns whether some pod was waiting for another replica.
    pub(super) fn lift_pacing(&self) -> bool {
        self.pods.lift_pacing()
    }

    /// Ends the drain, as nothing will change any more. Returns whether it has: a node that waits only for its turn gets
    /// that once the others have given up.
    pub(in crate::ops) fn give_up(&self) -> bool {
        let waits = self.waits();
        if waits.iter().all(|wait| matches!(wait, Wait::SurgeForOtherNode(_))) {
            return false;
        }
        for wait in &waits {
            if let Wait::Retry(pod, _) | Wait::Stopping { pod, .. } = wait {
                self.node.cx.report(Report::Stuck(pod.clone()));
            }
        }
        self.given_up.replace(Some(DrainError::Stalled(waits)));
        true
    }
}
