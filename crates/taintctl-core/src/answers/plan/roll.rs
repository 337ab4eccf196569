//! The forecast for a roll: the roll itself, run on the simulator.

use std::collections::BTreeMap;
use std::time::Duration;

use super::drain_log::DrainLog;
use super::draws::{Thoroughness, worst_of};
use super::fail::lost_quorum;
use super::forecast::Plan;
use super::left_behind::note_local_traffic;
use super::outcome::Background;
use super::schedule::{NodeStep, Schedule, Skipped};
use super::skipped::{as_blocker, causes_of, describe_hold, describe_skip, reason_of};
use super::verdict::HazardReason;
use crate::Text;
use crate::answers::wording::why_anew;
use crate::api::prose::span;
use crate::api::roll_marks::RollStage;
use crate::api::time::Time;
use crate::kube::Assumptions;
use crate::ops::drain::{DrainOptions, Mode, Report};
use crate::ops::roll::{
    Goal, Hold, NodePhase, NodeStatus, Obstacle, Refused, Roll, RollOptions, RollReport, RollStatus, Skip, Stop,
};
use crate::ops::{ObjectKey, PodKey};
use crate::sim::{Reported, RollHost, Scene, Step};
use crate::state::{Cluster, PodId};

/// Carries on from the marks of an unfinished roll, as the real one would.
pub fn roll<'a>(
    cluster: &'a mut Cluster,
    options: &RollOptions,
    assumptions: Assumptions,
) -> Result<Plan<'a>, Refused> {
    let (drains, background) = (options.for_drains(), Background::of(cluster, assumptions));
    let mut play = |draw| {
        let (host, mut log) = (RollHost::new(options), Log::default());
        let chooser = host.chooser();
        let steps = vec![comebacks(cluster, options), Step::roll(Roll::new(options.clone(), Mode::Forecast, ""), host)];
        let (mut outcome, ()) =
            background.play(cluster, draw, steps, &mut |scene, report| log.note(scene, report, &drains), |_| ());
        outcome.harm += log.end.iter().flatten().map(|(_, schedule)| schedule.skipped.len()).sum::<usize>();
        (outcome, (log, chooser))
    };
    let (outcome, (mut log, chooser)) = worst_of(play(0), Thoroughness::Full, play);
    let (status, mut schedule) = log.end.take().expect("a forecast gives up on what would never end")?;

    let cluster = &*cluster;
    let targets = cluster.fleet.set_of(status.nodes.iter().filter_map(|node| cluster.fleet.find(&node.name)));
    let mut plan = outcome.into_plan(cluster, targets);
    // A node that an earlier run has taken out has less than a whole maintenance to go.
    let is_whole_turn = |node: &NodeStatus| node.phase == NodePhase::Done && node.started.is_some();
    let whole_turns = (0..status.nodes.len()).filter(|&index| is_whole_turn(&status.nodes[index]));
    let maintenance = if options.goal == Goal::Retire { Duration::ZERO } else { options.maintenance };
    schedule.lower_bound = maintenance.saturating_mul(chooser.borrow().fewest_rounds(whole_turns) as u32);
    plan.surged = log.surged;
    plan.surged.sort();
    plan.surged.dedup();
    for node in &status.left_alone {
        plan.caveats.add_about("an unfinished roll is carried on, and these nodes are no part of it", node);
    }
    for node in &status.contradicted {
        plan.caveats.add_about("these nodes are marked as done, show that they are not, and are done again", node);
    }
    why_anew(status.origin).into_iter().for_each(|why| plan.caveats.add(format!("the roll begins anew, as {why}")));
    if let Some(stop @ Stop::Unrecovered { .. }) = &status.stop {
        plan.caveats.add(format!("the roll would fail, as {stop}"));
    }
    if options.goal != Goal::Retire {
        plan.caveats.add(format!(
            "each node is taken to be back {} after it is empty (--assume-maintenance)",
            span(maintenance)
        ));
    }
    if !drains.pod_selector.is_empty() {
        plan.caveats.add("the pods that --pod-selector does not match stay on their nodes, and go down with them");
    }
    if options.leave_balancers.is_none() {
        note_local_traffic(&mut plan);
    }
    let stopped =
        schedule.steps.iter().filter(|_| options.goal != Goal::Retire).filter_map(|it| cluster.fleet.find(&it.node));
    plan.quorum = stopped
        .filter(|&it| cluster.fleet[it].is_control_plane())
        .find_map(|it| lost_quorum(cluster, &cluster.fleet.set_of([it])));
    plan.schedule = Some(schedule);
    log.drains.complete(&mut plan, &drains);
    Ok(plan.judged(&drains))
}

/// A node that an earlier run has left in maintenance is taken to be back after a whole one.
fn comebacks(cluster: &Cluster, options: &RollOptions) -> Step {
    let selected = cluster.fleet.iter().filter(|(_, node)| options.selection.includes(node));
    let steps = selected.filter_map(|(id, node)| {
        let mark =
            node.marks.roll.as_ref().filter(|mark| matches!(mark.stage, RollStage::Started | RollStage::Back))?;
        let renewal =
            (mark.stage == RollStage::Started && !mark.is_void).then(|| Step::Renew(id, options.new_version()));
        Some(renewal.into_iter().chain([Step::Recover(id)]))
    });
    Step::Later(steps.flatten().map(|step| (options.maintenance, step)).collect())
}

#[derive(Default)]
struct Log {
    drains: DrainLog,
    surged: Vec<ObjectKey>,
    end: Option<Result<(Box<RollStatus>, Schedule), Refused>>,
}

impl Log {
    fn note(&mut self, scene: &mut Scene<'_, '_>, report: Reported, options: &DrainOptions) {
        match report {
            Reported::Roll(RollReport::Ended(status)) => {
                let schedule = self.schedule_of(scene, &status);
                self.end = Some(Ok((status, schedule)));
            }
            Reported::Roll(RollReport::Refused(refusal)) => self.end = Some(Err(refusal)),
            // A drain that fails is tried again, or its node is among the skipped.
            Reported::Drain(Report::Stuck(_)) => {}
            Reported::Drain(Report::NodeEnded { errors, .. }) if !errors.is_empty() => {}
            Reported::Drain(Report::Surged { deployment, .. }) => self.surged.push(deployment),
            other => self.drains.note(scene, other, options),
        }
    }

    fn schedule_of(&mut self, scene: &Scene<'_, '_>, status: &RollStatus) -> Schedule {
        let elapsed = |time: Time| time.since(scene.plane.api.assumptions.now);
        let mut schedule = Schedule { pace: pace_of(scene, status), ..Schedule::default() };
        for NodeStatus { name, phase, since, started, emptied, alone, unpaced, .. } in &status.nodes {
            let node = name.clone();
            schedule.alone.extend(alone.iter().filter_map(|pod| first_pod(scene, pod)));
            schedule.unpaced.extend(unpaced.iter().cloned());
            match phase {
                NodePhase::Done => {
                    let start = started.map(elapsed).unwrap_or_default();
                    let empty = started.and(*emptied).map_or(start, elapsed);
                    schedule.steps.push(NodeStep { node, start, empty, done: elapsed(*since) });
                }
                NodePhase::DoneBefore | NodePhase::NotNeeded => schedule.done_before.push(node),
                NodePhase::Skipped(why) => schedule.skipped.push(self.skipped(scene, node, why.clone())),
                NodePhase::Failed(why) => {
                    schedule.skipped.push(Skipped::plain(
                        node,
                        HazardReason::Refused,
                        format!("the roll would stop here: {why}"),
                    ));
                }
                phase if phase.is_left() => schedule.skipped.push(left_by(status.stop.as_ref(), node)),
                _ => {}
            }
        }
        schedule.skipped.sort_by(|a, b| a.node.cmp(&b.node));
        schedule.steps.sort_by(|a, b| (a.start, &a.node).cmp(&(b.start, &b.node)));
        schedule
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
        Skipped { node, reason, message: describe_skip(&why), causes: causes_of(&why), hazard, pod }
    }
}

fn left_by(stop: Option<&Stop>, node: Text) -> Skipped {
    match stop {
        Some(Stop::Window) | None => {
            Skipped::plain(node, HazardReason::Timeout, "it would not be back within --window".to_owned())
        }
        Some(stop) => Skipped::plain(node, HazardReason::Refused, format!("the roll would have stopped, as {stop}")),
    }
}

/// What has kept further nodes from starting for the longest time.
fn pace_of(scene: &Scene<'_, '_>, status: &RollStatus) -> Option<String> {
    let mut times: BTreeMap<String, Duration> = BTreeMap::new();
    for (mut hold, time) in status.held_for.iter().cloned() {
        // A canary holds every roll up alike.
        let time = if matches!(hold, Hold::Canary(_)) { Duration::ZERO } else { time };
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
