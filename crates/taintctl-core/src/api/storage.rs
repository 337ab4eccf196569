//! Claims, volumes, and their drivers.

use super::Meta;
use super::intern::Shared;
use super::labels::Labels;
use super::node_choice::NodeChoice;
use crate::Text;

/// A PersistentVolumeClaim.
#[derive(Clone, Debug)]
pub struct Claim {
    pub meta: Meta,
    /// The volume that it is bound to.
    pub volume: Option<Text>,
    /// Lost or being deleted, so no new pod can use it.
    pub is_unusable: bool,
    /// `ReadWriteOncePod`.
    pub single_pod: bool,
    /// `ReadWriteOnce` and nothing wider.
    pub single_node: bool,
}

/// A PersistentVolume.
#[derive(Clone, Debug)]
pub struct Volume {
    pub meta: Meta,
    pub labels: Shared<Labels>,
    pub nodes: Shared<NodeChoice>,
    /// Its CSI driver.
    pub driver: Option<Text>,
    /// Whether one of its access modes lets several nodes attach it.
    pub is_shareable: bool,
    /// Whether it is a `hostPath` that is tied to no node, so that each node has other data in it.
    pub is_loose_host_path: bool,
}

/// A CSINode, which has the name of its node.
#[derive(Clone, Debug)]
pub struct CsiNode {
    pub meta: Meta,
    /// The drivers that run on the node, each with the most volumes that it attaches.
    pub drivers: Box<[(Text, Option<u32>)]>,
}

impl CsiNode {
    pub(crate) fn has_driver(&self, driver: &str) -> bool {
        self.drivers.iter().any(|(name, _)| name == driver)
    }
}

#[derive(Clone, Debug)]
pub struct CsiDriver {
    pub meta: Meta,
    /// `attachRequired`. A network file system needs no attachment.
    pub attaches: bool,
}
