//! The eviction of one pod, until it is gone.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use super::answer::Answer;
use super::budgets::WatchedBudget;
use super::context::Context;
use super::node_context::NodeContext;
use super::options::Mode;
use super::pacing::Pacing;
use super::replicas::WorkloadPods;
use super::report::{DrainError, Report, Wait};
use crate::api::Pod;
use crate::api::intern::Shared;
use crate::api::labels::Labels;
use crate::api::time::Time;
use crate::kube::apiserver::grace_period;
use crate::ops::failure::Failure;
use crate::ops::keys::PodKey;
use crate::ops::request::Request;
use crate::ops::runtime::{Permit, or};

/// How soon a refused eviction is tried again in case the watch of its PDB misses a change.
const RETRY_WATCHED: Duration = Duration::from_secs(5);
/// How soon it is tried again where no watch can say when.
const RETRY_UNWATCHED: Duration = Duration::from_secs(1);

/// What the pod waits for.
enum State {
    Due,
    /// Its workload has no available replica to spare.
    Paced,
    Asked,
    /// A PDB or a webhook has refused it for now.
    Held(String),
    /// After an error. The request may have gone through all the same.
    BackingOff(String),
    /// Its deletion has begun.
    Leaving,
    Failed(String),
}

/// What the user was last told of a pod. A budget's numbers change with every eviction, and are not news each time.
#[derive(PartialEq)]
enum News {
    Paced,
    Held,
    Trouble(String),
}

pub(super) struct Eviction {
    pub(super) pod: PodKey,
    generation: u32,
    state: RefCell<State>,
    has_been_asked: Cell<bool>,
    /// Whether it is among the evictions that are counted.
    is_counted: Cell<bool>,
    /// Whether it keeps to its workload's pace.
    is_paced: Cell<bool>,
    last_news: RefCell<Option<News>>,
}

impl Eviction {
    pub(super) fn new(cx: &Context, pod: PodKey, generation: u32) -> Self {
        Self {
            pod,
            generation,
            state: RefCell::new(State::Due),
            has_been_asked: Cell::new(false),
            is_counted: Cell::new(false),
            is_paced: Cell::new(cx.options.is_safe() && cx.mode != Mode::DryRun),
            last_news: RefCell::default(),
        }
    }

    /// Ends once the pod is gone, or is no longer waited for.
    pub(super) async fn run(&self, node: &NodeContext) -> Result<(), Failure> {
        or(self.until_gone(node), or(self.until_overdue(node), self.evict(node))).await
    }

    async fn until_gone(&self, node: &NodeContext) -> Result<(), Failure> {
        node.pods.seen(|pods| pods.get(&self.pod).is_none().then_some(())).await;
        node.note_progress(node.cx.runtime().now());
        // The watch can be quicker than the answer to the eviction.
        if matches!(*self.state.borrow(), State::Asked | State::Leaving | State::BackingOff(_)) {
            node.last_departure.set(Some(node.cx.runtime().now()));
            node.cx.report(Report::Gone(self.pod.clone()));
        }
        Ok(())
    }

    async fn until_overdue(&self, node: &NodeContext) -> Result<(), Failure> {
        let (options, runtime) = (&node.cx.options, node.cx.runtime());
        if options.skip_wait_after.is_none() {
            return pending().await;
        }
        let last_moment = || options.gives_up_on(node.pods.store().get(&self.pod)?);
        runtime.until(|| last_moment().is_some_and(|then| runtime.has_reached(then + Duration::from_millis(1)))).await;
        node.cx.report(Report::NoLongerAwaited(self.pod.clone()));
        Ok(())
    }

    /// Asks until the server agrees or refuses for good. It ends only where no watch will show the pod go.
    async fn evict(&self, node: &NodeContext) -> Result<(), Failure> {
        let (cx, runtime) = (&node.cx, node.cx.runtime());
        runtime.until(|| node.is_released(&self.pod)).await;
        let mut backoff = node.client.backoff();
        let mut refusal: Option<Refusal> = None;
        let reason = loop {
            if let Some(refusal) = &refusal {
                self.await_allowance(node, refusal).await;
            }
            let Turn { pod, workload, permits } = self.await_turn(node).await?;
            // All the pods under a budget hear of its allowance, and the first to ask has taken it.
            if refusal.as_ref().is_some_and(|refusal| !refusal.is_due(cx) && !refusal.is_lifted_for(cx, &pod)) {
                continue;
            }
            refusal = None;
            let budget_revision = cx.budgets.revision_for(&pod);
            let workload = workload.inspect(|workload| workload.set_asked(&self.pod, true));
            let Err(failure) = self.ask(node, &pod, permits).await else {
                self.state.replace(State::Leaving);
                node.note_progress(runtime.now() + grace_period(&pod, cx.options.grace_seconds));
                return if cx.mode == Mode::DryRun { Ok(()) } else { pending().await };
            };
            let answer = Answer::of(&failure);
            if answer.is_refusal() {
                workload.inspect(|workload| workload.set_asked(&self.pod, false));
                self.set_counted(cx, false);
            }
            match answer {
                Answer::Gone => return Ok(()),
                Answer::Never(reason) => break reason,
                Answer::Budget(ref reason) | Answer::NotYet(ref reason) => {
                    backoff = node.client.backoff();
                    self.state.replace(State::Held(reason.clone()));
                    self.tell(cx, News::Held, || Report::Retrying { pod: self.pod.clone(), reason: reason.clone() });
                    let budget = cx.budgets.of(&pod).into_iter().next();
                    let is_watched = matches!(answer, Answer::Budget(_)) && budget.is_some();
                    let retry_at = runtime.now() + if is_watched { RETRY_WATCHED } else { RETRY_UNWATCHED };
                    refusal = Some(Refusal {
                        labels: pod.labels,
                        budget: budget.unwrap_or_default(),
                        budget_revision,
                        retry_at,
                    });
                }
                Answer::Trouble(reason) => {
                    let Some(next_try) = backoff.next_try(&failure, runtime.now()) else { break reason };
                    self.state.replace(State::BackingOff(reason.clone()));
                    self.tell(cx, News::Trouble(reason.clone()), || Report::Retrying { pod: self.pod.clone(), reason });
                    runtime.sleep_until(next_try).await;
                }
            }
        };
        self.state.replace(State::Failed(reason.clone()));
        node.errors.borrow_mut().push(DrainError::Eviction { pod: self.pod.clone(), reason });
        pending().await
    }

    /// Returns at a moment when the request may be sent. The caller must not wait before it does so.
    async fn await_turn(&self, node: &NodeContext) -> Result<Turn, Failure> {
        let (cx, runtime) = (&node.cx, node.cx.runtime());
        let may_ask = || {
            let is_wanted = !(self.has_been_asked.get() && node.has_failed());
            is_wanted && node.pods.store().is_fresh() && node.cordon.is_trusted() && node.client.may_write()
        };
        loop {
            let pod = runtime.wait_for(|| may_ask().then(|| node.pods.store().get(&self.pod).cloned())?).await;
            let is_counted = cx.options.counts_replicas(cx.mode) && pod.is_active();
            let workload = is_counted.then(|| cx.replicas.of(&pod)).flatten();
            // What becomes of an expendable pod is no hazard, so no replacement need ever come.
            let paced = workload.as_ref().filter(|_| self.is_paced.get() && !pod.is_expendable());
            if let Some(pacing) = paced.map(|workload| Pacing { node, workload, pod: &pod })
                && let Some(stay) = pacing.must_stay().await?
            {
                self.state.replace(State::Paced);
                self.tell(cx, News::Paced, || Report::Pacing(self.pod.clone()));
                let is_lifted = runtime.wait_for(|| (!self.is_paced.get()).then_some(Ok(())));
                or(is_lifted, pacing.changed(stay)).await?;
                continue;
            }
            let budget = cx.budgets.of(&pod).into_iter().next().filter(|_| !cx.options.disable_eviction);
            let take_slot = || cx.eviction_slot(budget.as_deref());
            // The look at its workload may have taken some turns.
            let is_unchanged = node.pods.store().get(&self.pod) == Some(&pod);
            if let Some(permits) = take_slot().filter(|_| is_unchanged && may_ask()) {
                return Ok(Turn { pod, workload, permits });
            }
            runtime.until(|| take_slot().is_some()).await;
        }
    }

    async fn ask(&self, node: &NodeContext, pod: &Pod, permits: Vec<Permit>) -> Result<(), Failure> {
        if !self.has_been_asked.replace(true) {
            node.cx.report(Report::Evicting(self.pod.clone()));
            node.returns.borrow_mut().on_eviction(pod, self.generation);
        }
        self.state.replace(State::Asked);
        self.set_counted(&node.cx, true);
        let (pod, grace_seconds) = (self.pod.clone(), node.cx.options.grace_seconds);
        let request = match node.cx.options.disable_eviction {
            true => Request::Delete { pod, grace_seconds },
            false => Request::Evict { pod, grace_seconds },
        };
        node.client.send_holding(request, permits).await.map(drop)
    }

    /// Waits until asking again may be of use.
    async fn await_allowance(&self, node: &NodeContext, refusal: &Refusal) {
        let (cx, runtime) = (&node.cx, node.cx.runtime());
        let last_look = Cell::new(None);
        let has_new_chance = || {
            let pods = node.pods.store();
            let revisions = Some((pods.revision(), refusal.budget.changes.get()));
            let is_news = last_look.replace(revisions) != revisions;
            let is_lifted = is_news && pods.get(&self.pod).is_some_and(|pod| refusal.is_lifted_for(cx, pod));
            (is_lifted || refusal.is_due(cx)).then_some(())
        };
        or(
            runtime.wait_on(&node.pods.changed, has_new_chance),
            runtime.wait_on(&refusal.budget.changed, has_new_chance),
        )
        .await;
    }

    /// It is counted before the answer, which an interrupt does not wait for.
    fn set_counted(&self, cx: &Context, is_counted: bool) {
        let was_counted = self.is_counted.replace(is_counted);
        cx.evictions.update(|count| count + usize::from(is_counted) - usize::from(was_counted));
    }

    fn tell(&self, cx: &Context, news: News, report: impl FnOnce() -> Report) {
        if self.last_news.borrow().as_ref() != Some(&news) {
            self.last_news.replace(Some(news));
            cx.report(report());
        }
    }

    /// Whether a request for it is still to be sent.
    pub(super) fn is_still_to_ask(&self) -> bool {
        !matches!(*self.state.borrow(), State::Asked | State::Leaving | State::Failed(_))
    }

    /// Whether it is leaving, or its first request is about to be sent or answered.
    pub(super) fn is_under_way(&self) -> bool {
        matches!(*self.state.borrow(), State::Due | State::Asked | State::Leaving)
    }

    /// Returns whether it was waiting for another replica.
    pub(super) fn lift_pacing(&self) -> bool {
        matches!(*self.state.borrow(), State::Paced) && self.is_paced.replace(false)
    }

    pub(super) fn wait(&self, pod: Option<&Pod>) -> Wait {
        let key = self.pod.clone();
        match &*self.state.borrow() {
            State::Due | State::Asked => Wait::Answer(key),
            State::Paced => Wait::AnotherReplica(key),
            State::Held(reason) | State::BackingOff(reason) | State::Failed(reason) => Wait::Retry(key, reason.clone()),
            State::Leaving => {
                Wait::Stopping { pod: key, finalizer: pod.and_then(|pod| pod.extras().finalizers.first().cloned()) }
            }
        }
    }
}

/// How things stood when a budget or a webhook refused the pod.
struct Refusal {
    labels: Shared<Labels>,
    /// If no budget is known, one that never changes.
    budget: Rc<WatchedBudget>,
    budget_revision: u64,
    retry_at: Time,
}

impl Refusal {
    fn is_lifted_for(&self, cx: &Context, pod: &Pod) -> bool {
        // An operator moves a pod out of its budget by changing its labels.
        pod.labels != self.labels || cx.budgets.allow_since(self.budget_revision, pod)
    }

    fn is_due(&self, cx: &Context) -> bool {
        cx.mode != Mode::Forecast && cx.runtime().has_reached(self.retry_at)
    }
}

/// Leave to send one request.
struct Turn {
    pod: Pod,
    /// `None` where the drain counts no replicas.
    workload: Option<WorkloadPods>,
    permits: Vec<Permit>,
}
