use std::fmt;

use crate::Text;
use crate::api::DedicatedPool;
use crate::api::taint::Taint;
use crate::api::toleration::Toleration;

/// A reason to refuse a request. Its text names the way out.
#[derive(Clone, Debug)]
pub enum Objection<'a> {
    /// An outsider's pod could be scheduled onto the pool.
    Tolerates {
        pool: &'a DedicatedPool,
        namespace: &'a str,
        toleration: &'a Toleration,
    },
    /// An outsider's pod is meant for one of the pool's nodes.
    Enters {
        pool: &'a DedicatedPool,
        namespace: &'a str,
        node: &'a str,
    },
    /// A pod is put on a node without the scheduler. There is no pool if the taint is guarded by its key.
    WalksPast {
        pool: Option<&'a DedicatedPool>,
        node: &'a str,
        taint: &'a Taint,
    },
    /// A pod whose tolerations are not known is bound to a node with a guarded taint.
    Unseen {
        pool: Option<&'a DedicatedPool>,
        taint: &'a Taint,
    },
    Untaints {
        pool: &'a DedicatedPool,
    },
    Relabels {
        pool: &'a DedicatedPool,
        key: &'a Text,
    },
}

impl<'a> Objection<'a> {
    pub fn pool(&self) -> Option<&'a DedicatedPool> {
        match *self {
            Self::WalksPast { pool, .. } | Self::Unseen { pool, .. } => pool,
            Self::Tolerates { pool, .. }
            | Self::Enters { pool, .. }
            | Self::Untaints { pool }
            | Self::Relabels { pool, .. } => Some(pool),
        }
    }

    /// If false, it is only a warning.
    pub fn is_enforced(&self) -> bool {
        self.pool().is_none_or(|pool| pool.is_enforced)
    }
}

impl fmt::Display for Objection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const JOIN: &str = "have the namespace added to the pool's members or visitors";
        const ASK: &str = "ask one of them, or add yourself to the pool's spec.admins";
        let of_pool = self.pool().map(|pool| format!(" of dedicated pool {}", pool.name())).unwrap_or_default();
        match self {
            Self::Tolerates { pool, namespace, toleration } => write!(
                f,
                "dedicated pool {} is closed to namespace {namespace}, and {toleration} tolerates its taint {}; remove \
                 or narrow that toleration, select nodes outside the pool, or {JOIN}",
                pool.name(),
                pool.taint
            ),
            Self::Enters { namespace, node, .. } => {
                write!(f, "node {node}{of_pool} is closed to namespace {namespace}; choose other nodes, or {JOIN}")
            }
            Self::WalksPast { node, taint, .. } => write!(
                f,
                "node {node} has the taint {taint}{of_pool}, which holds for nodeName and Bindings too; choose \
                 another node, or add the toleration {}",
                Toleration::exactly(taint)
            ),
            Self::Unseen { taint, .. } => {
                write!(
                    f,
                    "the taint {taint}{of_pool} must be tolerated, and no such pod is waiting for a node; try again"
                )
            }
            Self::Untaints { pool } => {
                write!(f, "only the admins{of_pool} may take its taint {} off its nodes; {ASK}", pool.taint)
            }
            Self::Relabels { key, .. } => {
                write!(f, "only the admins{of_pool} may change the label {key}, by which it selects nodes; {ASK}")
            }
        }
    }
}
