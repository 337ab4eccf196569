//! A set of nodes, in words.

use taintctl_core::api::prose::list;
use taintctl_core::state::{Fleet, NodeSet};

use crate::render::Page;

/// Many nodes by pool, unless every name was asked for.
pub(super) fn nodes(page: &Page, fleet: &Fleet, nodes: &NodeSet) -> String {
    if page.full { list(fleet.names(nodes)) } else { fleet.describe(nodes) }
}
