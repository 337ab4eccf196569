use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::HashMap;

use super::{Domains, NodeId, NodeSet};
use crate::Text;
use crate::api::intern::{ByAddress, Shared};
use crate::api::labels::{Requirement, Selector};
use crate::api::node_choice::{NodeChoice, Term};
use crate::api::prose::{agree, count, list, sample};
use crate::api::taint::Taint;
use crate::api::toleration::Tolerations;
use crate::api::{Node, PodSpec};

/// The nodes that carry one set of taints.
pub struct TaintGroup {
    pub taints: Vec<Taint>,
    pub nodes: NodeSet,
}

/// The nodes in name order, indexed so that work follows distinct selectors and taints, and not nodes.
pub struct Fleet {
    nodes: Vec<Node>,
    groups: Vec<TaintGroup>,
    cordoned: NodeSet,
    by_label: Mutex<HashMap<Text, Arc<Domains>>>,
    by_choice: Mutex<HashMap<ByAddress<NodeChoice>, NodeSet>>,
}

impl Fleet {
    pub(super) fn new(nodes: Vec<Node>) -> Self {
        let none = NodeSet::none_of(nodes.len());
        let (mut groups, mut cordoned) = (BTreeMap::new(), none.clone());
        for (index, node) in nodes.iter().enumerate() {
            let taints: Vec<_> = node.taints().cloned().collect();
            groups.entry(taints).or_insert_with(|| none.clone()).insert(NodeId::at(index));
            if node.unschedulable {
                cordoned.insert(NodeId::at(index));
            }
        }
        let groups = groups.into_iter().map(|(taints, nodes)| TaintGroup { taints, nodes }).collect();
        Self { nodes, groups, cordoned, by_label: Mutex::default(), by_choice: Mutex::default() }
    }

    /// The same nodes, under the same ids, after `change` to each of `targets`.
    pub(crate) fn changed(&self, targets: &NodeSet, mut change: impl FnMut(NodeId, &mut Node)) -> Self {
        let mut nodes = self.nodes.clone();
        targets.iter().for_each(|id| change(id, &mut nodes[id.index()]));
        Self::new(nodes)
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId::at(index), node))
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.nodes.binary_search_by(|node| node.name().cmp(name)).ok().map(NodeId::at)
    }

    pub fn none(&self) -> NodeSet {
        NodeSet::none_of(self.nodes.len())
    }

    pub fn all(&self) -> NodeSet {
        self.none().inverted()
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
        &self.groups
    }

    /// The nodes whose taints pass `keep`.
    pub(crate) fn by_taints(&self, keep: impl Fn(&[Taint]) -> bool) -> NodeSet {
        let mut set = self.none();
        self.groups.iter().filter(|group| keep(&group.taints)).for_each(|group| set.add_all(&group.nodes));
        set
    }

    /// The nodes with no taint that repels these tolerations.
    pub(crate) fn tolerated_by(&self, tolerations: &Tolerations) -> NodeSet {
        self.by_taints(|taints| tolerations.repelled_by(taints).next().is_none())
    }

    /// The taints on `nodes` that repel these tolerations, each with the nodes that carry it.
    pub(crate) fn repelling(&self, tolerations: &Tolerations, nodes: &NodeSet) -> BTreeMap<&Taint, NodeSet> {
        let mut found = BTreeMap::new();
        for group in self.groups.iter().filter(|group| group.nodes.meets(nodes)) {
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
        let evaluate = || {
            let by_affinity = choice.required.as_ref().map_or_else(|| self.all(), |terms| self.matching_any(terms));
            choice.selector.requirements().fold(by_affinity, |set, test| set.within(&self.passing(&test)))
        };
        known.entry(choice.by_address()).or_insert_with(evaluate).clone()
    }

    pub(crate) fn selected_by_labels(&self, selector: &Selector) -> NodeSet {
        selector.0.iter().fold(self.all(), |set, test| set.within(&self.passing(test)))
    }

    pub(crate) fn matching_any(&self, terms: &[Term]) -> NodeSet {
        let mut set = self.none();
        for term in terms.iter().filter(|term| term.is_usable()) {
            let by_name = term.names.iter().map(|test| self.filter(|node| test.accepts(Some(node.name()))));
            set.add_all(&by_name.fold(self.selected_by_labels(&term.labels), |set, next| set.within(&next)));
        }
        set
    }

    pub(crate) fn passing(&self, requirement: &Requirement) -> NodeSet {
        self.domains(&requirement.key).passing(requirement)
    }

    pub(crate) fn domains(&self, key: &str) -> Arc<Domains> {
        let mut known = self.by_label.lock().unwrap_or_else(PoisonError::into_inner);
        let build = || Arc::new(Domains::new(&self.nodes, |node| node.labels.get(key)));
        Arc::clone(known.entry(key.into()).or_insert_with(build))
    }

    /// The names of `nodes`, sorted.
    pub fn names<'a>(&'a self, nodes: &NodeSet) -> Vec<&'a str> {
        nodes.iter().map(|node| self[node].name()).collect()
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
