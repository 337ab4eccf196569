use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU32;

use anyhow::{Result, anyhow, bail, ensure};
use futures::{StreamExt, stream};
use taintctl_cluster::{Api, DryRun, OnChange, StoredNode, execute};
use taintctl_core::api::taint_edit::TaintEdit;
use taintctl_core::api::time::Time;
use taintctl_core::ops::Reply;
use taintctl_core::ops::lock::{LOCK_LABEL, LockReport, Locking};

use super::forecast::NodeChange;
use super::verb::Session;
use crate::Outcome;
use crate::args::{Global, TaintCommand};
use crate::render;
use crate::signals::Signals;

const CONCURRENT_WRITES: usize = 8;
/// How often `--safe` judges again, after which a conflict is an error.
const MOST_JUDGEMENTS: usize = 10;

pub(crate) async fn run(command: &TaintCommand, global: &Global) -> Result<Outcome> {
    let (targets, edit) = command.args.parse()?;
    let session = Session::open(global, &command.verb, &targets).await?;
    if session.nodes.is_empty() || (session.lacks_nodes && command.verb.safe) {
        return Ok(Outcome::trouble_if(session.lacks_nodes));
    }
    let evicts = session.preview(NodeChange::Taint(&edit), |plan| Ok(!plan.evictions.is_empty())).await?;

    let mut writer = Writer {
        session: &session,
        edit: &edit,
        is_judged: command.verb.safe,
        locked_until: None,
        has_failed: session.lacks_nodes,
    };
    if command.verb.safe && evicts && session.api.dry_run == DryRun::None {
        writer.write_under_lock().await?;
    } else {
        let conflicts = writer.write(&session.nodes).await?;
        writer.judge_and_write(conflicts).await?;
    }
    Ok(Outcome::trouble_if(writer.has_failed))
}

struct Writer<'a> {
    session: &'a Session<'a>,
    edit: &'a TaintEdit,
    /// Whether a node may be written only as it was judged.
    is_judged: bool,
    locked_until: Option<Time>,
    has_failed: bool,
}

impl Writer<'_> {
    /// Another process may have tainted since the plan, so the change is judged again once the lock is held.
    async fn write_under_lock(&mut self) -> Result<()> {
        let Session { api, nodes, .. } = self.session;
        let (first, holder) =
            (nodes[0].node.name(), NonZeroU32::MIN.saturating_add(RandomState::new().hash_one(()) as u32));
        let mut signals = Signals::new()?;
        let work = async {
            self.locked_until = run_lock(api, Locking::acquire(first, holder)).await?;
            self.judge_and_write(nodes.iter().map(|stored| stored.node.name().to_owned()).collect()).await
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            _ = signals.next() => Err(anyhow!("interrupted")),
        };
        run_lock(api, Locking::release(first, holder)).await?;
        outcome
    }

    /// A node that has changed since it was judged is judged again.
    async fn judge_and_write(&mut self, mut names: Vec<String>) -> Result<()> {
        let session = self.session;
        for _ in 0..MOST_JUDGEMENTS {
            if names.is_empty() {
                return Ok(());
            }
            let nodes = session.api.nodes_named(&names).await.into_iter().collect::<Result<Vec<_>, _>>()?;
            let to_judge: Vec<_> = names.iter().map(Into::into).collect();
            if let Reply::Unsafe(why) = session.confirm(NodeChange::Taint(self.edit), &to_judge).await? {
                bail!("--safe refuses to go on, and left {} as before: {why}", names.join(", "));
            }
            if self.locked_until.is_some_and(|end| end < session.api.now()) {
                break;
            }
            names = self.write(&nodes).await?;
        }
        ensure!(names.is_empty(), "the cluster keeps changing, so --safe could not judge {} in time", names.join(", "));
        Ok(())
    }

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
                Ok(mut node) => {
                    // The lock is about to go.
                    node.pointer_mut("/metadata/labels").and_then(|labels| labels.as_object_mut()?.remove(LOCK_LABEL));
                    session.announce(stored.node.name(), verb, Some(node)).await?;
                }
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

/// Returns until when a write may begin, if it has acquired the lock.
async fn run_lock(api: &Api, locking: Locking) -> Result<Option<Time>> {
    let mut acquired = None;
    let show = |_: &Locking, reports: Vec<LockReport>| {
        for report in reports {
            match report {
                LockReport::Waiting(rival) => render::note(format_args!("waiting for {rival}")),
                LockReport::Acquired(outcome) => acquired = Some(outcome),
            }
        }
    };
    execute(api, locking, show, async |_| Ok(Reply::Done), std::future::pending()).await;
    Ok(acquired.transpose()?)
}
