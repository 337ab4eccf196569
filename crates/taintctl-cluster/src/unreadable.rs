//! The objects that some watches cannot decode just now.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use taintctl_core::api::{Kind, Unreadable};
use tracing::warn;

type Key = (Kind, String, String);

struct Entry {
    object: Unreadable,
    is_news: bool,
}

/// Its clones share one list.
#[derive(Clone, Default)]
pub(crate) struct Unreadables(Arc<Mutex<BTreeMap<Key, Entry>>>);

fn key_of(object: &Unreadable) -> Key {
    (object.kind, object.namespace.clone(), object.name.clone())
}

fn entry(object: Unreadable, known: Option<Entry>) -> Entry {
    let known = known.filter(|known| known.object.uid == object.uid);
    if known.is_none() {
        warn!("{object}");
    }
    Entry { object, is_news: known.is_none_or(|known| known.is_news) }
}

impl Unreadables {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<Key, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// These are all that there are of this kind.
    pub(crate) fn listed(&self, kind: Kind, objects: Vec<Unreadable>) {
        let mut all = self.lock();
        let mut before: BTreeMap<_, _> = all.extract_if(.., |key, _| key.0 == kind).collect();
        for object in objects {
            let key = key_of(&object);
            let known = before.remove(&key);
            all.insert(key, entry(object, known));
        }
    }

    pub(crate) fn add(&self, object: Unreadable) {
        let (mut all, key) = (self.lock(), key_of(&object));
        let known = all.remove(&key);
        all.insert(key, entry(object, known));
    }

    /// The object is gone, or can be read.
    pub(crate) fn remove(&self, kind: Kind, namespace: &str, name: &str) {
        let mut all = self.lock();
        if !all.is_empty() {
            all.remove(&(kind, namespace.to_owned(), name.to_owned()));
        }
    }

    pub(crate) fn all(&self) -> Vec<Unreadable> {
        self.lock().values().map(|entry| entry.object.clone()).collect()
    }

    /// Those that no earlier call has returned.
    pub(crate) fn take_news(&self) -> Vec<Unreadable> {
        self.lock().values_mut().filter_map(|it| std::mem::take(&mut it.is_news).then(|| it.object.clone())).collect()
    }

    /// How many there are of each kind in each namespace.
    pub(crate) fn counts(&self) -> BTreeMap<(Kind, String), i64> {
        let mut counts = BTreeMap::new();
        for (kind, namespace, _) in self.lock().keys() {
            *counts.entry((*kind, namespace.clone())).or_default() += 1;
        }
        counts
    }
}
