//! HorizontalPodAutoscalers, and KEDA's ScaledObjects.

use super::kind::Kind;
use super::meta::{Meta, Owner};
use super::surge_marks::{Bounds, RaisedBounds};
use crate::Text;

#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler {
    pub kind: Kind,
    pub meta: Meta,
    /// Its `resourceVersion`.
    pub version: Text,
    pub target: Owner,
    pub bounds: Bounds,
    /// Whether it is the HorizontalPodAutoscaler that KEDA keeps for a ScaledObject, and rewrites.
    pub is_kedas: bool,
    /// Whether KEDA holds the target at a fixed count.
    pub is_pinned: bool,
    pub surge: Option<RaisedBounds>,
}

impl Autoscaler {
    /// The fewest replicas that it keeps while its target runs at all.
    pub fn floor(&self) -> u32 {
        self.bounds.min.unwrap_or(1).max(1)
    }

    pub fn scales(&self, kind: Kind, name: &str) -> bool {
        self.target.kind_name == kind.name() && self.target.name == name
    }
}
