use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use taintctl_cluster::{OnChange, StoredNode};
use taintctl_core::api::taint_edit::TaintEdit;
use taintctl_core::ops::Reply;

use super::forecast::NodeChange;
use super::verb::Session;
use crate::Outcome;
use crate::args::{Global, TaintCommand};
use crate::render;

const CONCURRENT_WRITES: usize = 8;
/// How often `--safe` judges again, after which a conflict is an error.
const MOST_JUDGEMENTS: usize = 10;

pub(crate) async fn run(command: &TaintCommand, global: &Global) -> Result<Outcome> {
    let (targets, edit) = command.args.parse()?;
    let session = Session::open(global, &command.verb, &targets).await?;
    if session.nodes.is_empty() || (session.lacks_nodes && command.verb.safe) {
        return Ok(Outcome::trouble_if(session.lacks_nodes));
    }
    session.preview(NodeChange::Taint(&edit), |_| Ok(())).await?;

    let mut writer =
        Writer { session: &session, edit: &edit, is_judged: command.verb.safe, has_failed: session.lacks_nodes };
    let mut conflicts = writer.write(&session.nodes).await?;
    // A node that has changed since it was judged is judged again.
    for _ in 1..MOST_JUDGEMENTS {
        if conflicts.is_empty() {
            return Ok(Outcome::trouble_if(writer.has_failed));
        }
        let nodes = session.api.nodes_named(&conflicts).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let names: Vec<_> = conflicts.iter().map(Into::into).collect();
        if let Reply::Unsafe(why) = session.confirm(NodeChange::Taint(&edit), &names).await? {
            bail!("--safe refuses to go on, and left {} as before: {why}", conflicts.join(", "));
        }
        conflicts = writer.write(&nodes).await?;
    }
    if !conflicts.is_empty() {
        bail!("something else keeps changing {}, so --safe could not judge in time", conflicts.join(", "));
    }
    Ok(Outcome::trouble_if(writer.has_failed))
}

struct Writer<'a> {
    session: &'a Session<'a>,
    edit: &'a TaintEdit,
    /// Whether a node may be written only as it was judged.
    is_judged: bool,
    has_failed: bool,
}

impl Writer<'_> {
    /// Returns the nodes that have changed since they were judged.
    async fn write(&mut self, nodes: &[StoredNode]) -> Result<Vec<String>> {
        let Self { session, edit, is_judged, .. } = *self;
        let verb = match (edit.add.is_empty(), edit.remove.is_empty()) {
            _ if edit.overwrite => "modified",
            (false, false) => "modified",
            (false, true) => "tainted",
            (true, _) => "untainted",
        };
        let on_change = if is_judged { OnChange::Fail } else { OnChange::EditAnew };
        let write = async |stored| (stored, session.api.edit_taints(stored, edit, on_change).await);
        let mut writes = stream::iter(nodes).map(write).buffered(CONCURRENT_WRITES);
        let mut conflicts = Vec::new();
        while let Some((stored, written)) = writes.next().await {
            match written {
                Ok(node) => session.announce(stored.node.name(), verb, Some(node)).await?,
                Err(error) if is_judged && error.is_conflict() => conflicts.push(stored.node.name().to_owned()),
                Err(error) => {
                    render::failure(&error.into());
                    self.has_failed = true;
                }
            }
        }
        Ok(conflicts)
    }
}
