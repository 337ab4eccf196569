//! What objects of any kind have: metadata and conditions.

use super::declare::wire;
use super::field::{Int, Loose, OwnedFields, Pairs, Str};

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
        "fieldsV1" => fields: OwnedFields<'a>,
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
        "apiVersion" => api_version: Str<'a>,
        "kind" => kind: Str<'a>,
        "name" => name: Str<'a>,
        "uid" => uid: Loose<'a>,
        "controller" => is_controller: bool,
    }

    Condition {
        "type" => kind: Str<'a>,
        "status" => status: Str<'a>,
        "reason" => reason: Loose<'a>,
        "message" => message: Loose<'a>,
        "lastProbeTime" => probed: Loose<'a>,
        "lastHeartbeatTime" => heartbeat: Loose<'a>,
        "lastTransitionTime" => since: Str<'a>,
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
