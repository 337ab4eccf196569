//! A roll as it happens: a line for each event, and on a terminal the nodes under way too.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use taintctl_core::Text;
use taintctl_core::answers::plan::{describe_hold, describe_skip};
use taintctl_core::answers::wording::{describe_phase, why_anew};
use taintctl_core::api::prose::{count, list, sample, span};
use taintctl_core::api::roll_record::Hook;
use taintctl_core::api::time::Time;
use taintctl_core::ops::drain::Report;
use taintctl_core::ops::roll::{
    Goal, Hold, NodePhase, NodeStatus, Origin, Refused, Roll, RollOptions, RollReport, RollStatus, Stop,
};

use super::live::Live;
use super::note;
use super::roll_summary::done_word;

const LIVE_NODES: usize = 12;
/// A log names what a node waits for once it has done so for this long, and again each time that has doubled.
const LONG_WAIT: Duration = Duration::from_secs(5);
/// What holds the whole roll is named as it begins, and again after twice this.
const LONG_HOLD: Duration = Duration::from_secs(15);
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct RollLog {
    live: Live,
    goal: Goal,
    nodes: usize,
    /// The last hold that has been told of.
    hold: Option<String>,
    /// When that began, and how long it was when last named.
    hold_time: (Instant, Duration),
    is_paused: bool,
    /// For each node under way: when its phase began, when that was first seen, and how long it was when last named.
    waits: HashMap<Text, (Time, Instant, Duration)>,
    looked_at: Instant,
    end: Option<Result<Box<RollStatus>, Refused>>,
}

impl RollLog {
    pub(crate) fn new(options: &RollOptions) -> Self {
        let goal = options.goal.clone();
        Self {
            live: Live::new(None),
            goal,
            nodes: 0,
            hold: None,
            hold_time: (Instant::now(), LONG_HOLD),
            is_paused: false,
            waits: HashMap::new(),
            looked_at: Instant::now(),
            end: None,
        }
    }

    /// Prints a line above what the terminal shows.
    pub(crate) fn aside(&self) -> impl Fn(&str) + Clone + Send + use<> {
        self.live.aside()
    }

    pub(crate) fn show(&mut self, roll: &Roll, reports: Vec<RollReport>, now: Time) {
        let mut events =
            Vec::from_iter(reports.into_iter().filter_map(|report| self.take(report, &roll.status(), now)));
        if self.live.is_hidden() && self.looked_at.elapsed() >= LOOK_INTERVAL {
            self.looked_at = Instant::now();
            events.extend(self.long_waits(&roll.status()));
        }
        for event in events {
            self.live.above(|| note(format_args!("{} {event}", jiff::Timestamp::now().strftime("%TZ"))));
        }
        if !self.live.is_hidden() && self.has_begun() {
            self.live.show(&self.progress(&roll.status(), now));
        }
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.nodes > 0
    }

    fn long_waits(&mut self, status: &RollStatus) -> Vec<String> {
        let mut before = std::mem::take(&mut self.waits);
        let mut lines = Vec::new();
        for NodeStatus { name, phase, since, .. } in status.nodes_in(NodePhase::is_under_way) {
            let known = before.remove(name).filter(|(known, ..)| known == since);
            let (since, seen, mut named) = known.unwrap_or((*since, Instant::now(), Duration::ZERO));
            if seen.elapsed() >= LONG_WAIT.max(named * 2) {
                named = seen.elapsed();
                lines.push(format!("node/{name} after {}: {}", span(named), self.describe(phase)));
            }
            self.waits.insert(name.clone(), (since, seen, named));
        }
        let (began, named) = &mut self.hold_time;
        if let Some(hold) = self.hold.as_ref().filter(|_| self.waits.is_empty() && began.elapsed() >= *named * 2) {
            *named = began.elapsed();
            lines.push(format!("still waiting after {}: {hold}", span(*named)));
        }
        lines
    }

    /// The report's line.
    fn take(&mut self, report: RollReport, status: &RollStatus, now: Time) -> Option<String> {
        Some(match report {
            RollReport::Drain(report) => return self.take_from_drain(report),
            RollReport::Doubting { holder, wait } => {
                format!("waiting {} to see whether the roll of {holder} is alive", span(wait))
            }
            RollReport::NotRenewed(failure) => {
                format!("nothing is changed or run until the roll's Lease can be renewed: {failure}")
            }
            RollReport::Began(status) => {
                self.nodes = status.nodes.len();
                beginning(&status)
            }
            RollReport::AwaitingJobs { node, pods, limit } => {
                format!("node/{node} cordoned; {} may take {} to end", sample(pods, 3), span(limit))
            }
            RollReport::RunningHook { hook, node } => format!("node/{node} running --{}", hook.name()),
            RollReport::HookFailed { hook: Hook::Before, .. } => return None,
            RollReport::HookFailed { hook: Hook::After, node, failure } => {
                format!("node/{node} failed: its --after {failure}")
            }
            RollReport::Started(node) => format!("node/{node} draining"),
            RollReport::Emptied(node) => format!("node/{node} empty"),
            RollReport::Resumed(node) => format!("node/{node} had its command started by an earlier run"),
            RollReport::Running { node, is_repeat: false } => format!("node/{node} running the command"),
            RollReport::Running { node, is_repeat: true } => {
                format!("node/{node} shows no proof that counts, so running the command again")
            }
            RollReport::CutOff { node, exit } => {
                format!("node/{node} command {exit}, as a reboot can make it; the proof decides")
            }
            RollReport::Back { node, successor: None } => format!("node/{node} back"),
            RollReport::Back { node, successor: Some(new) } => format!("node/{node} replaced by {new}"),
            RollReport::Done { node, done } => {
                let left = status
                    .time_left(now)
                    .filter(|time| time.as_secs() > 0)
                    .map(|time| format!("; about {} left", span(time)));
                format!("node/{node} {} ({done} of {}){}", done_word(&self.goal), self.nodes, left.unwrap_or_default())
            }
            RollReport::PutBack { node, why: None } => format!("node/{node} put back"),
            RollReport::PutBack { node, why: Some(why) } => {
                format!("node/{node} put back, to be tried again: {}", describe_skip(&why))
            }
            RollReport::Skipped { node, why } => format!("node/{node} skipped: {}", describe_skip(&why)),
            RollReport::Failed { node, why } => format!("node/{node} failed: {why}"),
            RollReport::NotNeeded(node) => format!("node/{node} has no need of the roll any more"),
            RollReport::Gone(node) => format!("node/{node} has been deleted"),
            RollReport::Held(hold) => {
                let is_usual = matches!(hold, None | Some(Hold::MaxUnavailable(_) | Hold::AfterHook(_)));
                let was_paused = std::mem::replace(&mut self.is_paused, matches!(hold, Some(Hold::Paused(_))));
                let old = std::mem::replace(&mut self.hold, hold.as_ref().map(describe_hold));
                if old != self.hold {
                    self.hold_time = (Instant::now(), LONG_HOLD);
                }
                if was_paused && !self.is_paused && is_usual {
                    return Some("the pause is lifted".to_owned());
                }
                format!("waiting: {}", self.hold.as_ref().filter(|_| !is_usual && old != self.hold)?)
            }
            RollReport::Stopping(stop @ Stop::Interrupt) => {
                format!(
                    "no more nodes start, as {stop}; nodes that are out are seen back into service, unless you interrupt again"
                )
            }
            RollReport::Stopping(stop) => format!("no more nodes start, as {stop}"),
            RollReport::Undone(node) => format!("node/{node} undone"),
            RollReport::NotTidied { node, failure } => format!("node/{node} keeps its marks: {failure}"),
            RollReport::Ended(status) => return self.end.replace(Ok(status)).and(None),
            RollReport::Refused(refusal) => return self.end.replace(Err(refusal)).and(None),
        })
    }

    fn take_from_drain(&self, report: Report) -> Option<String> {
        Some(match report {
            Report::Gone(pod) => {
                // A terminal shows what is left, and a line for each pod would push the nodes' lines away.
                return self.live.is_hidden().then(|| format!("pod {pod} evicted"));
            }
            Report::Retrying { pod, reason } => {
                return self.live.is_hidden().then(|| format!("pod {pod} waits: {reason}"));
            }
            Report::Pacing(pod) => {
                return self.live.is_hidden().then(|| format!("pod {pod} waits for another replica to be ready"));
            }
            Report::Unmanaged(pods) => format!("deleting pods that no controller recreates: {}", list(pods)),
            Report::CameBack { pod, node } => format!("pod {pod} came back to node {node}, and stays"),
            Report::Surged { deployment, replicas, node } => {
                format!("{deployment} has {replicas} replicas until node {node} is drained")
            }
            Report::Leftover(leftover) => leftover.to_string(),
            Report::NotReplaced(wait) => format!("no longer waiting for {wait}, as it makes no new pod"),
            _ => return None,
        })
    }

    fn progress(&self, status: &RollStatus, now: Time) -> Vec<String> {
        let under_way = Vec::from_iter(status.nodes_in(NodePhase::is_under_way));
        let waiting = status.nodes_in(NodePhase::is_left).count();
        let to_go = status.time_left(now).unwrap_or_default();
        let mut lines = vec![format!(
            "{} done, {} under way, {waiting} waiting; about {} left",
            status.nodes_in(NodePhase::is_done).count(),
            under_way.len(),
            span(Duration::from_secs(to_go.as_secs().max(1)))
        )];
        let shown = under_way.iter().take(LIVE_NODES);
        lines.extend(shown.map(|node| format!("  {}: {}", node.name, self.describe(&node.phase))));
        lines.extend(under_way.get(LIVE_NODES).map(|_| format!("  and {} more", under_way.len() - LIVE_NODES)));
        if let Some((hold, _)) = &status.hold {
            lines.push(format!(
                "  {}: {}",
                if waiting > 0 { "the others wait" } else { "waiting" },
                describe_hold(hold)
            ));
        }
        lines
    }

    fn describe(&self, phase: &NodePhase) -> String {
        describe_phase(phase, &self.goal).map(|why| why.message).unwrap_or_default()
    }

    /// The last status, or why there is none.
    pub(crate) fn finish(self) -> Result<Box<RollStatus>, Refused> {
        self.live.clear();
        self.end.expect("a roll's last report says how it has ended")
    }
}

fn beginning(status: &RollStatus) -> String {
    let nodes_in = |test: fn(&NodePhase) -> bool| status.nodes_in(test).count();
    let (done, unneeded) =
        (nodes_in(|phase| *phase == NodePhase::DoneBefore), nodes_in(|phase| *phase == NodePhase::NotNeeded));
    let is_carried_on = status.origin == Origin::CarriedOn;
    let lead = if is_carried_on { "carrying on with" } else { "beginning with" };
    let mut text = format!("{lead} {}", count(nodes_in(NodePhase::is_left), "node"));
    text.extend(why_anew(status.origin).map(|why| format!(", anew, as {why}")));
    let changed = if is_carried_on { &status.changed_commands[..] } else { &[] };
    let named = [
        ("marked as done, and showing otherwise", &status.contradicted[..]),
        ("no part of this roll", &status.left_alone),
        ("not as in the last run", changed),
    ];
    text.extend(
        [(done, "done already"), (unneeded, "not needed")]
            .iter()
            .filter(|(nodes, _)| *nodes > 0)
            .map(|(nodes, what)| format!("; {nodes} {what}")),
    );
    text.extend(
        named
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(what, names)| format!("; {what}: {}", sample(*names, 5))),
    );
    text
}
