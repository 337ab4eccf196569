use anyhow::{Context, Result, bail, ensure};
use taintctl_core::answers::plan::{self, Assumptions};
use taintctl_core::api::prose::list;
use taintctl_core::policy::lay_over;
use taintctl_core::state::{Cluster, Fleet, NodeId};

use super::suggestion;
use crate::Outcome;
use crate::args::{Change, Format, Global, Source, Targets};
use crate::input::{Input, Loaded};
use crate::render::{self, Forecast, Page, json, text};

pub(crate) fn run(change: &Change, global: &Global) -> Result<Outcome> {
    let settings = change.forecast();
    with_forecast(change, &settings.question.source, global, |_, forecast, is_refused| {
        match settings.question.output {
            Format::Json => render::to_stdout(|out| json::plan(out, forecast))?,
            Format::Text => Page::print(settings.question.full, |page| text::plan(page, forecast))?,
        }
        Ok(Outcome::trouble_if(is_refused))
    })
}

/// Calls `show` with the cluster as it is, the forecast, and whether the real command would stop.
pub(super) fn with_forecast(
    change: &Change,
    source: &Source,
    global: &Global,
    show: impl FnOnce(&Loaded, &Forecast<'_>, bool) -> Result<Outcome>,
) -> Result<Outcome> {
    let (settings, mut input) = (change.forecast(), Input::new(global));
    // The arguments are checked before a read that may take a while.
    let (targets, edit) = match change {
        Change::Taint { args, .. } => args.parse().map(|(targets, edit)| (Some(targets), edit))?,
        Change::Cordon { nodes, .. } | Change::Uncordon { nodes, .. } | Change::Fail { nodes, .. } => {
            (Some(nodes.parse()?), Default::default())
        }
        Change::Drain { args, .. } => (Some(args.nodes.parse()?), Default::default()),
        Change::Apply { .. } => Default::default(),
    };
    let loaded = input.load(source)?;
    let (cluster, now) = (&loaded.cluster, loaded.now);
    let assumptions =
        Assumptions { now, start: settings.assume_start, stop: settings.assume_stop, evictor: settings.evictor };
    let order = targets.map(|targets| find_nodes(&cluster.fleet, &targets)).transpose()?.unwrap_or_default();
    let nodes = cluster.fleet.set_of(order.iter().copied());
    let named = cluster.fleet.describe(&nodes);

    let changed;
    let (action, plan) = match change {
        Change::Taint { .. } => {
            let (mut plan, refusals) = plan::taint(cluster, &nodes, &edit, assumptions);
            if let Some((_, refusal)) = refusals.first().filter(|_| refusals.len() == order.len()) {
                bail!("{refusal}");
            }
            for (node, refusal) in refusals {
                let doubt =
                    format!("the command would fail on these nodes, and leave them as they are ({})", refusal.cause());
                plan.caveats.add_about(doubt, cluster.fleet[node].name());
            }
            (text::taint_action(&cluster.fleet.describe(&plan.targets), &edit), plan)
        }
        Change::Cordon { .. } => (format!("Cordoning {named}"), plan::cordon(cluster, &nodes, assumptions)),
        Change::Uncordon { .. } => (format!("Uncordoning {named}"), plan::uncordon(cluster, &nodes, assumptions)),
        Change::Drain { args, .. } => {
            (format!("Draining {named}"), plan::drain(cluster, &order, &args.options(), assumptions))
        }
        Change::Fail { node_monitor_grace_period, .. } => {
            (format!("Losing {named}"), plan::fail(cluster, &nodes, *node_monitor_grace_period, assumptions))
        }
        Change::Apply { changes, .. } => {
            let mut objects = cluster.to_inventory();
            lay_over(&mut objects, input.read_files(changes)?);
            changed = Cluster::new(objects);
            (
                format!("Applying {}", list(changes.iter().map(|path| path.display()))),
                plan::apply(cluster, &changed, assumptions),
            )
        }
    };

    // The real command reaches every namespace, so -n narrows what is shown and never the verdict.
    let mut forecast =
        Forecast::new(action, plan, matches!(change, Change::Drain { args, .. } if args.force), assumptions);
    let is_refused = !forecast.plan.blocked.is_empty() || (settings.safe && !forecast.is_safe());
    global.namespace.iter().for_each(|namespace| forecast.plan.narrow_to(namespace));
    show(&loaded, &forecast, is_refused)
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
