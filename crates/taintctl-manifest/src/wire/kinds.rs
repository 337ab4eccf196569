//! Every kind but the Pod.

use super::object::wire;
use super::{
    Condition, Int, Loose, NodeSelector, OwnsTolerations, Pairs, Present, Requirement, Selector, Str, Template,
    Toleration,
};

wire! {
    Metadata {
        "name" => name: Str<'a>,
        "namespace" => namespace: Str<'a>,
        "uid" => uid: Str<'a>,
        "resourceVersion" => version: Loose<'a>,
        "generation" => generation: Option<Int>,
        "creationTimestamp" => created: Str<'a>,
        "deletionTimestamp" => deleted: Str<'a>,
        "labels" => labels: Pairs<'a>,
        "annotations" => annotations: Annotations<'a>,
        "ownerReferences" => owners: Vec<Reference<'a>>,
        "finalizers" => finalizers: Vec<Str<'a>>,
        "managedFields" => managers: Vec<Manager<'a>>,
    }

    Manager {
        "time" => time: Loose<'a>,
        "fieldsV1" => owns_tolerations: OwnsTolerations,
    }

    Annotations (free_keys) {
        "taintctl.dev/ignore" => ignore: Str<'a>,
        "taintctl.dev/clocks" => clocks: Str<'a>,
        "taintctl.dev/condition-taints" => condition_taints: Str<'a>,
        "taintctl.dev/default-toleration-seconds" => forgiveness: Option<Str<'a>>,
        "taintctl.dev/surged-bounds" => surged_bounds: Str<'a>,
        "taintctl.dev/deletion-cost-before" => deletion_cost_before: Option<Str<'a>>,
        "controller.kubernetes.io/pod-deletion-cost" => deletion_cost: Loose<'a>,
        "autoscaling.keda.sh/paused-replicas" => paused_replicas: Loose<'a>,
        "kubernetes.io/config.mirror" => mirror: Option<Loose<'a>>,
        "scheduler.alpha.kubernetes.io/taints" => alpha_taints: Str<'a>,
        "scheduler.alpha.kubernetes.io/tolerations" => alpha_tolerations: Str<'a>,
        "scheduler.alpha.kubernetes.io/node-selector" => default_selector: Str<'a>,
        "scheduler.alpha.kubernetes.io/defaultTolerations" => default_tolerations: Str<'a>,
    }

    Reference {
        "apiVersion" => api_version: Str<'a>,
        "kind" => kind: Str<'a>,
        "name" => name: Str<'a>,
        "uid" => uid: Loose<'a>,
        "controller" => is_controller: bool,
    }

    Node {
        "apiVersion" => api_version: Str<'a>,
        "kind" => kind: Str<'a>,
        "metadata" => metadata: Metadata<'a>,
        "spec" => spec: NodeSpec<'a>,
        "status" => status: NodeStatus<'a>,
    }

    NodeSpec {
        "unschedulable" => unschedulable: Option<bool>,
        "taints" => taints: Option<Vec<Taint<'a>>>,
    }

    Taint {
        "key" => key: Str<'a>,
        "value" => value: Str<'a>,
        "effect" => effect: Str<'a>,
        "timeAdded" => added: Str<'a>,
    }

    NodeStatus {
        "capacity" => capacity: Pairs<'a>,
        "allocatable" => allocatable: Pairs<'a>,
        "conditions" => conditions: Vec<Condition<'a>>,
        "volumesAttached" => volumes_attached: Vec<AttachedVolume<'a>>,
    }

    AttachedVolume {
        "name" => name: Str<'a>,
    }

    /// Any kind with a pod template.
    Workload {
        "apiVersion" => api_version: Str<'a>,
        "kind" => kind: Str<'a>,
        "metadata" => metadata: Metadata<'a>,
        "spec" => spec: WorkloadSpec<'a>,
        "status" => status: WorkloadStatus<'a>,
    }

    WorkloadSpec {
        "replicas" => replicas: Option<Int>,
        "selector" => selector: Option<Present>,
        "template" => template: Template<'a>,
        "schedule" => schedule: Loose<'a>,
        "suspend" => suspended: bool,
        "strategy" => strategy: Strategy<'a>,
        "paused" => paused: bool,
        "updateStrategy" => update_strategy: Strategy<'a>,
        "podManagementPolicy" => pod_management: Str<'a>,
        "volumeClaimTemplates" => claim_templates: Vec<ClaimTemplate<'a>>,
        "jobTemplate" => job_template: Option<Box<JobTemplate<'a>>>,
        "parallelism" => parallelism: Option<Int>,
        "backoffLimit" => backoff_limit: Option<Int>,
        "podFailurePolicy" => failure_policy: Option<FailurePolicy<'a>>,
        "podReplacementPolicy" => replacement_policy: Str<'a>,
    }

    Strategy {
        "type" => kind: Str<'a>,
        "rollingUpdate" => rolling: RollingUpdate<'a>,
    }

    RollingUpdate {
        "maxUnavailable" => max_unavailable: Loose<'a>,
        "partition" => partition: Option<Int>,
    }

    ClaimTemplate {
        "metadata" => metadata: Metadata<'a>,
    }

    JobTemplate {
        "metadata" => metadata: Metadata<'a>,
        "spec" => spec: JobTemplateSpec<'a>,
    }

    JobTemplateSpec {
        "template" => template: Template<'a>,
    }

    FailurePolicy {
        "rules" => rules: Vec<FailureRule<'a>>,
    }

    FailureRule {
        "action" => action: Str<'a>,
        "onPodConditions" => conditions: Vec<Condition<'a>>,
    }

    WorkloadStatus {
        "observedGeneration" => observed_generation: Option<Int>,
        "replicas" => replicas: Option<Int>,
        "updatedReplicas" => updated: Option<Int>,
        "failed" => failed: Option<Int>,
        "conditions" => conditions: Vec<Condition<'a>>,
    }

    Budget {
        "apiVersion" => api_version: Str<'a>,
        "kind" => kind: Str<'a>,
        "metadata" => metadata: Metadata<'a>,
        "spec" => spec: BudgetSpec<'a>,
        "status" => status: BudgetStatus<'a>,
    }

    BudgetSpec {
        "selector" => selector: Option<Selector<'a>>,
        "minAvailable" => min_available: Loose<'a>,
        "maxUnavailable" => max_unavailable: Loose<'a>,
        "unhealthyPodEvictionPolicy" => unhealthy_policy: Str<'a>,
    }

    BudgetStatus {
        "observedGeneration" => observed_generation: Option<Int>,
        "expectedPods" => expected: Option<Int>,
        "desiredHealthy" => desired: Option<Int>,
        "currentHealthy" => healthy: Option<Int>,
        "conditions" => conditions: Vec<Condition<'a>>,
    }

    /// The kinds that only bear on pods. Their fields do not clash, so one struct serves them all.
    Support {
        "apiVersion" => api_version: Str<'a>,
        "kind" => kind: Str<'a>,
        "metadata" => metadata: Metadata<'a>,
        "scheduling" => scheduling: Scheduling<'a>,
        "overhead" => overhead: Overhead<'a>,
        "spec" => spec: SupportSpec<'a>,
        "status" => status: SupportStatus<'a>,
    }

    Scheduling {
        "nodeSelector" => node_selector: Pairs<'a>,
        "tolerations" => tolerations: Vec<Toleration<'a>>,
    }

    Overhead {
        "podFixed" => pod_fixed: Pairs<'a>,
    }

    SupportSpec {
        "limits" => limits: Vec<Limit<'a>>,
        "volumeName" => volume: Str<'a>,
        "accessModes" => access_modes: Vec<Str<'a>>,
        "nodeAffinity" => node_affinity: VolumeAffinity<'a>,
        "scaleTargetRef" => target: Reference<'a>,
        "minReplicas" => min_replicas: Option<Int>,
        "maxReplicas" => max_replicas: Loose<'a>,
        "minReplicaCount" => min_replica_count: Loose<'a>,
        "maxReplicaCount" => max_replica_count: Loose<'a>,
    }

    Limit {
        "type" => kind: Str<'a>,
        "min" => min: Pairs<'a>,
        "max" => max: Pairs<'a>,
        "default" => default_limits: Pairs<'a>,
        "defaultRequest" => default_requests: Pairs<'a>,
    }

    VolumeAffinity {
        "required" => required: Option<NodeSelector<'a>>,
    }

    SupportStatus {
        "phase" => phase: Str<'a>,
    }

    NodePool {
        "apiVersion" => api_version: Str<'a>,
        "kind" => kind: Str<'a>,
        "metadata" => metadata: Metadata<'a>,
        "spec" => spec: NodePoolSpec<'a>,
    }

    NodePoolSpec {
        "template" => template: NodeTemplate<'a>,
    }

    NodeTemplate {
        "metadata" => metadata: Metadata<'a>,
        "spec" => spec: NodeTemplateSpec<'a>,
    }

    NodeTemplateSpec {
        "requirements" => requirements: Vec<Requirement<'a>>,
        "taints" => taints: Vec<Taint<'a>>,
    }

    DedicatedPool {
        "apiVersion" => api_version: Str<'a>,
        "kind" => kind: Str<'a>,
        "metadata" => metadata: Metadata<'a>,
        "spec" => spec: DedicatedPoolSpec<'a>,
    }

    DedicatedPoolSpec (free_keys) {
        "nodeSelector" => nodes: Selector<'a>,
        "taint" => taint: Taint<'a>,
        "members" => members: Audience<'a>,
        "visitors" => visitors: Audience<'a>,
        "admins" => admins: Admins<'a>,
        "mode" => mode: Str<'a>,
    }

    Audience {
        "namespaces" => namespaces: Vec<Str<'a>>,
        "namespaceSelector" => selector: Option<Selector<'a>>,
    }

    Admins {
        "users" => users: Vec<Str<'a>>,
        "groups" => groups: Vec<Str<'a>>,
    }
}

impl Metadata<'_> {
    /// When the tolerations were written, each time after the object's creation. Times of one form sort as text.
    pub(crate) fn toleration_changes(&self) -> impl Iterator<Item = &Str<'_>> {
        self.managers.iter().filter(|manager| manager.owns_tolerations.0).filter_map(|manager| match &manager.time {
            Loose::Text(time) if **time > *self.created => Some(time),
            _ => None,
        })
    }
}
