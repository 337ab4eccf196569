//! A procedure's store, kept current for as long as the handle lives.

use std::cell::{Ref, RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use super::backoff::TIME_TO_AUTHORIZE;
use super::client::{Client, typed};
use super::failure::Failure;
use super::operation::WatchId;
use super::request::Query;
use super::runtime::Signal;
use super::runtime::{Runtime, or};
use super::store::{Index, Store, Stored};
use crate::api::Object;

pub(super) struct Watch<T: Stored, I = ()> {
    runtime: Runtime,
    patience: Duration,
    id: WatchId,
    store: Rc<RefCell<Store<T, I>>>,
    pub(super) changed: Rc<Signal>,
}

impl<T: Stored + TryFrom<Object> + 'static, I: Index<T> + Default + 'static> Watch<T, I> {
    pub(super) fn start(client: &Client, query: Query) -> Self {
        let store = Rc::<RefCell<Store<T, I>>>::default();
        let changed = Rc::<Signal>::default();
        let (updated, signal) = (Rc::clone(&store), Rc::clone(&changed));
        let id = client.runtime.watch(query, move |event| {
            updated.borrow_mut().apply(event.map(typed));
            signal.raise();
        });
        Self { runtime: client.runtime.clone(), patience: client.patience, id, store, changed }
    }
}

impl<T: Stored, I> Watch<T, I> {
    /// As it is, fresh or not. It must not be held across an `await`.
    pub(super) fn store(&self) -> Ref<'_, Store<T, I>> {
        self.store.borrow()
    }

    pub(super) fn store_mut(&self) -> RefMut<'_, Store<T, I>> {
        self.changed.raise();
        self.store.borrow_mut()
    }

    /// Waits until `probe` gives a value for a fresh store, however long it is stale. It looks again only after an event.
    pub(super) fn seen<R>(&self, mut probe: impl FnMut(&Store<T, I>) -> Option<R>) -> impl Future<Output = R> {
        let mut last_look = None;
        self.runtime.wait_on(&self.changed, move || {
            let store = self.store();
            let is_news = last_look.replace(store.revision()) != Some(store.revision());
            if is_news && store.is_fresh() { probe(&store) } else { None }
        })
    }

    /// The same, but it fails once it is no use waiting for a fresh store.
    pub(super) async fn wait_for<R>(&self, probe: impl FnMut(&Store<T, I>) -> Option<R>) -> Result<R, Failure> {
        or(async { Ok(self.seen(probe).await) }, async { Err(self.lost().await) }).await
    }

    pub(super) fn until(
        &self,
        mut holds: impl FnMut(&Store<T, I>) -> bool,
    ) -> impl Future<Output = Result<(), Failure>> {
        self.wait_for(move |store| holds(store).then_some(()))
    }

    pub(super) fn fresh(&self) -> impl Future<Output = Result<(), Failure>> {
        self.until(|_| true)
    }

    /// Waits until the store is stale for a reason that does not pass, or has been so for too long.
    pub(super) fn lost(&self) -> impl Future<Output = Failure> {
        let mut stale_since = None;
        self.runtime.wait_on(&self.changed, move || {
            let store = self.store();
            let Some(failure) = store.failure() else {
                stale_since = None;
                return None;
            };
            let patience = match failure {
                _ if failure.is_transient() || failure.is_expired() => self.patience,
                _ if failure.is_forbidden() && store.has_listed() => TIME_TO_AUTHORIZE,
                _ => Duration::ZERO,
            };
            // An absence can end in a few refusals.
            let since =
                stale_since.filter(|&(_, before)| before == patience).map_or(self.runtime.now(), |(since, _)| since);
            stale_since = Some((since, patience));
            self.runtime.has_reached(since + patience).then(|| failure.clone())
        })
    }

    /// The store stays as it is.
    pub(super) fn stop(&self) {
        self.runtime.unwatch(self.id);
    }
}

impl<T: Stored, I> Drop for Watch<T, I> {
    fn drop(&mut self) {
        self.stop();
    }
}
