//! Which roll a run belongs to, which nodes it is about, and how much of what their marks say still counts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::newcomers::Nodes;
use super::options::{Goal, Proof, RollOptions, Selection, has_version};
use super::reasons::{Refused, Skip};
use super::status::{NodePhase, Origin};
use super::steering::Need;
use crate::Text;
use crate::api::names::short_hash;
use crate::api::roll_marks::{RollMark, RollStage, Setting};
use crate::api::time::Time;
use crate::api::{Node, Readiness};

/// The API rounds times down, and its clock is known only to a second.
const CLOCK_SLACK: Duration = Duration::from_secs(2);
/// What an older roll has done is taken for other work.
pub const PROGRESS_LASTS: Duration = Duration::from_secs(7 * 24 * 3600);

pub(super) struct Membership<'a> {
    /// By name.
    pub(super) members: Vec<Member<'a>>,
    pub(super) origin: Origin,
    /// Selected nodes that are no part of the unfinished roll.
    pub(super) left_alone: Vec<Text>,
    /// Nodes that are marked as done, and show that they are not.
    pub(super) contradicted: Vec<Text>,
}

pub(super) struct Member<'a> {
    pub(super) node: &'a Node,
    /// What it is to begin with.
    pub(super) mark: RollMark,
    pub(super) phase: NodePhase,
}

impl Member<'_> {
    /// Whether it is in service, and still to do. Any other node is done, or has been found to need the roll.
    pub(super) fn is_untouched(&self) -> bool {
        self.phase == NodePhase::Waiting && self.mark.stage == RollStage::Waiting
    }

    fn with_need(mut self, needs: Option<&BTreeMap<Text, Need>>) -> Self {
        // If it still were, the run would have been refused.
        self.mark.is_still_needed &= needs.is_none();
        if self.phase == NodePhase::DoneBefore
            && matches!(needs.and_then(|it| it.get(self.node.name())), Some(Need::Yes(_)))
        {
            let RollMark { roll, began, of, until, moved, .. } = self.mark;
            let mark = RollMark { roll, began, of, until, moved, ..RollMark::default() };
            return Self { mark, phase: NodePhase::Waiting, ..self };
        }
        let Some(needs) = needs.filter(|_| self.is_untouched()) else { return self };
        let (stage, phase) = match needs.get(self.node.name()) {
            Some(Need::Yes(_)) => return self,
            Some(Need::No) => (RollStage::Done, NodePhase::NotNeeded),
            Some(Need::Broken(question, exit)) => {
                (RollStage::Skipped, NodePhase::Skipped(Skip::NeedUnknown(Some((*question, exit.clone())))))
            }
            Some(Need::NotAsked) | None => (RollStage::Skipped, NodePhase::Skipped(Skip::NeedUnknown(None))),
        };
        Self { mark: RollMark { stage, is_unneeded: stage == RollStage::Done, ..self.mark }, phase, ..self }
    }
}

fn own_mark<'a>(node: &'a Node, id: &str) -> Option<&'a RollMark> {
    node.marks.roll.as_deref().filter(|mark| mark.roll == id)
}

fn hash_of_names<'a>(nodes: impl Iterator<Item = &'a Node>) -> Text {
    short_hash(&Vec::from_iter(nodes.map(Node::name)).join(" ")).into()
}

/// The ID of the unfinished roll over these same nodes, however they were named or selected then, or else a new one.
pub(super) fn id_of(nodes: &Nodes, options: &RollOptions) -> Text {
    let new_id = options.new_id();
    let mut marked: BTreeMap<&Text, Vec<(&Node, &RollMark)>> = BTreeMap::new();
    for node in nodes.objects() {
        node.marks.roll.iter().for_each(|mark| marked.entry(&mark.roll).or_default().push((node, mark)));
    }
    let is_same = |members: &Vec<(&Node, &RollMark)>| {
        let first = members[0].1;
        let selected = || nodes.objects().filter(|node| options.selection.includes(node));
        let older =
            || selected().filter(|node| own_mark(node, &first.roll).is_some() || !has_joined_since(node, first));
        // A roll with nothing left to do may have had more nodes than still have its marks.
        let is_open = members.iter().any(|(_, mark)| mark.stage != RollStage::Done);
        let has_same_nodes = hash_of_names(older()) == first.of || (is_open && older().count() == members.len());
        let has_same_goal = (first.until == Goal::RETIRED) == (options.goal == Goal::Retire);
        has_same_goal && members.iter().all(|(node, _)| options.selection.includes(node)) && has_same_nodes
    };
    let same = marked.into_iter().filter(|(id, members)| **id == new_id || is_same(members));
    same.max_by_key(|(_, members)| members[0].1.began).map_or(new_id, |(id, _)| id.clone())
}

/// The IDs of the other rolls that have marks on the selected nodes, each with its nodes that are not selected.
pub(super) type Overlaps = BTreeMap<Text, BTreeSet<Text>>;

pub(super) fn other_rolls(nodes: &Nodes, selection: &Selection, id: &str) -> Overlaps {
    let marked = nodes.objects().filter_map(|node| Some((node, &node.marks.roll.as_ref()?.roll)));
    let (selected, elsewhere): (Vec<_>, Vec<_>) = marked.partition(|(node, _)| selection.includes(node));
    let mut others = Overlaps::from_iter(
        selected.into_iter().filter(|(_, roll)| *roll != id).map(|(_, roll)| (roll.clone(), BTreeSet::new())),
    );
    for (node, roll) in elsewhere {
        others.get_mut(roll).into_iter().for_each(|nodes| _ = nodes.insert(node.name().into()));
    }
    others
}

/// A node that an unfinished roll has replaced is no mistake.
pub(super) fn check_names(nodes: &Nodes, options: &RollOptions, id: &str) -> Result<(), Refused> {
    let (Selection::Named(names), false) = (&options.selection, options.ignores_missing) else { return Ok(()) };
    match names.iter().find(|name| nodes.get(*name).is_none()) {
        Some(name) if nodes.objects().all(|node| own_mark(node, id).is_none()) => {
            Err(Refused::UnknownNode(name.clone()))
        }
        _ => Ok(()),
    }
}

/// What the marks of one ID say as a whole.
struct Earlier<'a> {
    /// A roll that begins anew leaves older marks for a moment.
    newest: &'a RollMark,
    has_begun: bool,
    is_closing: bool,
    is_all_done: bool,
}

impl<'a> Earlier<'a> {
    fn of(nodes: &'a Nodes, id: &'a str) -> Option<Self> {
        let own = || nodes.objects().filter_map(|node| own_mark(node, id));
        let newest = own().max_by_key(|mark| mark.began)?;
        let current = || own().filter(|mark| mark.began == newest.began);
        Some(Self {
            newest,
            has_begun: current().any(|mark| mark.stage != RollStage::Waiting),
            is_closing: current().any(|mark| mark.is_closing),
            is_all_done: current().all(|mark| mark.stage == RollStage::Done),
        })
    }

    fn mark_of<'n>(&self, node: &'n Node) -> Option<&'n RollMark> {
        own_mark(node, &self.newest.roll).filter(|mark| mark.began == self.newest.began)
    }

    /// Whether a node that has no mark needs none: it is new, or its mark has been taken off as the roll ended.
    fn excuses(&self, node: &Node, goal: &Goal) -> bool {
        let may_be_successor = *goal == Goal::Maintain(Proof::Replaced) && self.has_begun;
        let is_successor = may_be_successor && node.created.is_none_or(|created| created >= self.newest.began);
        // A retired node may be in use again, and to retire it twice does no harm.
        let is_closed = self.is_closing && *goal != Goal::Retire;
        node.marks.roll.is_none() && (is_closed || is_successor || has_joined_since(node, self.newest))
    }

    fn origin(&self, nodes: &Nodes, options: &RollOptions, now: Time) -> Origin {
        let RollOptions { goal, selection, .. } = options;
        let has_left = |node: &Node| selection.includes(node) && node.marks.roll.is_none() && !self.excuses(node, goal);
        if *goal == Goal::Undo {
            Origin::CarriedOn
        } else if options.restart {
            Origin::Restarted
        } else if now.since(self.newest.began) > PROGRESS_LASTS {
            Origin::Expired
        } else if !self.newest.until.is_empty() && self.newest.until != goal.word() {
            Origin::OtherProof
        } else if self.is_all_done && nodes.objects().any(has_left) {
            // Its last nodes have been done by name, or given up.
            Origin::FinishedElsewhere
        } else {
            Origin::CarriedOn
        }
    }
}

impl<'a> Membership<'a> {
    pub(super) fn of(nodes: &'a Nodes, options: &RollOptions, id: &'a str, now: Time) -> Self {
        let RollOptions { goal, selection, .. } = options;
        let earlier = Earlier::of(nodes, id);
        let origin = earlier.as_ref().map_or(Origin::New, |earlier| earlier.origin(nodes, options, now));
        let last_began = earlier.as_ref().map(|earlier| earlier.newest.began);
        let carried_on = earlier.filter(|_| origin == Origin::CarriedOn);
        let counted = |node| carried_on.as_ref()?.mark_of(node);

        let is_concerned = |node: &&'a Node| match goal {
            Goal::Undo => own_mark(node, id).is_some() || (selection.includes(node) && node.marks.roll.is_some()),
            _ => selection.includes(node) || counted(node).is_some(),
        };
        let needs = options.steering.needs.as_ref();
        let is_excused = |node: &&Node| {
            let has_come_since =
                node.marks.roll.is_none() && needs.is_some_and(|needs| !needs.contains_key(node.name()));
            has_come_since || carried_on.as_ref().is_some_and(|earlier| earlier.excuses(node, goal))
        };
        let (left_alone, included): (Vec<_>, Vec<_>) = nodes.objects().filter(is_concerned).partition(is_excused);

        let mut roll = RollMark { roll: id.into(), until: goal.word(), ..RollMark::default() };
        if let Some(Earlier { newest, .. }) = carried_on {
            (roll.began, roll.of, roll.nodes) = (newest.began, newest.of.clone(), newest.nodes);
        } else {
            roll.began =
                last_began.map_or(Time::default(), |last| last + Duration::from_secs(1)).max(RollMark::rounded(now));
            roll.of = hash_of_names(included.iter().copied());
            roll.nodes = (*goal == Goal::Maintain(Proof::Replaced)).then_some(included.len() as u32);
        }
        roll.nodes = roll.nodes.filter(|_| !included.iter().any(|node| node.is_karpenters()));

        let is_contradicted = |node: &&&'a Node| counted(node).is_some_and(|mark| contradicts(node, mark, goal));
        Self {
            origin,
            left_alone: left_alone.iter().map(|node| node.name().into()).collect(),
            contradicted: included.iter().filter(is_contradicted).map(|node| node.name().into()).collect(),
            members: included.iter().map(|&node| member(node, counted(node), &roll, goal).with_need(needs)).collect(),
        }
    }
}

fn has_joined_since(node: &Node, mark: &RollMark) -> bool {
    node.created.is_some_and(|created| created > mark.began + CLOCK_SLACK)
}

/// Whether the mark says that the node is done, and the node itself that it is not.
fn contradicts(node: &Node, mark: &RollMark, goal: &Goal) -> bool {
    let is_retired = mark.set.contains(&Setting::Cordon);
    mark.stage == RollStage::Done
        && match goal {
            Goal::Undo => false,
            Goal::Retire => !(is_retired && node.unschedulable),
            Goal::Maintain(Proof::Version(version)) => !has_version(node, version),
            Goal::Maintain(Proof::Rebooted) => is_retired || (!mark.boot.is_empty() && mark.boot == node.marks.boot),
            Goal::Maintain(Proof::Replaced | Proof::Exited) => is_retired,
        }
}

/// `counted` is the node's mark if it is of the roll that is carried on. What any other roll has done may have been other
/// work. A node that such a roll has left out of service goes first, unless it has retired it.
fn member<'a>(node: &'a Node, counted: Option<&RollMark>, roll: &RollMark, goal: &Goal) -> Member<'a> {
    let old = node.marks.roll.as_deref().cloned().unwrap_or_default();
    let is_maintenance = matches!(goal, Goal::Maintain(_));
    let is_upgraded = matches!(goal, Goal::Maintain(Proof::Version(version)) if has_version(node, version));
    // Whichever roll brings a node back into service, what ran before it went out must run again.
    let is_recently_out =
        old.stage != RollStage::Done && roll.began.since(old.began) <= PROGRESS_LASTS && !old.set.is_empty();
    let moved = if counted.is_some() || is_recently_out { old.moved.clone() } else { Default::default() };
    let anew = |stage| RollMark {
        stage,
        set: old.set.clone(),
        were_off: old.were_off.clone(),
        awaited: if stage == RollStage::Draining { old.awaited.clone() } else { Vec::new() },
        moved: moved.clone(),
        has_handed_over: counted.is_some() && old.has_handed_over,
        ..RollMark::default()
    };
    let (mark, phase) = match counted.map(|mark| mark.stage) {
        _ if *goal == Goal::Undo => return Member { node, mark: old, phase: NodePhase::Waiting },
        Some(RollStage::Done) if !old.is_unneeded && !contradicts(node, &old, goal) => {
            let needed_nothing = is_upgraded && old.command.is_none() && !old.until.is_empty();
            (old, if needed_nothing { NodePhase::NotNeeded } else { NodePhase::DoneBefore })
        }
        Some(stage) if is_maintenance && stage.is_out() => (old, NodePhase::Waiting),
        // Its command may still be running.
        _ if is_maintenance && old.stage == RollStage::Started => {
            (RollMark { is_void: true, moved, ..old }, NodePhase::Waiting)
        }
        _ if old.stage != RollStage::Done && !old.set.is_empty() => (anew(RollStage::Draining), NodePhase::Waiting),
        _ if is_upgraded => (RollMark { is_unneeded: true, ..anew(RollStage::Done) }, NodePhase::NotNeeded),
        _ => (anew(RollStage::Waiting), NodePhase::Waiting),
    };
    let RollMark { roll, began, of, until, nodes, .. } = roll.clone();
    Member { node, mark: RollMark { roll, began, of, until, nodes, ..mark }, phase }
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
