use anyhow::Result;
use futures::{StreamExt, stream};
use taintctl_core::answers::plan;
use taintctl_core::api::taint::Effect;

use super::verb::{Reach, Session};
use crate::Outcome;
use crate::args::{Global, TaintCommand};
use crate::render::{self, text};

const CONCURRENT_WRITES: usize = 8;

pub(crate) async fn run(command: &TaintCommand, global: &Global) -> Result<Outcome> {
    let (targets, edit) = command.args.parse()?;
    let session = Session::open(global, &command.verb, &targets).await?;
    if session.nodes.is_empty() || (session.lacks_nodes && command.verb.safe) {
        return Ok(Outcome::trouble_if(session.lacks_nodes));
    }
    let reach = if edit.add.iter().any(|taint| taint.effect == Effect::NoExecute) { Reach::Pods } else { Reach::Nodes };
    session
        .preview(
            reach,
            false,
            |cluster, order, assumptions| {
                let (plan, _) = plan::taint(cluster, &cluster.fleet.set_of(order.iter().copied()), &edit, assumptions);
                (text::taint_action(&cluster.fleet.describe(&plan.targets), &edit), plan)
            },
            |_| Ok(()),
        )
        .await?;

    let verb = match (edit.add.is_empty(), edit.remove.is_empty()) {
        _ if edit.overwrite => "modified",
        (false, false) => "modified",
        (false, true) => "tainted",
        (true, _) => "untainted",
    };
    let write = async |stored| (stored, session.api.edit_taints(stored, &edit).await);
    let (mut writes, mut failed) =
        (stream::iter(&session.nodes).map(write).buffered(CONCURRENT_WRITES), session.lacks_nodes);
    while let Some((stored, written)) = writes.next().await {
        match written {
            Ok(node) => session.announce(stored.node.name(), verb, Some(node)).await?,
            Err(error) => {
                render::failure(&error.into());
                failed = true;
            }
        }
    }
    Ok(Outcome::trouble_if(failed))
}
