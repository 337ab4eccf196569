//! The forecast that comes before a roll, and may refuse it.

use std::fmt::Display;

use anyhow::Result;
use taintctl_cluster::{Api, ClusterView, DryRun};
use taintctl_core::answers::plan::{Assumptions, HazardReason, NodeStep, Plan, Schedule};
use taintctl_core::api::prose::{count, list};
use taintctl_core::ops::roll::RollOptions;
use taintctl_core::state::Cluster;

use super::rights;
use crate::Outcome;
use crate::args::{Format, RollCommand};
use crate::commands::forecast::forecast_roll;
use crate::render::{self, Page, json, text};

pub(super) enum Preview {
    Passed(Vec<NodeStep>),
    Refused(Box<Refusal>),
    /// For a dry run.
    Shown(Outcome),
}

pub(super) struct Refusal {
    pub(super) lead: String,
    /// With its colon, unless it is empty.
    pub(super) why: String,
    pub(super) may_wind_down: bool,
    pub(super) schedule: Option<Schedule>,
}

impl Refusal {
    /// One that comes before the forecast.
    pub(super) fn new(lead: &str, why: impl Display) -> Self {
        Self { lead: lead.to_owned(), why: format!(": {why}"), may_wind_down: true, schedule: None }
    }
}

pub(super) async fn run(
    api: &Api,
    view: &ClusterView,
    command: &RollCommand,
    options: &RollOptions,
) -> Result<Preview> {
    let mut cluster = Cluster::new(view.read().await?);
    let assumptions =
        Assumptions { relies_on_others: command.relies_on_others, ..Assumptions::about(&cluster, api.now()) };
    let forecast = forecast_roll(&mut cluster, options, assumptions)?;
    let is_dry_run = command.dry_run != DryRun::None;
    // The log of a forecast's Job is all that its reader has.
    let is_forecast_job = is_dry_run && command.scheduled.is_some();
    Page::print_to_stderr(|page| {
        if is_forecast_job { text::plan(page, &forecast) } else { text::brief_roll(page, &forecast) }
    });
    let plan = &forecast.plan;
    let (lead, why, may_wind_down) = if let Some((lead, why)) = objection(plan, command, options) {
        (lead, format!(": {why}"), true)
    } else if is_dry_run {
        if command.output == Format::Json {
            render::to_stdout(|out| json::plan(out, &forecast))?;
        }
        let needs_more_windows = plan.schedule.as_ref().is_some_and(|schedule| schedule.windows > Some(1));
        return Ok(Preview::Shown(Outcome::trouble_if(skipped(plan) > 0 || (is_forecast_job && needs_more_windows))));
    } else if let missing @ [_, ..] = &rights::missing(api, plan, options).await[..] {
        ("the roll lacks rights".to_owned(), format!(": {}", list(missing)), false)
    } else if plan.verdict.needs_a_look() && command.confirm.ask().is_err() {
        ("not confirmed".to_owned(), String::new(), false)
    } else {
        let mut steps = forecast.plan.schedule.map(|schedule| schedule.steps).unwrap_or_default();
        // Outside its hours, the first window of the forecast is not this run's.
        let is_outside = options.steering.window_end(assumptions.now).is_some_and(|end| end < assumptions.now);
        steps.iter_mut().for_each(|step| step.window += usize::from(is_outside));
        return Ok(Preview::Passed(steps));
    };
    Ok(Preview::Refused(Box::new(Refusal { lead, why, may_wind_down, schedule: forecast.plan.schedule })))
}

fn skipped(plan: &Plan<'_>) -> usize {
    plan.schedule.as_ref().map_or(0, |schedule| schedule.skipped.len())
}

/// What refuses the roll, and why.
fn objection(plan: &Plan<'_>, command: &RollCommand, options: &RollOptions) -> Option<(String, String)> {
    if (command.safe || options.drain.no_downtime) && !plan.verdict.is_safe() {
        let flag = if command.safe { "--safe" } else { "--no-downtime" };
        let why = match skipped(plan) {
            0 => plan.verdict.hazards_in_short(),
            nodes => format!("{} cannot be done", count(nodes, "node")),
        };
        return Some((format!("{flag} refuses"), why));
    }
    let unknown = Vec::from_iter(
        plan.verdict.hazards.iter().filter(|it| it.reason == HazardReason::Unknown).map(|it| &it.message),
    );
    if !unknown.is_empty() {
        return Some(("the roll cannot be judged".to_owned(), list(unknown)));
    }
    plan.harm_by_roll().map(|hazard| (format!("the roll would harm {}", hazard.subject), hazard.message.clone()))
}
