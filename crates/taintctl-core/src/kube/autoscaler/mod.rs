//! Node autoscalers: Karpenter (`kubernetes-sigs/karpenter`, `pkg/controllers/provisioning`) and cluster-autoscaler
//! (`kubernetes/autoscaler`, `cluster-autoscaler/core/scaleup`).
//!
//! Objects can prove that a pool will not take a pod, and never that it will: what the cloud has to give is in none of
//! them. So a pool offers only nodes for which there is some evidence, and a plan names the pool that it relies on.

mod agents;
mod copies;
mod drift;
mod group_members;
mod karpenter;
mod machines;
mod node_groups;
mod offer;
mod pools;
mod refusal;
mod scale_up;
mod spread;
mod zones;

pub(crate) use copies::Spares;
pub(crate) use copies::successor_of;
pub use copies::with_copies;
pub(crate) use drift::{asks_to_stay, drifted_nodes, hold_on_drifted};
pub use pools::Pools;
pub use refusal::{PoolName, Refusals};
pub(crate) use scale_up::ScaleUp;
pub(crate) use spread::may_count_unseen_zone;
pub(crate) use zones::{HOSTNAME, ZONE, zone_of};
