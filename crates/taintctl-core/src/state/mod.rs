//! A cluster that can change: nodes and pods with stable ids, their indexes, checkpoint and rollback.

mod cluster;
mod domains;
mod family;
mod fleet;
mod ids;
mod inventory;
mod lookup;
mod node_set;
mod taint_index;

pub use cluster::Cluster;
pub(crate) use domains::Domains;
pub use family::Family;
pub use fleet::{Fleet, TaintGroup};
pub use ids::{BudgetId, FamilyId, NodeId, PodId, WorkloadId};
pub use inventory::Inventory;
pub(crate) use lookup::{find, in_namespace, namespace_range};
pub use node_set::NodeSet;
