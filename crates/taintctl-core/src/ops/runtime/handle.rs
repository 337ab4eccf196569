//! What a procedure sees of its runtime: the time, waits, and the way out for its actions.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future::or;
use hashbrown::HashMap;

use super::semaphore::Permit;
use super::sleep::{Signal, Sleeper};
use crate::api::time::Time;
use crate::ops::failure::Failure;
use crate::ops::host::{HostAnswer, HostCall};
use crate::ops::operation::{Action, Observation, RequestId, WatchId};
use crate::ops::request::{Query, Reply, Request};
use crate::ops::store::WatchEvent;

#[derive(Clone, Default)]
pub(in crate::ops) struct Runtime(Rc<State>);

#[derive(Default)]
struct State {
    now: Cell<Time>,
    deadline: Cell<Option<Time>>,
    /// Whether some wait has ended in this pass. The code after it may have made another predicate true.
    has_progressed: Cell<bool>,
    is_interrupted: Cell<bool>,
    is_stalled: Cell<bool>,
    time_asleep: Cell<Duration>,
    last_id: Cell<u64>,
    /// The task that is being polled. The procedure itself is polled in every pass.
    task: RefCell<Option<Rc<Sleeper>>>,
    actions: RefCell<Vec<Action>>,
    requests: Unanswered<Reply>,
    calls: Unanswered<HostAnswer>,
    watches: RefCell<HashMap<WatchId, EventHandler>>,
}

type EventHandler = Box<dyn Fn(WatchEvent)>;

type Slot<T> = Rc<(Cell<Option<Result<T, Failure>>>, Signal)>;

/// Where each answer goes, and the permits that are held until it comes.
type Unanswered<T> = RefCell<HashMap<RequestId, (Slot<T>, Vec<Permit>)>>;

impl Runtime {
    pub(in crate::ops) fn now(&self) -> Time {
        self.0.now.get()
    }

    /// For use in a predicate: if the time is still to come, there will be a turn then.
    pub(in crate::ops) fn has_reached(&self, time: Time) -> bool {
        let has_reached = self.now() >= time;
        if !has_reached && self.0.deadline.get().is_none_or(|deadline| time < deadline) {
            self.0.deadline.set(Some(time));
        }
        has_reached
    }

    /// Waits until `probe` gives a value. It is asked in every pass.
    pub(in crate::ops) fn wait_for<T>(&self, mut probe: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
        self.wait_for_time(move || {
            self.stay_awake();
            probe()
        })
    }

    /// The same for a probe whose answer only `signal` or the time can change.
    pub(in crate::ops) fn wait_on<T>(
        &self,
        signal: &Signal,
        mut probe: impl FnMut() -> Option<T>,
    ) -> impl Future<Output = T> {
        let mut listening_since = None;
        self.wait_for_time(move || {
            let (found, raised) = (probe(), Some(signal.times_raised.get()));
            if found.is_none() && std::mem::replace(&mut listening_since, raised) != raised {
                signal.sleepers.borrow_mut().extend(self.0.task.borrow().clone());
            }
            found
        })
    }

    /// The same for a probe whose answer only the time can change.
    fn wait_for_time<T>(&self, mut probe: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
        poll_fn(move |_| {
            let Some(found) = probe() else { return Poll::Pending };
            self.note_progress();
            Poll::Ready(found)
        })
    }

    pub(in crate::ops) fn until(&self, mut holds: impl FnMut() -> bool) -> impl Future<Output = ()> {
        self.wait_for(move || holds().then_some(()))
    }

    pub(in crate::ops) fn sleep_until(&self, time: Time) -> impl Future<Output = ()> {
        self.wait_for_time(move || self.has_reached(time).then_some(()))
    }

    pub(in crate::ops) fn sleep(&self, time: Duration) -> impl Future<Output = ()> {
        self.sleep_until(self.now() + time)
    }

    /// `None` if the work is cancelled at the deadline.
    pub(in crate::ops) async fn timeout_at<T>(&self, deadline: Time, work: impl Future<Output = T>) -> Option<T> {
        or(async { Some(work.await) }, self.wait_for_time(|| self.has_reached(deadline).then_some(None))).await
    }

    pub(in crate::ops) fn timeout<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = Option<T>> {
        self.timeout_at(self.now() + limit, work)
    }

    /// Whether the user wants the operation to tidy up and end.
    pub(in crate::ops) fn is_interrupted(&self) -> bool {
        self.0.is_interrupted.get()
    }

    /// How long the machine has been suspended, and so how far `now` is behind the wall clock.
    pub(in crate::ops) fn time_asleep(&self) -> Duration {
        self.0.time_asleep.get()
    }

    /// Waits until the simulator says that nothing will ever happen again by itself.
    pub(in crate::ops) fn stalled(&self) -> impl Future<Output = ()> {
        self.until(|| self.0.is_stalled.take())
    }

    /// The permits are held until the reply comes, even if nobody waits for it any more.
    pub(in crate::ops) fn send(
        &self,
        request: Request,
        permits: Vec<Permit>,
    ) -> impl Future<Output = Result<Reply, Failure>> {
        let id = RequestId(self.next_id());
        self.act(Action::Send(id, request));
        self.answer(&self.0.requests, id, permits)
    }

    pub(in crate::ops) fn call_host(&self, call: HostCall) -> impl Future<Output = Result<HostAnswer, Failure>> {
        let id = RequestId(self.next_id());
        self.act(Action::Call(id, call));
        self.answer(&self.0.calls, id, Vec::new())
    }

    fn answer<T>(
        &self,
        unanswered: &Unanswered<T>,
        id: RequestId,
        permits: Vec<Permit>,
    ) -> impl Future<Output = Result<T, Failure>> {
        let slot = Slot::default();
        unanswered.borrow_mut().insert(id, (Rc::clone(&slot), permits));
        async move { self.wait_on(&slot.1, || slot.0.take()).await }
    }

    pub(in crate::ops) fn watch(&self, query: Query, on_event: impl Fn(WatchEvent) + 'static) -> WatchId {
        let id = WatchId(self.next_id());
        self.0.watches.borrow_mut().insert(id, Box::new(on_event));
        self.act(Action::Watch(id, query));
        id
    }

    pub(in crate::ops) fn unwatch(&self, id: WatchId) {
        if self.0.watches.borrow_mut().remove(&id).is_some() {
            self.act(Action::Unwatch(id));
        }
    }

    fn next_id(&self) -> u64 {
        self.0.last_id.update(|id| id + 1);
        self.0.last_id.get()
    }

    fn act(&self, action: Action) {
        self.0.actions.borrow_mut().push(action);
    }

    /// For a change that a predicate elsewhere waits for, and that no wait of the caller's has led to.
    pub(in crate::ops) fn note_progress(&self) {
        self.0.has_progressed.set(true);
        self.stay_awake();
    }

    fn stay_awake(&self) {
        self.0.task.borrow().iter().for_each(|task| task.wake());
    }

    /// For a task that the one which is being polled will poll.
    pub(super) fn new_sleeper(&self) -> Rc<Sleeper> {
        Rc::new(Sleeper { is_awake: Cell::new(true), until: Cell::default(), parent: self.0.task.borrow().clone() })
    }

    pub(super) fn poll_if_awake<T>(&self, task: &Rc<Sleeper>, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
        if !task.is_awake.take() && !task.until.get().is_some_and(|time| self.has_reached(time)) {
            return Poll::Pending;
        }
        let (parent, others_deadline) = (self.0.task.replace(Some(Rc::clone(task))), self.0.deadline.take());
        let polled = poll();
        task.until.set(self.0.deadline.get());
        self.0.deadline.update(|own| own.into_iter().chain(others_deadline).min());
        self.0.task.replace(parent);
        polled
    }

    pub(super) fn observe(&self, observation: Observation) {
        match observation {
            Observation::Reply(id, reply) => deliver(&self.0.requests, id, reply),
            Observation::Answer(id, answer) => deliver(&self.0.calls, id, answer),
            Observation::Watch(id, event) => {
                if let Some(on_event) = self.0.watches.borrow().get(&id) {
                    on_event(event);
                }
            }
            Observation::Interrupt => self.0.is_interrupted.set(true),
            Observation::Slept(time) => self.0.time_asleep.update(|before| before + time),
            Observation::Stalled => self.0.is_stalled.set(true),
        }
    }

    /// Makes passes until one changes nothing, or says that the procedure is done. Returns the actions and the deadline.
    pub(super) fn turn(&self, now: Time, mut pass: impl FnMut() -> Poll<()>) -> (Vec<Action>, Option<Time>) {
        self.0.now.set(now);
        while pass().is_pending() && self.0.has_progressed.take() {
            self.0.deadline.set(None);
        }
        self.0.is_stalled.set(false);
        (self.0.actions.take(), self.0.deadline.take())
    }
}

fn deliver<T>(unanswered: &Unanswered<T>, id: RequestId, answer: Result<T, Failure>) {
    let (slot, _permits) = unanswered.borrow_mut().remove(&id).expect("each request is answered once");
    slot.0.set(Some(answer));
    slot.1.raise();
}
