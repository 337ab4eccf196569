//! Joins the runs to the machines and to the audit, and starts each run when its time has come.

use std::fmt::Arguments;
use std::time::Duration;

use super::audit::{Audit, Moment, Verdict};
use super::machines::Machines;
use super::operator::Operator;
use super::scenario::{Disturbance, Run, START, Scenario};
use crate::Text;
use crate::api::roll_marks::RollStage;
use crate::api::roll_record::{Hook, RollPhase};
use crate::api::time::Time;
use crate::ops::roll::{Roll, RollStatus};
use crate::ops::{CommandNews, Exit, HostAnswer, NodeChange, NodePatch, Observation, PodKey, RequestId};
use crate::sim::Scene;
use crate::state::Cluster;

/// Promise 6. No wait of any scenario has a limit of more than a few minutes.
const LONGEST_RUN: Duration = Duration::from_secs(3600);
const FIRST: usize = 0;
const RERUN: usize = 1;
const RIVAL: usize = 2;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) commands: usize,
    pub(super) successes: usize,
    pub(super) failures: usize,
    pub(super) carried_on: usize,
    pub(super) gate_holds: usize,
    pub(super) made_up_hooks: usize,
    pub(super) pauses: usize,
}

/// What a run is about to do.
pub(super) enum Deed {
    Command(RequestId, Text),
    Hook(RequestId, Hook, Text, Option<RollPhase>),
    Evict(PodKey),
    Patch(NodePatch),
    End(Box<RollStatus>),
    /// `--pause` has returned.
    Pause,
    Exit,
}

pub(super) struct World {
    pub(super) scenario: Scenario,
    pub(super) machines: Machines,
    audit: Audit,
    pub(super) operator: Operator,
    /// With the number of the run.
    pub(super) deeds: Vec<(usize, Deed)>,
    pub(super) answers: Vec<(usize, Time, Observation)>,
    to_start: Vec<(Time, usize)>,
    alive: Vec<(usize, Time)>,
    is_logged: bool,
}

pub(super) fn identity(number: usize) -> String {
    format!("run {number}")
}

impl World {
    pub(super) fn new(scenario: Scenario, cluster: &Cluster) -> Self {
        let rival = scenario.rival.as_ref().map(|run| (START + run.after, RIVAL));
        let mut audit = Audit::default();
        audit.has_rival = rival.is_some();
        Self {
            machines: Machines::new(scenario.seed, cluster),
            operator: Operator::new(scenario.seed, START),
            scenario,
            audit,
            deeds: Vec::new(),
            answers: Vec::new(),
            to_start: [(START, FIRST)].into_iter().chain(rival).collect(),
            alive: Vec::new(),
            is_logged: std::env::var_os("TAINTCTL_ROLL_LOG").is_some(),
        }
    }

    pub(super) fn run(&self, number: usize) -> &Run {
        match number {
            FIRST => &self.scenario.first,
            RERUN => &self.scenario.rerun,
            _ => self.scenario.rival.as_ref().unwrap(),
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.to_start.is_empty() && self.alive.is_empty()
    }

    /// `TAINTCTL_ROLL_LOG=1` has it print all that happens.
    pub(super) fn log(&self, scene: &Scene<'_, '_>, line: Arguments<'_>) {
        if self.is_logged {
            println!("{:7.1} {line}", scene.plane.api.now.since(START).as_secs_f64());
        }
    }

    /// What run `number` can find out.
    pub(super) fn news_of(
        &self,
        number: usize,
        process: &str,
        node: &Text,
        hook: Option<Hook>,
        now: Time,
    ) -> CommandNews {
        let is_by = |run| Roll::process_of(&identity(run)) == process;
        if !self.run(number).is_on_same_machine {
            return CommandNews::Unknown;
        } else if let Some(hook) = hook {
            return self.operator.news_of(hook, node, is_by, now);
        }
        match self.machines.by_name[node].command.clone().filter(|&(.., run)| is_by(run)) {
            Some((end, ..)) if now < end => CommandNews::Running,
            Some((_, exit, _)) => CommandNews::Ended(exit),
            None => CommandNews::Ended(Exit::Killed),
        }
    }

    /// Returns the runs that begin now.
    pub(super) fn on_probe(&mut self, scene: &mut Scene<'_, '_>, tally: &mut Tally) -> Vec<usize> {
        let now = scene.plane.api.now;
        self.audit.forget_refused(scene.plane.api.cluster);
        self.audit.observe(scene.plane.api.cluster, now);
        let deeds = std::mem::take(&mut self.deeds);
        if deeds.is_empty() {
            self.advance(scene);
        }
        for (number, deed) in deeds {
            let verdict = self.judge(scene, number, deed, tally);
            self.require(verdict);
        }
        let overdue = self.alive.iter().find(|&&(_, began)| now.since(began) > LONGEST_RUN);
        self.require(overdue.map_or(Ok(()), |(number, _)| Err(format!("promise 6: run {number} does not end"))));

        // Once its last mark is gone the roll is over, and the same command would begin another.
        let own = &self.scenario.first.options.selection;
        let is_open = scene.plane.api.cluster.fleet.nodes().any(|node| own.includes(node) && node.marks.roll.is_some());
        let due = self.to_start.extract_if(.., |(time, _)| *time <= now).map(|(_, number)| number);
        let due = Vec::from_iter(due.filter(|&number| number != RERUN || is_open));
        tally.carried_on += usize::from(due.contains(&RERUN));
        self.alive.extend(due.iter().map(|&number| (number, now)));
        due
    }

    fn advance(&mut self, scene: &mut Scene<'_, '_>) {
        let now = scene.plane.api.now;
        for (_, disturbance) in
            Vec::from_iter(self.scenario.disturbances.extract_if(.., |(after, _)| START + *after <= now))
        {
            let hit = self.machines.disturb(scene.plane, disturbance);
            self.log(scene, format_args!("{hit:?}: {disturbance:?}"));
            self.audit.has_lost_marks |= hit.is_some() && disturbance == Disturbance::MarkIsStripped;
            if let Some(node) = hit.as_ref().filter(|_| disturbance == Disturbance::NodeIsRemoved) {
                self.operator.forget_canary(node);
            }
            self.audit.disturbed.extend(hit);
        }
        for line in self.machines.advance(scene.plane) {
            self.log(scene, format_args!("{line}"));
        }
    }

    fn judge(&mut self, scene: &Scene<'_, '_>, number: usize, deed: Deed, tally: &mut Tally) -> Verdict {
        let (cluster, now, run) = (&*scene.plane.api.cluster, scene.plane.api.now, self.run(number).clone());
        let at = Moment { cluster, machines: &self.machines, now, number, run: &run };
        match deed {
            Deed::Evict(pod) => pod.find_in(cluster).map_or(Ok(()), |pod| self.audit.eviction(&at, pod))?,
            Deed::Patch(patch) => {
                self.audit.node_patch(&at, &patch)?;
                let node = cluster.fleet.find(&patch.node).map(|id| &cluster.fleet[id]);
                let node = node.filter(|node| patch.version.as_ref() == Some(&node.marks.version));
                let stages = node.and_then(|node| Some(node.marks.roll.as_ref()?.stage)).zip(new_stage(&patch));
                match stages.filter(|_| !self.audit.has_lost_marks) {
                    Some((RollStage::Waiting, RollStage::Draining)) => {
                        self.operator.cordon(number, &run.options.steering, &patch.node, now)?
                    }
                    Some((RollStage::Back, RollStage::Done)) if number != RERUN && self.audit.is_calm() => {
                        self.operator.note_canary_done(number, &patch.node, now)
                    }
                    _ => {}
                }
            }
            Deed::Hook(id, hook, node, result) => {
                self.log(scene, format_args!("run {number} begins {hook:?} for {node}"));
                let (end, exit) = self.operator.begin_hook(number, hook, &node, result, now)?;
                self.answers.push((number, end, Observation::Answer(id, Ok(HostAnswer::Exited(exit)))));
            }
            Deed::Pause => {
                tally.pauses += 1;
                self.operator.paused_since = self.operator.resume_at.and(Some(now));
            }
            Deed::Command(id, node) => {
                self.log(scene, format_args!("run {number} begins a command on {node} that is {:?}", run.patch));
                self.audit.command(&at, &node)?;
                let began = self.alive.iter().find(|&&(alive, _)| alive == number).map_or(now, |&(_, began)| began);
                // Its window begins once it has read the nodes.
                if run.options.steering.window.is_some_and(|window| now > began + window + Duration::from_secs(3)) {
                    return Err(format!("{node} gets its command after the window"));
                }
                tally.commands += 1;
                // A command that loses its connection to somebody else's reboot cannot be told from one that causes it.
                self.audit.disturbed.extend(self.machines.is_due_to_boot(&node).then(|| node.clone()));
                let (end, exit) = self.machines.begin_command(&node, now, (number, &run.options, run.patch));
                self.answers.push((number, end, Observation::Answer(id, Ok(HostAnswer::Exited(exit)))));
            }
            Deed::End(status) if status.is_success() => {
                tally.successes += 1;
                self.audit.success(&at, &status)?;
                self.operator.end(number, &status)?;
            }
            Deed::End(status) => {
                tally.failures += 1;
                self.operator.end(number, &status)?;
            }
            Deed::Exit => {
                self.log(scene, format_args!("run {number} is gone"));
                self.alive.retain(|&(alive, _)| alive != number);
                self.to_start.extend((number == FIRST).then_some((now + self.scenario.rerun.after, RERUN)));
            }
        }
        Ok(())
    }

    fn require(&self, verdict: Verdict) {
        if let Err(broken) = verdict {
            let Run { options, patch, .. } = &self.scenario.first;
            panic!("seed {}, {:?} with a patch that is {patch:?}: {broken}", self.scenario.seed, options.goal);
        }
    }
}

fn new_stage(patch: &NodePatch) -> Option<RollStage> {
    patch
        .changes
        .iter()
        .find_map(|change| if let NodeChange::RollMark(Some(mark)) = change { Some(mark.stage) } else { None })
}
