use fixedbitset::FixedBitSet;

use super::ids::NodeId;

/// Some nodes of one fleet, a bit each.
#[derive(Clone, Debug, Default)]
pub struct NodeSet(FixedBitSet);

/// A set grows with its fleet only when it must, so two equal ones may differ in length.
impl PartialEq for NodeSet {
    fn eq(&self, other: &Self) -> bool {
        self.is_within(other) && other.is_within(self)
    }
}

impl NodeSet {
    pub(super) fn none_of(size: usize) -> Self {
        Self(FixedBitSet::with_capacity(size))
    }

    pub fn insert(&mut self, node: NodeId) {
        self.0.grow_and_insert(node.index());
    }

    pub(crate) fn remove(&mut self, node: NodeId) {
        if self.contains(node) {
            self.0.remove(node.index());
        }
    }

    pub(crate) fn set(&mut self, node: NodeId, is_member: bool) {
        if is_member { self.insert(node) } else { self.remove(node) }
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node.index())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    pub(super) fn count_below(&self, node: NodeId) -> usize {
        self.0.count_ones(..node.index().min(self.0.len()))
    }

    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.0.ones().map(NodeId::at)
    }

    /// Every member, beginning at `start` and wrapping round.
    pub(crate) fn iter_from(&self, start: usize) -> impl Iterator<Item = NodeId> {
        let mut later = self.0.clone();
        later.remove_range(..start.min(later.len()));
        later.into_ones().chain(self.0.ones().take_while(move |&index| index < start)).map(NodeId::at)
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        self.0.union_with(&other.0);
    }

    pub(crate) fn remove_all(&mut self, other: &Self) {
        self.0.difference_with(&other.0);
    }

    pub fn within(mut self, other: &Self) -> Self {
        self.0.intersect_with(&other.0);
        self
    }

    pub fn without(mut self, other: &Self) -> Self {
        self.remove_all(other);
        self
    }

    pub fn meets(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    pub(super) fn inverted(mut self) -> Self {
        self.0.toggle_range(..);
        self
    }
}
