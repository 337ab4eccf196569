//! What is known beforehand of where a node's pods go.

use crate::api::Pod;

#[derive(Clone, Debug, Default)]
pub(in crate::ops) struct Route {
    /// In a roll, the pods that can run on no other node, and wait for this one.
    pub(in crate::ops) pinned: Vec<Pod>,
    /// Those that wait for it because no other node has room.
    pub(in crate::ops) pending: Vec<Pod>,
    /// Whether the other pods compete for room, and so move one at a time.
    pub(in crate::ops) is_contested: bool,
}

impl Route {
    /// The pods whose replacements wait for the node, so that nothing waits for them.
    pub(in crate::ops) fn waiting(&self) -> impl Iterator<Item = &Pod> {
        self.pinned.iter().chain(&self.pending)
    }
}
