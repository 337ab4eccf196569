//! The nodes that appear during a roll. No field links a node to the one that it replaces, so each newcomer stands for
//! one that has gone.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::Text;
use crate::api::Node;
use crate::api::known_taints::Role;
use crate::ops::store::{Index, Store};

pub(super) type Nodes = Store<Node, Newcomers>;

#[derive(Default)]
pub(super) struct Newcomers {
    /// Those that have not been taken for a successor yet.
    unclaimed: RefCell<BTreeSet<Text>>,
    has_any_node_gone: bool,
}

impl Index<Node> for Newcomers {
    fn update(&mut self, old: Option<&Node>, new: Option<&Node>) {
        self.unclaimed.get_mut().extend(new.filter(|_| old.is_none()).map(|node| node.name().into()));
        self.has_any_node_gone |= new.is_none();
    }
}

impl Nodes {
    /// The nodes that are there now are no newcomers.
    pub(super) fn forget_newcomers(&self) {
        self.index.unclaimed.take();
    }

    /// For a node that has been there.
    pub(super) fn has_gone(&self, name: &str) -> bool {
        self.index.has_any_node_gone && self.get(name).is_none()
    }

    pub(super) fn claim_newcomer(&self, fits: impl Fn(&Node) -> bool) -> Option<Text> {
        let is_free = |name: &Text| self.get(name).is_some_and(|node| node.marks.roll.is_none() && fits(node));
        self.index.unclaimed.borrow_mut().extract_if(.., is_free).next()
    }

    /// A node that is registered anew under its old name is its own successor.
    pub(super) fn disown_newcomer(&self, name: &str) {
        self.index.unclaimed.borrow_mut().remove(name);
    }
}

/// Whether `new` can take the place of `old`. Without a pool's label to go by, it must be like it in all but its name.
pub(super) fn can_succeed(old: &Node, new: &Node) -> bool {
    if old.named_pool().is_some() || new.named_pool().is_some() {
        return old.named_pool() == new.named_pool();
    }
    let lasting_taints = |node: &Node| Vec::from_iter(node.taints().filter(|it| !Role::of(it).is_transient()).cloned());
    lasting_labels(old).eq(lasting_labels(new)) && lasting_taints(old) == lasting_taints(new)
}

/// Without those that tell one machine from the next, or that an upgrade changes.
fn lasting_labels(node: &Node) -> impl Iterator<Item = (&str, &str)> {
    const CHANGING: [&str; 7] = ["hostname", "version", "image", "revision", "hash", "-id", "exclude-from"];
    node.labels.iter().filter(|&(key, value)| value != node.name() && !CHANGING.iter().any(|word| key.contains(word)))
}
