//! Pools as their makers declare them: nodes that need not exist yet.

use std::time::Duration;

use super::budget::Amount;
use super::kind::Kind;
use super::meta::Meta;
use super::node::Node;
use crate::Text;
use crate::api::labels::{Labels, Requirement, can_all_hold};
use crate::api::node_choice::NodeChoice;
use crate::api::quantity::Resources;
use crate::api::taint::Taint;

/// A Karpenter NodePool or Provisioner, or one node group of a [`ClusterConfig`].
#[derive(Clone, Debug)]
pub struct NodePool {
    pub meta: Meta,
    pub kind: Kind,
    pub labels: Labels,
    pub requirements: Box<[Requirement]>,
    /// The fewest values of a label that a pod must leave the pool to choose from.
    pub min_values: Box<[(Text, usize)]>,
    /// The label that names the node class, and its value.
    pub node_class: Option<(Text, Text)>,
    /// Its template's `expireAfter` and `terminationGracePeriod`. `None` is never.
    pub lifetimes: [Option<Duration>; 2],
    pub disruption: Disruption,
    /// Without the startup taints, which pass.
    pub taints: Vec<Taint>,
    /// Those that a new node has until an agent takes them off.
    pub startup_taints: Vec<Taint>,
    pub weight: i64,
    /// The most that the capacity of its nodes may add up to.
    pub limits: Resources,
    /// Whether it has a fixed number of nodes.
    pub is_static: bool,
    /// `None` in a manifest.
    pub status: Option<NodePoolStatus>,
}

#[derive(Clone, Debug)]
pub struct NodePoolStatus {
    /// Whether Karpenter would use the pool.
    pub is_ready: bool,
    /// False while `NodeRegistrationHealthy` is.
    pub do_nodes_register: bool,
    /// The capacity of its nodes, with those that are still starting.
    pub resources: Resources,
}

/// When Karpenter may take the pool's nodes away.
#[derive(Clone, Debug, Default)]
pub struct Disruption {
    /// `None` is never, or not known.
    pub consolidate_after: Option<Duration>,
    pub budgets: Box<[DisruptionBudget]>,
}

#[derive(Clone, Debug)]
pub struct DisruptionBudget {
    pub nodes: Amount,
    /// Empty for every reason.
    pub reasons: Box<[Text]>,
    /// Whether it holds only at some times.
    pub is_scheduled: bool,
}

impl Disruption {
    /// How many of a pool's nodes may go at once for this reason, outside any schedule.
    pub(crate) fn allowed(&self, reason: &str, size: usize) -> usize {
        const USUAL: Amount = Amount::Percent(10);
        let size = size.try_into().unwrap_or(u32::MAX);
        let applies = |it: &&DisruptionBudget| {
            !it.is_scheduled && (it.reasons.is_empty() || it.reasons.iter().any(|it| it == reason))
        };
        let budgets = self.budgets.iter().filter(applies).map(|budget| budget.nodes);
        budgets.chain(self.budgets.is_empty().then_some(USUAL)).map(|nodes| nodes.of(size)).min().unwrap_or(size)
            as usize
    }
}

/// eksctl's file. It declares node groups, and nothing in it adds a node for a pod.
#[derive(Clone, Debug)]
pub struct ClusterConfig {
    pub meta: Meta,
    pub node_groups: Vec<NodePool>,
}

impl NodePool {
    pub(crate) const LABEL: &str = "karpenter.sh/nodepool";

    /// The label that has the pool's name on each of its nodes.
    pub(crate) fn label(&self) -> &'static str {
        match self.kind {
            Kind::Provisioner => "karpenter.sh/provisioner-name",
            Kind::ClusterConfig => "alpha.eksctl.io/nodegroup-name",
            _ => Self::LABEL,
        }
    }

    pub(crate) fn has(&self, node: &Node) -> bool {
        node.labels.get(self.label()) == Some(&self.meta.name)
    }

    /// Stands for the pool in a list of nodes.
    pub(crate) fn stand_in(&self) -> String {
        let kind = match self.kind {
            Kind::Provisioner => "provisioner",
            Kind::ClusterConfig => "nodegroup",
            _ => "nodepool",
        };
        format!("{kind}/{}", self.meta.name)
    }

    /// The value that all its nodes have for this label.
    pub(crate) fn fixed_label(&self, key: &str) -> Option<&str> {
        let class = self.node_class.as_ref().filter(|(label, _)| label == key).map(|(_, name)| name.as_str());
        self.labels.get(key).or(class).or((key == self.label()).then_some(&self.meta.name))
    }

    /// Whether the pool can make a node that `choice` selects.
    pub(crate) fn could_match(&self, choice: &NodeChoice) -> bool {
        choice.alternatives().iter().any(|wanted| wanted.iter().all(|one| self.has_value_for(&one.key, wanted)))
    }

    fn has_value_for(&self, key: &str, wanted: &[Requirement]) -> bool {
        let tests: Vec<_> = wanted.iter().chain(&self.requirements).filter(|test| test.key == key).collect();
        let passes = |value: Option<&str>| tests.iter().all(|test| test.accepts(value));
        if let Some(fixed) = self.fixed_label(key) {
            return passes(Some(fixed));
        }
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        let set_by_provider = (domain.starts_with("karpenter.")
            && self.kind != Kind::ClusterConfig
            && key != Self::LABEL)
            || (domain.ends_with("kubernetes.io") && !domain.starts_with("node-role") && !domain.contains("feature"));
        if !self.requirements.iter().any(|test| test.key == key) {
            if key.ends_with("kubernetes.io/os") {
                return passes(Some("linux"));
            } else if !set_by_provider {
                return passes(None);
            }
        }
        can_all_hold(&tests)
    }
}
