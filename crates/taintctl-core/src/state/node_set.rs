use fixedbitset::FixedBitSet;

use super::NodeId;

/// Some nodes of one fleet, a bit each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSet(FixedBitSet);

impl NodeSet {
    pub(super) fn none_of(size: usize) -> Self {
        Self(FixedBitSet::with_capacity(size))
    }

    pub fn insert(&mut self, node: NodeId) {
        self.0.insert(node.index());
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

    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.0.ones().map(NodeId::at)
    }

    /// Every member, beginning at `start` and wrapping round.
    pub(crate) fn iter_from(&self, start: usize) -> impl Iterator<Item = NodeId> {
        let first = start.min(self.0.len());
        (first..self.0.len()).chain(0..first).filter(|&index| self.0.contains(index)).map(NodeId::at)
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        self.0.union_with(&other.0);
    }

    pub fn within(mut self, other: &Self) -> Self {
        self.0.intersect_with(&other.0);
        self
    }

    pub fn without(mut self, other: &Self) -> Self {
        self.0.difference_with(&other.0);
        self
    }

    pub(crate) fn meets(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub(crate) fn is_within(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    pub(crate) fn inverted(mut self) -> Self {
        self.0.toggle_range(..);
        self
    }
}
