//! A roll as it happens: a line for each event, on a terminal the nodes under way too, and a summary at the end.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use taintctl_core::Text;
use taintctl_core::answers::plan::{causes_of, describe_hold, describe_skip, group_by_cause};
use taintctl_core::answers::wording::{ending, why_anew};
use taintctl_core::api::prose::{count, list, sample, span};
use taintctl_core::api::time::Time;
use taintctl_core::ops::drain::Report;
use taintctl_core::ops::roll::{
    Ailment, Fault, Goal, Hold, NodePhase, NodeStatus, Origin, Refused, Roll, RollOptions, RollReport, RollStatus, Stop,
};

use super::live::Live;
use super::{error, line, note};

const LIVE_NODES: usize = 12;
const NAMED_NODES: usize = 20;
/// A log names what a node waits for once it has done so for this long, and again each time that has doubled.
const LONG_WAIT: Duration = Duration::from_secs(5);
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct RollLog {
    live: Live,
    goal: Goal,
    began: Instant,
    forecast: Duration,
    nodes: usize,
    /// The last hold that has been told of.
    hold: Option<String>,
    /// For each node under way: when its phase began, when that was first seen, and how long it was when last named.
    waits: HashMap<Text, (Time, Instant, Duration)>,
    looked_at: Instant,
    end: Option<Result<Box<RollStatus>, Refused>>,
}

impl RollLog {
    pub(crate) fn new(options: &RollOptions, forecast: Duration) -> Self {
        let goal = options.goal.clone();
        let began = Instant::now();
        Self {
            live: Live::new(None),
            goal,
            began,
            forecast,
            nodes: 0,
            hold: None,
            waits: HashMap::new(),
            looked_at: began,
            end: None,
        }
    }

    /// Prints a line above what the terminal shows.
    pub(crate) fn aside(&self) -> impl Fn(&str) + Clone + Send + use<> {
        self.live.aside()
    }

    pub(crate) fn show(&mut self, roll: &Roll, reports: Vec<RollReport>) {
        let mut events = Vec::from_iter(reports.into_iter().filter_map(|report| self.take(report)));
        if self.live.is_hidden() && self.looked_at.elapsed() >= LOOK_INTERVAL {
            self.looked_at = Instant::now();
            events.extend(self.long_waits(&roll.status()));
        }
        for event in events {
            self.live.above(|| note(format_args!("{} {event}", jiff::Timestamp::now().strftime("%TZ"))));
        }
        if !self.live.is_hidden() && self.has_begun() {
            self.live.show(&self.progress(&roll.status()));
        }
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.nodes > 0
    }

    /// `None` for a roll that was refused.
    pub(crate) fn last_status(&self) -> Option<&RollStatus> {
        self.end.as_ref()?.as_deref().ok()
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
        lines
    }

    /// The report's line.
    fn take(&mut self, report: RollReport) -> Option<String> {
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
                let (done, left_alone) = (status.nodes_in(NodePhase::is_done).count(), &status.left_alone);
                let lead = if status.origin == Origin::CarriedOn { "carrying on with" } else { "beginning with" };
                let mut text = format!("{lead} {}", count(self.nodes - done, "node"));
                text.extend(why_anew(status.origin).map(|why| format!(", anew, as {why}")));
                let again = sample(&status.contradicted, 5);
                text.extend((!again.is_empty()).then(|| format!("; marked as done, and showing otherwise: {again}")));
                text.extend((done > 0).then(|| format!("; {done} done already")));
                text.extend(
                    (!left_alone.is_empty()).then(|| format!("; no part of this roll: {}", sample(left_alone, 5))),
                );
                text
            }
            RollReport::Started(node) => format!("node/{node} draining"),
            RollReport::Emptied(node) => format!("node/{node} empty"),
            RollReport::Resumed(node) => format!("node/{node} had its command started by an earlier run"),
            RollReport::Running { node, is_repeat: false } => format!("node/{node} running the command"),
            RollReport::Running { node, is_repeat: true } => {
                format!("node/{node} shows no proof that counts, so running the command again")
            }
            RollReport::CutOff { node, exit } => {
                format!("node/{node} command {}, as a reboot can make it; the proof decides", ending(exit))
            }
            RollReport::Back { node, successor: None } => format!("node/{node} back"),
            RollReport::Back { node, successor: Some(new) } => format!("node/{node} replaced by {new}"),
            RollReport::Done { node, done } => format!("node/{node} {} ({done} of {})", self.done_word(), self.nodes),
            RollReport::PutBack { node, why: None } => format!("node/{node} put back"),
            RollReport::PutBack { node, why: Some(why) } => {
                format!("node/{node} put back, to be tried again: {}", describe_skip(&why))
            }
            RollReport::Skipped { node, why } => format!("node/{node} skipped: {}", describe_skip(&why)),
            RollReport::Failed { node, why } => format!("node/{node} failed: {why}"),
            RollReport::Gone(node) => format!("node/{node} has been deleted"),
            RollReport::Held(hold) => {
                let is_usual = matches!(hold, None | Some(Hold::MaxUnavailable(_)));
                let old = std::mem::replace(&mut self.hold, hold.as_ref().map(describe_hold));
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

    fn done_word(&self) -> &'static str {
        match self.goal {
            Goal::Maintain(_) => "done",
            Goal::Retire => "retired",
            Goal::Undo => "undone",
        }
    }

    fn progress(&self, status: &RollStatus) -> Vec<String> {
        let under_way = Vec::from_iter(status.nodes_in(NodePhase::is_under_way));
        let waiting = status.nodes_in(NodePhase::is_left).count();
        let elapsed = self.began.elapsed();
        // The forecast knows the order, and the nodes that are done know the real pace.
        let to_go = match status.nodes_in(|phase| *phase == NodePhase::Done).count() {
            0 => self.forecast.saturating_sub(elapsed),
            done => elapsed.mul_f64((waiting + under_way.len()) as f64 / (done as f64 + under_way.len() as f64 / 2.0)),
        };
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
        match (phase, &self.goal) {
            (NodePhase::Cordoning, _) => "cordoning".to_owned(),
            (NodePhase::LeavingBalancers, _) => "leaving the load balancers".to_owned(),
            (NodePhase::Draining(waits), _) => waits
                .first()
                .map_or("draining".to_owned(), |first| format!("{} to go; waiting for {first}", waits.len())),
            (NodePhase::Detaching, _) => "waiting for its volumes to detach".to_owned(),
            (NodePhase::AwaitingClearance(Some(hold)), _) => {
                format!("empty; its command waits, as {}", describe_hold(hold))
            }
            (NodePhase::AwaitingClearance(None), _) => "empty; waiting for a look at the cluster".to_owned(),
            (NodePhase::AwaitingEarlierCommand, _) => {
                "waiting for the command of an earlier run to end, which --assume-ended overrules".to_owned()
            }
            (NodePhase::AwaitingKubelet, _) => "waiting for its kubelet to report since the command".to_owned(),
            (NodePhase::RunningCommand, _) => "running the command".to_owned(),
            (NodePhase::AwaitingProof, Goal::Maintain(proof)) => format!("waiting for {proof}"),
            (NodePhase::Returning(lacks), _) if !lacks.is_empty() => format!("back; waiting for {}", list(lacks)),
            _ => "waiting for the API server".to_owned(),
        }
    }

    /// Prints the summary, and returns whether anything is left to do. It fails if the user has named no real node.
    pub(crate) fn finish(mut self) -> Result<bool> {
        self.live.clear();
        match self.end.take().expect("a roll's last report says how it has ended") {
            Ok(status) => {
                self.summary(&status).iter().try_for_each(line)?;
                Ok(!status.is_success())
            }
            Err(refusal @ Refused::UnknownNode(_)) => bail!(refusal),
            Err(refusal) => {
                error(refusal);
                Ok(true)
            }
        }
    }

    fn summary(&self, status: &RollStatus) -> Vec<String> {
        let names = |test: fn(&NodePhase) -> bool| Vec::from_iter(status.nodes_in(test).map(|node| &node.name));
        let mut lines = vec![match (&self.goal, names(|phase| *phase == NodePhase::Undone).len()) {
            (Goal::Undo, 0) if status.is_success() => "No roll has left anything on these nodes.".to_owned(),
            (Goal::Undo, undone) => format!("{} undone.", count(undone, "node")),
            _ => format!(
                "{} of {} {} in {}, with {}.",
                names(NodePhase::is_done).len(),
                count(status.nodes.len(), "node"),
                self.done_word(),
                span(Duration::from_secs(self.began.elapsed().as_secs())),
                count(status.evictions, "eviction")
            ),
        }];
        for NodeStatus { name, phase, .. } in &status.nodes {
            if let NodePhase::Failed(why) = phase {
                let is_in_use = matches!(why, Fault::Unhealthy { ailment: Ailment::BackInUse, .. });
                lines.push(format!("Failed{}: {name}, as {why}", if is_in_use { "" } else { ", and still cordoned" }));
            }
        }
        if let Some(stop @ (Stop::Unrecovered { .. } | Stop::Api(_))) = &status.stop {
            lines.push(format!("Failed, as {stop}"));
        }
        let skipped = Vec::from_iter(status.nodes.iter().filter_map(|node| match &node.phase {
            NodePhase::Skipped(why) => Some((&node.name, causes_of(why))),
            _ => None,
        }));
        for group in group_by_cause(skipped.iter().map(|(node, causes)| (*node, &causes[..]))) {
            lines.push(format!("Skipped: {}: {}", sample(group.nodes, NAMED_NODES), group.message));
        }
        let kept_cordons = status.nodes.iter().filter(|node| node.stays_cordoned && node.phase.is_done());
        let down = status.nodes.iter().filter(|node| node.is_down && node.phase == NodePhase::NotNeeded);
        for (what, nodes) in [
            ("Deleted meanwhile", names(|phase| *phase == NodePhase::Gone)),
            ("Still to do", names(NodePhase::is_left)),
            ("Still cordoned, in maintenance", names(|phase| *phase == NodePhase::LeftInMaintenance)),
            ("Done, and cordoned by somebody else", kept_cordons.map(|node| &node.name).collect()),
            ("Not Ready, and had the version already", down.map(|node| &node.name).collect()),
            ("Still marked", status.untidy.iter().map(|(node, _)| node).collect()),
        ] {
            lines.extend((!nodes.is_empty()).then(|| format!("{what}: {}", sample(&nodes, NAMED_NODES))));
        }
        if !status.is_success() && self.goal != Goal::Undo {
            lines
                .push("The same command carries on from here, and --undo takes back what the roll has set.".to_owned());
        }
        let has_had_command =
            |phase: &NodePhase| matches!(phase, NodePhase::Failed(Fault::Unhealthy { .. } | Fault::NotUsable { .. }));
        if matches!(self.goal, Goal::Maintain(_)) && !names(has_had_command).is_empty() {
            lines.push(
                "A node that has had the command must be repaired first. With --restart it gets the command again."
                    .to_owned(),
            );
        }
        lines
    }
}
