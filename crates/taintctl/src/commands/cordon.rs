use anyhow::Result;
use taintctl_cluster::{DryRun, execute, no_host};
use taintctl_core::ops::cordon::{CordonReport, Direction, cordon};

use super::forecast::NodeChange;
use super::verb::Session;
use crate::args::{CordonCommand, Global};
use crate::{Outcome, render};

pub(crate) async fn run(command: &CordonCommand, direction: Direction, global: &Global) -> Result<Outcome> {
    let session = Session::open(global, &command.verb, &command.nodes.parse()?).await?;
    if session.lacks_nodes || session.nodes.is_empty() {
        return Ok(Outcome::trouble_if(session.lacks_nodes));
    }
    session.preview(NodeChange::Cordon(direction), |_| Ok(())).await?;

    let cordon = cordon(session.nodes.clone(), direction, session.api.dry_run != DryRun::None);
    let mut done = Vec::new();
    let show = |_: &_, reports: Vec<CordonReport>| {
        for report in reports {
            let cordoned = match report {
                CordonReport::Cordoned(cordoned) => cordoned,
                CordonReport::Leftover(leftover) => {
                    render::note(leftover);
                    continue;
                }
            };
            if let Some(verb) = render::cordon_verb(&cordoned, direction, session.dry_run_suffix()) {
                if !session.prints_nodes() {
                    // Writes that have begun go on even if nobody can be told.
                    _ = render::line(format_args!("node/{} {verb}", cordoned.node));
                }
                done.push((cordoned.node, verb));
            }
        }
    };
    execute(&session.api, cordon, show, no_host, std::future::pending()).await;
    if session.prints_nodes() {
        for (node, verb) in &done {
            session.announce(node, verb).await?;
        }
    }
    Ok(Outcome::trouble_if(done.len() < session.nodes.len()))
}
