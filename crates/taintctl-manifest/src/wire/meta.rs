//! What objects of any kind have: metadata and conditions.

use super::declare::wire;
use super::field::{Int, Loose, OwnedFields, Pairs, Str};

wire! {
    Metadata {
        "name" [1] => name: Str<'a>,
        "namespace" [3] => namespace: Str<'a>,
        "uid" [5] => uid: Str<'a>,
        "resourceVersion" [6] => version: Loose<'a>,
        "generation" [7 as NonZero] => generation: Option<Int>,
        "creationTimestamp" [8 as Time] => created: Str<'a>,
        "deletionTimestamp" [9 as Time] => deleted: Str<'a>,
        "labels" [11] => labels: Pairs<'a>,
        "annotations" [12] => annotations: Annotations<'a>,
        "ownerReferences" [13] => owners: Vec<Reference<'a>>,
        "finalizers" [14] => finalizers: Vec<Str<'a>>,
        "managedFields" [17] => managers: Vec<Manager<'a>>,
    }

    Manager {
        "time" [4 as Time] => time: Loose<'a>,
        "fieldsV1" [7] => fields: OwnedFields<'a>,
    }

    Annotations (free_keys) {
        "taintctl.dev/ignore" => ignore: Str<'a>,
        "taintctl.dev/lifted-by" => lifted_by: Str<'a>,
        "taintctl.dev/clocks" => clocks: Str<'a>,
        "taintctl.dev/condition-taints" => condition_taints: Str<'a>,
        "taintctl.dev/default-toleration-seconds" => forgiveness: Option<Str<'a>>,
        "taintctl.dev/roll" => roll: Loose<'a>,
        "taintctl.dev/surged-bounds" => surged_bounds: Str<'a>,
        "taintctl.dev/deletion-cost-before" => deletion_cost_before: Option<Str<'a>>,
        "controller.kubernetes.io/pod-deletion-cost" => deletion_cost: Loose<'a>,
        "batch.kubernetes.io/job-index-failure-count" => index_failures: Loose<'a>,
        "autoscaling.keda.sh/paused-replicas" => paused_replicas: Loose<'a>,
        "karpenter.sh/do-not-disrupt" => do_not_disrupt: Loose<'a>,
        "karpenter.sh/do-not-evict" => do_not_evict: Loose<'a>,
        "cluster-autoscaler.kubernetes.io/safe-to-evict" => safe_to_evict: Loose<'a>,
        "cluster-autoscaler.kubernetes.io/scale-down-disabled" => scale_down_disabled: Loose<'a>,
        "weave.works/kured-node-lock" => kured_lock: Loose<'a>,
        "kured.dev/kured-node-lock" => renamed_kured_lock: Loose<'a>,
        "ray.io/ft-enabled" => ray_fault_tolerance: Loose<'a>,
        "ownedBy" => owned_by: Loose<'a>,
        "kubernetes.io/config.mirror" => mirror: Option<Loose<'a>>,
        "scheduler.alpha.kubernetes.io/taints" => alpha_taints: Str<'a>,
        "scheduler.alpha.kubernetes.io/tolerations" => alpha_tolerations: Str<'a>,
        "scheduler.alpha.kubernetes.io/node-selector" => default_selector: Str<'a>,
        "scheduler.alpha.kubernetes.io/defaultTolerations" => default_tolerations: Str<'a>,
        "openshift.io/node-selector" => project_selector: Str<'a>,
    }

    Reference {
        "apiVersion" [5] => api_version: Str<'a>,
        "kind" [1] => kind: Str<'a>,
        "name" [3] => name: Str<'a>,
        "uid" [4] => uid: Loose<'a>,
        "controller" [6] => is_controller: bool,
    }

    Condition {
        "type" [1] => kind: Str<'a>,
        "status" [2] => status: Str<'a>,
        "reason" [Pod 5, Node 5, Deployment 4, ReplicaSet 4] => reason: Loose<'a>,
        "message" [Pod 6, Node 6, Deployment 5, ReplicaSet 5] => message: Loose<'a>,
        "lastProbeTime" [Pod 3 as Time] => probed: Loose<'a>,
        "lastHeartbeatTime" [Node 3 as Time] => heartbeat: Loose<'a>,
        "lastTransitionTime" [Pod 4 as Time, Node 4 as Time, Deployment 7 as Time, ReplicaSet 3 as Time]
            => since: Str<'a>,
    }
}

impl Condition<'_> {
    /// Its reason and its message, as far as it has them.
    pub(crate) fn cause(&self) -> Box<str> {
        Vec::from_iter([self.reason.text(), self.message.text()].into_iter().filter(|it| !it.is_empty()))
            .join(": ")
            .into()
    }
}

/// For a snapshot, as a message can quote a webhook's URL.
pub(crate) fn forget_messages(conditions: &mut [Condition<'_>]) {
    conditions.iter_mut().for_each(|condition| condition.message = Loose::Null);
}

impl Metadata<'_> {
    /// Whether a manager that wrote none of the `marks` owns this field of the spec.
    pub(crate) fn is_set_by_other(&self, field: &str, marks: &[[&str; 2]]) -> bool {
        let mut owners = self.managers.iter().filter(|manager| manager.fields.has(&["spec", field]));
        owners.any(|manager| !marks.iter().any(|[place, key]| manager.fields.has(&["metadata", place, key])))
    }

    /// When the tolerations were written, each time after the object's creation. Times of one form sort as text.
    pub(crate) fn toleration_changes(&self) -> impl Iterator<Item = &Str<'_>> {
        self.managers.iter().filter(|manager| manager.fields.has_tolerations()).filter_map(|manager| {
            match &manager.time {
                Loose::Text(time) if **time > *self.created => Some(time),
                _ => None,
            }
        })
    }
}
