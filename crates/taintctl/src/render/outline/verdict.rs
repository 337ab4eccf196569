//! The sentences that a plan begins and ends with.

use taintctl_core::answers::plan::{Assumptions, HazardReason, Level, Plan, Reliance, Schedule};
use taintctl_core::api::prose::{count, list, span};

use super::rows::{gives_way, has_own_start_times};
use super::section::Tone;
use crate::render::Forecast;

pub(in crate::render) struct Verdict {
    /// What the change would do.
    pub(in crate::render) outcome: String,
    pub(in crate::render) judgement: Option<Judgement>,
    pub(in crate::render) notes: Vec<String>,
}

pub(in crate::render) struct Judgement {
    pub(in crate::render) tone: Tone,
    /// Such as `Not safe: `.
    pub(in crate::render) lead: &'static str,
    pub(in crate::render) reasons: String,
}

impl Verdict {
    pub(in crate::render) fn of(forecast: &Forecast<'_>) -> Self {
        let mut notes = Vec::from_iter(forecast.plan.schedule.as_ref().and_then(pace));
        notes.extend(forecast.plan.schedule.iter().flat_map(|it| &it.remedies).map(|remedy| remedy.message.clone()));
        if forecast.could_be_paced && forecast.plan.verdict.has(HazardReason::Outage) {
            notes.push("With --safe, a last ready replica is moved only once another is ready.".to_owned());
        }
        let plan = &forecast.plan;
        if forecast.could_be_paced && plan.is_contested && plan.verdict.hazards.iter().any(|hazard| hazard.is_by_chance)
        {
            notes.push("With --safe, the pods move one at a time, the one with the fewest choices first.".to_owned());
        } else if plan.moves_in_turn {
            let why = if plan.is_contested {
                "Room is tight, so the pods"
            } else {
                "New pods depend on some of these, which"
            };
            notes.push(format!("{why} move one at a time."));
        }
        Self { outcome: outcome(forecast), judgement: judgement(forecast), notes }
    }
}

pub(super) fn closing(forecast: &Forecast<'_>) -> Option<String> {
    let plan = &forecast.plan;
    let is_partial = plan.schedule.is_some() && plan.moves > plan.evictions.len();
    let more =
        if is_partial { " Some pods move more than once, and the full timeline has only the first move." } else { "" };
    (!plan.evictions.is_empty())
        .then(|| format!("It is over after {}, if {}.{more}", span(plan.total), assumed(forecast)))
}

/// Reads on from "if".
fn assumed(Forecast { plan, assumptions, .. }: &Forecast<'_>) -> String {
    let start = span(assumptions.start.unwrap_or(Assumptions::USUAL_START));
    let stop = span(assumptions.stop);
    let mut assumed = match has_own_start_times(plan) {
        true => format!(
            "pods start as the table says, or else in {start} (--assume-start), and stop in {stop} (--assume-stop)"
        ),
        false => format!("pods start in {start} (--assume-start) and stop in {stop} (--assume-stop)"),
    };
    if plan.verdict.relies_on.iter().any(|it| matches!(it, Reliance::Autoscaler { .. })) {
        assumed += &format!(", and a new node takes {} (--assume-node-start)", span(assumptions.node_start));
    }
    assumed
}

fn outcome(Forecast { action, plan, .. }: &Forecast<'_>) -> String {
    if let Some(schedule) = &plan.schedule {
        return format!("{action} {}", roll_outcome(plan, schedule));
    }
    let (evictions, blocked) =
        (plan.evictions.len() + plan.evicted_elsewhere, plan.blocked.len() + plan.blocked_elsewhere);
    let evicted = match (evictions, plan.evicted_elsewhere) {
        (0, _) => "no pods".to_owned(),
        (_, 0) => count(evictions, "pod"),
        (_, elsewhere) => format!("{} ({elsewhere} in other namespaces)", count(evictions, "pod")),
    };
    match (blocked, evictions) {
        (0, _) if !plan.renewed.is_empty() => {
            format!("{action} would evict {evicted}, and renew {} by rollout.", count(plan.renewed.len(), "pod"))
        }
        (0, _) => format!("{action} would evict {evicted}."),
        (blocked, 0) => format!("{action} is blocked by {}.", count(blocked, "pod")),
        (blocked, _) => format!("{action} is blocked by {}, and would evict {evicted} besides.", count(blocked, "pod")),
    }
}

fn judgement(Forecast { plan, .. }: &Forecast<'_>) -> Option<Judgement> {
    let verdict = &plan.verdict;
    let condition = list(&verdict.relies_on);
    let budgets = if plan.may_lack_budgets() { "the input has no PDB" } else { "no PDB breaks" };
    let ((tone, lead), reasons) = match verdict.level() {
        Level::NotSafe => ((Tone::Bad, "Not safe: "), verdict.hazards_in_short()),
        Level::NotKnown => ((Tone::Risky, "Not known to be safe: "), verdict.hazards_in_short()),
        Level::TakeCare if condition.is_empty() => ((Tone::Risky, "Take care: "), list(&verdict.concerns)),
        Level::TakeCare => {
            ((Tone::Risky, "Take care: "), format!("{}. Otherwise safe if {condition}", list(&verdict.concerns)))
        }
        Level::SafeIf => ((Tone::Good, "Safe if "), condition),
        Level::Safe if plan.evictions.is_empty() && plan.evicted_elsewhere == 0 => return None,
        Level::Safe if plan.evictions.iter().any(|it| gives_way(plan, it)) => {
            ((Tone::Good, "Safe: "), format!("{budgets}, and only pods of negative priority go without room"))
        }
        Level::Safe => ((Tone::Good, "Safe: "), format!("{budgets}, no pod is lost, and every replacement fits")),
    };
    Some(Judgement { tone, lead, reasons: format!("{reasons}.") })
}

/// Reads on from the action.
fn roll_outcome(plan: &Plan<'_>, schedule: &Schedule) -> String {
    let windows = schedule.windows.map(|windows| format!(", in {},", count(windows, "window"))).unwrap_or_default();
    let taken = format!("take {}{windows} and move {}", span(plan.total), count(plan.moves, "pod"));
    let outcome = match (schedule.steps.len(), schedule.skipped.len()) {
        (0, 0) => "has nothing to do.".to_owned(),
        (0, _) => "would get no node done.".to_owned(),
        (_, 0) => format!("would {taken}."),
        (done, skipped) => format!("would leave {} not done. The other {done} would {taken}.", count(skipped, "node")),
    };
    let outcome = match schedule.unneeded.len() {
        0 => outcome,
        1 => format!("{outcome} 1 node has no need of it."),
        unneeded => format!("{outcome} {unneeded} nodes have no need of it."),
    };
    match schedule.done_before.len() {
        0 => outcome,
        1 => format!("{outcome} 1 node is done already."),
        done => format!("{outcome} {done} nodes are done already."),
    }
}

/// What sets the pace, and how far that is from the best.
fn pace(schedule: &Schedule) -> Option<String> {
    let mut text = format!(
        "At most {} out at once",
        match schedule.most_at_once() {
            0 => return None,
            1 => "1 node is".to_owned(),
            most => format!("{most} nodes are"),
        }
    );
    text.extend(schedule.pace.as_ref().map(|pace| format!(": {pace}")));
    text.push('.');
    text.extend((!schedule.soak.is_zero()).then(|| format!(" The canaries soak for {} first.", span(schedule.soak))));
    text.extend(
        (!schedule.lower_bound.is_zero())
            .then(|| format!(" No order of the nodes could take less than {}.", span(schedule.lower_bound))),
    );
    Some(text)
}
