use anyhow::Result;
use futures::{StreamExt, stream};
use taintctl_cluster::StoredNode;
use taintctl_core::answers::plan;

use super::verb::{Reach, Session};
use crate::args::{CordonCommand, Global};
use crate::{Outcome, render};

const CONCURRENT_WRITES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Cordon,
    Uncordon,
}

pub(crate) async fn run(command: &CordonCommand, direction: Direction, global: &Global) -> Result<Outcome> {
    let session = Session::open(global, &command.verb, &command.nodes.parse()?).await?;
    if session.lacks_nodes || session.nodes.is_empty() {
        return Ok(Outcome::trouble_if(session.lacks_nodes));
    }
    session
        .preview(
            Reach::Nodes,
            false,
            |cluster, order, assumptions| {
                let nodes = cluster.fleet.set_of(order.iter().copied());
                let named = cluster.fleet.describe(&nodes);
                match direction {
                    Direction::Cordon => (format!("Cordoning {named}"), plan::cordon(cluster, &nodes, assumptions)),
                    Direction::Uncordon => {
                        (format!("Uncordoning {named}"), plan::uncordon(cluster, &nodes, assumptions))
                    }
                }
            },
            |_| Ok(()),
        )
        .await?;
    Ok(Outcome::trouble_if(apply(&session, direction, true).await?.len() < session.nodes.len()))
}

/// Returns the nodes where it worked, and reports the others.
pub(super) async fn apply(session: &Session<'_>, direction: Direction, is_last_step: bool) -> Result<Vec<StoredNode>> {
    let (api, word) = (&session.api, if direction == Direction::Cordon { "cordon" } else { "uncordon" });
    let write = async |stored| match direction {
        Direction::Cordon => (stored, api.cordon(stored).await),
        Direction::Uncordon => (stored, api.uncordon(stored).await),
    };
    let (mut writes, mut done) = (stream::iter(&session.nodes).map(write).buffered(CONCURRENT_WRITES), Vec::new());
    while let Some((stored, written)) = writes.next().await {
        let name = stored.node.name();
        match written {
            Ok(changed) => {
                let verb = format!("{}{word}ed{}", if changed { "" } else { "already " }, session.dry_run_suffix());
                if is_last_step || !session.prints_nodes() {
                    session.announce(name, &verb, None).await?;
                }
                done.push(stored.clone());
            }
            Err(error) => render::error(format_args!("unable to {word} node {name:?}: {error}")),
        }
    }
    Ok(done)
}
