//! `taint`: one edit to the taints of each node, without losing anybody else's change.

use std::num::NonZeroU32;

use super::client::Client;
use super::failure::Failure;
use super::host::Confirmation;
use super::keys::ObjectKey;
use super::lock::{Lock, Rival};
use super::node_patch::NodePatch;
use super::runtime::{Procedure, Reports, Runtime, buffered, or};
use crate::Text;
use crate::api::Node;
use crate::api::taint_edit::{EditRefused, TaintEdit};
use crate::api::time::Time;

const CONCURRENT_NODES: usize = 8;
/// How often a change is judged again, after which a conflict is an error.
const MOST_JUDGEMENTS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Caution {
    /// A node that has changed meanwhile is edited anew.
    None,
    /// A node is written only as it was judged.
    Judged,
    /// The same for an edit that evicts, which takes the lock under this number.
    Locked(NonZeroU32),
}

pub enum TaintReport {
    Waiting(Rival),
    /// With the node as the server has answered, if that answer has come.
    Written {
        node: Text,
        json: Option<String>,
    },
    Failed(TaintError),
    /// The last report. The nodes that have none are as before.
    Stopped(TaintStop),
}

/// Why one node is not written.
#[derive(Debug)]
pub enum TaintError {
    Refused(EditRefused),
    Api(Failure),
}

#[derive(Debug)]
pub enum TaintStop {
    Unsafe { nodes: Vec<Text>, hazards: String },
    KeepsChanging { nodes: Vec<Text> },
    Interrupted,
    Api(Failure),
}

impl From<Failure> for TaintStop {
    fn from(failure: Failure) -> Self {
        Self::Api(failure)
    }
}

/// `nodes` are as they were when the edit was planned.
pub fn taint(nodes: Vec<Node>, edit: TaintEdit, caution: Caution) -> Procedure<TaintReport> {
    Procedure::of(async move |runtime: Runtime, reports: Reports<TaintReport>| {
        let taint = Taint { client: Client::new(&runtime), edit, caution, reports: reports.clone() };
        let outcome = match caution {
            Caution::Locked(holder) => taint.write_under_lock(&nodes, holder).await,
            Caution::None | Caution::Judged => {
                let changed = taint.write(nodes).await;
                taint.judge_and_write(changed, None).await
            }
        };
        if let Err(stop) = outcome {
            reports.push(TaintReport::Stopped(stop));
        }
    })
}

struct Taint {
    client: Client,
    edit: TaintEdit,
    caution: Caution,
    reports: Reports<TaintReport>,
}

enum Outcome {
    Written(Option<String>),
    Refused(EditRefused),
    /// It is no longer as it was judged.
    Changed,
}

impl Taint {
    /// Another process may have tainted since the plan, so the change is judged again once the lock is held.
    async fn write_under_lock(self, nodes: &[Node], holder: NonZeroU32) -> Result<(), TaintStop> {
        let lock = Lock::for_taint(&self.client, nodes[0].name(), holder);
        let guarded = Self { client: lock.client.clone(), ..self };
        let work = async {
            let mut has_told = false;
            let tell_once = |rival: &Rival| {
                if !std::mem::replace(&mut has_told, true) {
                    guarded.reports.push(TaintReport::Waiting(rival.clone()));
                }
            };
            let locked_until = lock.acquire(tell_once).await?;
            guarded.judge_and_write(nodes.iter().map(|node| node.name().into()).collect(), Some(locked_until)).await
        };
        let runtime = &lock.client.runtime;
        // A taint that is on its way is waited for, so that the user hears of it.
        let may_stop = || runtime.is_interrupted() && !lock.client.is_writing();
        let outcome = or(work, runtime.wait_for(|| may_stop().then_some(Err(TaintStop::Interrupted)))).await;
        lock.release().await;
        outcome
    }

    /// A node that has changed since it was judged is judged again.
    async fn judge_and_write(&self, mut names: Vec<Text>, locked_until: Option<Time>) -> Result<(), TaintStop> {
        for _ in 0..MOST_JUDGEMENTS {
            if names.is_empty() {
                break;
            }
            // The nodes are read first, so that a write finds any change that the judgement has missed.
            let mut nodes = Vec::new();
            buffered(CONCURRENT_NODES, names.iter().map(|name| self.read(name)), |node| nodes.push(node)).await;
            let nodes = nodes.into_iter().collect::<Result<_, _>>()?;
            if let Confirmation::Unsafe(hazards) = self.client.confirm(&names).await? {
                return Err(TaintStop::Unsafe { nodes: names, hazards });
            }
            if locked_until.is_some_and(|end| end < self.client.runtime.now()) {
                break;
            }
            names = self.write(nodes).await;
            if self.client.runtime.is_interrupted() {
                return Err(TaintStop::Interrupted);
            }
        }
        if names.is_empty() { Ok(()) } else { Err(TaintStop::KeepsChanging { nodes: names }) }
    }

    async fn read(&self, name: &str) -> Result<Node, Failure> {
        let node = self.client.get(&ObjectKey::node(name)).await?;
        node.ok_or_else(|| Failure::Other(format!("node {name} has been deleted")))
    }

    /// Returns the nodes that have changed since they were judged.
    async fn write(&self, nodes: Vec<Node>) -> Vec<Text> {
        let mut changed = Vec::new();
        let nodes = nodes.into_iter().take_while(|_| !self.client.runtime.is_interrupted());
        let writes = nodes.map(async |node| (Text::from(node.name()), self.write_node(node).await));
        buffered(CONCURRENT_NODES, writes, |(node, outcome)| match outcome {
            Ok(Outcome::Written(json)) => self.reports.push(TaintReport::Written { node, json }),
            Ok(Outcome::Refused(refusal)) => self.reports.push(TaintReport::Failed(TaintError::Refused(refusal))),
            Ok(Outcome::Changed) => changed.push(node),
            Err(failure) => self.reports.push(TaintReport::Failed(TaintError::Api(failure))),
        })
        .await;
        changed
    }

    async fn write_node(&self, first: Node) -> Result<Outcome, Failure> {
        let mut is_first_try = true;
        let mut may_be_written = false;
        let attempt = async || {
            let node = if std::mem::take(&mut is_first_try) { first.clone() } else { self.read(first.name()).await? };
            let has_changed = node.marks.version != first.marks.version;
            // The change may be this very write, whose answer was lost.
            if has_changed && may_be_written && self.edit.holds_for(&node.taints) {
                return Ok(Outcome::Written(None));
            } else if has_changed && self.caution != Caution::None {
                return Ok(Outcome::Changed);
            }
            let patch = match NodePatch::editing_taints(&node, &self.edit, self.client.runtime.now()) {
                Ok(patch) => patch,
                Err(refusal) => return Ok(Outcome::Refused(refusal)),
            };
            let patched = self.client.patch_node_once(patch).await;
            may_be_written |= patched.as_ref().is_err_and(Failure::is_transient);
            Ok(Outcome::Written(patched?.json))
        };
        self.client.retrying(|failure| failure.is_conflict() || failure.is_transient(), attempt).await
    }
}
