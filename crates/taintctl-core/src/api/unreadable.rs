//! Objects that the API server holds and taintctl cannot decode.

use std::fmt;

use super::{Kind, ObjectRef, Uid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
    pub uid: Option<Uid>,
    pub cause: String,
}

impl Unreadable {
    pub fn as_ref(&self) -> ObjectRef<'_> {
        ObjectRef { namespace: &self.namespace, name: &self.name, kind: self.kind.name() }
    }

    /// A pod must still be evicted and drained. Part of any other object could mislead: a node without its taints, say.
    pub fn is_kept_in_part(&self) -> bool {
        self.kind == Kind::Pod
    }

    /// Reads on from the object's name.
    pub fn fate(&self) -> &'static str {
        if self.is_kept_in_part() { "can be read only in part" } else { "cannot be read, and is left out" }
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.as_ref(), self.fate(), self.cause)
    }
}
