//! Carries out an operation of the core on the API, with the real clock.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use futures::stream::{self, AbortHandle, FuturesUnordered, SelectAll};
use futures::{FutureExt, StreamExt};
use taintctl_core::api::Object;
use taintctl_core::api::intern::Interner;
use taintctl_core::ops::{Action, Failure, HostAnswer, HostCall, Observation, Operation, Query, WatchEvent, WatchId};
use tokio::time::{Instant, sleep_until};

use crate::api::Api;
use crate::clock::{Clock, SleepDetector};
use crate::error::Error;
use crate::watch::Watch;

/// Runs until the operation is done. `show` gets the reports of each turn, `host` answers its calls, and once
/// `interrupt` is ready the operation is told to end. Neither callback may block, or a Lease would not be renewed.
pub async fn execute<O: Operation>(
    api: &Api,
    operation: O,
    show: impl FnMut(&O, Vec<O::Report>),
    host: impl AsyncFn(HostCall) -> Result<HostAnswer, Error>,
    interrupt: impl Future<Output = ()>,
) {
    execute_by(Clock::start(api), api, operation, show, host, interrupt).await;
}

/// For an operation that makes no call.
pub async fn no_host(call: HostCall) -> Result<HostAnswer, Error> {
    panic!("this operation's host has no answer to {call:?}")
}

pub(crate) async fn execute_by<O: Operation>(
    clock: Clock,
    api: &Api,
    mut operation: O,
    mut show: impl FnMut(&O, Vec<O::Report>),
    host: impl AsyncFn(HostCall) -> Result<HostAnswer, Error>,
    interrupt: impl Future<Output = ()>,
) {
    let interner = Arc::new(Interner::default());
    let send = async |id, request| Observation::Reply(id, api.serve(request, &interner).await.map_err(Failure::from));
    let call = async |id, call| Observation::Answer(id, host(call).await.map_err(Failure::from));
    let watch = |id, query: &Query| {
        let next =
            move |mut watch: Watch<Object>| async move { Some((Observation::Watch(id, watch.next().await), watch)) };
        let (observations, handle) = stream::abortable(stream::unfold(Watch::start(api, query, &interner), next));
        (Box::pin(observations), handle)
    };
    let mut sleeps = SleepDetector::new();
    let mut replies = FuturesUnordered::new();
    let mut answers = FuturesUnordered::new();
    let mut events = SelectAll::new();
    let mut watches: HashMap<WatchId, (Query, AbortHandle)> = HashMap::new();
    let mut interrupt = pin!(interrupt.map(|()| api.interrupt()).fuse());
    loop {
        let turn = operation.poll(clock.now());
        show(&operation, turn.reports);
        if turn.is_done {
            return;
        }
        for action in turn.actions {
            match action {
                Action::Send(id, request) => replies.push(send(id, request)),
                Action::Call(id, question) => answers.push(call(id, question)),
                Action::Watch(id, query) => {
                    let (observations, handle) = watch(id, &query);
                    events.push(observations);
                    watches.insert(id, (query, handle));
                }
                Action::Unwatch(id) => watches.remove(&id).iter().for_each(|(_, handle)| handle.abort()),
            }
        }
        let deadline = turn.deadline.and_then(|deadline| clock.instant_of(deadline));
        tokio::select! {
            Some(reply) = replies.next() => operation.observe(reply),
            Some(answer) = answers.next() => operation.observe(answer),
            Some(event) = events.next() => operation.observe(event),
            () = &mut interrupt => operation.observe(Observation::Interrupt),
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
        }
        // One turn takes in all that has come.
        while let Some(Some(event)) = events.next().now_or_never() {
            operation.observe(event);
        }
        if let Some(time) = sleeps.slept() {
            operation.observe(Observation::Slept(time));
            // The server has closed the watches meanwhile, and that may never be heard here.
            for (&id, (query, handle)) in &mut watches {
                let lost = Failure::Unreachable("this machine has slept".to_owned());
                operation.observe(Observation::Watch(id, WatchEvent::Lost(lost)));
                let (observations, new_handle) = watch(id, query);
                events.push(observations);
                std::mem::replace(handle, new_handle).abort();
            }
        }
    }
}
