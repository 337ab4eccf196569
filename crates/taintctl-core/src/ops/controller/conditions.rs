//! Keeps a taint in step with a custom node condition.

use std::str::FromStr;

use crate::Text;
use crate::api::Node;
use crate::api::clocks::CONDITION_TAINTS;
use crate::api::taint::Taint;
use crate::api::taint_edit::parse_taint;
use crate::ops::node_patch::{NodeChange, NodePatch};

#[derive(Clone, Debug)]
pub struct ConditionRule {
    pub condition: Text,
    pub taint: Taint,
}

impl FromStr for ConditionRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (condition, taint) =
            text.split_once('=').filter(|(it, _)| !it.is_empty()).ok_or("expected TYPE=KEY:EFFECT")?;
        let taint = parse_taint(taint).map_err(|bad| bad.to_string())?;
        if condition == "Ready" || taint.key.starts_with("node.kubernetes.io/") {
            return Err("Kubernetes itself keeps Ready and the node.kubernetes.io taints in step".to_owned());
        }
        Ok(Self { condition: condition.into(), taint })
    }
}

/// A condition on more than a third of the nodes is more likely a broken detector than broken machines.
fn is_widespread(affected: usize, nodes: usize) -> bool {
    (affected > 2 && affected * 3 > nodes) || (affected > 1 && affected == nodes)
}

/// The writes that bring the nodes in step, and the rules that add no taint for now as they hit too many nodes.
pub fn condition_writes<'r, 'n>(
    rules: &'r [ConditionRule],
    nodes: impl Iterator<Item = &'n Node> + Clone,
) -> (Vec<NodePatch>, Vec<&'r ConditionRule>) {
    let affected =
        |rule: &ConditionRule| nodes.clone().filter(|node| node.condition(&rule.condition) == Some(true)).count();
    let (held, acting): (Vec<_>, Vec<_>) =
        rules.iter().partition(|rule| is_widespread(affected(rule), nodes.clone().count()));
    let write = |node: &Node| {
        let mut changed = node.clone();
        let mut own: Vec<_> = node.marks.condition_taints.split(' ').filter_map(|it| parse_taint(it).ok()).collect();
        own.retain(|taint| node.taints().any(|carried| carried == taint));
        // While a condition is Unknown, its taint stays as it is. So does one whose rule is no longer given.
        let is_over = |taint: &mut Taint| {
            let mut causes = rules.iter().filter(|rule| rule.taint == *taint).peekable();
            causes.peek().is_some() && causes.all(|rule| node.condition(&rule.condition) == Some(false))
        };
        own.extract_if(.., is_over).for_each(|over| changed.taints.retain(|carried| carried.taint != over));
        for rule in acting.iter().filter(|rule| node.condition(&rule.condition) == Some(true)) {
            if !changed.taints().any(|carried| carried.clashes_with(&rule.taint)) {
                changed.add_taint(rule.taint.clone());
                own.push(rule.taint.clone());
            }
        }
        let own = own.iter().map(Taint::to_string).collect::<Vec<_>>().join(" ");
        let is_change = own != node.marks.condition_taints || changed.taints != node.taints;
        let annotation = NodeChange::Annotation(CONDITION_TAINTS, (!own.is_empty()).then(|| own.into()));
        is_change.then(|| NodePatch::of(node, vec![NodeChange::Taints(changed.taints), annotation]))
    };
    (nodes.clone().filter_map(write).collect(), held)
}
