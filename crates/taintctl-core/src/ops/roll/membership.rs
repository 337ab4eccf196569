//! Which nodes a run is about, going by what was asked and by the marks of an earlier run.

use std::collections::BTreeSet;
use std::time::Duration;

use super::newcomers::Nodes;
use super::options::{Goal, Proof, RollOptions, Selection, has_version};
use super::reasons::Refused;
use crate::Text;
use crate::api::roll_marks::{RollMark, RollStage};
use crate::api::time::Time;
use crate::api::{Node, Readiness};

/// The API rounds times down, and its clock is known only to a second.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

pub(super) struct Membership<'a> {
    /// By name, each with the mark that it is to begin with.
    pub(super) members: Vec<(&'a Node, RollMark)>,
    /// Selected nodes that are no part of the unfinished roll.
    pub(super) left_alone: Vec<Text>,
    pub(super) is_resumed: bool,
}

fn own_mark<'a>(node: &'a Node, id: &str) -> Option<&'a RollMark> {
    node.marks.roll.as_deref().filter(|mark| mark.roll == id)
}

/// The other rolls that have marks on the selected nodes.
pub(super) fn other_rolls(nodes: &Nodes, options: &RollOptions) -> BTreeSet<Text> {
    let id = options.id();
    let selected = nodes.objects().filter(|node| options.selection.includes(node));
    selected.filter_map(|node| Some(node.marks.roll.as_ref()?.roll.clone())).filter(|other| *other != id).collect()
}

/// A node that an unfinished roll has replaced is no mistake.
pub(super) fn check_names(nodes: &Nodes, options: &RollOptions) -> Result<(), Refused> {
    let Selection::Named(names) = &options.selection else { return Ok(()) };
    let id = options.id();
    match names.iter().find(|name| nodes.get(*name).is_none()) {
        Some(name) if nodes.objects().all(|node| own_mark(node, &id).is_none()) => {
            Err(Refused::UnknownNode(name.clone()))
        }
        _ => Ok(()),
    }
}

impl<'a> Membership<'a> {
    pub(super) fn of(nodes: &'a Nodes, options: &RollOptions, now: Time) -> Self {
        let RollOptions { goal, selection, .. } = options;
        let id = options.id();
        let own = || nodes.objects().filter_map(|node| own_mark(node, &id));
        let earlier = own().map(|mark| mark.began).min();
        let began = earlier.unwrap_or(Time::from_seconds(now.millis() / 1000));
        let replaces = *goal == Goal::Maintain(Proof::Replaced);
        // Every node is marked before any starts, and the marks come off once none is left to do.
        let is_unmarked_done = match replaces {
            true => own().any(|mark| mark.stage != RollStage::Waiting),
            false => earlier.is_some() && own().all(|mark| matches!(mark.stage, RollStage::Done | RollStage::Skipped)),
        };

        let mut membership = Self { members: Vec::new(), left_alone: Vec::new(), is_resumed: earlier.is_some() };
        for node in nodes.objects().filter(|node| selection.includes(node) || own_mark(node, &id).is_some()) {
            match node.marks.roll.as_deref() {
                None if is_unmarked_done || earlier.is_some_and(|began| has_joined_since(node, began)) => {
                    membership.left_alone.push(node.name().into());
                }
                None if *goal == Goal::Undo => {}
                old => {
                    let stage = stage_of(node, &id, goal);
                    let moved = own_mark(node, &id).map(|mark| mark.moved.clone()).unwrap_or_default();
                    let mark = RollMark { roll: id.clone(), began, stage, moved, ..old.cloned().unwrap_or_default() };
                    membership.members.push((node, mark));
                }
            }
        }
        let count = own().filter_map(|mark| mark.nodes).max().or(replaces.then_some(membership.members.len() as u32));
        membership.members.iter_mut().for_each(|(_, mark)| mark.nodes = count);
        membership
    }
}

fn has_joined_since(node: &Node, began: Time) -> bool {
    node.created.is_some_and(|created| created > began + CLOCK_SLACK)
}

/// How many nodes an earlier run's command has deleted, for which no other is ready yet. `mark` is any of this roll's,
/// which now has this many `members`.
pub(super) fn missing_nodes(nodes: &Nodes, selection: &Selection, mark: &RollMark, members: usize) -> usize {
    let lacking = (mark.nodes.unwrap_or(0) as usize).saturating_sub(members);
    let is_successor = |node: &&Node| {
        let belongs = match selection {
            Selection::Named(_) => node.created >= Some(mark.began),
            Selection::Selected(_) => selection.includes(node),
        };
        belongs && node.marks.roll.is_none() && node.readiness == Readiness::Ready
    };
    lacking - nodes.objects().filter(is_successor).take(lacking).count()
}

/// What another roll has done may have been other work, so it counts for nothing. A node that it has left out of
/// service goes first, unless it has retired it.
fn stage_of(node: &Node, id: &str, goal: &Goal) -> RollStage {
    let old = node.marks.roll.as_deref();
    let stage = old.map_or(RollStage::Waiting, |mark| mark.stage);
    let is_own = own_mark(node, id).is_some();
    let is_held = stage != RollStage::Done && old.is_some_and(|mark| !mark.set.is_empty());
    match goal {
        Goal::Undo => stage,
        _ if is_own && stage == RollStage::Done => stage,
        Goal::Maintain(_) if is_own && stage.is_out() => stage,
        _ if is_held => RollStage::Draining,
        Goal::Maintain(Proof::Version(version)) if has_version(node, version) => RollStage::Done,
        _ => RollStage::Waiting,
    }
}
