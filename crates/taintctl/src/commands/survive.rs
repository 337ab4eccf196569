use anyhow::{Result, ensure};
use taintctl_core::answers::check::Checked;
use taintctl_core::answers::survive::{Unit, findings, survive};
use taintctl_core::api::caveats::Caveats;
use taintctl_core::api::prose::count;
use taintctl_core::state::Fleet;

use super::check::baseline;
use super::plan::add_nodes;
use crate::Outcome;
use crate::args::{CheckFormat, Global, SurviveArgs};
use crate::input::{Input, Loaded};
use crate::render::{self, Findings, Page, ci, json, text};

pub(crate) fn run(args: &SurviveArgs, global: &Global) -> Result<Outcome> {
    let baseline = baseline(args.baseline.as_deref(), "survive")?;
    let Loaded { mut cluster, now, target, .. } = Input::new(global).load(&args.source)?;
    if !args.assumed.add_nodes.is_empty() {
        cluster = add_nodes(&cluster, &args.assumed.add_nodes)?;
    }
    let mut caveats = Caveats::default();
    let units = units(args, &cluster.fleet, &mut caveats)?;
    let assumptions = args.assumed.about(&cluster, now);
    let mut survival = survive(&mut cluster, &units, global.namespace.as_deref(), assumptions, threads());
    survival.find_remedies(&mut cluster);
    caveats.merge(&survival.caveats);

    let (known, new): (Vec<_>, Vec<_>) = findings(&cluster, &survival.scenarios)
        .into_iter()
        .partition(|(_, finding)| baseline.covers(finding, target.as_deref()));
    if !known.is_empty() {
        caveats.add(format!("the baseline hides {}", count(known.len(), "finding")));
    }
    let hidden = known.into_iter().map(|(case, _)| case).collect();
    let checked = Checked { findings: new.into_iter().map(|(_, finding)| finding).collect(), caveats };
    let found = Findings::of(&cluster, target.as_deref(), checked);
    let scenarios = &survival.scenarios;
    match args.output {
        CheckFormat::Text => {
            Page::print(args.full, |page| text::survival(page, &cluster, scenarios, &hidden, &found.caveats))?;
        }
        CheckFormat::Json => render::to_stdout(|out| json::survival(out, &cluster, scenarios, &found))?,
        CheckFormat::Sarif => render::to_stdout(|out| ci::sarif(out, &found))?,
        CheckFormat::Github => render::to_stdout(|out| ci::github(out, &found))?,
    }
    Ok(Outcome::trouble_if(!found.listed.is_empty()))
}

/// Each takes a copy of the cluster, and a few are as quick as reading it.
pub(super) fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4))
}

fn units(args: &SurviveArgs, fleet: &Fleet, caveats: &mut Caveats) -> Result<Vec<Unit>> {
    ensure!(!fleet.is_empty(), "the input has no nodes");
    let mut asked = Vec::new();
    for unit in args.each.iter().cloned().chain(args.all_of.iter().cloned().map(Unit::Selected)) {
        // A pass for a mistyped label would be reassuring and wrong.
        ensure!(!unit.all_in(fleet).is_empty(), "no node is in {}", unit.any());
        asked.extend((!asked.contains(&unit)).then_some(unit));
    }
    if asked.is_empty() {
        asked.push(Unit::Node);
        match Unit::Zone.all_in(fleet).len() {
            0 => caveats.add("no node has the label topology.kubernetes.io/zone, so no zone is tried"),
            1 => caveats.add("there is only one zone, so its loss is not tried; --each zone tries it"),
            _ => asked.push(Unit::Zone),
        }
    }
    Ok(asked)
}
