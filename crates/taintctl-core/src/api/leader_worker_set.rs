//! LeaderWorkerSets. Their pods belong to StatefulSets, which are read like any others.

use super::Meta;

#[derive(Clone, Debug)]
pub struct LeaderWorkerSet {
    pub meta: Meta,
    /// Whether the loss of one pod restarts its whole group.
    pub restarts_groups: bool,
    /// Whether it comes from a cluster, and not from a manifest.
    pub is_stored: bool,
}
