//! The order in which a roll takes its nodes. It is worked out once, at the first question.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fixedbitset::FixedBitSet;

use super::conflicts::Conflicts;
use super::look::Look;
use super::obstacles::Hold;
use super::options::{Goal, Proof, RollOptions};
use crate::Text;
use crate::api::Node;
use crate::api::roll_marks::{RollStage, Setting};
use crate::api::time::Time;
use crate::ops::drain::DrainOptions;
use crate::state::{Cluster, NodeId};

/// While other nodes are under way, how soon a forecast tries one with a lasting obstacle again.
const RETRY_OBSTRUCTED: Duration = Duration::from_secs(300);

/// Nodes go only once all those of lower groups are done.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Group {
    /// A node that an earlier run has left in the middle of its maintenance comes first.
    pub(super) is_untouched: bool,
    /// In an upgrade, since a kubelet must not be newer than the API server.
    is_worker: bool,
    /// Of the label that `--by` names.
    value: Text,
    runs_roll: bool,
}

impl Group {
    /// Why the nodes of `later` wait.
    pub(super) fn hold(&self, later: &Self, options: &RollOptions) -> Hold {
        match &options.by {
            _ if self.is_untouched != later.is_untouched => Hold::EarlierRun,
            _ if (self.is_worker, &self.value) == (later.is_worker, &later.value) => Hold::OwnNode,
            Some(label) if self.is_worker == later.is_worker => {
                Hold::Group { label: label.clone(), value: self.value.clone() }
            }
            _ => Hold::ControlPlane,
        }
    }
}

/// Its lists and sets go by the index of a `RollNodeId`.
pub(super) struct Order {
    pub(super) conflicts: Conflicts,
    pub(super) groups: Vec<Group>,
    ranks: Vec<Rank>,
    refusals: u64,
}

/// Which nodes come before their turn.
#[derive(Clone, Copy)]
pub(super) enum Preference {
    None,
    ManyWorkloads,
    Replicas,
}

#[derive(Clone, Default)]
struct Rank {
    /// Whether it is in service. An earlier run's drains come first.
    is_fresh: bool,
    /// The number of its last refusal.
    refused: u64,
    /// Until when it is taken to have the lasting obstacle that it was last found to have.
    obstructed_until: Option<Time>,
    /// How many workloads it runs. A canary should try many.
    workloads: usize,
    has_replicas: bool,
    turn: usize,
}

impl Order {
    pub(super) fn of(cluster: &mut Cluster, look: &Look<'_>, drains: &DrainOptions) -> Self {
        let (count, options) = (look.ids.len(), look.options);
        let rounds = count.div_ceil(look.most_unavailable());
        let conflicts = Conflicts::find(cluster, &look.ids, (&options.goal, drains), &look.assumptions, rounds);
        let node = |index: usize| look.ids[index].map(|id| &cluster.fleet[id]);
        let pods = |index: usize| look.ids[index].map_or(&[][..], |id| cluster.pods_on(id));

        let is_upgrade = matches!(options.goal, Goal::Maintain(Proof::Version(_)));
        let group = |node: &Node| Group {
            is_untouched: node.marks.roll.as_ref().is_none_or(|mark| mark.stage != RollStage::Started),
            is_worker: is_upgrade && !node.is_control_plane(),
            value: options.by.as_ref().and_then(|label| node.labels.get(label)).unwrap_or_default().into(),
            runs_roll: options.runs_on(node.name()),
        };
        let groups = (0..count).map(|index| node(index).map(group).unwrap_or_default()).collect();

        // The pods of the first nodes move twice, so those are the emptiest.
        let mut indexes = Vec::from_iter(0..count);
        indexes.sort_by_cached_key(|&index| {
            (conflicts.colours[index], !node(index).is_some_and(Node::is_control_plane), pods(index).len())
        });
        let mut ranks = vec![Rank::default(); count];
        for (turn, index) in indexes.into_iter().enumerate() {
            let is_fresh = !node(index).is_some_and(|node| node.is_set_by_roll(Setting::Cordon));
            let running = || pods(index).iter().copied().filter(|&pod| cluster[pod].is_healthy());
            let workloads = BTreeSet::from_iter(running().map(|pod| cluster.family_id(pod))).len();
            let has_replicas = running().any(|pod| cluster[pod].is_replica());
            ranks[index] = Rank { is_fresh, refused: 0, obstructed_until: None, workloads, has_replicas, turn };
        }
        Self { conflicts, groups, ranks, refusals: 0 }
    }

    pub(super) fn sort(&self, nodes: &mut [(usize, NodeId)], preference: Preference) {
        nodes.sort_by_key(|&(index, _)| {
            let Rank { is_fresh, refused, workloads, has_replicas, turn, .. } = self.ranks[index];
            let merit = match preference {
                Preference::None => 0,
                Preference::ManyWorkloads => workloads,
                Preference::Replicas => has_replicas.into(),
            };
            (refused, is_fresh, Reverse(merit), turn)
        });
    }

    pub(super) fn can_test_canary(&self, index: usize) -> bool {
        self.ranks[index].has_replicas && self.ranks[index].refused == 0
    }

    /// The next look begins with other nodes.
    pub(super) fn note_refusal(&mut self, index: usize) {
        self.refusals += 1;
        self.ranks[index].refused = self.refusals;
    }

    pub(super) fn note_lasting_obstacle(&mut self, index: usize, now: Time) {
        self.ranks[index].obstructed_until = Some(now + RETRY_OBSTRUCTED);
    }

    pub(super) fn is_obstructed(&self, index: usize, now: Time) -> bool {
        self.ranks[index].obstructed_until.is_some_and(|until| now < until)
    }

    /// No order takes these nodes through in fewer rounds.
    pub(super) fn fewest_rounds(&self, nodes: impl Iterator<Item = usize>, options: &RollOptions) -> usize {
        let mut groups: BTreeMap<_, FixedBitSet> = BTreeMap::new();
        nodes.for_each(|index| groups.entry(&self.groups[index]).or_default().grow_and_insert(index));
        let most = options.most_unavailable(self.ranks.len());
        let by_group =
            groups.values().map(|nodes| self.conflicts.fewest_rounds(nodes).max(nodes.count_ones(..).div_ceil(most)));
        let count: usize = groups.values().map(|nodes| nodes.count_ones(..)).sum();
        let canaries = options.canary.min(count);
        by_group.sum::<usize>().max(canaries.div_ceil(most) + (count - canaries).div_ceil(most))
    }
}
