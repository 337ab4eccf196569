//! A procedure's typed requests to the API server, and its calls to the host. A reply of the wrong type is a bug in the
//! executor, and panics.

use std::rc::Rc;
use std::time::Duration;

use super::backoff::{Backoff, RETRY_LIMIT, TIME_TO_AUTHORIZE};
use super::failure::Failure;
use super::fence::Fence;
use super::host::{CommandNews, Confirmation, Exit, GateAnswer, HostAnswer, HostCall};
use super::keys::ObjectKey;
use super::moves::{MoveQuestion, NextMove};
use super::node_patch::NodePatch;
use super::request::{PatchedNode, Query, Reply, Request};
use super::roll::{Decision, RollState};
use super::runtime::{Permit, Runtime, Semaphore};
use crate::Text;
use crate::api::Object;

#[derive(Clone)]
pub(super) struct Client {
    pub(super) runtime: Runtime,
    /// How long errors that should pass are put up with.
    pub(super) patience: Duration,
    fence: Option<Fence>,
    writes_in_flight: Rc<Semaphore>,
}

pub(super) enum Lookup<T> {
    Found(T),
    NotFound,
    /// Only in a simulation: the object may exist, but the input lacks it.
    NotInInput,
}

impl Client {
    pub(super) fn new(runtime: &Runtime) -> Self {
        Self { runtime: runtime.clone(), patience: RETRY_LIMIT, fence: None, writes_in_flight: Rc::default() }
    }

    /// For an operation that outlasts a longer absence of the server than the usual one.
    pub(super) fn with_patience(self, patience: Duration) -> Self {
        Self { patience: patience.max(RETRY_LIMIT), ..self }
    }

    /// Its writes wait while the fence's Lease is not held.
    pub(super) fn fenced_by(self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self }
    }

    /// A client whose writes can be awaited apart from this one's.
    pub(super) fn scoped(&self) -> Self {
        Self { writes_in_flight: Rc::default(), ..self.clone() }
    }

    pub(super) fn may_write(&self) -> bool {
        self.fence.as_ref().is_none_or(|fence| fence.tenure(&self.runtime).is_some())
    }

    /// Waits until no write can take effect any more behind the caller's back, those of cancelled steps included.
    pub(super) fn writes_answered(&self) -> impl Future<Output = ()> {
        self.runtime.until(|| !self.is_writing())
    }

    pub(super) fn is_writing(&self) -> bool {
        !self.writes_in_flight.is_idle()
    }

    /// One try.
    pub(super) fn send(&self, request: Request) -> impl Future<Output = Result<Reply, Failure>> {
        self.send_holding(request, Vec::new())
    }

    /// One try, which holds the permits until its reply comes.
    pub(super) async fn send_holding(&self, request: Request, mut permits: Vec<Permit>) -> Result<Reply, Failure> {
        if request.is_write() {
            self.runtime.until(|| self.may_write()).await;
            permits.push(self.writes_in_flight.permit());
        }
        self.runtime.send(request, permits).await
    }

    pub(super) fn backoff(&self) -> Backoff {
        Backoff::within(self.patience)
    }

    /// Repeats `attempt` while `is_worth_it` holds for its failure, for a bounded time.
    pub(super) async fn retrying<T>(
        &self,
        is_worth_it: fn(&Failure) -> bool,
        mut attempt: impl AsyncFnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut backoff = self.backoff();
        loop {
            let next_try = match attempt().await {
                Err(failure) if is_worth_it(&failure) => {
                    backoff.next_try(&failure, self.runtime.now()).ok_or(failure)?
                }
                outcome => return outcome,
            };
            self.runtime.sleep_until(next_try).await;
        }
    }

    /// Repeats the request while its errors should pass.
    pub(super) async fn call(&self, request: Request) -> Result<Reply, Failure> {
        self.retrying(Failure::is_transient, async || self.send(request.clone()).await).await
    }

    pub(super) async fn look_up<T: TryFrom<Object>>(&self, key: &ObjectKey) -> Result<Lookup<T>, Failure> {
        match self.call(Request::Get(key.clone())).await {
            Ok(Reply::Object(Some(object))) => Ok(Lookup::Found(typed(*object))),
            Ok(Reply::Object(None)) => Ok(Lookup::NotInInput),
            Ok(other) => panic!("{other:?} is no reply to a get"),
            Err(failure) if failure.is_not_found() => Ok(Lookup::NotFound),
            Err(failure) => Err(failure),
        }
    }

    pub(super) async fn get<T: TryFrom<Object>>(&self, key: &ObjectKey) -> Result<Option<T>, Failure> {
        Ok(if let Lookup::Found(object) = self.look_up(key).await? { Some(object) } else { None })
    }

    pub(super) async fn list<T: TryFrom<Object>>(&self, query: Query) -> Result<Vec<T>, Failure> {
        match self.call(Request::List(query)).await? {
            Reply::Objects(objects) => Ok(objects.into_iter().map(typed).collect()),
            other => panic!("{other:?} is no reply to a list"),
        }
    }

    /// `None` where RBAC forbids it.
    pub(super) async fn list_if_allowed<T: TryFrom<Object>>(&self, query: Query) -> Result<Option<Vec<T>>, Failure> {
        match self.list(query).await {
            Err(failure) if failure.is_forbidden() => Ok(None),
            listed => listed.map(Some),
        }
    }

    pub(super) async fn patch_node(&self, patch: NodePatch) -> Result<PatchedNode, Failure> {
        self.retrying(Failure::is_transient, async || self.patch_node_once(patch.clone()).await).await
    }

    pub(super) async fn patch_node_once(&self, patch: NodePatch) -> Result<PatchedNode, Failure> {
        match self.send(Request::PatchNode(Box::new(patch))).await? {
            Reply::Patched(node) => Ok(node),
            other => panic!("{other:?} is no reply to a node's patch"),
        }
    }

    /// Reads the object and lets `write` change it, and begins again if somebody else was quicker. `None` if the object
    /// is gone.
    pub(super) async fn update<T: TryFrom<Object>, R>(
        &self,
        key: &ObjectKey,
        mut write: impl AsyncFnMut(T) -> Result<R, Failure>,
    ) -> Result<Option<R>, Failure> {
        let attempt = async || match self.get(key).await? {
            Some(object) => write(object).await.map(Some),
            None => Ok(None),
        };
        self.retrying(Failure::is_overtaken, attempt).await
    }

    pub(super) async fn confirm(&self, nodes: &[Text]) -> Result<Confirmation, Failure> {
        let attempt = async || self.runtime.call_host(HostCall::Confirm { nodes: nodes.into() }).await;
        match self.retrying(Failure::is_transient, attempt).await? {
            HostAnswer::Confirmed(confirmation) => Ok(confirmation),
            other => panic!("{other:?} is no confirmation"),
        }
    }

    /// Each try asks about the roll as it is then.
    pub(super) async fn choose(&self, state: impl Fn() -> RollState) -> Result<Decision, Failure> {
        let attempt = async || self.runtime.call_host(HostCall::Choose(Box::new(state()))).await;
        match self.outlasting_restart(async || self.retrying(Failure::is_transient, &attempt).await).await? {
            HostAnswer::Chosen(decision) => Ok(*decision),
            other => panic!("{other:?} is no decision"),
        }
    }

    pub(super) async fn next_move(&self, question: &MoveQuestion) -> Result<NextMove, Failure> {
        let attempt = async || self.runtime.call_host(HostCall::NextMove(question.clone())).await;
        match self.outlasting_restart(async || self.retrying(Failure::is_transient, &attempt).await).await? {
            HostAnswer::NextMove(next) => Ok(next),
            other => panic!("{other:?} is no move"),
        }
    }

    /// It is never repeated.
    pub(super) async fn run_command(&self, call: HostCall) -> Result<Exit, Failure> {
        match self.runtime.call_host(call).await? {
            HostAnswer::Exited(exit) => Ok(exit),
            other => panic!("{other:?} is no exit"),
        }
    }

    pub(super) async fn find_command(&self, call: HostCall) -> Result<CommandNews, Failure> {
        match self.runtime.call_host(call).await? {
            HostAnswer::Found(news) => Ok(news),
            other => panic!("{other:?} is no news of a command"),
        }
    }

    /// A gate that cannot be asked is closed.
    pub(super) async fn ask_gate(&self, gate: usize, node: Text) -> GateAnswer {
        match self.runtime.call_host(HostCall::AskGate { gate, node }).await {
            Ok(HostAnswer::Gate(answer)) => answer,
            Ok(other) => panic!("{other:?} is no gate's answer"),
            Err(failure) => GateAnswer::Closed(format!("cannot be asked: {failure}")),
        }
    }

    /// For a request that has been allowed before. An API server that has just started refuses everyone.
    pub(super) async fn outlasting_restart<T>(
        &self,
        attempt: impl AsyncFnMut() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        Self { patience: TIME_TO_AUTHORIZE, ..self.clone() }.retrying(Failure::is_forbidden, attempt).await
    }
}

pub(super) fn typed<T: TryFrom<Object>>(object: Object) -> T {
    let kind = object.kind();
    T::try_from(object).unwrap_or_else(|_| panic!("a {kind} is not what was asked for"))
}
