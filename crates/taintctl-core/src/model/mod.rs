//! Kubernetes objects, cut down to the fields that a rule reads.

mod budget;
mod demand;
mod kind;
mod meta;
mod node;
mod pod;
mod pool;
mod spec;
mod support;
mod workload;

pub use budget::{Amount, Budget, BudgetRule, BudgetStatus};
pub use demand::{Container, ContainerRole, Demand};
pub use kind::Kind;
pub use meta::{AlphaAnnotation, Meta, ObjectRef, Origin, Owner, Remarks, Uid};
pub use node::{Node, NodeMarks, NodePool, Readiness};
pub use pod::{Phase, Pod, PodExtras};
pub use pool::{Audience, DedicatedPool};
pub use spec::{HostPort, PodSpec, PodTerm, Spread, Topology, Unmodelled};
pub use support::{Autoscaler, Claim, ContainerLimits, LimitRange, Namespace, RuntimeClass, Volume};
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
