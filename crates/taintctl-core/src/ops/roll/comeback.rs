//! From the end of a node's command until it is in service: the proof, fresh evidence, and its agents.

use std::time::Duration;

use super::heartbeat::{TIME_TO_RENEW, kubelet_reports};
use super::newcomers::{Nodes, can_succeed};
use super::node_writer::Written;
use super::options::{Proof, Selection, has_version};
use super::patch::Wanted;
use super::reasons::Fault;
use super::report::RollReport;
use super::returning::until_usable;
use super::status::NodePhase;
use super::turn::{NodeRoll, Setback};
use crate::Text;
use crate::api::roll_marks::{CommandState, RollMark, RollStage, Setting};
use crate::api::time::Time;
use crate::api::{ContainersHash, Node, Readiness};
use crate::ops::drain::Mode;
use crate::ops::host::Exit;
use crate::ops::runtime::or;

/// `reboot` returns before the machine goes down, and its kubelet may report in between.
const SETTLE: Duration = Duration::from_secs(10);
/// For a command that seems to have a reboot before it. `shutdown -r` waits for a minute.
pub(super) const LONG_SETTLE: Duration = Duration::from_secs(65);
/// How long a rerun waits for the proof of a command that is over, on a node whose kubelet is alive.
const TIME_TO_PROVE: Duration = Duration::from_secs(15);

/// What was seen as a command ended.
pub(super) struct Ending {
    pub(super) exit: Exit,
    /// How long after the proof a kubelet must still be alive, unless the node has booted since the command.
    pub(super) settle: Duration,
    /// Those of the node's agents.
    pub(super) containers: Vec<ContainersHash>,
}

impl Ending {
    pub(super) fn unseen() -> Self {
        Self { exit: Exit::Code(0), settle: SETTLE, containers: Vec::new() }
    }
}

/// Changes with a reboot, and with a new Node or machine under the name.
pub(super) fn boot_of(node: &Node) -> Text {
    format!("{}{}", node.marks.boot, node.marks.machine).into()
}

enum Proved {
    InPlace,
    Successor(Text),
    /// It is gone, and no successor is due.
    Removed,
}

pub(super) async fn bring_back(turn: &NodeRoll<'_>, ending: Ending) -> Result<(), Setback> {
    let (cx, writer) = (turn.cx, &turn.writer);
    loop {
        let deadline = turn.now() + cx.options.return_timeout;
        let no_proof = || Fault::NoProof {
            proof: turn.proof().clone(),
            limit: cx.options.return_timeout,
            exit: ending.exit.clone(),
        };
        match await_proof(turn, deadline).await.ok_or_else(no_proof)? {
            Proved::Removed if *turn.proof() == Proof::Replaced => return turn.release(NodePhase::Done).await,
            Proved::Removed => return Err(Setback::Gone),
            Proved::InPlace => {
                await_fresh_report(turn, ending.settle, deadline).await?;
                cx.report(RollReport::Back { node: writer.name(), successor: None });
            }
            Proved::Successor(name) => {
                cx.report(RollReport::Back { node: writer.name(), successor: Some(name.clone()) });
                cx.status.borrow_mut().nodes[turn.id.0].name = name.clone();
                writer.name.replace(name);
            }
        }
        cx.nodes.store().disown_newcomer(&writer.name());
        let wanted = |node: &Node| {
            let mark =
                RollMark { stage: RollStage::Back, containers: stale_containers(turn, node, &ending), ..writer.mark() };
            Some(Wanted { mark: Some(mark), unset: vec![Setting::DrainedTaint], ..Wanted::default() })
        };
        // If the node has been deleted after its proof, a successor is due.
        if let Written::Done(_) = writer.write(wanted).await? {
            return uncordon_once_usable(turn, deadline).await;
        } else if *turn.proof() == Proof::Exited {
            return Err(Setback::Gone);
        }
        let is_seen_gone =
            |nodes: &Nodes| nodes.get(&*writer.name.borrow()).is_none_or(|node| node.marks.roll.is_none());
        cx.nodes.until(is_seen_gone).await?;
    }
}

pub(super) async fn uncordon_once_usable(turn: &NodeRoll<'_>, deadline: Time) -> Result<(), Setback> {
    turn.set_phase(NodePhase::Returning(Vec::new()));
    until_usable(turn.cx, &turn.writer, deadline, |lacks| turn.set_phase(NodePhase::Returning(lacks.into()))).await?;
    Box::pin(turn.check_reboot_signal()).await?;
    turn.release(NodePhase::Done).await
}

/// For a command that an earlier run has begun. Returns whether it has done its work, or is to be repeated.
pub(super) async fn await_earlier_proof(turn: &NodeRoll<'_>) -> bool {
    let (cx, runtime, mark) = (turn.cx, turn.cx.runtime(), turn.writer.mark());
    if mark.is_void {
        return false;
    } else if *turn.proof() == Proof::Exited {
        return matches!(mark.command, Some(CommandState::Over { has_succeeded: true, .. }));
    }
    turn.set_phase(NodePhase::AwaitingProof);
    let name = turn.writer.name();
    let proof =
        cx.nodes.seen(|nodes| turn.writer.seen_in(nodes)?.is_none_or(|node| turn.shows_proof(node)).then_some(true));
    let not_before = turn.now() + TIME_TO_PROVE;
    // A node that is in the middle of its reboot must not be rebooted again.
    let no_reboot = async {
        match (cx.mode, &mark.command) {
            (Mode::Forecast, _) => runtime.sleep(cx.options.maintenance + TIME_TO_PROVE).await,
            (_, Some(_)) => kubelet_reports(cx, &name, TIME_TO_PROVE).await,
            (_, None) => {}
        }
        runtime.sleep_until(not_before).await;
        cx.nodes.seen(|nodes| nodes.get(&name).filter(|node| node.readiness == Readiness::Ready).map(|_| false)).await
    };
    runtime.timeout(cx.options.return_timeout, or(proof, no_reboot)).await == Some(true)
}

/// `None` if no proof has come by the deadline.
async fn await_proof(turn: &NodeRoll<'_>, deadline: Time) -> Option<Proved> {
    if *turn.proof() == Proof::Exited {
        return Some(Proved::InPlace);
    }
    turn.set_phase(NodePhase::AwaitingProof);
    let proved = turn.cx.nodes.seen(|nodes| match turn.writer.seen_in(nodes)? {
        Some(node) => turn.shows_proof(node).then_some(Proved::InPlace),
        None if turn.original.is_karpenters() => Some(Proved::Removed),
        None => claim_successor(turn, nodes).map(Proved::Successor),
    });
    turn.cx.runtime().timeout_at(deadline, proved).await
}

fn claim_successor(turn: &NodeRoll<'_>, nodes: &Nodes) -> Option<Text> {
    nodes.claim_newcomer(|node| {
        let is_selected = match &turn.cx.options.selection {
            Selection::Selected(selector) => !selector.is_empty() && selector.matches(&node.labels),
            Selection::Named(_) => false,
        };
        let is_outdated = matches!(turn.proof(), Proof::Version(version) if !has_version(node, version));
        (can_succeed(&turn.original, node) || is_selected) && !is_outdated
    })
}

/// The node's boot as its command ended, if that is known.
fn boot_at_end(turn: &NodeRoll<'_>) -> Option<Text> {
    match turn.writer.mark().command {
        Some(CommandState::Over { boot, .. }) => boot,
        _ => None,
    }
}

/// A proof that was there when the command ended says nothing of how the node is since. It may be going down.
async fn await_fresh_report(turn: &NodeRoll<'_>, settle: Duration, deadline: Time) -> Result<(), Fault> {
    let (cx, name) = (turn.cx, turn.writer.name());
    // The first format does not say how a command has ended, and was written to be believed after a reboot.
    let is_first_format =
        turn.writer.mark().command.is_none() && matches!(turn.proof(), Proof::Rebooted | Proof::Replaced);
    if cx.mode == Mode::Forecast || is_first_format {
        return Ok(());
    }
    turn.set_phase(NodePhase::AwaitingKubelet);
    let at_end = boot_at_end(turn);
    let has_booted = |node: &Node| at_end.as_ref().is_some_and(|boot| *boot != boot_of(node));
    let boot = cx.nodes.seen(|nodes| turn.writer.seen_in(nodes)?.is_none_or(has_booted).then_some(()));
    let began = turn.now();
    let deadline = deadline.max(began + settle + TIME_TO_RENEW);
    let report = cx.runtime().timeout_at(deadline, or(boot, kubelet_reports(cx, &name, settle))).await;
    report.ok_or(Fault::Silent(deadline.since(began)))
}

/// The containers that are known to be of an earlier boot.
fn stale_containers(turn: &NodeRoll<'_>, node: &Node, ending: &Ending) -> Vec<ContainersHash> {
    let mark = turn.writer.mark();
    // A Node that is only registered anew keeps its containers.
    let boot_at_end = boot_at_end(turn).filter(|boot| !boot.is_empty());
    let has_booted_since_end = boot_at_end.is_some_and(|boot| !boot.starts_with(node.marks.boot.as_str()));
    let mut stale = if node.marks.boot == mark.boot { Vec::new() } else { mark.containers };
    stale.extend(ending.containers.iter().filter(|_| has_booted_since_end));
    stale.sort();
    stale.dedup();
    stale
}
