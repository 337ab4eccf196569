//! Which taints a pool's nodes get, and who may take them away.

use super::Objection;
use crate::api::known_taints::Role;
use crate::api::taint::{NodeTaint, Taint};
use crate::api::{DedicatedPool, Node};

/// Who sent a request.
#[derive(Clone, Copy)]
pub struct Requester<'a> {
    pub name: &'a str,
    pub groups: &'a [String],
}

impl Requester<'_> {
    pub fn is_kubelet_of(self, node: &str) -> bool {
        self.name.strip_prefix("system:node:") == Some(node)
    }

    fn is_admin_of(self, pool: &DedicatedPool) -> bool {
        pool.admin_users.iter().any(|user| user == self.name)
            || self.groups.iter().any(|group| pool.admin_groups.iter().any(|admins| admins == group))
    }

    /// Cloud controllers and Karpenter label a node after it registers, and it never starts if they are refused.
    fn is_initialising(self, node: &Node) -> bool {
        let is_starting = node.taints().any(|taint| matches!(Role::of(taint), Role::Startup(_)));
        is_starting && self.name.starts_with("system:") && !self.name.starts_with("system:node:")
    }

    /// Why this requester may not make this change to a node.
    pub fn judge_node_update<'a>(self, pools: &'a [DedicatedPool], old: &Node, new: &Node) -> Vec<Objection<'a>> {
        let objection = |pool: &'a DedicatedPool| {
            let (was_in, is_in) = (pool.nodes.matches(&old.labels), pool.nodes.matches(&new.labels));
            let carries = |node: &Node| node.taints().any(|taint| *taint == pool.taint);
            let mut keys = pool.nodes.0.iter().map(|test| &test.key);
            let may_relabel = match (was_in, is_in) {
                (false, false) => true,
                (false, true) => self.is_initialising(old) || self.groups.iter().any(|it| it == "system:masters"),
                (true, true) => self.is_initialising(old),
                (true, false) => false,
            };
            match keys.find(|key| old.labels.get(key) != new.labels.get(key)) {
                Some(key) if !may_relabel => Some(Objection::Relabels { pool, key }),
                _ => (was_in && carries(old) && !carries(new)).then_some(Objection::Untaints { pool }),
            }
        };
        pools.iter().filter(|pool| !self.is_admin_of(pool)).filter_map(objection).collect()
    }
}

/// A node's taints once its pools have theirs.
pub struct Retainting<'a> {
    /// `None` if they stay as they are.
    pub taints: Option<Vec<NodeTaint>>,
    /// Each pool whose taint cannot be added, with the taint that has its key.
    pub clashes: Vec<(&'a DedicatedPool, Taint)>,
}

/// Gives `node` the taint of each pool that selects it and passes `is_due`. The only taint that ever gives way is that
/// of a pool which the node has left.
pub fn retaint<'a>(pools: &'a [DedicatedPool], node: &Node, is_due: impl Fn(&DedicatedPool) -> bool) -> Retainting<'a> {
    let selects = |pool: &DedicatedPool| pool.nodes.matches(&node.labels);
    let is_left_over = |taint: &Taint| {
        let mut owners = pools.iter().filter(|pool| pool.taint == *taint).peekable();
        owners.peek().is_some() && !owners.any(selects)
    };
    let (mut taints, mut clashes) = (node.taints.clone(), Vec::new());
    for pool in pools.iter().filter(|pool| selects(pool) && is_due(pool)) {
        match taints.iter_mut().find(|carried| carried.taint.clashes_with(&pool.taint)) {
            None => taints.push(pool.taint.clone().into()),
            Some(carried) if carried.taint == pool.taint => {}
            Some(carried) if is_left_over(&carried.taint) => *carried = pool.taint.clone().into(),
            Some(carried) => clashes.push((pool, carried.taint.clone())),
        }
    }
    Retainting { taints: (taints != node.taints).then_some(taints), clashes }
}
