//! What the controller asks to have written to a node.

use crate::Text;
use crate::api::taint::NodeTaint;

/// A change to a node, to be made only if the node is still at `version`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeWrite {
    pub node: Box<str>,
    pub version: Text,
    pub taints: Vec<NodeTaint>,
    /// An annotation's key, and its new value. An empty one removes it.
    pub annotation: Option<(&'static str, String)>,
}
