//! The one write of a node's metadata and spec.

use crate::Text;
use crate::api::Node;
use crate::api::clocks::{CLOCKS, CONDITION_TAINTS};
use crate::api::intern::Shared;
use crate::api::roll_marks::{DO_NOT_DISRUPT, RollMark, SCALE_DOWN_DISABLED};
use crate::api::taint::{Effect, NodeTaint};
use crate::api::taint_edit::{EditRefused, TaintEdit};
use crate::api::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct NodePatch {
    pub node: Text,
    /// The write fails with a conflict if the node has changed since.
    pub version: Option<Text>,
    pub changes: Vec<NodeChange>,
    /// Whether the stored taints have fields that the model lacks. The executor keeps them.
    pub has_unknown_taint_fields: bool,
}

/// `None` removes what is named.
#[derive(Clone, Debug, PartialEq)]
pub enum NodeChange {
    /// All of them.
    Taints(Vec<NodeTaint>),
    Unschedulable(bool),
    Label(&'static str, Option<Text>),
    Annotation(&'static str, Option<Text>),
    RollMark(Option<Box<RollMark>>),
}

impl NodePatch {
    /// For the node as it was read.
    pub fn of(node: &Node, changes: Vec<NodeChange>) -> Self {
        let has_unknown_taint_fields = node.marks.has_unknown_taint_fields;
        Self { node: node.name().into(), version: Some(node.marks.version.clone()), changes, has_unknown_taint_fields }
    }

    pub fn taints(&self) -> Option<&[NodeTaint]> {
        self.changes
            .iter()
            .find_map(|change| if let NodeChange::Taints(taints) = change { Some(&taints[..]) } else { None })
    }

    /// The value that it gives this annotation.
    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.changes.iter().find_map(|change| match change {
            NodeChange::Annotation(changed, value) if *changed == key => value.as_deref(),
            _ => None,
        })
    }

    /// A NoExecute taint that is new gets `now` as its `timeAdded`.
    pub(super) fn editing_taints(node: &Node, edit: &TaintEdit, now: Time) -> Result<Self, EditRefused> {
        let mut taints = edit.apply(node.name(), &node.taints)?;
        for new in taints.iter_mut().filter(|it| it.taint.effect == Effect::NoExecute && !node.taints.contains(it)) {
            new.added = Some(now);
        }
        Ok(Self::of(node, vec![NodeChange::Taints(taints)]))
    }

    /// Changes the model as the server changes the object.
    pub(crate) fn apply(self, node: &mut Node) {
        for change in self.changes {
            match change {
                NodeChange::Taints(taints) => node.taints = taints,
                NodeChange::Unschedulable(is_set) => node.set_unschedulable(is_set),
                NodeChange::Label(key, value) => {
                    let others = node.labels.iter().filter(|&(other, _)| other != key);
                    node.labels = Shared::new(others.chain(value.as_deref().map(|value| (key, value))).collect());
                }
                NodeChange::Annotation(SCALE_DOWN_DISABLED, value) => {
                    node.marks.scale_down_disabled = value.map(|it| it == "true")
                }
                NodeChange::Annotation(DO_NOT_DISRUPT, value) => {
                    node.marks.do_not_disrupt = value.map(|it| it == "true")
                }
                NodeChange::Annotation(CLOCKS, value) => node.marks.clocks = value.unwrap_or_default(),
                NodeChange::Annotation(CONDITION_TAINTS, value) => {
                    node.marks.condition_taints = value.unwrap_or_default()
                }
                NodeChange::Annotation(other, _) => panic!("no operation sets the annotation {other}"),
                NodeChange::RollMark(mark) => node.marks.roll = mark,
            }
        }
    }
}
