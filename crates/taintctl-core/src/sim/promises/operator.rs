//! The operator's side of a roll: a gate that closes, hooks, and a pause. It holds each run to what those promise.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::Text;
use crate::api::roll_record::{Hook, RollPhase};
use crate::api::time::Time;
use crate::ops::roll::{Commands, Goal, RollOptions, RollStatus, Steering, Stop};
use crate::ops::{CommandNews, Exit, GateAnswer};

/// A write that is on its way as `--pause` returns may be lost, and tried again.
const TIME_TO_CORDON: Duration = Duration::from_secs(3);

type Verdict = Result<(), String>;

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

struct HookRun {
    run: usize,
    end: Time,
    exit: Exit,
}

pub(super) struct Operator {
    rng: Rng,
    gate_closed: Vec<Range<Time>>,
    /// When `--pause` and `--resume` are typed, until they are.
    pub(super) pause_at: Option<Time>,
    pub(super) resume_at: Option<Time>,
    /// When `--pause` has said that the roll is paused.
    pub(super) paused_since: Option<Time>,
    hooks_can_fail: bool,
    /// The run and node of each gate that was open when it was last asked, and has let no cordon through since.
    admitted: BTreeSet<(usize, Text)>,
    /// The nodes that have had a `--before`, by this run, and no `--after` that has succeeded.
    unbalanced: BTreeMap<Text, usize>,
    hook_runs: BTreeMap<(Text, Hook), HookRun>,
    first_done: BTreeMap<usize, (Text, Time)>,
    pub(super) holds: usize,
    pub(super) made_up_hooks: usize,
}

pub(super) fn draw_steering(seed: u64, options: &RollOptions) -> Steering {
    let rng = &mut Rng::with_seed(seed ^ 0x57ee);
    if rng.bool() {
        return Steering::default();
    }
    let hook = rng.bool().then(|| Commands::fingerprint("hook"));
    Steering {
        gates: Vec::from_iter(rng.bool().then(|| "--gate".into())),
        gate_timeout: Duration::from_secs(60),
        commands: Commands { before: hook.clone().filter(|_| rng.u8(..5) > 0), after: hook, ..Commands::default() },
        soak: Duration::from_secs(if options.canary > 0 && rng.u8(..3) == 0 { 30 } else { 0 }),
        window: (rng.u8(..4) == 0).then(|| Duration::from_secs(rng.u64(20..300))),
        ..Steering::default()
    }
}

impl Operator {
    pub(super) fn new(seed: u64, began: Time) -> Self {
        let mut rng = Rng::with_seed(seed ^ 0x09e7);
        let mut period = |from| {
            let start = began + Duration::from_secs(rng.u64(from..200));
            start..start + Duration::from_secs(rng.u64(1..90))
        };
        let (gate_closed, pause) = (vec![period(0), period(0)], period(10));
        let has_pause = rng.u8(..4) == 0;
        Self {
            gate_closed,
            pause_at: has_pause.then_some(pause.start),
            resume_at: has_pause.then_some(pause.end + Duration::from_secs(15)),
            paused_since: None,
            hooks_can_fail: rng.u8(..5) == 0,
            rng,
            admitted: BTreeSet::new(),
            unbalanced: BTreeMap::new(),
            hook_runs: BTreeMap::new(),
            first_done: BTreeMap::new(),
            holds: 0,
            made_up_hooks: 0,
        }
    }

    pub(super) fn ask_gate(&mut self, run: usize, node: &Text, now: Time) -> GateAnswer {
        if self.gate_closed.iter().any(|closed| closed.contains(&now)) {
            self.admitted.remove(&(run, node.clone()));
            self.holds += 1;
            return GateAnswer::Closed("is closed".to_owned());
        }
        self.admitted.insert((run, node.clone()));
        GateAnswer::Open
    }

    /// Returns when the hook ends, and how.
    pub(super) fn begin_hook(
        &mut self,
        run: usize,
        hook: Hook,
        node: &Text,
        result: Option<RollPhase>,
        now: Time,
    ) -> Result<(Time, Exit), String> {
        let is_busy = [Hook::Before, Hook::After]
            .iter()
            .any(|&it| self.hook_runs.get(&(node.clone(), it)).is_some_and(|it| now < it.end));
        require(!is_busy, || format!("{node} has two hooks running"))?;
        require(result.is_some() == (hook == Hook::After), || format!("{node} has the wrong $RESULT"))?;
        let exit = Exit::Code((self.hooks_can_fail && self.rng.u8(..4) == 0).into());
        let end = now + Duration::from_millis(self.rng.u64(..8000));
        if hook == Hook::Before {
            self.may_start(run, node, now)?;
            require(self.unbalanced.insert(node.clone(), run).is_none(), || format!("{node} has a second --before"))?;
        } else if exit == Exit::Code(0) {
            self.made_up_hooks += usize::from(self.unbalanced.remove(node).is_some_and(|by| by != run));
        }
        self.hook_runs.insert((node.clone(), hook), HookRun { run, end, exit: exit.clone() });
        Ok((end, exit))
    }

    pub(super) fn news_of(&self, hook: Hook, node: &Text, is_by: impl Fn(usize) -> bool, now: Time) -> CommandNews {
        match self.hook_runs.get(&(node.clone(), hook)).filter(|it| is_by(it.run)) {
            Some(it) if now < it.end => CommandNews::Running,
            Some(it) => CommandNews::Ended(it.exit.clone()),
            None => CommandNews::Ended(Exit::Killed),
        }
    }

    /// Run 0 is the first, run 1 its rerun, and any other is another roll.
    fn may_start(&self, run: usize, node: &Text, now: Time) -> Verdict {
        let is_paused = run <= 1 && self.paused_since.is_some_and(|since| now.since(since) > TIME_TO_CORDON);
        require(!is_paused, || format!("{node} starts during a pause"))?;
        let is_owed = run == 1 && self.unbalanced.values().any(|&by| by == 0);
        require(!is_owed, || format!("{node} starts before the --after that the first run owes"))
    }

    pub(super) fn cordon(&mut self, run: usize, steering: &Steering, node: &Text, now: Time) -> Verdict {
        self.may_start(run, node, now)?;
        let is_admitted = self.admitted.remove(&(run, node.clone()));
        require(is_admitted || steering.gates.is_empty(), || format!("{node} is cordoned without an open gate"))?;
        let before = self.hook_runs.get(&(node.clone(), Hook::Before)).filter(|_| self.unbalanced.contains_key(node));
        let is_prepared = before.is_some_and(|it| it.run == run && it.end <= now && it.exit == Exit::Code(0));
        require(is_prepared || steering.commands.before.is_none(), || {
            format!("{node} is cordoned without its --before")
        })?;
        let is_soaking = self.first_done.get(&run).is_some_and(|&(_, done)| now < done + steering.soak);
        require(!is_soaking, || format!("{node} starts during the soak"))
    }

    /// For the first node that this run has both started and finished.
    pub(super) fn note_canary_done(&mut self, run: usize, node: &Text, now: Time) {
        self.first_done.entry(run).or_insert((node.clone(), now));
    }

    /// A canary that is taken away proves nothing, so the next node starts in its place.
    pub(super) fn forget_canary(&mut self, node: &Text) {
        self.first_done.retain(|_, (canary, _)| canary != node);
    }

    pub(super) fn end(&self, run: usize, status: &RollStatus) -> Verdict {
        let is_own = |by: usize| by == run || by + run == 1;
        let on_record = |node: &Text| status.owed_hooks.iter().any(|owed| owed.node == *node);
        // A hook may stay owed only if it has failed, or if a run was interrupted while it waited for an earlier one.
        let has_excuse =
            self.hooks_can_fail || matches!(status.stop, Some(Stop::Interrupt)) || status.goal == Goal::Undo;
        let mut left = self.unbalanced.iter().filter(|&(node, &by)| is_own(by) && !(has_excuse && on_record(node)));
        left.next().map_or(Ok(()), |(node, _)| Err(format!("{node} is left without its --after")))
    }
}
