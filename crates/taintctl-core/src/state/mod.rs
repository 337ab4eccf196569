//! A cluster that can change: nodes and pods with stable ids, their indexes, checkpoint and rollback.

mod census;
mod change;
mod cluster;
mod column;
mod devices;
mod domains;
mod family;
mod fleet;
mod ids;
mod inventory;
mod label_index;
mod lookup;
mod mutations;
mod node_resources;
mod node_set;
mod node_volumes;
mod occupancy;
mod pod_counts;
mod pod_index;
mod pod_query;
mod taint_index;
mod undo;

pub(crate) use census::Tally;
pub use cluster::Cluster;
pub(crate) use devices::{Devices, DevicesInUse, INCOMPLETE_POOL};
pub use family::Family;
pub use fleet::{Fleet, TaintGroup};
pub use ids::{BudgetId, CountsId, FamilyId, NodeId, PodId, WorkloadId};
pub use inventory::Inventory;
pub(crate) use lookup::{find, in_namespace};
pub(crate) use node_resources::{Demand, Headroom, NodeResources};
pub use node_set::NodeSet;
pub(crate) use occupancy::Occupancy;
pub(crate) use pod_counts::Counting;
pub(crate) use pod_index::PodIndex;
pub(crate) use pod_query::{Namespaces, PodQuery, QueryIndex};
