//! Admission webhooks, of which only those are kept that judge evictions or that new pods depend on.

use std::fmt;

use super::cel::Expression;
use super::labels::Selector;
use super::{Kind, Meta};
use crate::Text;

/// A validating one, or a mutating one.
#[derive(Clone, Debug)]
pub struct WebhookConfiguration {
    pub kind: Kind,
    pub meta: Meta,
    pub webhooks: Box<[Webhook]>,
    /// Whether it comes from a cluster, and not from a manifest.
    pub is_stored: bool,
}

#[derive(Clone, Debug)]
pub struct Webhook {
    pub name: Text,
    pub judges_evictions: bool,
    /// Its Service, if it fails closed on the creation of pods.
    pub gates_pods: Option<ServiceName>,
    pub namespaces: Selector,
    pub objects: Selector,
    /// Its `matchConditions`.
    pub conditions: Box<[Expression]>,
}

#[derive(Clone, Debug)]
pub struct ServiceName {
    pub namespace: Text,
    pub name: Text,
}

impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
