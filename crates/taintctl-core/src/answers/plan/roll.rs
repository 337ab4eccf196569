//! The forecast for a roll: the roll itself, run on the simulator.

use std::collections::BTreeSet;
use std::time::Duration;

use super::draws::{Thoroughness, worst_of};
use super::fail::lost_quorum;
use super::forecast::Plan;
use super::left_behind::note_local_traffic;
use super::outcome::{Background, Outcome};
use super::roll_log::RollLog;
use super::roll_windows::{note_windows, runs};
use super::schedule::{RollRemedy, Schedule};
use super::verdict::Reliance;
use crate::answers::wording::why_anew;
use crate::api::Rebooter;
use crate::api::prose::{count, sample, span};
use crate::api::roll_marks::RollStage;
use crate::api::time::Time;
use crate::kube::Assumptions;
use crate::ops::Question;
use crate::ops::drain::Mode;
use crate::ops::roll::{Goal, NodePhase, NodeStatus, Refused, Roll, RollOptions, Steering, Stop};
use crate::sim::{RollHost, Step};
use crate::state::Cluster;

/// Carries on from the marks of an unfinished roll, as the real one would.
pub fn roll<'a>(
    cluster: &'a mut Cluster,
    options: &RollOptions,
    assumptions: Assumptions,
) -> Result<Plan<'a>, Refused> {
    let (drains, background) = (options.for_drains(), Background::of(cluster, assumptions));
    let mut play_draw = |draw| play(cluster, &background, options, assumptions.now, draw);
    let (outcome, log) = worst_of(play_draw(0), Thoroughness::Full, play_draw);
    let RollLog { drains: drain_log, surged, mut schedule, ends, refusal, .. } = log;
    refusal.map_or(Ok(()), Err)?;
    let (status, last) = ends.first().zip(ends.last()).expect("a forecast gives up on what would never end");
    let remedy = allowing_pending(cluster, &background, options, assumptions.now, &schedule);
    schedule.remedies.extend(remedy);

    let cluster = &*cluster;
    let targets = cluster.fleet.set_of(status.nodes.iter().filter_map(|node| cluster.fleet.find(&node.name)));
    let mut plan = outcome.into_plan(cluster, targets);
    let steering = &options.steering;
    if steering.window.is_some() || steering.hours.is_some() {
        let windows = schedule.steps.last().map_or(0, |step| step.window);
        schedule.windows = Some(windows);
        note_windows(steering, windows, assumptions.now, &mut plan.caveats);
    }
    if !schedule.steps.is_empty() {
        (schedule.soak, schedule.steering) = (steering.soak, reliances_of(steering));
    }
    if !schedule.steering.is_empty() {
        plan.caveats.add("no gate or hook was run, and each is taken to need no time");
    }
    for question in steering.questions.iter().filter(|&&it| it != Question::HostTrial && steering.needs.is_none()) {
        plan.caveats.add(format!("{question} was not run, and every node is taken to need the roll"));
    }
    note_rebooters(&mut plan, assumptions.now);
    plan.surged = surged;
    plan.surged.sort();
    plan.surged.dedup();
    for node in &status.left_alone {
        plan.caveats.add_about("an unfinished roll is carried on, and these nodes are no part of it", node);
    }
    for node in &status.contradicted {
        plan.caveats.add_about("these nodes are marked as done, show that they are not, and are done again", node);
    }
    why_anew(status.origin).into_iter().for_each(|why| plan.caveats.add(format!("the roll begins anew, as {why}")));
    if let Some(stop @ Stop::Unrecovered { .. }) = &last.stop {
        plan.caveats.add(format!("the roll would fail, as {stop}"));
    }
    if options.goal != Goal::Retire {
        plan.caveats.add(format!(
            "each node is taken to be back {} after it is empty (--assume-maintenance)",
            span(options.maintenance)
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
    drain_log.complete(&mut plan, &drains);
    Ok(plan.judged(&drains))
}

fn play(
    cluster: &mut Cluster,
    background: &Background,
    options: &RollOptions,
    now: Time,
    draw: u64,
) -> (Outcome, RollLog) {
    let (mut runs, drains) = (runs(options, now), options.for_drains());
    let first = runs.next().unwrap_or_else(|| options.clone());
    let (host, mut log) = (RollHost::new(&first), RollLog::new(runs));
    let chooser = host.chooser();
    let steps = vec![comebacks(cluster, options), Step::roll(Roll::new(first, Mode::Forecast, ""), host)];
    let (mut outcome, ()) =
        background.play(cluster, draw, steps, &mut |scene, report| log.note(scene, report, &drains), |_| ());
    outcome.harm += log.schedule.skipped.len();

    // A node that an earlier run has taken out has less than a whole maintenance to go.
    let is_whole_turn = |node: &NodeStatus| node.phase == NodePhase::Done && node.started.is_some();
    let nodes = log.ends.iter().flat_map(|status| &status.nodes);
    let done = BTreeSet::from_iter(nodes.filter(|node| is_whole_turn(node)).map(|node| &node.name));
    // The chooser is the first run's, and a later run can have other nodes.
    let first_nodes = log.ends.iter().take(1).flat_map(|status| status.nodes.iter().enumerate());
    let indexes = first_nodes.filter(|(_, node)| done.contains(&node.name)).map(|(index, _)| index);
    let rounds = chooser.borrow().fewest_rounds(indexes);
    let maintenance = if options.goal == Goal::Retire { Duration::ZERO } else { options.maintenance };
    let soak = if rounds > 0 { options.steering.soak } else { Duration::ZERO };
    log.schedule.lower_bound = maintenance.saturating_mul(rounds as u32).saturating_add(soak);
    (outcome, log)
}

/// `--allow-pending`, if it gets further nodes done, breaks no PDB, and leaves no pod pending.
fn allowing_pending(
    cluster: &mut Cluster,
    background: &Background,
    options: &RollOptions,
    now: Time,
    without: &Schedule,
) -> Option<RollRemedy> {
    if options.allows_pending || options.goal == Goal::Retire || !without.skipped.iter().any(|it| it.lacks_room) {
        return None;
    }
    let (outcome, log) = play(cluster, background, &RollOptions { allows_pending: true, ..options.clone() }, now, 0);
    let with = log.schedule;
    let done = BTreeSet::from_iter(with.steps.iter().map(|step| &step.node));
    let nodes = Vec::from_iter(without.skipped.iter().map(|it| it.node.clone()).filter(|node| done.contains(node)));
    let helps = with.steps.len() > without.steps.len() && outcome.violations.is_empty() && outcome.stuck.is_empty();
    let down = match with.alone.len().saturating_sub(without.alone.len()) {
        0 => String::new(),
        alone => format!(", but {} would be down meanwhile", count(alone, "single replica")),
    };
    let message = format!(
        "With --allow-pending, {} would be done too: pods with no room elsewhere wait for their own node. Every PDB holds{down}.",
        sample(&nodes, 3)
    );
    helps.then_some(RollRemedy { flag: "--allow-pending", nodes, message })
}

fn note_rebooters(plan: &mut Plan<'_>, now: Time) {
    for (workload, rebooter) in plan.cluster.rebooters().filter(|(it, _)| it.owner.is_none() && !it.is_history()) {
        let consequence = match (rebooter, rebooter.lock_holder(now)) {
            (_, Some(holder)) => format!("its lock is held for {holder}, and no node starts until that is free"),
            (Rebooter::Kured(_), None) => {
                "the roll holds while it has its lock, but it does not wait for the roll".into()
            }
            (Rebooter::SystemUpgradeController, None) => "neither it nor the roll waits for the other".into(),
        };
        plan.caveats.add(format!("{} is installed, as {}: {consequence}", rebooter.name(), workload.as_ref()));
    }
}

fn reliances_of(steering: &Steering) -> Vec<Reliance> {
    let hooks = [("--before", &steering.commands.before), ("--after", &steering.commands.after)];
    let hooks = hooks.into_iter().filter(|(_, command)| command.is_some()).map(|(flag, _)| Reliance::Hook(flag));
    steering.gates.iter().map(|gate| Reliance::Gate(gate.to_string())).chain(hooks).collect()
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
