use super::Meta;
use crate::Text;
use crate::api::intern::Shared;

use crate::api::labels::Labels;
use crate::api::quantity::Resources;
use crate::api::roll_marks::{EXCLUDE_FROM_BALANCERS, RollMark, RollStage, Setting};
use crate::api::taint::{DRAINED, Effect, NodeTaint, OUT_OF_SERVICE, Taint, UNREACHABLE, UNSCHEDULABLE};
use crate::api::time::Time;

/// The node's `Ready` condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    #[default]
    Ready,
    NotReady,
    /// The kubelet has stopped reporting.
    Unknown,
}

/// What the two maintenance conditions of KEP-5683 say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Maintenance {
    #[default]
    None,
    Planned,
    InProgress,
    /// Somebody other than a roll has set one of them to True.
    ByOthers,
}

impl Maintenance {
    pub const PLANNED: &str = "MaintenancePlanned";
    pub const IN_PROGRESS: &str = "MaintenanceInProgress";
    /// That of the conditions which a roll has set.
    pub const REASON: &str = "TaintctlRoll";
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub meta: Meta,
    pub labels: Shared<Labels>,
    pub taints: Vec<NodeTaint>,
    pub unschedulable: bool,
    /// `None` where the input does not say.
    pub allocatable: Option<Shared<Resources>>,
    /// What counts towards a pool's limits.
    pub capacity: Option<Shared<Resources>>,
    pub readiness: Readiness,
    pub created: Option<Time>,
    /// Whether its manifest has these fields at all, since applying one that lacks them leaves them alone.
    pub states_taints: bool,
    pub states_cordon: bool,
    pub marks: NodeMarks,
}

/// What only the controller, a drain and a roll need of a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeMarks {
    /// Its `resourceVersion`.
    pub version: Text,
    /// The controller's own two annotations.
    pub clocks: Text,
    pub condition_taints: Text,
    /// The conditions other than `Ready` that are True, or with `None` Unknown.
    pub conditions: Box<[(Text, Option<bool>)]>,
    /// Whether it has either of a drain's conditions, whatever their status.
    pub has_drain_conditions: bool,
    pub maintenance: Maintenance,
    pub volumes_attached: Box<[Text]>,
    pub kubelet_version: Text,
    /// A hash of its `bootID`. Empty if it reports none.
    pub boot: Text,
    /// A hash of its UID, `systemUUID` and `providerID`.
    pub machine: Text,
    pub roll: Option<Box<RollMark>>,
    /// Whether these annotations of the autoscalers' say `true`. `None` where they are absent.
    pub scale_down_disabled: Option<bool>,
    pub do_not_disrupt: Option<bool>,
    /// The `lastHeartbeatTime` of `Ready`. A kubelet that has a Lease writes it only every few minutes.
    pub heartbeat: Option<Time>,
    /// Whether it has a `deletionTimestamp`.
    pub is_deleted: bool,
    /// Whether some taint has a field that is newer than taintctl, which a write of the taints must keep.
    pub has_unknown_taint_fields: bool,
    /// Whether its status has `declaredFeatures`, by which a newer scheduler filters.
    pub declares_features: bool,
    /// The reason and message of its `Ready` condition, unless that is True.
    pub why_not_ready: Option<Box<str>>,
    /// Whether its status lists images, for which the scheduler adds to its score.
    pub has_images: bool,
}

impl Node {
    /// The conditions of KEP-5683, by which a DaemonSet can tell a drain from a cordon.
    pub const DRAIN_IN_PROGRESS: &str = "DrainInProgress";
    pub const DRAINED: &str = "Drained";

    pub fn name(&self) -> &str {
        &self.meta.name
    }

    pub fn taints(&self) -> impl Iterator<Item = &Taint> {
        self.taints.iter().map(|carried| &carried.taint)
    }

    /// `None` while it is Unknown. One that is absent is false.
    pub fn condition(&self, kind: &str) -> Option<bool> {
        self.marks.conditions.iter().find(|(known, _)| known == kind).map_or(Some(false), |&(_, status)| status)
    }

    pub fn has_taint_key(&self, key: &str) -> bool {
        self.taints().any(|taint| taint.key == key)
    }

    /// `None` where it is absent, and false where it is there with a value that turns it off.
    pub(crate) fn setting(&self, setting: Setting) -> Option<bool> {
        // What Go's `ParseBool` takes for false.
        const FALSE: [&str; 6] = ["false", "False", "FALSE", "f", "F", "0"];
        match setting {
            Setting::Cordon => self.unschedulable.then_some(true),
            Setting::DrainedTaint => self.has_taint_key(DRAINED).then_some(true),
            Setting::ExcludeFromBalancers => self.labels.get(EXCLUDE_FROM_BALANCERS).map(|it| !FALSE.contains(&it)),
            Setting::ScaleDownDisabled => self.marks.scale_down_disabled,
            Setting::DoNotDisrupt => self.marks.do_not_disrupt,
        }
    }

    /// Whether an autoscaler or the cloud is taking it away. They need not cordon it.
    pub(crate) fn is_being_removed(&self) -> bool {
        self.marks.is_deleted || self.taints().any(announces_removal)
    }

    /// The mark of the roll that is draining or maintaining it.
    pub(crate) fn roll_under_way(&self) -> Option<&RollMark> {
        let is_under_way = |mark: &&RollMark| match mark.stage {
            RollStage::Draining | RollStage::Started | RollStage::Back => self.unschedulable,
            RollStage::Waiting | RollStage::Failed | RollStage::Skipped | RollStage::Done => false,
        };
        self.marks.roll.as_deref().filter(is_under_way)
    }

    /// Karpenter makes a node only for pods that are pending, and never in place of one that has gone.
    pub(crate) fn is_karpenters(&self) -> bool {
        ["karpenter.sh/nodepool", "karpenter.sh/provisioner-name"].iter().any(|key| self.labels.get(key).is_some())
    }

    pub(crate) fn is_set_by_roll(&self, setting: Setting) -> bool {
        self.marks.roll.as_ref().is_some_and(|mark| mark.set.contains(&setting))
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        const ROLES: [&str; 4] = ["control-plane", "master", "controlplane", "etcd"];
        let mut roles = self.labels.iter().filter_map(|(key, _)| key.strip_prefix("node-role.kubernetes.io/"));
        roles.any(|role| ROLES.contains(&role))
    }

    /// Adds the taint unless the node has one with its key and effect.
    pub(crate) fn add_taint(&mut self, taint: Taint) {
        if !self.taints().any(|carried| carried.clashes_with(&taint)) {
            self.taints.push(taint.into());
        }
    }

    /// Cordons or uncordons, with the taint that Kubernetes keeps in step.
    pub(crate) fn set_unschedulable(&mut self, unschedulable: bool) {
        let taint = Taint::valueless(UNSCHEDULABLE, Effect::NoSchedule);
        self.unschedulable = unschedulable;
        if unschedulable {
            self.add_taint(taint);
        } else {
            self.taints.retain(|carried| !carried.taint.clashes_with(&taint));
        }
    }

    pub(crate) fn volumes_attached_by(&self, driver: &str) -> usize {
        let csi = self.marks.volumes_attached.iter().filter_map(|name| name.strip_prefix("kubernetes.io/csi/"));
        csi.filter(|name| name.split('^').next() == Some(driver)).count()
    }

    /// Whether no kubelet is there to finish a pod's deletion.
    pub(crate) fn is_unreachable(&self) -> bool {
        self.readiness == Readiness::Unknown || self.has_taint_key(UNREACHABLE)
    }

    /// The name of the node's pool, or else its role.
    pub fn pool(&self) -> Option<&str> {
        let role = || self.labels.iter().find_map(|(key, _)| key.strip_prefix("node-role.kubernetes.io/"));
        self.named_pool().or_else(role)
    }

    /// The name of the node's pool, if a label gives one.
    pub(crate) fn named_pool(&self) -> Option<&str> {
        const ENDINGS: [&str; 6] = ["pool", "nodegroup", "node-group", "nodegroup-name", "instancegroup", "pool-name"];
        let named =
            self.labels.iter().find(|(key, value)| !value.is_empty() && ENDINGS.iter().any(|it| key.ends_with(it)));
        named.map(|(_, pool)| pool)
    }
}

/// Whether whoever has set the taint is emptying the node, or is about to stop its machine.
fn announces_removal(taint: &Taint) -> bool {
    const KEYS: [&str; 7] = [
        "karpenter.sh/disrupted",
        "karpenter.sh/disruption",
        "ToBeDeletedByClusterAutoscaler",
        "cloud.google.com/impending-node-termination",
        "node.cloudprovider.kubernetes.io/shutdown",
        "medik8s.io/drain",
        OUT_OF_SERVICE,
    ];
    KEYS.contains(&taint.key.as_str()) || taint.key.starts_with("aws-node-termination-handler/")
}
