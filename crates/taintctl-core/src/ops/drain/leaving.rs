//! The nodes that are down, or that something else is emptying. A paced drain does not count on their pods.

use std::cell::{OnceCell, Ref, RefCell};

use hashbrown::HashSet;

use crate::Text;
use crate::api::{Kind, Node};
use crate::ops::client::Client;
use crate::ops::failure::Failure;
use crate::ops::pace::is_leaving;
use crate::ops::request::Query;
use crate::ops::store::{Index, is_at_least};
use crate::ops::watch::Watch;

#[derive(Default)]
pub(super) struct Leaving {
    own_roll: Text,
    pub(super) nodes: HashSet<Text>,
    /// How often they have changed.
    pub(super) changes: u64,
}

impl Index<Node> for Leaving {
    fn update(&mut self, old: Option<&Node>, new: Option<&Node>) {
        let has_changed = match (old, new) {
            (_, Some(node)) if is_leaving(node, &self.own_roll) => self.nodes.insert(node.name().into()),
            (_, Some(node)) => self.nodes.remove(node.name()),
            // Its pods keep their statuses until they are collected.
            (Some(deleted), None) => self.nodes.insert(deleted.name().into()),
            (None, None) => false,
        };
        self.changes += u64::from(has_changed);
    }
}

/// Watches the nodes from when it is first asked.
pub(in crate::ops) struct LeavingNodes {
    client: Client,
    /// The ID of the roll that the drains belong to.
    pub(in crate::ops) own_roll: RefCell<Text>,
    watch: OnceCell<Watch<Node, Leaving>>,
}

impl LeavingNodes {
    pub(super) fn new(client: &Client) -> Self {
        Self { client: client.clone(), own_roll: RefCell::default(), watch: OnceCell::new() }
    }

    fn watch(&self) -> &Watch<Node, Leaving> {
        self.watch.get_or_init(|| {
            let watch = Watch::<Node, Leaving>::start(&self.client, Query::all(Kind::Node));
            watch.store_mut().index.own_roll = self.own_roll.borrow().clone();
            watch
        })
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.watch().store().is_fresh()
    }

    /// Waits until the watch has come to this version of a node. So of two rolls that each cordon a node at the same
    /// moment, at least one sees the other's.
    pub(super) fn caught_up_with(&self, node: &str, version: &str) -> impl Future<Output = Result<(), Failure>> {
        let has_caught_up = move |stored: &Node| is_at_least(&stored.marks.version, version);
        self.watch().until(move |nodes| nodes.get(node).is_none_or(has_caught_up))
    }

    pub(super) fn get(&self) -> Ref<'_, Leaving> {
        Ref::map(self.watch().store(), |store| &store.index)
    }
}
