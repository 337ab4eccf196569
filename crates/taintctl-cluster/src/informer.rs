//! All the objects of one kind in a cluster's view: the caller lists them, and a task then keeps them current.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use taintctl_core::api::Kind;
use taintctl_core::api::intern::Interner;
use taintctl_core::ops::{Failure, Refusal, Store, Stored, WatchEvent, is_at_least};
use taintctl_core::state::Inventory;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use crate::api::Api;
use crate::discovery::Discovery;
use crate::error::Error;
use crate::follower::{Follower, Sink, Watched};
use crate::list::{Access, access_after, note_torn_list};
use crate::pages::{FirstPage, list_leniently};
use crate::query::Query;
use crate::retry::Retries;
use crate::unreadable::Unreadables;
use crate::versions::ANY_VERSION;

/// How soon a kind that is forbidden or not installed is asked for again.
const RECHECK_AFTER: Duration = Duration::from_secs(60);

/// Only its end shows that a watch without events is alive, so these watches are short.
const WATCH_TIME: Duration = Duration::from_secs(4);
/// The oldest that a view can be, when a connection has died unnoticed.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);

/// What the kinds of one view share.
pub(crate) struct Source {
    pub(crate) api: Api,
    pub(crate) interner: Arc<Interner>,
    pub(crate) unreadable: Unreadables,
}

pub(crate) struct Informer<T: Stored> {
    kind: Kind,
    cache: watch::Sender<Cache<T>>,
    /// `None` before the first list.
    last_list: Option<LastList>,
    watch: Option<JoinHandle<()>>,
    /// False once RBAC has refused a watch.
    may_watch: bool,
    has_been_allowed: bool,
}

struct LastList {
    access: Access,
    ended: Instant,
    took: Duration,
    /// Whether its pages are from different moments, so that no watch can go on from it.
    is_torn: bool,
}

struct Cache<T: Stored> {
    store: Store<T>,
    /// How far the list and the watch have come, and when the server last said so: by the wall clock, which goes on while
    /// the machine sleeps.
    progress: Option<(String, SystemTime)>,
}

impl<T: Stored + Watched> Sink<T> for watch::Sender<Cache<T>>
where
    T::Key: Send + Sync,
{
    async fn send(&self, event: Option<WatchEvent<T>>, version: &str) {
        self.send_modify(|cache| {
            event.into_iter().for_each(|event| cache.store.apply(event));
            cache.progress = Some((version.to_owned(), SystemTime::now()));
        });
    }
}

impl<T: Stored + Watched + Clone> Informer<T>
where
    T::Key: Send + Sync,
{
    pub(crate) fn new(kind: Kind) -> Self {
        let cache = watch::Sender::new(Cache { store: Store::default(), progress: None });
        Self { kind, cache, last_list: None, watch: None, may_watch: true, has_been_allowed: false }
    }

    /// Returns once the store is fresh, has come to `version`, and is `complete`; or else once it has been listed anew.
    pub(crate) async fn refresh(
        &mut self,
        source: &Source,
        discovery: &mut Discovery<'_>,
        version: Option<&String>,
        complete: impl Fn(&Store<T>) -> bool,
        deadline: Instant,
    ) -> Result<(), Error> {
        let is_current = match &self.last_list {
            None => false,
            Some(LastList { access: Access::Forbidden | Access::NotInstalled, ended, .. }) => {
                ended.elapsed() < RECHECK_AFTER
            }
            // Waiting is the quicker way for as long as another list would take.
            Some(LastList { took, .. }) => self.catches_up(version, complete, deadline + *took).await,
        };
        if !is_current {
            self.list(source, discovery).await?;
            // A server that has been restored from a backup may never come to that version again.
            let newest = &mut source.api.observed().versions.newest;
            if newest.get(&self.kind) == version {
                newest.insert(self.kind, ANY_VERSION.to_owned());
            }
        }
        Ok(())
    }

    async fn catches_up(
        &self,
        version: Option<&String>,
        complete: impl Fn(&Store<T>) -> bool,
        deadline: Instant,
    ) -> bool {
        let has_caught_up = |cache: &Cache<T>| {
            cache.progress.as_ref().is_some_and(|(reached, heard)| {
                let is_new_enough = version.is_none_or(|version| is_at_least(reached, version));
                heard.elapsed().is_ok_and(|silence| silence < SILENCE_LIMIT) && is_new_enough && complete(&cache.store)
            })
        };
        let mut changes = self.cache.subscribe();
        let wait = changes.wait_for(|cache| !cache.store.is_fresh() || has_caught_up(cache));
        self.watch.is_some() && matches!(timeout_at(deadline, wait).await, Ok(Ok(cache)) if cache.store.is_fresh())
    }

    async fn list(&mut self, source: &Source, discovery: &mut Discovery<'_>) -> Result<(), Error> {
        let Source { api, interner, unreadable } = source;
        self.may_watch &= !self.cache.borrow().store.failure().is_some_and(Failure::is_forbidden);
        self.stop_watch();
        self.last_list = None;

        let began = Instant::now();
        let query = Query::all(self.kind);
        let (mut objects, mut version) = (Vec::new(), None);
        let list = async {
            (objects, version) = list_leniently(api, &query, interner, unreadable, FirstPage::Retried).await?;
            Ok(())
        };
        let access = access_after(discovery, self.kind, list).await?;
        if access == Access::Forbidden && self.has_been_allowed {
            // A decision must not go ahead without PDBs that it has known, as just after the API server's start.
            return Err(
                Refusal::new(Refusal::FORBIDDEN, format!("{} may no longer be listed", self.kind.resource())).into()
            );
        }
        self.has_been_allowed |= access == Access::Allowed;
        let is_torn = access == Access::Allowed && version.is_none();
        self.last_list = Some(LastList { access, ended: Instant::now(), took: began.elapsed(), is_torn });

        let mut store = Store::default();
        store.apply(WatchEvent::Listed(objects));
        self.cache = watch::Sender::new(Cache { store, progress: version.clone().zip(Some(SystemTime::now())) });
        if let Some(version) = version.filter(|_| self.may_watch) {
            let mut follower = Follower::new(api, query, interner, Some(unreadable), self.cache.clone());
            follower.watch_time = WATCH_TIME;
            self.watch = Some(tokio::spawn(async move {
                let error = follower.watch_from(version, &mut Retries::new()).await;
                follower.sink.send_modify(|cache| cache.store.apply(WatchEvent::Lost(error.into())));
            }));
        }
        Ok(())
    }

    pub(crate) fn has(&self, key: &T::Key) -> bool {
        self.cache.borrow().store.get(key).is_some()
    }

    pub(crate) fn copy_to(&self, inventory: &mut Inventory, add: impl Fn(&mut Inventory, T)) {
        self.cache.borrow().store.objects().for_each(|object| add(inventory, object.clone()));
        if let Some(list) = &self.last_list {
            list.access.note(self.kind, inventory);
            if list.is_torn {
                note_torn_list(self.kind, inventory);
            }
        }
    }
}

impl<T: Stored> Informer<T> {
    fn stop_watch(&mut self) {
        self.watch.take().iter().for_each(JoinHandle::abort);
    }
}

impl<T: Stored> Drop for Informer<T> {
    fn drop(&mut self) {
        self.stop_watch();
    }
}
