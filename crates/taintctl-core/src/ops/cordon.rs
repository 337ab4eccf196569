//! `cordon` and `uncordon`, which is also how a drain begins.

use super::client::Client;
use super::failure::Failure;
use super::keys::ObjectKey;
use super::node_patch::{NodeChange, NodePatch};
use super::request::{Query, Request};
use super::runtime::{Procedure, Reports, Runtime, buffered};
use super::surge::writes::is_marked;
use super::surge::{self, Leftover, Leftovers};
use crate::Text;
use crate::api::Node;
use crate::api::roll_marks::Setting;
use crate::api::taint::DRAINED;

const CONCURRENT_NODES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Cordon,
    Uncordon,
}

#[derive(Debug)]
pub struct Cordoned {
    pub node: Text,
    /// Whether it was not so already.
    pub outcome: Result<bool, Failure>,
}

pub enum CordonReport {
    Cordoned(Cordoned),
    Leftover(Leftover),
}

/// Unless it is a dry run, `uncordon` also undoes the surges that a killed drain has left for the nodes.
pub fn cordon(nodes: Vec<Node>, direction: Direction, is_dry_run: bool) -> Procedure<CordonReport> {
    Procedure::of(async move |runtime: Runtime, reports: Reports<CordonReport>| {
        let client = Client::new(&runtime);
        let written = write_all(&client, nodes, direction, |it| reports.push(CordonReport::Cordoned(it))).await;
        if direction == Direction::Cordon || is_dry_run {
            return;
        }
        let leftovers = Leftovers::default();
        let report = |leftover| reports.push(CordonReport::Leftover(leftover));
        for node in written {
            if let Err(failure) = undo_surges(&client, &leftovers, node.name(), report).await {
                report(Leftover::NotUndone { node: node.name().into(), failure });
            }
        }
    })
}

/// Reports each node in order, and returns those that are as they should be.
pub(super) async fn write_all(
    client: &Client,
    nodes: Vec<Node>,
    direction: Direction,
    report: impl Fn(Cordoned),
) -> Vec<Node> {
    let mut written = Vec::new();
    let writes = nodes.into_iter().map(async |node| (write(client, &node, direction).await, node));
    buffered(CONCURRENT_NODES, writes, |(outcome, node)| {
        let name = node.name().into();
        written.extend(outcome.is_ok().then_some(node));
        report(Cordoned { node: name, outcome });
    })
    .await;
    written
}

/// Returns whether the node was not so already.
async fn write(client: &Client, node: &Node, direction: Direction) -> Result<bool, Failure> {
    match direction {
        Direction::Cordon if node.unschedulable => Ok(false),
        Direction::Cordon => {
            // Conditions that a plain `kubectl uncordon` left behind would count again.
            clear_conditions(client, node).await?;
            set_unschedulable(client, node, true).await?;
            Ok(true)
        }
        Direction::Uncordon => {
            if node.has_taint_key(DRAINED) {
                remove_drained_taint(client, node.name()).await?;
            }
            if node.unschedulable {
                set_unschedulable(client, node, false).await?;
            }
            clear_conditions(client, node).await?;
            Ok(node.unschedulable)
        }
    }
}

async fn set_unschedulable(client: &Client, node: &Node, unschedulable: bool) -> Result<(), Failure> {
    let mut patch = NodePatch::of(node, vec![NodeChange::Unschedulable(unschedulable)]);
    // A roll must not take this cordon for its own, which somebody has lifted.
    if let Some(mut mark) = node.marks.roll.clone().filter(|_| unschedulable && node.is_set_by_roll(Setting::Cordon)) {
        mark.set.retain(|&setting| setting != Setting::Cordon);
        patch.changes.push(NodeChange::RollMark(Some(mark)));
    }
    client.patch_node(NodePatch { version: None, ..patch }).await.map(drop)
}

async fn clear_conditions(client: &Client, node: &Node) -> Result<(), Failure> {
    if !node.marks.has_drain_conditions {
        return Ok(());
    }
    match client.call(Request::SetDrainState { node: node.name().into(), state: None }).await {
        // A user who may cordon with kubectl need not be allowed to write a node's status.
        Err(failure) if failure.is_forbidden() => Ok(()),
        outcome => outcome.map(drop),
    }
}

async fn remove_drained_taint(client: &Client, name: &str) -> Result<(), Failure> {
    let write = async |node: Node| {
        if node.has_taint_key(DRAINED) {
            let others = node.taints.iter().filter(|it| it.taint.key != DRAINED).cloned().collect();
            client.patch_node(NodePatch::of(&node, vec![NodeChange::Taints(others)])).await?;
        }
        Ok(())
    };
    client.update(&ObjectKey::node(name), write).await.map(drop)
}

async fn undo_surges(
    client: &Client,
    leftovers: &Leftovers,
    node: &str,
    report: impl Fn(Leftover),
) -> Result<(), Failure> {
    let has_surge = match leftovers.any_for(client, node).await {
        Some(is_listed) => is_listed,
        None => client.list(Query::pods_on(node)).await?.iter().any(is_marked),
    };
    if has_surge { surge::undo(client, node, &[], report).await } else { Ok(()) }
}
