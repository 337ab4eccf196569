//! One of a roll's questions, joined to one reading of the cluster.

use super::decision::{Progress, RollState};
use super::options::{Goal, RollOptions};
use super::workloads::WorkloadFinder;
use crate::Text;
use crate::api::Readiness;
use crate::api::roll_marks::RollMark;
use crate::kube::Assumptions;
use crate::ops::pace::is_leaving;
use crate::state::{Cluster, NodeId, NodeSet};

pub(super) const UNDER_WAY: &[Progress] =
    &[Progress::JobsOver, Progress::Prepared, Progress::Chosen, Progress::Draining, Progress::Emptied, Progress::Out];
/// The nodes under way that still have all their pods, those that have got furthest first.
pub(super) const NOT_DRAINING_YET: &[Progress] = UNDER_WAY.split_at(3).0;
pub(super) const EMPTYING_OR_OUT: &[Progress] = UNDER_WAY.split_at(3).1;
pub(super) const BEFORE_COMMAND: &[Progress] = UNDER_WAY.split_at(5).0;

/// The roll's nodes go by their index in the question.
pub(super) struct Look<'a> {
    pub(super) options: &'a RollOptions,
    pub(super) state: &'a RollState,
    pub(super) assumptions: Assumptions,
    /// `None` for a node that is gone.
    pub(super) ids: Vec<Option<NodeId>>,
    /// Any nodes whose pods cannot be counted on.
    pub(super) leaving: NodeSet,
    /// The roll's nodes that are down, or being removed, although their commands have not begun, or they are done.
    pub(super) down: Vec<usize>,
    pub(super) workloads: WorkloadFinder,
    /// How many nodes are under way.
    pub(super) under_way: usize,
}

impl<'a> Look<'a> {
    pub(super) fn new(
        cluster: &Cluster,
        options: &'a RollOptions,
        state: &'a RollState,
        assumptions: Assumptions,
    ) -> Self {
        let fleet = &cluster.fleet;
        let ids = state.nodes.iter().map(|(name, _)| fleet.find(name)).collect();
        let leaving = fleet.filter(|node| is_leaving(node, &state.roll));
        let workloads = WorkloadFinder::default();
        let mut look = Self { options, state, assumptions, ids, leaving, down: Vec::new(), workloads, under_way: 0 };
        look.under_way = look.with(UNDER_WAY).count();

        let is_down = |node: NodeId| fleet[node].readiness != Readiness::Ready || fleet[node].is_being_removed();
        // The marks lag behind the question, and a node that asks is not out whatever an earlier run has written.
        for (index, node) in Vec::from_iter(look.present(&[
            Progress::Waiting,
            Progress::JobsOver,
            Progress::Prepared,
            Progress::Chosen,
            Progress::Emptied,
            Progress::Out,
        ])) {
            look.leaving.set(node, is_down(node) || state.nodes[index].1 == Progress::Out);
        }
        let may_be_down = |&(index, _): &(usize, NodeId)| match state.nodes[index].1 {
            Progress::Out => false,
            // Retired nodes are meant to go.
            Progress::Finished => options.goal != Goal::Retire,
            _ => true,
        };
        let present = look.ids.iter().enumerate().filter_map(|(index, node)| Some((index, (*node)?)));
        look.down = present.filter(may_be_down).filter(|&(_, node)| is_down(node)).map(|(index, _)| index).collect();
        look
    }

    pub(super) fn with(&self, wanted: &[Progress]) -> impl Iterator<Item = usize> {
        (0..self.ids.len()).filter(move |&index| wanted.contains(&self.state.nodes[index].1))
    }

    pub(super) fn present(&self, wanted: &[Progress]) -> impl Iterator<Item = (usize, NodeId)> {
        self.with(wanted).filter_map(|index| Some((index, self.ids[index]?)))
    }

    pub(super) fn name(&self, index: usize) -> Text {
        self.state.nodes[index].0.clone()
    }

    pub(super) fn most_unavailable(&self) -> usize {
        self.options.most_unavailable(self.ids.len())
    }

    pub(super) fn marks<'c>(&self, cluster: &'c Cluster) -> impl Iterator<Item = &'c RollMark> {
        self.ids.iter().flatten().filter_map(|&node| cluster.fleet[node].marks.roll.as_deref())
    }

    pub(super) fn is_idle(&self) -> bool {
        self.under_way == 0
    }
}
