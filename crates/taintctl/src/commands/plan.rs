use anyhow::{Context, Result, bail, ensure};
use taintctl_core::answers::plan::{self, Failure};
use taintctl_core::api::prose::list;
use taintctl_core::api::time::Time;
use taintctl_core::kube::autoscaler::with_copies;
use taintctl_core::ops::cordon::Direction;
use taintctl_core::ops::roll::Selection;
use taintctl_core::policy::lay_over;
use taintctl_core::state::{Cluster, Fleet, NodeId};

use super::forecast::{NodeChange, forecast_roll};
use crate::Outcome;
use crate::args::{Change, Format, Global, Source, Targets};
use crate::input::{Input, Loaded};
use crate::render::{self, Forecast, Page, json, text};
use crate::suggestion::suggestion;

pub(crate) fn run(change: &Change, global: &Global) -> Result<Outcome> {
    let settings = change.forecast();
    with_forecast(change, &settings.question.source, global, |_, _, forecast, is_refused| {
        match settings.question.output {
            Format::Json => render::to_stdout(|out| json::plan(out, forecast))?,
            Format::Text => Page::print(settings.question.full, |page| text::plan(page, forecast))?,
        }
        Ok(Outcome::trouble_if(is_refused))
    })
}

/// Calls `show` with the cluster as it is, the time, the forecast, and whether the real command would stop.
pub(super) fn with_forecast(
    change: &Change,
    source: &Source,
    global: &Global,
    show: impl FnOnce(&Cluster, Time, &Forecast<'_>, bool) -> Result<Outcome>,
) -> Result<Outcome> {
    let (settings, mut input) = (change.forecast(), Input::new(global));
    // The arguments are checked before a read that may take a while.
    let (targets, edit) = match change {
        Change::Taint { args, .. } => args.parse().map(|(targets, edit)| (Some(targets), edit))?,
        Change::Cordon { nodes, .. } | Change::Uncordon { nodes, .. } | Change::Fail { nodes, .. } => {
            (Some(nodes.parse()?), Default::default())
        }
        Change::Drain { args, .. } => (Some(args.nodes.parse()?), Default::default()),
        Change::Roll { args, .. } => (Some(args.options().and_then(|_| args.targets())?), Default::default()),
        Change::Apply { .. } => Default::default(),
    };
    let Loaded { mut cluster, now, .. } = input.load(source)?;
    let assumptions = settings.assumed.about(&cluster, now);
    let found = targets.as_ref().map(|targets| find_nodes(&cluster.fleet, targets)).transpose();
    let mut order = match found {
        // An unfinished roll may have replaced them, which the roll itself tells.
        Err(_) if matches!(change, Change::Roll { .. }) && has_roll_marks(&cluster.fleet) => Vec::new(),
        Err(_) if ignores_missing(change) && !cluster.fleet.is_empty() => match &targets {
            Some(Targets::Named(names)) => names.iter().filter_map(|name| cluster.fleet.find(name)).collect(),
            _ => Vec::new(),
        },
        found => found?.unwrap_or_default(),
    };
    if !settings.assumed.add_nodes.is_empty() {
        // After the targets are known, since a copy has the labels that select its model.
        let larger = add_nodes(&cluster, &settings.assumed.add_nodes)?;
        order =
            order.iter().map(|&node| find_node(&larger.fleet, cluster.fleet[node].name())).collect::<Result<_>>()?;
        cluster = larger;
    }
    let mut is_safe_asked = settings.safe;
    let mut changed;
    let mut before_apply = None;
    let mut forecast = match change {
        Change::Taint { .. } => {
            let refusal = |&node: &NodeId| edit.apply(cluster.fleet[node].name(), &cluster.fleet[node].taints).err();
            if let Some([refusal, ..]) = order.iter().map(refusal).collect::<Option<Vec<_>>>().as_deref() {
                bail!("{refusal}");
            }
            NodeChange::Taint(&edit).forecast(&mut cluster, &order, assumptions)
        }
        Change::Cordon { .. } => NodeChange::Cordon(Direction::Cordon).forecast(&mut cluster, &order, assumptions),
        Change::Uncordon { .. } => NodeChange::Cordon(Direction::Uncordon).forecast(&mut cluster, &order, assumptions),
        Change::Drain { args, .. } => {
            let options = args.options(settings.safe);
            is_safe_asked = options.is_safe();
            NodeChange::Drain(&options).forecast(&mut cluster, &order, assumptions)
        }
        Change::Roll { args, like, .. } => match like.upgrade(args) {
            Some(upgrade) => {
                ensure!(!order.is_empty(), "no such nodes");
                let plan = plan::managed_upgrade(&mut cluster, &order, &upgrade, assumptions);
                let action = format!(
                    "Upgrading {} as {} does",
                    plan.cluster.fleet.describe(&plan.targets),
                    upgrade.cloud.name()
                );
                Forecast { action, plan, assumptions, could_be_paced: false }
            }
            None => {
                let mut options = args.options()?;
                if !settings.assumed.add_nodes.is_empty() {
                    options.selection = Selection::named(order.iter().map(|&node| cluster.fleet[node].name()));
                }
                is_safe_asked |= options.drain.no_downtime;
                forecast_roll(&mut cluster, &options, assumptions)?
            }
        },
        Change::Fail { node_monitor_grace_period, gone, .. } => {
            let nodes = cluster.fleet.set_of(order);
            let action = format!("Losing {}", cluster.fleet.describe(&nodes));
            Forecast {
                could_be_paced: false,
                action,
                plan: plan::fail(
                    &mut cluster,
                    &nodes,
                    Failure { grace: *node_monitor_grace_period, is_gone: *gone },
                    assumptions,
                ),
                assumptions,
            }
        }
        Change::Apply { changes, .. } => {
            let mut objects = cluster.to_inventory();
            lay_over(&mut objects, input.read_files(changes)?);
            changed = Cluster::new(objects);
            before_apply = Some(&cluster);
            let action = format!("Applying {}", list(changes.iter().map(|path| path.display())));
            Forecast {
                action,
                plan: plan::apply(&cluster, &mut changed, assumptions),
                assumptions,
                could_be_paced: false,
            }
        }
    };

    let plan = &mut forecast.plan;
    let skips_nodes = plan.schedule.as_ref().is_some_and(|schedule| !schedule.skipped.is_empty());
    let is_refused = !plan.blocked.is_empty()
        || skips_nodes
        || plan.harm_by_roll().is_some()
        || (is_safe_asked && !plan.verdict.is_safe());
    global.namespace.iter().for_each(|namespace| plan.narrow_to(namespace));
    show(before_apply.unwrap_or(forecast.plan.cluster), now, &forecast, is_refused)
}

fn ignores_missing(change: &Change) -> bool {
    matches!(change, Change::Roll { args, .. } if args.ignore_not_found)
}

fn has_roll_marks(fleet: &Fleet) -> bool {
    fleet.nodes().any(|node| node.marks.roll.is_some())
}

pub(super) fn add_nodes(cluster: &Cluster, asked: &[(String, u32)]) -> Result<Cluster> {
    let copies = asked.iter().map(|(name, count)| Ok((find_node(&cluster.fleet, name)?, *count)));
    Ok(with_copies(cluster, &copies.collect::<Result<Vec<_>>>()?))
}

pub(super) fn find_node(fleet: &Fleet, name: &str) -> Result<NodeId> {
    fleet.find(name).with_context(|| match fleet.is_empty() {
        true => format!("no node {name}: the input has no nodes at all"),
        false => format!("no node {name}{}", suggestion(name, fleet.nodes().map(|node| node.name()))),
    })
}

fn find_nodes(fleet: &Fleet, targets: &Targets) -> Result<Vec<NodeId>> {
    match targets {
        Targets::Named(names) => names.iter().map(|name| find_node(fleet, name)).collect(),
        Targets::Selected(selector) => {
            let selected = fleet.filter(|node| selector.matches(&node.labels));
            ensure!(!fleet.is_empty(), "the input has no nodes");
            // An empty plan for a mistyped label would be reassuring and wrong.
            ensure!(!selected.is_empty(), "no node matches {selector}");
            Ok(selected.iter().collect())
        }
    }
}
