use super::{Meta, Uid};
use crate::Text;
use crate::api::labels::Selector;
use crate::api::taint::Taint;

/// Nodes that are reserved for some namespaces.
#[derive(Clone, Debug)]
pub struct DedicatedPool {
    pub meta: Meta,
    pub uid: Option<Uid>,
    pub generation: u32,
    pub nodes: Selector,
    pub taint: Taint,
    pub members: Audience,
    pub visitors: Audience,
    pub admin_users: Box<[Text]>,
    pub admin_groups: Box<[Text]>,
    /// If false, its refusals are only warnings.
    pub is_enforced: bool,
}

impl DedicatedPool {
    /// Kubernetes sets, removes and tolerates the taints under this prefix by itself, so no pool may use one.
    pub const RESERVED_PREFIX: &str = "node.kubernetes.io/";

    pub fn name(&self) -> &str {
        &self.meta.name
    }

    /// Stands for the pool in a list of nodes, while it has none.
    pub(crate) fn stand_in(&self) -> String {
        format!("dedicatedpool/{}", self.name())
    }
}

/// The namespaces that are listed, and those that the selector matches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Audience {
    pub namespaces: Box<[Text]>,
    pub selector: Option<Selector>,
}
