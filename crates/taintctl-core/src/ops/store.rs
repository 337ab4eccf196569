//! The objects that a list and a watch have shown. Operations, the view of a whole cluster and the servers all use this.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use super::failure::Failure;
use super::keys::{ObjectKey, PodKey};
use crate::Text;
use crate::api::{Budget, DedicatedPool, Model, Namespace, Node, Object, Pod, RuntimeClass, Unreadable, Workload};

#[derive(Debug)]
pub enum WatchEvent<T = Object> {
    /// All that there is now, in place of whatever was known.
    Listed(Vec<T>),
    Changed(Box<T>),
    Removed(Box<T>),
    /// The object can no longer be decoded, so what was known of it no longer holds.
    LeftOut(Box<Unreadable>),
    /// The view is stale until the next `Listed`.
    Lost(Failure),
}

impl<T> WatchEvent<T> {
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> WatchEvent<U> {
        match self {
            Self::Listed(all) => WatchEvent::Listed(all.into_iter().map(convert).collect()),
            Self::Changed(object) => WatchEvent::Changed(Box::new(convert(*object))),
            Self::Removed(object) => WatchEvent::Removed(Box::new(convert(*object))),
            Self::LeftOut(object) => WatchEvent::LeftOut(object),
            Self::Lost(failure) => WatchEvent::Lost(failure),
        }
    }
}

/// Whether `version` is `other` or a later one. A resource's versions are decimal numbers that only grow.
pub fn is_at_least(version: &str, other: &str) -> bool {
    (version.len(), version) >= (other.len(), other)
}

/// A type that a store can hold.
pub trait Stored {
    type Key: Ord + Clone + for<'a> From<&'a Unreadable>;

    fn key(&self) -> Self::Key;
}

/// What is worked out from a store's objects, and kept in step with them.
pub trait Index<T> {
    /// `old` is `None` for an object that is added, and `new` for one that is removed.
    fn update(&mut self, old: Option<&T>, new: Option<&T>);
}

impl<T> Index<T> for () {
    fn update(&mut self, _: Option<&T>, _: Option<&T>) {}
}

pub struct Store<T: Stored, I = ()> {
    objects: BTreeMap<T::Key, T>,
    pub(super) index: I,
    has_listed: bool,
    lost: Option<Failure>,
    revision: u64,
}

impl<T: Stored, I: Default> Default for Store<T, I> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), index: I::default(), has_listed: false, lost: None, revision: 0 }
    }
}

impl<T: Stored, I: Index<T>> Store<T, I> {
    pub fn apply(&mut self, event: WatchEvent<T>) {
        self.revision += 1;
        match event {
            WatchEvent::Listed(all) => {
                let listed = all.into_iter().map(|object| (object.key(), object)).collect();
                let mut before = std::mem::replace(&mut self.objects, listed);
                for (key, new) in &self.objects {
                    self.index.update(before.remove(key).as_ref(), Some(new));
                }
                before.values().for_each(|gone| self.index.update(Some(gone), None));
                self.has_listed = true;
                self.lost = None;
            }
            WatchEvent::Changed(new) => {
                let key = new.key();
                self.index.update(self.objects.get(&key), Some(&new));
                self.objects.insert(key, *new);
            }
            WatchEvent::Removed(object) => self.remove(&object.key()),
            WatchEvent::LeftOut(object) => self.remove(&T::Key::from(&object)),
            WatchEvent::Lost(failure) => self.lost = Some(failure),
        }
    }

    fn remove(&mut self, key: &T::Key) {
        if let Some(old) = self.objects.remove(key) {
            self.index.update(Some(&old), None);
        }
    }
}

impl<T: Stored, I> Store<T, I> {
    /// Whether it has been listed, and has missed no event since. Nothing may be decided on a store that is not fresh.
    pub fn is_fresh(&self) -> bool {
        self.has_listed && self.lost.is_none()
    }

    /// Whether it has been complete at some time.
    pub fn has_listed(&self) -> bool {
        self.has_listed
    }

    /// Why it is stale.
    pub fn failure(&self) -> Option<&Failure> {
        self.lost.as_ref()
    }

    /// A number that changes with every event.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn get<K: Ord + ?Sized>(&self, key: &K) -> Option<&T>
    where
        T::Key: Borrow<K>,
    {
        self.objects.get(key)
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (&T::Key, &T)> {
        self.objects.iter()
    }

    pub fn objects(&self) -> impl Iterator<Item = &T> {
        self.objects.values()
    }
}

impl Stored for Pod {
    type Key = PodKey;

    fn key(&self) -> PodKey {
        PodKey::of(self)
    }
}

impl Stored for Node {
    type Key = Text;

    fn key(&self) -> Text {
        self.name().into()
    }
}

macro_rules! stored_by_object_key {
    ($($model:ty),*) => {$(
        impl Stored for $model {
            type Key = ObjectKey;

            fn key(&self) -> ObjectKey {
                ObjectKey::of(self.kind(), self.meta())
            }
        }
    )*};
}

stored_by_object_key!(Object, Budget, Workload, Namespace, RuntimeClass, DedicatedPool);

impl From<&Unreadable> for ObjectKey {
    fn from(object: &Unreadable) -> Self {
        Self::new(object.kind, &object.namespace, &object.name)
    }
}

impl From<&Unreadable> for PodKey {
    fn from(pod: &Unreadable) -> Self {
        Self { namespace: pod.namespace.as_str().into(), name: pod.name.as_str().into(), uid: pod.uid.clone() }
    }
}

impl From<&Unreadable> for Text {
    fn from(node: &Unreadable) -> Self {
        node.name.as_str().into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::Meta;
    use crate::testing::seeded;

    #[derive(Default)]
    struct Cordoned(usize);

    impl Index<Node> for Cordoned {
        fn update(&mut self, old: Option<&Node>, new: Option<&Node>) {
            self.0 += usize::from(new.is_some_and(|node| node.unschedulable));
            self.0 -= usize::from(old.is_some_and(|node| node.unschedulable));
        }
    }

    #[test]
    fn versions_compare_as_numbers() {
        assert!(is_at_least("100", "99") && is_at_least("7", "7") && !is_at_least("99", "100") && is_at_least("1", ""));
    }

    proptest! {
        #![proptest_config(seeded())]

        /// A lost watch misses every event until its next list.
        #[test]
        fn a_fresh_store_and_its_index_are_the_servers(steps in prop::collection::vec((0..6, "[a-d]", any::<bool>()), 0..40)) {
            let mut server = BTreeMap::new();
            let mut store = Store::<Node, Cordoned>::default();
            let mut is_watching = false;
            for (step, name, unschedulable) in steps {
                let node = Node { meta: Meta::named("", &name), unschedulable, ..Node::default() };
                let event = match step {
                    0 => WatchEvent::Listed(server.values().cloned().collect()),
                    1 => WatchEvent::Lost(Failure::Unreachable(String::new())),
                    2 => WatchEvent::Removed(Box::new(server.remove(&name).unwrap_or(node))),
                    _ => WatchEvent::Changed(Box::new(server.entry(name).insert_entry(node).get().clone())),
                };
                if is_watching || step <= 1 {
                    store.apply(event);
                    is_watching = step != 1;
                }
                prop_assert_eq!(store.is_fresh(), is_watching);
                prop_assert!(!is_watching || store.objects().eq(server.values()));
                prop_assert_eq!(store.index.0, store.objects().filter(|node| node.unschedulable).count());
            }
        }
    }
}
