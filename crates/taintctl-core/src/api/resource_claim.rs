//! Dynamic resource allocation: what pods ask for, and what they have been given.

use std::sync::Arc;

use super::Meta;
use super::cel::Expression;
use super::device::DeviceName;
use super::intern::Shared;
use super::node_choice::NodeChoice;
use super::toleration::Tolerations;
use crate::Text;

/// One of a pod's `resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimSource {
    /// Several pods can share it.
    Named(Text),
    Template(Text),
    /// As in an older snapshot, or before Kubernetes 1.31.
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct ClaimSpec {
    /// Each request with its alternatives, of which the first that can be had counts.
    pub requests: Box<[Box<[DeviceRequest]>]>,
    pub constraints: Box<[MatchAttribute]>,
    /// What it has that bears on allocation, and that is not modelled.
    pub unmodelled: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct DeviceRequest {
    /// `REQUEST/SUBREQUEST` for an alternative of `firstAvailable`.
    pub name: Text,
    pub class: Text,
    pub selectors: Box<[Expression]>,
    /// `None` is all that match on the node, and at least one.
    pub count: Option<usize>,
    /// With admin access it takes devices that are in use, and keeps them from nobody.
    pub is_admin: bool,
    pub tolerations: Shared<Tolerations>,
}

#[derive(Clone, Debug)]
pub struct MatchAttribute {
    /// Empty is all.
    pub requests: Box<[Text]>,
    pub attribute: Text,
}

impl MatchAttribute {
    pub(crate) fn covers(&self, request: &DeviceRequest) -> bool {
        let parent = request.name.split('/').next().unwrap_or_default();
        self.requests.is_empty() || self.requests.iter().any(|name| *name == request.name || name == parent)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub claim: Text,
    pub devices: Box<[AllocatedDevice]>,
    /// Where it can be used.
    pub nodes: Shared<NodeChoice>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AllocatedDevice {
    pub name: DeviceName,
    pub is_admin: bool,
    /// The copy of its request's, which is all that eviction goes by.
    pub tolerations: Shared<Tolerations>,
}

#[derive(Clone, Debug)]
pub struct ResourceClaim {
    pub meta: Meta,
    pub spec: Arc<ClaimSpec>,
    pub allocation: Option<Arc<Allocation>>,
    /// The names of the pods that it is reserved for, and `None` for anything else.
    pub reserved_for: Box<[Option<Text>]>,
    /// Whether it was made for one pod, from a template.
    pub is_generated: bool,
    pub is_deleted: bool,
}

#[derive(Clone, Debug)]
pub struct ResourceClaimTemplate {
    pub meta: Meta,
    pub spec: Arc<ClaimSpec>,
}
