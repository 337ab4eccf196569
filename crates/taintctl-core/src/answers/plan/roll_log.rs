//! Follows a simulated roll from window to window, and makes its schedule.

use std::collections::BTreeMap;
use std::time::Duration;

use super::drain_log::DrainLog;
use super::schedule::{Schedule, Skipped};
use super::skipped::{as_blocker, causes_of, describe_hold, describe_skip, reason_of};
use super::verdict::HazardReason;
use crate::Text;
use crate::api::time::Time;
use crate::ops::drain::{DrainOptions, Mode, Report};
use crate::ops::roll::{
    Hold, NodePhase, NodeStatus, NodeStep, Obstacle, Refused, Roll, RollOptions, RollReport, RollStatus, Skip, Stop,
};
use crate::ops::{ObjectKey, PodKey};
use crate::sim::{Reported, RollHost, Scene, Step};
use crate::state::PodId;

pub(super) struct RollLog {
    pub(super) drains: DrainLog,
    pub(super) surged: Vec<ObjectKey>,
    pub(super) schedule: Schedule,
    /// The status with which each run has ended.
    pub(super) ends: Vec<RollStatus>,
    pub(super) refusal: Option<Refused>,
    windows_used: usize,
    later_runs: Box<dyn Iterator<Item = RollOptions>>,
}

impl RollLog {
    pub(super) fn new(later_runs: impl Iterator<Item = RollOptions> + 'static) -> Self {
        Self {
            drains: DrainLog::default(),
            surged: Vec::new(),
            schedule: Schedule::default(),
            ends: Vec::new(),
            refusal: None,
            windows_used: 0,
            later_runs: Box::new(later_runs),
        }
    }

    pub(super) fn note(&mut self, scene: &mut Scene<'_, '_>, report: Reported, options: &DrainOptions) {
        match report {
            Reported::Roll(RollReport::Ended(status)) => self.note_end(scene, *status),
            Reported::Roll(RollReport::Refused(refusal)) => self.refusal = Some(refusal),
            Reported::Roll(RollReport::AwaitingJobs { pods, limit, .. }) => self.note_jobs(scene, &pods, limit),
            // A drain that fails is tried again, or its node is among the skipped.
            Reported::Drain(Report::Stuck(_)) => {}
            Reported::Drain(Report::NodeEnded { errors, .. }) if !errors.is_empty() => {}
            Reported::Drain(Report::Surged { deployment, .. }) => self.surged.push(deployment),
            other => self.drains.note(scene, other, options),
        }
    }

    /// They are taken to need all their time.
    fn note_jobs(&mut self, scene: &mut Scene<'_, '_>, pods: &[PodKey], limit: Duration) {
        if scene.plane.api.assumptions.relies_on_others {
            let known = &mut self.schedule.jobs.get_or_insert((Vec::new(), limit)).0;
            known.extend(pods.iter().filter_map(|pod| first_pod(scene, pod)));
            let ids = pods.iter().filter_map(|pod| pod.find_in(scene.plane.api.cluster));
            scene.steps.extend(ids.map(|pod| (limit, Step::Complete(pod))));
        }
    }

    fn note_end(&mut self, scene: &mut Scene<'_, '_>, status: RollStatus) {
        let done_before = self.schedule.steps.len();
        self.note_done(scene, &status);
        // The first window may be nearly over.
        let has_got_on = self.schedule.steps.len() > done_before || self.ends.is_empty();
        let is_cut_short = status.stop == Some(Stop::Window) && status.nodes_in(NodePhase::is_left).next().is_some();
        match self.later_runs.next().filter(|_| is_cut_short && has_got_on) {
            Some(next) => {
                let host = RollHost::new(&next);
                scene.steps.push((Duration::ZERO, Step::roll(Roll::new(next, Mode::Forecast, ""), host)));
            }
            None => self.note_undone(scene, &status, has_got_on && !self.ends.is_empty()),
        }
        self.ends.push(status);
    }

    fn note_done(&mut self, scene: &Scene<'_, '_>, status: &RollStatus) {
        let elapsed = |time: Time| time.since(scene.plane.api.assumptions.now);
        let (schedule, is_first) = (&mut self.schedule, self.ends.is_empty());
        let has_worked = status.evictions > 0 || status.nodes.iter().any(|node| node.phase == NodePhase::Done);
        self.windows_used += usize::from(has_worked);
        let window = self.windows_used;
        schedule.pace = schedule.pace.take().or_else(|| pace_of(scene, status));
        for NodeStatus { name, phase, since, started, emptied, alone, unpaced, .. } in &status.nodes {
            let node = name.clone();
            schedule.alone.extend(alone.iter().filter_map(|pod| first_pod(scene, pod)));
            schedule.unpaced.extend(unpaced.iter().cloned());
            match phase {
                NodePhase::Done => {
                    let start = started.map(elapsed).unwrap_or_default();
                    let empty = started.and(*emptied).map_or(start, elapsed);
                    schedule.steps.push(NodeStep { node, start, empty, done: elapsed(*since), window });
                }
                NodePhase::DoneBefore if is_first => schedule.done_before.push(node),
                NodePhase::NotNeeded if is_first => schedule.unneeded.push(node),
                _ => {}
            }
        }
        schedule.steps.sort_by(|a, b| (a.window, a.start, &a.node).cmp(&(b.window, b.start, &b.node)));
    }

    /// For the last run. `is_out_of_windows` is whether a further one would have got on.
    fn note_undone(&mut self, scene: &Scene<'_, '_>, status: &RollStatus, is_out_of_windows: bool) {
        for NodeStatus { name, phase, .. } in &status.nodes {
            let node = name.clone();
            let skipped = match phase {
                NodePhase::Skipped(why) => self.skipped(scene, node, why.clone()),
                NodePhase::Failed(why) => {
                    Skipped::plain(node, HazardReason::Refused, format!("the roll would stop here: {why}"))
                }
                phase if phase.is_left() => left_by(status.stop.as_ref(), node, is_out_of_windows),
                _ => continue,
            };
            self.schedule.skipped.push(skipped);
        }
        self.schedule.skipped.sort_by(|a, b| a.node.cmp(&b.node));
    }

    fn skipped(&mut self, scene: &Scene<'_, '_>, node: Text, mut why: Skip) -> Skipped {
        let mut culprits = Vec::new();
        for obstacle in if let Skip::Obstacles(obstacles) = &mut why { &mut obstacles[..] } else { &mut [] } {
            let Obstacle::Pod(pod, hindrance) = obstacle else { continue };
            let culprit = rename(scene, pod);
            if let Some((pod, blocker)) = culprit.zip(as_blocker(hindrance)) {
                self.drains.blockers.entry(pod).or_default().insert(blocker);
            }
            culprits.push(culprit);
        }
        let (hazard, reason) = reason_of(&why);
        let pod = culprits.first().copied().flatten();
        let lacks_room = matches!(&why, Skip::Obstacles(obstacles) if obstacles.iter().any(Obstacle::is_about_room));
        Skipped { node, reason, message: describe_skip(&why), causes: causes_of(&why), hazard, pod, lacks_room }
    }
}

fn left_by(stop: Option<&Stop>, node: Text, is_out_of_windows: bool) -> Skipped {
    match stop {
        Some(Stop::Window) if is_out_of_windows => Skipped::plain(
            node,
            HazardReason::Timeout,
            "its turn would come too many windows later for the roll's progress to count".to_owned(),
        ),
        Some(Stop::Window) | None => {
            Skipped::plain(node, HazardReason::Timeout, "it would not be back within a window".to_owned())
        }
        Some(stop) => Skipped::plain(node, HazardReason::Refused, format!("the roll would have stopped, as {stop}")),
    }
}

/// What has kept further nodes from starting for the longest time.
fn pace_of(scene: &Scene<'_, '_>, status: &RollStatus) -> Option<String> {
    let mut times: BTreeMap<String, Duration> = BTreeMap::new();
    for (mut hold, time) in status.held_for.iter().cloned() {
        // A canary holds every roll up alike.
        let time = if matches!(hold, Hold::Canary(_) | Hold::Soak { .. }) { Duration::ZERO } else { time };
        if let Hold::Obstacle(Obstacle::Pod(pod, _)) = &mut hold {
            rename(scene, pod);
        }
        let sentence = match hold {
            Hold::Unsettled { .. } | Hold::Unrecovered(_) => {
                "a node counts as out until the pods that were moved to it are ready".to_owned()
            }
            Hold::Group { label, .. } => format!("--by takes one value of {label} at a time"),
            other => describe_hold(&other),
        };
        *times.entry(sentence).or_default() += time;
    }
    times.into_iter().max_by_key(|&(_, time)| time).map(|(sentence, _)| sentence)
}

/// The pod of the input that this one is, or stands in for.
fn first_pod(scene: &Scene<'_, '_>, key: &PodKey) -> Option<PodId> {
    let cluster = &*scene.plane.api.cluster;
    key.find_in(cluster).map(|pod| scene.trace.first_pod(pod)).filter(|&pod| !cluster.is_simulated(pod))
}

/// A simulated pod has no name, so it is given that of the first.
fn rename(scene: &Scene<'_, '_>, key: &mut PodKey) -> Option<PodId> {
    first_pod(scene, key).inspect(|&pod| *key = PodKey::of(&scene.plane.api.cluster[pod]))
}
