//! `--before` and `--after`. That a node is owed its `--after` is in the Lease before anything is done to the node.

use super::command::{POLL, TIME_TO_KILL};
use super::context::RollContext;
use super::reasons::{HookFailure, Stop};
use super::report::RollReport;
use crate::Text;
use crate::api::roll_record::{Hook, OwedHook, RollPhase, RunningHook};
use crate::ops::host::{CommandNews, Exit, HostCall};

pub(super) fn is_owed(cx: &RollContext, node: &str) -> bool {
    cx.status.borrow().owed_hooks.iter().any(|owed| owed.node == node)
}

/// The next renewal of the Lease stores it. Without an `--after` nothing is owed.
pub(super) fn owe(cx: &RollContext, node: &Text, running: Option<Hook>) {
    let Some(fingerprint) = cx.options.steering.commands.after.clone() else { return };
    let deadline = cx.runtime().now() + cx.options.exec_timeout;
    let running = running.map(|hook| RunningHook { hook, process: cx.process.clone(), deadline });
    forgive(cx, node);
    cx.status.borrow_mut().owed_hooks.push(OwedHook { node: node.clone(), fingerprint, running });
}

pub(super) fn forgive(cx: &RollContext, node: &str) {
    cx.status.borrow_mut().owed_hooks.retain(|owed| owed.node != node);
}

/// The node must be on record as owed its `--after`. A failure stops the roll.
pub(super) async fn run_before(cx: &RollContext, node: &Text) -> Result<(), HookFailure> {
    let outcome = run(cx, Hook::Before, node, None).await;
    owe(cx, node, None);
    outcome.inspect_err(|failure| fail(cx, Hook::Before, node, failure))
}

/// Runs it if it is owed. One that fails stays owed, and stops the roll.
pub(super) async fn run_after(cx: &RollContext, node: &Text, result: RollPhase) -> Result<(), HookFailure> {
    let Some(owed) = cx.status.borrow().owed_hooks.iter().find(|owed| owed.node == *node).cloned() else {
        return Ok(());
    };
    cx.awaited_hooks.borrow_mut().insert(node.clone());
    let outcome = async {
        if let Some(running) = owed.running {
            await_earlier_hook(cx, node, running).await?;
        }
        owe(cx, node, Some(Hook::After));
        cx.record().await;
        let outcome = run(cx, Hook::After, node, Some(result)).await;
        match outcome {
            Ok(()) => forgive(cx, node),
            Err(_) => owe(cx, node, None),
        }
        // Nothing has to wait for the record: after a kill, the hook is only run again.
        drop(cx.record());
        outcome
    };
    let outcome = outcome.await.inspect_err(|failure| fail(cx, Hook::After, node, failure));
    cx.awaited_hooks.borrow_mut().remove(node);
    outcome
}

async fn run(cx: &RollContext, hook: Hook, node: &Text, result: Option<RollPhase>) -> Result<(), HookFailure> {
    cx.report(RollReport::RunningHook { hook, node: node.clone() });
    match cx.client.run_command(HostCall::RunHook { hook, node: node.clone(), result }).await {
        Ok(Exit::Code(0)) => Ok(()),
        Ok(exit) => Err(HookFailure::Exited(exit)),
        Err(failure) => Err(HookFailure::NotRun(failure)),
    }
}

fn fail(cx: &RollContext, hook: Hook, node: &Text, failure: &HookFailure) {
    cx.report(RollReport::HookFailed { hook, node: node.clone(), failure: failure.clone() });
    cx.stop(Stop::Hook { hook, node: node.clone(), failure: failure.clone() });
}

/// A `--before` that a killed run has left running would otherwise take effect after its `--after`.
async fn await_earlier_hook(cx: &RollContext, node: &Text, running: RunningHook) -> Result<(), HookFailure> {
    let (runtime, RunningHook { hook, process, deadline }) = (cx.runtime(), running);
    let give_up_at = runtime.now() + cx.options.return_timeout;
    loop {
        let call = HostCall::FindCommand { process: process.clone(), node: node.clone(), hook: Some(hook) };
        match cx.client.find_command(call).await.map_err(HookFailure::NotRun)? {
            CommandNews::Ended(_) => return Ok(()),
            _ if cx.options.assumes_ended => return Ok(()),
            CommandNews::Unknown if runtime.now() >= deadline + TIME_TO_KILL => return Ok(()),
            _ if runtime.is_interrupted() || runtime.now() >= give_up_at => return Err(HookFailure::EarlierMayRun),
            _ => runtime.sleep(POLL).await,
        }
    }
}
