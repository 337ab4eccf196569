//! One more replica for as long as a node drains.
//!
//! All that an undo needs is on the objects, so that a later run can do it after a kill.

use std::collections::{BTreeMap, VecDeque};
use std::task::{Poll, ready};
use std::time::Duration;

use super::context::Context;
use super::report::{DrainError, Report, Wait};
use crate::Text;
use crate::api::surge_marks::{Bounds, DeletionCost, RaisedBounds, SurgeMark};
use crate::api::time::Time;
use crate::api::{Autoscaler, Kind, Object, Pod, Workload};
use crate::ops::client::{Call, Update, Watch};
use crate::ops::failure::{Failure, Refusal};
use crate::ops::operation::WatchEvent;
use crate::ops::request::{ObjectKey, PodKey, Query, Request, Scope};

/// How long a ReplicaSet, and then the disruption controller, get to act on a lower count.
const TIME_TO_SHRINK: Duration = Duration::from_secs(10);
const SHRINK_POLL: Duration = Duration::from_millis(100);
/// After somebody else has lowered the count: if the new pod was ready, the ReplicaSet removes the old one by then.
const TIME_TO_DROP_OLD_POD: Duration = Duration::from_secs(3);

/// One thing to do, after those before it. A surge is named by its place in the context.
enum Task {
    TakeTurn(usize),
    SetCost(Request),
    Raise(usize),
    RaiseBounds { autoscaler: ObjectKey, to: u32 },
    FindMarkedPods,
    FindSurges { pods_stay: bool },
    FindRaisedBounds { kind: Kind, deployment: ObjectKey },
    RestoreBounds(ObjectKey),
    Lower(ObjectKey),
    AwaitShrinking(ObjectKey, Polling),
    AwaitBudget(ObjectKey, Polling),
}

#[derive(Default)]
struct Polling {
    since: Option<Time>,
    next_look: Time,
}

impl Polling {
    /// Returns whether there is time for another look.
    fn look_again(&mut self, now: Time) -> bool {
        self.next_look = now + SHRINK_POLL;
        now.since(*self.since.get_or_insert(now)) < TIME_TO_SHRINK
    }
}

/// A surge that this node has made.
struct Raised {
    surge: usize,
    replicas: u32,
    watch: Watch,
    lowered_at: Option<Time>,
}

/// One node's surges.
pub(super) struct NodeSurges {
    node: Text,
    tasks: VecDeque<Task>,
    call: Call,
    update: Update,
    turns: Vec<usize>,
    raised: Vec<Raised>,
    is_undoing: bool,
}

impl NodeSurges {
    pub(super) fn new<'a>(cx: &Context, node: &str, to_evict: impl Iterator<Item = &'a Pod>) -> Self {
        let mut pods_by_surge: BTreeMap<usize, Vec<&Pod>> = BTreeMap::new();
        for pod in to_evict.filter(|pod| pod.is_active()) {
            cx.surge_for(pod).inspect(|&surge| pods_by_surge.entry(surge).or_default().push(pod));
        }
        // Every node takes its turns in the same order, so no two wait for each other.
        let mut tasks = VecDeque::new();
        for (surge, pods) in pods_by_surge {
            tasks.push_back(Task::TakeTurn(surge));
            // If anybody puts the count back, the ReplicaSet must drop the old pod and not its ready replacement.
            tasks.extend(pods.into_iter().map(|pod| set_cost(pod, Some(i32::MIN + 1))));
            tasks.push_back(Task::Raise(surge));
        }
        Self {
            node: node.into(),
            tasks,
            call: Call::default(),
            update: Update::default(),
            turns: Vec::new(),
            raised: Vec::new(),
            is_undoing: false,
        }
    }

    pub(super) fn raise(&mut self, cx: &mut Context) -> Poll<Result<(), DrainError>> {
        self.run_tasks(cx).map_err(|failure| match self.turns.last() {
            Some(&surge) => DrainError::Surge(cx.surges[surge].deployment.clone(), failure),
            None => failure.into(),
        })
    }

    /// Fails if somebody has taken a surge back while an old pod still needs it.
    pub(super) fn check<'a>(
        &mut self,
        cx: &mut Context,
        to_evict: impl Iterator<Item = &'a Pod>,
    ) -> Result<(), DrainError> {
        let mut undone = Vec::new();
        for raised in &mut self.raised {
            for event in raised.watch.events(&mut cx.client) {
                let is_lower = |it: &Object| matches!(it, Object::Workload(it) if it.scale() < raised.replicas);
                let is_lower = match &event {
                    WatchEvent::Listed(all) => all.iter().any(is_lower),
                    WatchEvent::Changed(one) => is_lower(one),
                    WatchEvent::Removed(_) | WatchEvent::Lost(_) => continue,
                };
                raised.lowered_at = is_lower.then(|| raised.lowered_at.unwrap_or(cx.client.now));
            }
            if raised.lowered_at.is_some_and(|then| cx.client.sleep_until(then + TIME_TO_DROP_OLD_POD).is_ready()) {
                undone.push(raised.surge);
            }
        }
        match to_evict.filter(|pod| pod.is_active()).filter_map(|pod| cx.surge_for(pod)).find(|it| undone.contains(it))
        {
            Some(surge) => Err(DrainError::SurgeUndone(cx.surges[surge].deployment.clone())),
            None => Ok(()),
        }
    }

    /// Takes back every surge for this node, whichever run made it.
    pub(super) fn undo(&mut self, cx: &mut Context) -> Poll<Result<(), DrainError>> {
        if !self.is_undoing {
            // A write that is still on its way would otherwise land after the undo had looked.
            ready!(self.call.cancel(&mut cx.client));
            ready!(self.update.cancel(&mut cx.client));
            self.raised.drain(..).for_each(|raised| raised.watch.stop(&mut cx.client));
            self.tasks = [Task::FindMarkedPods].into();
            self.is_undoing = true;
        }
        let outcome = ready!(self.run_tasks(cx));
        self.tasks.clear();
        for surge in self.turns.drain(..) {
            cx.surges_in_use.remove(&surge);
            cx.wake_others();
        }
        Poll::Ready(outcome.map_err(DrainError::Unsurge))
    }

    pub(super) fn wait(&self, cx: &Context) -> Option<Wait> {
        let Task::TakeTurn(surge) = self.tasks.front()? else { return None };
        Some(Wait::SurgeForOtherNode(cx.surges[*surge].deployment.clone()))
    }

    fn run_tasks(&mut self, cx: &mut Context) -> Poll<Result<(), Failure>> {
        while let Some(mut task) = self.tasks.pop_front() {
            let Poll::Ready(next) = self.run(cx, &mut task)? else {
                self.tasks.push_front(task);
                return Poll::Pending;
            };
            next.into_iter().rev().for_each(|task| self.tasks.push_front(task));
        }
        Poll::Ready(Ok(()))
    }

    /// Returns the tasks that follow from this one.
    fn run(&mut self, cx: &mut Context, task: &mut Task) -> Poll<Result<Vec<Task>, Failure>> {
        let client = &mut cx.client;
        let mut next = Vec::new();
        match task {
            Task::TakeTurn(surge) => {
                if !cx.surges_in_use.insert(*surge) {
                    return Poll::Pending;
                }
                self.turns.push(*surge);
            }
            Task::SetCost(request) => match ready!(self.call.poll(client, || request.clone())) {
                Err(failure) if !failure.shows_pod_gone() => return Poll::Ready(Err(failure)),
                Ok(_) | Err(_) => {}
            },
            Task::Raise(surge) => {
                let deployment = cx.surges[*surge].deployment.clone();
                let write = ready!(self.update.poll(client, &deployment, |it| raise(&workload(it)?, &self.node)))?;
                if let Some(Request::Scale { replicas: Some(replicas), .. }) = write {
                    let watch = Watch::start(client, Query::only(deployment.clone()));
                    self.raised.push(Raised { surge: *surge, replicas, watch, lowered_at: None });
                    cx.reports.push(Report::Surged { deployment, replicas, node: self.node.clone() });
                    // The count goes first. An autoscaler that raised it itself would leave no mark of the old one.
                    let autoscaler = cx.surges[*surge].autoscaler.clone();
                    next.extend(autoscaler.map(|autoscaler| Task::RaiseBounds { autoscaler, to: replicas }));
                }
            }
            Task::RaiseBounds { autoscaler: key, to } => {
                ready!(self.update.poll(client, key, |it| Some(raise_bounds(&autoscaler(it)?, *to))))?;
            }
            Task::FindMarkedPods => {
                let pods = ready!(self.call.poll(client, || Request::List(Query::pods_on(&self.node))))?.pods();
                let is_marked =
                    |pod: &Pod| pod.extras().deletion_cost.as_ref().is_some_and(|cost| cost.before.is_some());
                let marked: Vec<_> = pods.filter(|pod| is_marked(pod) && !pod.is_terminating()).collect();
                // An old pod leaves only through the eviction API, so now the new one must be the cheaper.
                next.extend(marked.iter().map(|pod| set_cost(pod, Some(i32::MAX))));
                next.push(Task::FindSurges { pods_stay: !marked.is_empty() });
                next.extend(marked.iter().map(|pod| set_cost(pod, None)));
            }
            Task::FindSurges { pods_stay } => {
                let query =
                    Query { kind: Kind::Deployment, scope: Scope::SurgedFor(SurgeMark::label_for(&self.node).into()) };
                for found in ready!(self.call.poll(client, || Request::List(query)))?.objects().filter_map(workload) {
                    let deployment = ObjectKey::of(Kind::Deployment, &found.meta);
                    // The floor goes first, or the autoscaler would raise the count again.
                    for kind in [Kind::ScaledObject, Kind::Autoscaler] {
                        next.push(Task::FindRaisedBounds { kind, deployment: deployment.clone() });
                    }
                    next.push(Task::Lower(deployment.clone()));
                    let surge = self.turns.iter().map(|&it| &cx.surges[it]).find(|it| it.deployment == deployment);
                    let budget = surge.and_then(|surge| surge.budget.clone());
                    if *pods_stay || budget.is_some() {
                        next.push(Task::AwaitShrinking(deployment, Polling::default()));
                    }
                    // Until the budget has counted the pod that went, it would let the next eviction through.
                    next.extend(budget.map(|budget| Task::AwaitBudget(budget, Polling::default())));
                }
            }
            Task::FindRaisedBounds { kind, deployment } => {
                let request = || Request::List(Query::in_namespace(*kind, &deployment.namespace));
                let all = match ready!(self.call.poll(client, request)) {
                    // The cluster has no KEDA, or this user could not have raised any bounds.
                    Err(failure) if matches!(failure.code(), Some(Refusal::NOT_FOUND | Refusal::FORBIDDEN)) => {
                        Vec::new()
                    }
                    listed => listed?.objects().filter_map(autoscaler).collect(),
                };
                let raised = all
                    .iter()
                    .filter(|it| it.surge.is_some() && !it.is_kedas && it.scales(deployment.kind, &deployment.name));
                next.extend(raised.map(|it| Task::RestoreBounds(ObjectKey::of(it.kind, &it.meta))));
            }
            Task::RestoreBounds(key) => {
                _ = ready!(self.update.poll(client, key, |it| restore_bounds(&autoscaler(it)?)))?
            }
            Task::Lower(key) => _ = ready!(self.update.poll(client, key, |it| lower(&workload(it)?, &self.node)))?,
            Task::AwaitShrinking(deployment, polling) => loop {
                ready!(client.sleep_until(polling.next_look));
                let is_shrinking =
                    ready!(self.call.get(client, deployment))?.and_then(workload).is_some_and(|it| it.is_scaling_down);
                if !is_shrinking || !polling.look_again(client.now) {
                    break;
                }
            },
            Task::AwaitBudget(budget, polling) => loop {
                ready!(client.sleep_until(polling.next_look));
                let listed = ready!(self.call.poll(client, || Request::List(Query::only(budget.clone()))));
                let has_allowance = listed.is_ok_and(|reply| reply.objects().any(|it| allows_eviction(&it)));
                if !has_allowance || !polling.look_again(client.now) {
                    break;
                }
            },
        }
        Poll::Ready(Ok(next))
    }
}

fn workload(object: Object) -> Option<Workload> {
    if let Object::Workload(it) = object { Some(it) } else { None }
}

fn autoscaler(object: Object) -> Option<Autoscaler> {
    if let Object::Autoscaler(it) = object { Some(it) } else { None }
}

fn allows_eviction(object: &Object) -> bool {
    matches!(object, Object::Budget(budget) if budget.status.is_some_and(|status| status.allowed() > 0))
}

/// `None` gives the pod its own cost back.
fn set_cost(pod: &Pod, cost: Option<i32>) -> Task {
    let known = pod.extras().deletion_cost.as_deref();
    let own = known.and_then(|it| it.before.clone().or(it.current.clone())).unwrap_or_default();
    let cost = match cost {
        Some(cost) => DeletionCost { current: Some(cost.to_string().into()), before: Some(own) },
        None => DeletionCost { current: (!own.is_empty()).then_some(own), before: None },
    };
    Task::SetCost(Request::SetDeletionCost { pod: PodKey::of(pod), cost })
}

/// The count before a surge that still stands. One that somebody else has set since is theirs.
fn surged_from(deployment: &Workload) -> Option<u32> {
    deployment.surge.as_ref()?.from.filter(|from| from.checked_add(1) == Some(deployment.scale()))
}

fn scale(deployment: &Workload, replicas: Option<u32>, mark: Option<SurgeMark>) -> Request {
    let version = deployment.version.as_ref().into();
    Request::Scale { deployment: ObjectKey::of(Kind::Deployment, &deployment.meta), version, replicas, mark }
}

/// A surge that a killed drain left is taken over, whichever node it was for. One scaled to zero stays so.
fn raise(deployment: &Workload, node: &str) -> Option<Request> {
    let own = surged_from(deployment).unwrap_or(deployment.scale());
    let mark = SurgeMark { from: Some(own), node: SurgeMark::label_for(node).into() };
    (own > 0).then(|| scale(deployment, Some(own.saturating_add(1)), Some(mark)))
}

fn lower(deployment: &Workload, node: &str) -> Option<Request> {
    let is_for_node = deployment.surge.as_ref()?.node == SurgeMark::label_for(node);
    is_for_node.then(|| scale(deployment, surged_from(deployment), None))
}

/// The autoscaler's bounds without a surge. A bound that somebody else has set since is theirs.
fn own_bounds(autoscaler: &Autoscaler) -> Bounds {
    let Some(mark) = autoscaler.surge else { return autoscaler.bounds };
    let (current, raised) = (autoscaler.bounds, mark.bounds());
    Bounds {
        min: if current.min == raised.min { mark.own.min } else { current.min },
        max: if current.max == raised.max { mark.own.max } else { current.max },
    }
}

fn set_bounds(autoscaler: &Autoscaler, bounds: Bounds, mark: Option<RaisedBounds>) -> Request {
    let key = ObjectKey::of(autoscaler.kind, &autoscaler.meta);
    Request::SetBounds { autoscaler: key, version: autoscaler.version.clone(), bounds, mark }
}

fn raise_bounds(autoscaler: &Autoscaler, to: u32) -> Request {
    let mark = RaisedBounds { own: own_bounds(autoscaler), to };
    set_bounds(autoscaler, mark.bounds(), Some(mark))
}

fn restore_bounds(autoscaler: &Autoscaler) -> Option<Request> {
    autoscaler.surge.map(|_| set_bounds(autoscaler, own_bounds(autoscaler), None))
}
