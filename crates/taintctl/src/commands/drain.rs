use anyhow::{Result, ensure};
use taintctl_cluster::drain::{Order, SurgeOrder, drain};
use taintctl_core::answers::plan::{self, Plan, Replacement};
use taintctl_core::api::time::Time;
use taintctl_core::ops::drain::{DrainOptions, surges};
use tokio::sync::watch;

use super::cordon::{self, Direction};
use super::verb::{Reach, Session};
use crate::args::{DrainCommand, Global};
use crate::render::DrainLog;
use crate::{Outcome, render, signals};

pub(crate) async fn run(command: &DrainCommand, global: &Global) -> Result<Outcome> {
    let (args, options) = (&command.args, command.args.options());
    let session = Session::open(global, &command.verb, &args.nodes.parse()?).await?;
    if session.lacks_nodes || session.nodes.is_empty() {
        return Ok(Outcome::trouble_if(session.lacks_nodes));
    }
    let (expects_returns, surges) = session
        .preview(
            if options.surge { Reach::Everything } else { Reach::Pods },
            options.force,
            |cluster, order, assumptions| {
                let mut plan = plan::drain(cluster, order, &options, assumptions);
                plan.leave_refused_nodes_alone();
                (format!("Draining {}", cluster.fleet.describe(&plan.targets)), plan)
            },
            |plan| {
                let returns = plan.evictions.iter().any(|eviction| eviction.replacement == Replacement::Returns);
                Ok((returns, surge_orders(plan, &options, session.api.now())?))
            },
        )
        .await?;

    let cordoned = cordon::apply(&session, Direction::Cordon, false).await?;
    let (interrupt, interrupted) = watch::channel(false);
    let mut signals = signals::Signals::new()?;
    tokio::spawn(async move {
        signals.next().await;
        interrupt.send_replace(true);
        // The first lets it tidy up, and the second does not.
        std::process::exit(signals.next().await.into());
    });

    let log = DrainLog::new(&options, session.api.dry_run, session.dry_run_suffix(), session.prints_nodes());
    let order = Order {
        options,
        wait_ready: args.wait_ready,
        ignore_returning: args.ignore_returning,
        expects_returns,
        surges,
    };
    let failed = drain(&session.api, &cordoned, &order, &|report| log.write(report), interrupted).await;
    drop(log);

    let is_drained = |name: &&str| cordoned.iter().any(|it| it.node.name() == *name) && !failed.contains(name);
    let (drained, pending): (Vec<_>, Vec<_>) =
        session.nodes.iter().map(|stored| stored.node.name()).partition(is_drained);
    for node in drained.into_iter().filter(|_| session.prints_nodes()) {
        session.announce(node, "drained", None).await?;
    }
    if !pending.is_empty() {
        render::note("There are pending nodes to be drained:");
        pending.iter().for_each(|node| render::note(format_args!(" {node}")));
    }
    Ok(Outcome::trouble_if(!pending.is_empty()))
}

/// Fails, before any write, if a surge that the drain needs would be unsafe or of no use.
fn surge_orders(plan: &Plan<'_>, options: &DrainOptions, now: Time) -> Result<Vec<SurgeOrder>> {
    let cluster = plan.cluster;
    let needed = surges(cluster, &plan.targets, options, now);
    let refusals = needed
        .iter()
        .filter_map(|it| Some(format!("cannot surge {}: {}", cluster[it.deployment].as_ref(), it.refusal.as_ref()?)));
    let refusals: Vec<_> = refusals.collect();
    ensure!(refusals.is_empty(), "{}; nothing was changed", refusals.join("; "));
    let pods = |ids: &[_]| ids.iter().map(|&pod: &taintctl_core::state::PodId| cluster[pod].clone()).collect();
    Ok(needed
        .iter()
        .map(|it| SurgeOrder { deployment: cluster[it.deployment].meta.clone(), pods: pods(&it.pods) })
        .collect())
}
