//! A cluster's nodes, and the sets of them that selectors and tolerations choose.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use hashbrown::HashMap;

use super::domains::Domains;
use super::ids::NodeId;
use super::node_set::NodeSet;
use super::taint_index::TaintIndex;
use crate::Text;
use crate::api::intern::{ByAddress, Shared};
use crate::api::labels::{Requirement, Selector, Test};
use crate::api::node_choice::{NodeChoice, Term};
use crate::api::prose::{agree, count, list, sample};
use crate::api::taint::{Effect, Taint};
use crate::api::toleration::{Toleration, Tolerations};
use crate::api::{Node, PodSpec};

/// So many are remembered even when nothing has them any more.
const FEW_CHOICES: usize = 256;

/// The nodes that carry one set of taints.
pub struct TaintGroup {
    pub taints: Vec<Taint>,
    pub nodes: NodeSet,
}

/// The nodes, indexed so that work follows distinct selectors and taints, and not nodes.
///
/// A node that is removed keeps its place and its name, and is in no set that the fleet hands out.
#[derive(Default)]
pub struct Fleet {
    nodes: Vec<Node>,
    by_name: HashMap<Text, NodeId>,
    present: NodeSet,
    cordoned: NodeSet,
    /// The nodes that are held in reserve. While one is not present, it is as if it had never been there.
    pub(super) spares: NodeSet,
    taints: TaintIndex,
    groups: OnceLock<Vec<TaintGroup>>,
    by_label: Mutex<HashMap<Text, Arc<Domains>>>,
    by_choice: Mutex<HashMap<ByAddress<NodeChoice>, NodeSet>>,
}

impl Fleet {
    /// `nodes` must be sorted by name.
    pub(super) fn new(nodes: Vec<Node>) -> Self {
        let by_name = nodes.iter().enumerate().map(|(index, node)| (node.name().into(), NodeId::at(index))).collect();
        let mut fleet = Self { present: NodeSet::none_of(nodes.len()), nodes, by_name, ..Self::default() };
        (0..fleet.capacity()).for_each(|index| fleet.set_present(NodeId::at(index), true));
        fleet
    }

    pub(super) fn duplicate(&self) -> Self {
        let mut copy = Self { spares: self.spares.clone(), ..Self::new(self.nodes.clone()) };
        copy.all_but(&self.present).iter().for_each(|removed| copy.set_present(removed, false));
        copy
    }

    /// Gives a node of a new name its place. It is not present yet.
    pub(super) fn push(&mut self, node: Node) -> NodeId {
        let id = NodeId::at(self.nodes.len());
        self.by_name.insert(node.name().into(), id);
        // An autoscaler adds nodes by the hundred. Domains that pod counts still refer to must stay as they are.
        let by_label = self.by_label.get_mut().unwrap_or_else(PoisonError::into_inner);
        by_label.retain(|key, domains| Arc::get_mut(domains).map(|it| it.push(node.labels.get(key))).is_some());
        self.nodes.push(node);
        id
    }

    /// Takes back the last `push`, whose node must not be present.
    pub(super) fn pop(&mut self) {
        if let Some(node) = self.nodes.pop() {
            self.by_name.remove(node.name());
        }
        self.forget_labels();
    }

    /// Returns what the node was. Its name must stay the same.
    pub(super) fn replace(&mut self, id: NodeId, node: Node) -> Node {
        let is_present = self.contains(id);
        self.index_taints(id, false);
        let old = std::mem::replace(&mut self.nodes[id.index()], node);
        if old.labels != self[id].labels {
            self.forget_labels();
        }
        self.index_taints(id, is_present);
        old
    }

    pub(super) fn set_present(&mut self, id: NodeId, is_present: bool) {
        self.present.set(id, is_present);
        self.index_taints(id, is_present);
        // What a choice selects is kept when nodes go, as `chosen_by` leaves those out.
        if is_present {
            self.by_choice = Mutex::default();
        }
    }

    fn index_taints(&mut self, id: NodeId, is_present: bool) {
        let node = &self.nodes[id.index()];
        self.cordoned.set(id, is_present && node.unschedulable);
        self.taints.set(id, &node.taints, is_present);
        self.groups.take();
    }

    fn forget_labels(&mut self) {
        self.by_label = Mutex::default();
        self.by_choice = Mutex::default();
    }

    pub(crate) fn is_unused_spare(&self, node: NodeId) -> bool {
        self.spares.contains(node) && !self.contains(node)
    }

    /// The id that the node would have without the unused spares, for whatever draws lots by it.
    pub(crate) fn id_without_spares(&self, node: NodeId) -> NodeId {
        if self.spares.is_empty() {
            return node;
        }
        NodeId::at(node.index() - self.spares.clone().without(&self.present).count_below(node))
    }

    /// One more than the highest id.
    pub(crate) fn capacity(&self) -> usize {
        self.nodes.len()
    }

    pub fn len(&self) -> usize {
        self.present.len()
    }

    pub fn is_empty(&self) -> bool {
        self.present.is_empty()
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.present.contains(node)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.iter().map(|(_, node)| node)
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.present.iter().map(|id| (id, &self[id]))
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.id_of(name).filter(|&id| self.contains(id))
    }

    /// The id that goes with this name, even if the node has been removed.
    pub(super) fn id_of(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn none(&self) -> NodeSet {
        NodeSet::none_of(self.nodes.len())
    }

    pub fn all(&self) -> NodeSet {
        self.present.clone()
    }

    pub(crate) fn all_but(&self, nodes: &NodeSet) -> NodeSet {
        self.all().without(nodes)
    }

    pub fn set_of(&self, nodes: impl IntoIterator<Item = NodeId>) -> NodeSet {
        let mut set = self.none();
        nodes.into_iter().for_each(|node| set.insert(node));
        set
    }

    pub fn filter(&self, keep: impl Fn(&Node) -> bool) -> NodeSet {
        self.set_of(self.iter().filter(|(_, node)| keep(node)).map(|(id, _)| id))
    }

    pub fn cordoned(&self) -> &NodeSet {
        &self.cordoned
    }

    pub(crate) fn taint_groups(&self) -> &[TaintGroup] {
        self.groups.get_or_init(|| {
            let mut groups: BTreeMap<Vec<Taint>, NodeSet> = BTreeMap::new();
            for (id, node) in self.iter() {
                groups.entry(node.taints().cloned().collect()).or_default().insert(id);
            }
            groups.into_iter().map(|(taints, nodes)| TaintGroup { taints, nodes }).collect()
        })
    }

    /// The nodes whose taints pass `keep`.
    pub(crate) fn by_taints(&self, keep: impl Fn(&[Taint]) -> bool) -> NodeSet {
        let mut set = self.none();
        self.taint_groups().iter().filter(|group| keep(&group.taints)).for_each(|group| set.add_all(&group.nodes));
        set
    }

    /// The nodes with no taint that repels these tolerations.
    pub(crate) fn tolerated_by(&self, tolerations: &Tolerations) -> NodeSet {
        self.all_but(&self.untolerated(tolerations, &[Effect::NoSchedule, Effect::NoExecute]))
    }

    /// The nodes that have a taint with one of these effects which no toleration matches.
    pub(crate) fn untolerated(&self, tolerations: &[Toleration], effects: &[Effect]) -> NodeSet {
        self.taints.untolerated(tolerations, effects)
    }

    /// The taints on `nodes` that repel these tolerations, each with the nodes that carry it.
    pub(crate) fn repelling(&self, tolerations: &Tolerations, nodes: &NodeSet) -> BTreeMap<&Taint, NodeSet> {
        let mut found = BTreeMap::new();
        for group in self.taint_groups().iter().filter(|group| group.nodes.meets(nodes)) {
            for taint in tolerations.repelled_by(&group.taints) {
                found.entry(taint).or_insert_with(|| self.none()).add_all(&group.nodes.clone().within(nodes));
            }
        }
        found
    }

    /// The nodes that pass the spec's `nodeName`, node selector and required node affinity.
    pub(crate) fn selected_by(&self, spec: &PodSpec) -> NodeSet {
        let chosen = self.chosen_by(&spec.choice);
        match &spec.node_name {
            Some(name) => chosen.within(&self.set_of(self.find(name))),
            None => chosen,
        }
    }

    pub(crate) fn chosen_by(&self, choice: &Shared<NodeChoice>) -> NodeSet {
        let mut known = self.by_choice.lock().unwrap_or_else(PoisonError::into_inner);
        // Each pod that the webhook reviews brings a choice of its own, and takes it away again.
        if known.len() >= FEW_CHOICES && known.len() == known.capacity() {
            known.retain(|choice, _| choice.is_held_elsewhere());
            let kept = known.len();
            known.reserve(kept + 1);
        }
        let evaluate = || {
            let by_affinity = choice.required.as_ref().map_or_else(|| self.all(), |terms| self.matching_any(terms));
            choice.selector.requirements().fold(by_affinity, |set, test| set.within(&self.passing(&test)))
        };
        known.entry(choice.by_address()).or_insert_with(evaluate).clone().within(&self.present)
    }

    pub(crate) fn selected_by_labels(&self, selector: &Selector) -> NodeSet {
        selector.0.iter().fold(self.all(), |set, test| set.within(&self.passing(test)))
    }

    pub(crate) fn matching_any<'t>(&self, terms: impl IntoIterator<Item = &'t Term>) -> NodeSet {
        let mut set = self.none();
        for term in terms.into_iter().filter(|term| term.is_usable()) {
            let by_name = term.names.iter().map(|test| self.with_name(test));
            set.add_all(&by_name.fold(self.selected_by_labels(&term.labels), |set, next| set.within(&next)));
        }
        set
    }

    /// The first of each group of nodes that pass and fail the same parts of what the spec selects by. Sorted.
    pub(crate) fn unlike_for(&self, spec: &PodSpec) -> Vec<NodeId> {
        let terms = || spec.choice.required.iter().flatten();
        let by_labels =
            spec.choice.selector.requirements().chain(terms().flat_map(|term| term.labels.0.iter().cloned()));
        let by_names = terms().flat_map(|term| &term.names).map(|test| self.with_name(test));
        let named = spec.node_name.iter().map(|name| self.set_of(self.find(name)));
        let mut groups = vec![self.all()];
        for passing in by_labels.map(|test| self.passing(&test)).chain(by_names).chain(named) {
            let halves = groups.into_iter().flat_map(|group| [group.clone().within(&passing), group.without(&passing)]);
            groups = halves.filter(|half| !half.is_empty()).collect();
        }
        let mut firsts = Vec::from_iter(groups.iter().filter_map(|group| group.iter().next()));
        firsts.sort_unstable();
        firsts
    }

    fn with_name(&self, requirement: &Requirement) -> NodeSet {
        match requirement.test {
            Test::In => self.set_of(requirement.values.iter().filter_map(|name| self.find(name))),
            Test::NotIn => self.all_but(&self.set_of(requirement.values.iter().filter_map(|name| self.find(name)))),
            _ => self.filter(|node| requirement.accepts(Some(node.name()))),
        }
    }

    pub(crate) fn passing(&self, requirement: &Requirement) -> NodeSet {
        self.domains(&requirement.key).passing(requirement).within(&self.present)
    }

    pub(crate) fn domains(&self, key: &str) -> Arc<Domains> {
        let mut known = self.by_label.lock().unwrap_or_else(PoisonError::into_inner);
        let build = || Arc::new(Domains::new(&self.nodes, |node| node.labels.get(key)));
        Arc::clone(known.entry(key.into()).or_insert_with(build))
    }

    /// The names of `nodes`, sorted.
    pub fn names<'a>(&'a self, nodes: &NodeSet) -> Vec<&'a str> {
        let mut names: Vec<_> = nodes.iter().map(|node| self[node].name()).collect();
        names.sort_unstable();
        names
    }

    /// A few nodes by name, and many by pool: `150 nodes in pools gpu (50) and spot (100)`.
    pub fn describe(&self, nodes: &NodeSet) -> String {
        const MOST_NAMES: usize = 4;
        let total = nodes.len();
        if total <= MOST_NAMES {
            return list(self.names(nodes));
        }
        let mut pools = BTreeMap::new();
        nodes.iter().for_each(|node| *pools.entry(self[node].pool()).or_insert(0) += 1);
        let unpooled = pools.remove(&None).unwrap_or(0);
        let sizes = pools.iter().filter_map(|(&pool, size)| Some(format!("{} ({size})", pool?)));
        let outside = if unpooled == 0 { String::new() } else { format!(", and {unpooled} in none") };
        let detail = match (pools.first_key_value(), pools.len(), unpooled) {
            (None, ..) => format!("({})", sample(self.names(nodes), MOST_NAMES - 1)),
            (Some((Some(pool), _)), 1, 0) => format!("in pool {pool}"),
            (_, many, _) if many > MOST_NAMES => format!("in {many} pools{outside}"),
            _ => format!("in {} {}{outside}", agree(pools.len(), "pool", "pools"), list(sizes)),
        };
        format!("{} {detail}", count(total, "node"))
    }
}

impl Index<NodeId> for Fleet {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node.index()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn choices_that_nothing_has_any_more_are_forgotten() {
        let (fleet, held) = (Fleet::new(vec![Node::default()]), Shared::new(NodeChoice::default()));
        fleet.chosen_by(&held);
        (0..FEW_CHOICES * 20).for_each(|_| _ = fleet.chosen_by(&Shared::new(NodeChoice::default())));
        let known = fleet.by_choice.lock().unwrap();
        assert!(known.len() <= FEW_CHOICES * 2 && known.contains_key(&held.by_address()), "{}", known.len());
    }
}
