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
    /// `None` if the node is so already. `old` is its mark, or the one that it has lost. The mark goes in the same write
    /// as what it accounts for, so that no kill can part them.
    pub(super) fn patch_for(self, node: &Node, old: Option<&RollMark>) -> Option<NodePatch> {
        // A node that another roll has retired is one that somebody else has cordoned.
        let is_retired = |old: &&RollMark| {
            old.stage == RollStage::Done && self.mark.as_ref().is_some_and(|new| new.roll != old.roll)
        };
        let old = old.filter(|old| !is_retired(old));
        let (mut owned, mut were_off) = (Vec::new(), Vec::new());
        // `None` removes a setting, and false turns it off.
        let mut settings = Vec::new();
        for setting in Setting::ALL {
            let is_on = node.setting(setting) == Some(true);
            let is_own = old.is_some_and(|old| old.set.contains(&setting));
            let was_off = old.is_some_and(|old| old.were_off.contains(&setting));
            if self.unset.contains(&setting) {
                settings.extend((is_on && is_own).then_some((setting, was_off.then_some(false))));
            } else if self.set.contains(&setting) && !is_on {
                settings.push((setting, Some(true)));
                owned.push(setting);
                were_off.extend(node.setting(setting).map(|_| setting));
            } else if is_own && (is_on || setting == Setting::DrainedTaint) {
                owned.push(setting);
                were_off.extend(was_off.then_some(setting));
            }
        }

        let mut taints = node.taints.clone();
        let is_undrained = settings.contains(&(Setting::DrainedTaint, None));
        taints.retain(|it| (self.is_steered || it.taint.key != ROLL) && !(is_undrained && it.taint.key == DRAINED));
        if self.is_steered && !node.has_taint_key(ROLL) {
            taints.push(Taint::valueless(ROLL, Effect::PreferNoSchedule).into());
        }

        let mut changes = Vec::from_iter((taints != node.taints).then_some(NodeChange::Taints(taints)));
        changes.extend(settings.into_iter().filter_map(|(setting, is_on)| change_of(setting, is_on)));
        let mark = self.mark.map(|mark| Box::new(RollMark { set: owned, were_off, ..mark }));
        if mark != node.marks.roll {
            changes.push(NodeChange::RollMark(mark));
        }
        (!changes.is_empty()).then(|| NodePatch::of(node, changes))
    }
}

fn change_of(setting: Setting, is_on: Option<bool>) -> Option<NodeChange> {
    let value = is_on.map(|is_on| is_on.to_string().into());
    match setting {
        Setting::Cordon => Some(NodeChange::Unschedulable(is_on == Some(true))),
        // The drain sets that taint when its time has come, and it goes with the other taints.
        Setting::DrainedTaint => None,
        Setting::ExcludeFromBalancers => Some(NodeChange::Label(EXCLUDE_FROM_BALANCERS, value)),
        Setting::ScaleDownDisabled => Some(NodeChange::Annotation(SCALE_DOWN_DISABLED, value)),
        Setting::DoNotDisrupt => Some(NodeChange::Annotation(DO_NOT_DISRUPT, value)),
    }
}
