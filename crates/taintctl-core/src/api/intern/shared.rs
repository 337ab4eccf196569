//! A shared value, and the pool that hands such values out.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use crate::Text;

/// An immutable value with many holders. It compares by value, so no answer depends on what was interned.
#[derive(Default, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shared<T>(Arc<T>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }

    pub(crate) fn by_address(&self) -> ByAddress<T> {
        ByAddress(self.clone())
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl<T: Eq> Eq for Shared<T> {}

impl<T: Hash> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: fmt::Display> fmt::Display for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<&str> for Shared<Text> {
    fn from(text: &str) -> Self {
        Self::new(text.into())
    }
}

/// A cache key that costs one word to hash. It holds the value, so that the address is not used again.
pub(crate) struct ByAddress<T>(Shared<T>);

impl<T> ByAddress<T> {
    /// If not, nobody can look this key up any more.
    pub(crate) fn is_held_elsewhere(&self) -> bool {
        Arc::strong_count(&self.0.0) > 1
    }
}

impl<T> PartialEq for ByAddress<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.0, &other.0.0)
    }
}

impl<T> Eq for ByAddress<T> {}

impl<T> Hash for ByAddress<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0.0).hash(state);
    }
}

/// The distinct values of one type.
pub struct Pool<T>(Mutex<HashSet<Arc<T>>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Hash + Eq> Pool<T> {
    pub fn share(&self, value: T) -> Shared<T> {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = values.get(&value) {
            return Shared(Arc::clone(known));
        }
        let new = Arc::new(value);
        values.insert(Arc::clone(&new));
        Shared(new)
    }

    pub(super) fn sweep(&self) -> usize {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        values.retain(|value| Arc::strong_count(value) > 1);
        values.shrink_to_fit();
        values.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_stored_once() {
        let pool = Pool::<Text>::default();
        assert!(pool.share("a".into()).by_address() == pool.share("a".into()).by_address());
        assert!(pool.share("a".into()).by_address() != pool.share("b".into()).by_address());
    }
}
