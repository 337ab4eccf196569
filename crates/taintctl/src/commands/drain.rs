use std::collections::HashSet;

use anyhow::{Result, ensure};
use taintctl_cluster::{DryRun, execute};
use taintctl_core::answers::plan::{Plan, Replacement};
use taintctl_core::api::Node;
use taintctl_core::ops::drain::{Drain, DrainOptions, Mode, Report};

use super::forecast::NodeChange;
use super::verb::Session;
use super::waiting::Waiting;
use crate::args::{DrainCommand, Global};
use crate::render::DrainLog;
use crate::{Outcome, render, signals};

pub(crate) async fn run(command: &DrainCommand, global: &Global) -> Result<Outcome> {
    let options = command.args.options(command.verb.safe);
    let session = Session::open(global, &command.verb, &command.args.nodes.parse()?).await?;
    if session.lacks_nodes || session.nodes.is_empty() {
        return Ok(Outcome::trouble_if(session.lacks_nodes));
    }
    let change = NodeChange::Drain(&options);
    let keep =
        |plan: &Plan<'_>| Ok((drain_for(plan, &session, &options)?, plan.blocked.is_empty().then_some(plan.total)));
    let (drain, forecast) = session.preview(change, keep).await?;

    let mut log =
        DrainLog::new(&options, forecast, session.api.dry_run, session.dry_run_suffix(), session.prints_nodes());
    let (waiting, aside) = (Waiting::default(), log.aside());
    let mut drained = HashSet::new();
    let show = |drain: &Drain, reports: Vec<Report>| {
        for report in reports {
            log.write(&report);
            if let Report::NodeEnded { node, errors, .. } = report {
                drained.extend(errors.is_empty().then_some(node));
            }
        }
        log.show_waits(drain);
        waiting.set(drain.nodes_under_way());
    };
    let confirm = async |call| session.confirm(change, call).await;
    tokio::select! {
        _ = execute(&session.api, drain, show, confirm, signals::first(|| ())?) => {}
        never = waiting.explain(&session.view, aside) => match never {},
    }
    log.clear();

    let names = session.nodes.iter().map(Node::name);
    let (drained, pending): (Vec<_>, Vec<_>) = names.partition(|name| drained.contains(*name));
    for node in drained.iter().filter(|_| session.prints_nodes()) {
        session.announce(node, "drained").await?;
    }
    if !pending.is_empty() {
        render::note("There are pending nodes to be drained:");
        pending.iter().for_each(|node| render::note(format_args!(" {node}")));
    }
    log.summarise(drained.len(), session.nodes.len(), &global.connection.for_kubectl());
    Ok(Outcome::trouble_if(!pending.is_empty()))
}

/// Fails, before any write, if a surge that the drain needs would be unsafe or of no use.
fn drain_for(plan: &Plan<'_>, session: &Session<'_>, options: &DrainOptions) -> Result<Drain> {
    let refusals =
        plan.surges.iter().filter_map(|it| Some(format!("cannot surge {}: {}", it.deployment, it.refusal.as_ref()?)));
    let refusals: Vec<_> = refusals.collect();
    ensure!(refusals.is_empty(), "{}; nothing was changed", refusals.join("; "));
    let mode = if session.api.dry_run == DryRun::None { Mode::Live } else { Mode::DryRun };
    let mut drain = Drain::new(session.nodes.clone(), options.clone(), mode, plan.surges.clone());
    if plan.moves_in_turn {
        drain.move_in_turn(&session.nodes);
    }
    if plan.evictions.iter().any(|eviction| eviction.replacement == Replacement::Returns) {
        drain.expect_returns();
    }
    Ok(drain)
}
