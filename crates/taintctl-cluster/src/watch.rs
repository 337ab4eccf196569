//! Some objects, for as long as they are wanted: a list, then a watch, and a list again whenever that is lost.

use std::sync::Arc;
use std::time::Duration;

use taintctl_core::api::Kind;
use taintctl_core::api::intern::Interner;
use taintctl_core::ops::{self, Refusal, Scope, WatchEvent};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::api::Api;
use crate::error::Error;
use crate::follower::{Follower, Sink, Watched};
use crate::pages::{FirstPage, list, list_from_cache, list_leniently};
use crate::query::Query;
use crate::retry::Retries;
use crate::unreadable::Unreadables;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Between tries, once a single request would have been given up.
const LONG_OUTAGE_PAUSE: Duration = Duration::from_secs(3);

type Sender<T> = mpsc::Sender<WatchEvent<T>>;

pub(crate) struct Watch<T> {
    events: mpsc::Receiver<WatchEvent<T>>,
    task: JoinHandle<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Operation,
    /// An operation's, of one node's pods. To list those in etcd, the server has to decode every pod in the cluster.
    PodsOnNode,
    Server,
}

impl<T: Watched> Watch<T> {
    /// For an operation. Where RBAC forbids a watch, it polls. It is lost while an object would be left out.
    pub(crate) fn start(api: &Api, query: &ops::Query, interner: &Arc<Interner>) -> Self {
        let purpose = if matches!(query.scope, Scope::OnNode(_)) { Purpose::PodsOnNode } else { Purpose::Operation };
        let (sender, events) = mpsc::channel(1024);
        Self { events, task: tokio::spawn(run(Follower::new(api, query.into(), interner, None, sender), purpose)) }
    }

    /// For a server, whose objects are too many to poll, so a forbidden watch is a lost one. No object stops it.
    pub(crate) fn for_server(api: &Api, query: Query, interner: &Arc<Interner>, unreadable: &Unreadables) -> Self {
        let (sender, events) = mpsc::channel(1024);
        let follower = Follower::new(api, query, interner, Some(unreadable), sender);
        Self { events, task: tokio::spawn(run(follower, Purpose::Server)) }
    }

    pub(crate) async fn next(&mut self) -> WatchEvent<T> {
        self.events.recv().await.expect("the follower runs until it is aborted")
    }
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl<T: Watched> Sink<T> for Sender<T> {
    async fn send(&self, event: Option<WatchEvent<T>>, _: &str) {
        if let Some(event) = event {
            // The receiver is gone only when this task is about to be aborted.
            _ = Self::send(self, event).await;
        }
    }
}

async fn run<T: Watched>(follower: Follower<T, Sender<T>>, purpose: Purpose) {
    let mut relists = Retries::new();
    let mut may_watch = true;
    loop {
        let error = match first_list(&follower, purpose == Purpose::PodsOnNode && may_watch).await {
            Err(error) => error,
            Ok((all, version)) => {
                _ = follower.sink.send(WatchEvent::Listed(all)).await;
                if !may_watch {
                    relists = Retries::new();
                    sleep(POLL_INTERVAL).await;
                    continue;
                }
                let error = follower.watch_from(version, &mut relists).await;
                if purpose != Purpose::Server && error.status() == Some(Refusal::FORBIDDEN) {
                    may_watch = false;
                    continue;
                }
                error
            }
        };
        _ = follower.sink.send(WatchEvent::Lost(error.clone().into())).await;
        if relists.wait_after(&follower.api, error).await.is_err() {
            sleep(LONG_OUTAGE_PAUSE).await;
        }
    }
}

/// Everything that there is now, and the version to watch it from.
async fn first_list<T: Watched>(
    follower: &Follower<T, Sender<T>>,
    prefers_cache: bool,
) -> Result<(Vec<T>, String), Error> {
    let Follower { api, query, interner, unreadable, .. } = follower;
    let newest = api.observed().versions.newest.get(&Kind::Pod).cloned();
    if let Some(newest) = newest.filter(|_| prefers_cache)
        && let Ok((all, Some(version))) = list_from_cache(api, query, interner, &newest).await
    {
        return Ok((all, version));
    }
    let (all, version) = match unreadable {
        Some(unreadable) => list_leniently(api, query, interner, unreadable, FirstPage::Once).await?,
        None => list(api, query, interner, FirstPage::Once).await?,
    };
    Ok((all, version.ok_or_else(|| Refusal::new(Refusal::GONE, "the list took too long"))?))
}
