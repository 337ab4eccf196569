//! The one write that brings a node to what a roll wants of it.

use crate::api::Node;
use crate::api::roll_marks::{
    DO_NOT_DISRUPT, EXCLUDE_FROM_BALANCERS, ROLL, RollMark, RollStage, SCALE_DOWN_DISABLED, Setting,
};
use crate::api::taint::{DRAINED, Effect, Taint};
use crate::ops::node_patch::{NodeChange, NodePatch};

/// What a roll wants of a node. Settings in neither list stay as they are.
#[derive(Clone, Default)]
pub(super) struct Wanted {
    /// Its list of settings is worked out here.
    pub(super) mark: Option<RollMark>,
    /// Whether new pods are steered away from it.
    pub(super) is_steered: bool,
    pub(super) set: Vec<Setting>,
    /// Only if a roll has set them.
    pub(super) unset: Vec<Setting>,
}

impl Wanted {
    /// `None` if the node is so already. The mark goes in the same write as what it accounts for, so that no kill can
    /// part them.
    pub(super) fn patch_for(self, node: &Node) -> Option<NodePatch> {
        let mut owned = Vec::new();
        let mut settings = Vec::new();
        // A node that another roll has retired is one that somebody else has cordoned.
        let marks = node.marks.roll.as_deref().zip(self.mark.as_ref());
        let is_retired = marks.is_some_and(|(old, new)| old.stage == RollStage::Done && old.roll != new.roll);
        for setting in Setting::ALL {
            let is_there = node.has_setting(setting);
            let is_own = node.is_set_by_roll(setting) && !is_retired;
            if self.unset.contains(&setting) {
                settings.extend((is_there && is_own).then_some((setting, false)));
            } else if self.set.contains(&setting) && !is_there {
                settings.push((setting, true));
                owned.push(setting);
            } else if is_own && (is_there || setting == Setting::DrainedTaint) {
                owned.push(setting);
            }
        }

        let mut taints = node.taints.clone();
        let is_undrained = settings.contains(&(Setting::DrainedTaint, false));
        taints.retain(|it| (self.is_steered || it.taint.key != ROLL) && !(is_undrained && it.taint.key == DRAINED));
        if self.is_steered && !node.has_taint_key(ROLL) {
            taints.push(Taint::valueless(ROLL, Effect::PreferNoSchedule).into());
        }

        let mut changes = Vec::from_iter((taints != node.taints).then_some(NodeChange::Taints(taints)));
        changes.extend(settings.into_iter().filter_map(|(setting, is_set)| change_of(setting, is_set)));
        let mark = self.mark.map(|mark| RollMark { set: owned, ..mark });
        if mark.as_ref() != node.marks.roll.as_deref() {
            changes.push(NodeChange::RollMark(mark));
        }
        (!changes.is_empty()).then(|| NodePatch::of(node, changes))
    }
}

fn change_of(setting: Setting, is_set: bool) -> Option<NodeChange> {
    let value = is_set.then(|| "true".into());
    match setting {
        Setting::Cordon => Some(NodeChange::Unschedulable(is_set)),
        // The drain sets that taint when its time has come, and it goes with the other taints.
        Setting::DrainedTaint => None,
        Setting::ExcludeFromBalancers => Some(NodeChange::Label(EXCLUDE_FROM_BALANCERS, value)),
        Setting::ScaleDownDisabled => Some(NodeChange::Annotation(SCALE_DOWN_DISABLED, value)),
        Setting::DoNotDisrupt => Some(NodeChange::Annotation(DO_NOT_DISRUPT, value)),
    }
}
