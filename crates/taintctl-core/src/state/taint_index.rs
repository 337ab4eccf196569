//! Which nodes carry which taints, so that matching tolerations costs the same however many distinct taints there are.

use hashbrown::HashMap;

use super::ids::NodeId;
use super::node_set::NodeSet;
use crate::Text;
use crate::api::taint::{Effect, NodeTaint};
use crate::api::toleration::{Operator, Toleration};

#[derive(Default)]
struct KeyedNodes {
    any_value: NodeSet,
    by_value: HashMap<Text, NodeSet>,
}

/// The n-th taint of every node. As a node has one taint here at most, taking it out of a set takes out that taint.
#[derive(Default)]
struct Slot {
    by_effect: [NodeSet; 3],
    by_key: HashMap<Text, KeyedNodes>,
}

impl Slot {
    fn remove_tolerated(&self, toleration: &Toleration, nodes: &mut NodeSet) {
        let remove = |keyed: &KeyedNodes, nodes: &mut NodeSet| match toleration.operator {
            Operator::Exists => nodes.remove_all(&keyed.any_value),
            Operator::Omitted | Operator::Equal => {
                keyed.by_value.get(&toleration.value).into_iter().for_each(|same| nodes.remove_all(same));
            }
            Operator::Gt | Operator::Lt | Operator::Unknown(_) => {
                let accepted = keyed.by_value.iter().filter(|(value, _)| toleration.accepts_value(value));
                accepted.for_each(|(_, carriers)| nodes.remove_all(carriers));
            }
        };
        if !toleration.key.is_empty() {
            self.by_key.get(&toleration.key).into_iter().for_each(|keyed| remove(keyed, nodes));
        } else if toleration.operator == Operator::Exists {
            *nodes = NodeSet::default();
        } else {
            self.by_key.values().for_each(|keyed| remove(keyed, nodes));
        }
    }
}

#[derive(Default)]
pub(super) struct TaintIndex(Vec<Slot>);

impl TaintIndex {
    /// Enters a node's taints, or takes them out again.
    pub(super) fn set(&mut self, node: NodeId, taints: &[NodeTaint], is_carried: bool) {
        if self.0.len() < taints.len() {
            self.0.resize_with(taints.len(), Slot::default);
        }
        for (slot, NodeTaint { taint, .. }) in self.0.iter_mut().zip(taints) {
            let keyed = slot.by_key.entry(taint.key.clone()).or_default();
            keyed.any_value.set(node, is_carried);
            keyed.by_value.entry(taint.value.clone()).or_default().set(node, is_carried);
            slot.by_effect[taint.effect as usize].set(node, is_carried);
        }
    }

    /// The nodes that have a taint with one of these effects which no toleration matches.
    pub(super) fn untolerated(&self, tolerations: &[Toleration], effects: &[Effect]) -> NodeSet {
        let mut found = NodeSet::default();
        for slot in &self.0 {
            for &effect in effects.iter().filter(|&&effect| !slot.by_effect[effect as usize].is_empty()) {
                let mut nodes = slot.by_effect[effect as usize].clone();
                for toleration in tolerations.iter().filter(|toleration| toleration.effects.include(effect)) {
                    slot.remove_tolerated(toleration, &mut nodes);
                }
                found.add_all(&nodes);
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_taint, any_tolerations, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_agrees_with_matching_each_taint_after_any_changes(
            changes in prop::collection::vec((0..4_usize, prop::collection::vec(any_taint(), 0..4)), 0..10),
            tolerations in any_tolerations(),
        ) {
            let mut index = TaintIndex::default();
            let mut nodes = vec![Vec::new(); 4];
            for (node, taints) in changes {
                index.set(NodeId::at(node), &nodes[node], false);
                nodes[node] = taints.into_iter().map(NodeTaint::from).collect();
                index.set(NodeId::at(node), &nodes[node], true);
            }
            let found = index.untolerated(&tolerations, &[Effect::NoSchedule, Effect::NoExecute]);
            for (node, taints) in nodes.iter().enumerate() {
                let is_repelled = tolerations.repelled_by(taints.iter().map(|it| &it.taint)).next().is_some();
                prop_assert_eq!(found.contains(NodeId::at(node)), is_repelled);
            }
        }
    }
}
