//! Which nodes a pool has, and how a namespace stands with it.

use crate::api::caveats::Caveats;
use crate::api::intern::Shared;
use crate::api::labels::{Requirement, can_all_hold};
use crate::api::node_choice::NodeChoice;
use crate::api::{Audience, DedicatedPool, Kind, Namespace};
use crate::state::{Cluster, NodeSet};

/// A pool with the nodes that it selects.
#[derive(Clone, Copy)]
pub struct PoolNodes<'a> {
    pub pool: &'a DedicatedPool,
    pub nodes: &'a NodeSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Member,
    Visitor,
    Outsider,
    /// It depends on the labels of a namespace that the input lacks.
    Unknown,
}

/// A namespace, as pools see it.
#[derive(Clone, Copy)]
pub(crate) struct Tenant<'a> {
    name: &'a str,
    stored: Option<&'a Namespace>,
    are_labels_known: bool,
}

impl Tenant<'_> {
    pub(crate) fn standing(self, pool: &DedicatedPool) -> Standing {
        match (self.is_in(&pool.members), self.is_in(&pool.visitors)) {
            // A name is the exception to a selector.
            _ if self.is_listed(&pool.visitors) && !self.is_listed(&pool.members) => Standing::Visitor,
            (Some(true), _) => Standing::Member,
            (_, Some(true)) => Standing::Visitor,
            (Some(false), Some(false)) => Standing::Outsider,
            _ => Standing::Unknown,
        }
    }

    pub(crate) fn is_outside(self, pool: &DedicatedPool) -> bool {
        self.standing(pool) == Standing::Outsider
    }

    fn is_listed(self, audience: &Audience) -> bool {
        audience.namespaces.iter().any(|listed| listed == self.name)
    }

    fn is_in(self, audience: &Audience) -> Option<bool> {
        const NAME: &str = "kubernetes.io/metadata.name";
        let is_listed = self.is_listed(audience);
        let Some(selector) = audience.selector.as_ref().filter(|_| !is_listed) else { return Some(is_listed) };
        let label = |key: &str| if key == NAME { Some(self.name) } else { self.stored?.labels.get(key) };
        let can_tell = self.are_labels_known || selector.0.iter().all(|test| test.key == NAME);
        can_tell.then(|| selector.0.iter().all(|test| test.accepts(label(&test.key))))
    }
}

impl PoolNodes<'_> {
    /// Whether the pool's selector leaves room for a node that `choice` selects, whether or not there is one.
    pub(crate) fn could_match(self, choice: &NodeChoice) -> bool {
        let allows = |wanted: &Vec<Requirement>| {
            let all = || wanted.iter().chain(&self.pool.nodes.0);
            self.pool.nodes.0.iter().all(|own| can_all_hold(&Vec::from_iter(all().filter(|test| test.key == own.key))))
        };
        choice.alternatives().iter().any(allows)
    }
}

impl Cluster {
    pub(crate) fn pool_nodes(&self) -> impl Iterator<Item = PoolNodes<'_>> {
        self.pools_with_nodes().map(|(pool, nodes)| PoolNodes { pool, nodes })
    }

    pub(crate) fn tenant<'a>(&'a self, name: &'a str) -> Tenant<'a> {
        let stored = self.namespace(name);
        Tenant { name, stored, are_labels_known: stored.is_some() || self.has_all(Kind::Namespace) }
    }

    /// The pools that the namespace has no right to, in either mode.
    pub(crate) fn foreign_to(&self, namespace: &str) -> impl Iterator<Item = PoolNodes<'_>> {
        self.pool_nodes().filter(move |it| self.tenant(namespace).is_outside(it.pool))
    }

    /// Whether `choice` selects a node of the pool. For a pool that has none yet, whether it could.
    pub(crate) fn reaches(&self, choice: &Shared<NodeChoice>, pool_nodes: PoolNodes<'_>) -> bool {
        match pool_nodes.nodes.is_empty() {
            true => pool_nodes.could_match(choice),
            false => self.fleet.chosen_by(choice).meets(pool_nodes.nodes),
        }
    }

    pub(crate) fn note_unknown_standing(&self, namespace: &str, caveats: &mut Caveats) {
        let tenant = self.tenant(namespace);
        for PoolNodes { pool, .. } in self.pool_nodes().filter(|it| tenant.standing(it.pool) == Standing::Unknown) {
            let doubt = format!("dedicated pool {} goes by the labels of namespaces that the input lacks", pool.name());
            caveats.add_about(doubt, namespace);
        }
    }
}
