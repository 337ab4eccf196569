//! Kubernetes' values, and its objects cut down to the fields that a rule reads.

mod autoscaler;
mod budget;
pub mod caveats;
pub(crate) mod clocks;
pub(crate) mod default_tolerations;
pub mod intern;
mod kind;
pub mod known_taints;
pub mod labels;
mod meta;
pub mod names;
mod node;
pub mod node_choice;
mod pod;
mod pod_resources;
mod pool;
pub mod prose;
pub mod quantity;
mod spec;
mod support;
pub mod surge_marks;
pub mod taint;
pub mod taint_edit;
pub mod time;
pub mod toleration;
pub mod typical_pools;
mod workload;

pub use autoscaler::Autoscaler;
pub use budget::{Amount, Budget, BudgetRule, BudgetStatus};
pub use kind::Kind;
pub use meta::{AlphaAnnotation, Meta, ObjectRef, Origin, Owner, Remarks, Uid};
pub use node::{Node, NodeMarks, NodePool, Readiness};
pub use pod::{Phase, Pod, PodExtras};
pub use pod_resources::{Container, ContainerRole, PodResources};
pub use pool::{Audience, DedicatedPool};
pub use spec::{HostPort, PodSpec, PodTerm, Spread, Topology, Unmodelled};
pub use support::{Claim, ContainerLimits, LimitRange, Namespace, RuntimeClass, Volume};
pub use workload::{Replacing, Rollout, Template, Workload};

/// Any object that the model holds.
#[derive(Clone, Debug)]
pub enum Object {
    Node(Node),
    Pod(Pod),
    Workload(Workload),
    Budget(Budget),
    Namespace(Namespace),
    LimitRange(LimitRange),
    RuntimeClass(RuntimeClass),
    Claim(Claim),
    Volume(Volume),
    Autoscaler(Autoscaler),
    NodePool(NodePool),
    DedicatedPool(DedicatedPool),
}
